//! Parquet out: Arrow batches to the bytes of a file, encoded on all cores.
//!
//! A [`Grouper`] cuts rows into row groups, an [`Encoder`] turns each into a [`RowGroup`] that does
//! not yet belong to any file, and an [`Assembler`] lines row groups up and writes the footer.
//! [`ParquetWriter`] joins the three for callers that want one file, and [`ParquetUpload`] stores it.

mod assembler;
mod chunk;
mod column;
mod encoder;
mod file;
mod flat;
mod grouper;
mod logical_types;
mod options;
mod sample;
#[cfg(test)]
mod tests;
mod weight;

pub use assembler::Assembler;
pub(crate) use chunk::Chunk;
pub use chunk::RowGroup;
pub use encoder::{Encoder, INLINE_BYTES};
pub use file::{ParquetUpload, ParquetWriter, encode_file};
pub use grouper::{Grouper, Rows};
pub use options::EncodeOptions;
pub use weight::{batch_weight, rows_weight, split_by_weight};
