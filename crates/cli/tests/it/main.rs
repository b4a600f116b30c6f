//! The command, run as a process.

mod common;
mod ingest;
mod input;
mod inspect;
mod maintain;
mod mutate;
mod optimize;
mod read;
mod roots;
mod usage;
mod write;
