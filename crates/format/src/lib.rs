//! Parquet in and out, and the deletion-vector codec of deltaic.

pub mod writer;
