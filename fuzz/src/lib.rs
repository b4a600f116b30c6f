//! The properties that the fuzz targets assert, a module each.

pub mod checkpoint;
pub mod commit;
mod common;
pub mod csv;
pub mod deletion_vector;
pub mod ndjson;
pub mod partition;
pub mod replay;
pub mod schema;
pub mod sharing;
pub mod sql;
pub mod statistics;
