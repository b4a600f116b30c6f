//! The command, run as a process.

mod common;
mod ingest;
mod input;
mod mutate;
mod optimize;
mod usage;
mod write;
mod inspect;
