//! Inputs, read as a writer would read them.

mod coercion;
mod columnar;
mod common;
mod evolution;
mod inference;
mod messages;
mod properties;
mod saved_files;
mod tail;
