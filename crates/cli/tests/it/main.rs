//! The command, run as a process.

mod common;
mod maintain;
mod usage;
mod optimize;
mod input;
mod ingest;
mod mutate;
mod write;
mod inspect;
mod roots;
