//! The command, run as a process.

mod common;
mod maintain;
mod usage;
mod optimize;
mod input;
mod ingest;
mod input;
mod mutate;
mod optimize;
mod usage;
mod write;
mod inspect;
