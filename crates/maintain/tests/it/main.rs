//! Maintenance, run on tables in memory.

mod optimize;
