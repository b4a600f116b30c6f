//! Inputs, read as a writer would read them.

mod coercion;
mod columnar;
mod common;
mod drift;
mod endings;
mod evolution;
mod folders;
mod headers;
mod inference;
mod messages;
mod properties;
mod saved_files;
mod tail;
