//! The library, used as a program would use it.
#![allow(clippy::disallowed_methods, reason = "files and servers keep the true time")]

mod budget;
mod changelog;
mod commits;
mod common;
#[cfg(unix)]
mod cuts;
mod drift;
mod fixture;
mod format_1;
mod ingest;
mod inspect;
mod maintain;
mod mutate;
mod optimize;
mod reset;
mod round_trips;
mod rows;
mod scan;
#[cfg(feature = "sharing")]
mod sharing;
mod sink;
mod sources;
mod strays;
mod verify;
mod write;
