//! The command, run as a process.

mod commits;
mod common;
mod engines;
mod faults;
mod ingest;
mod input;
mod inspect;
mod limits;
mod maintain;
mod manual;
mod memory;
mod mutate;
mod optimize;
mod read;
mod roots;
mod round_trip;
mod spellings;
mod usage;
mod write;
