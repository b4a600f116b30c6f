//! The command, run as a process.
#![allow(clippy::disallowed_methods, reason = "files and servers keep the true time")]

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
mod sql;
mod table_life;
mod usage;
mod write;
