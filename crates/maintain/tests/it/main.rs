//! Maintenance, run on tables in memory.

mod add_files;
mod fixture;
mod optimize;
