//! The library, used as a program would use it.

mod common;
mod ingest;
mod inspect;
mod maintain;
mod mutate;
mod optimize;
mod reset;
mod rows;
mod scan;
#[cfg(feature = "sharing")]
mod sharing;
mod sink;
mod verify;
mod write;
