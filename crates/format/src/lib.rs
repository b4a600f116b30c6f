//! Parquet in and out, and the deletion-vector codec of deltaic.

pub mod deletion_vector;
pub mod reader;
pub mod shredding;
pub mod variant;
pub mod writer;
