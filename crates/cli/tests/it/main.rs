//! The command, run as a process.

mod common;
mod usage;
mod optimize;
mod input;
mod ingest;
mod write;
