//! The library, used as a program would use it.

mod common;
mod scan;
#[cfg(feature = "sharing")]
mod sharing;
mod mutate;
mod maintain;
mod optimize;
mod ingest;
mod reset;
mod rows;
mod sink;
mod write;
mod inspect;
mod verify;
mod simulation;
