//! Parquet out: Arrow batches to the bytes of a file, encoded on all cores.
//!
//! A [`Grouper`] cuts rows into row groups, an [`Encoder`] turns each into a [`RowGroup`] that does
//! not yet belong to any file, and an [`Assembler`] lines row groups up and writes the footer.
//! [`ParquetWriter`] joins the three for callers that want one file, and [`ParquetUpload`] stores it.

mod assembler;
mod column;
mod encoder;
mod flat;
mod grouper;
mod logical_types;
mod sample;
mod upload;
mod weight;

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltaic_protocol::{Error, ErrorKind, Result};
use deltaic_storage::{Context, Resources, Share};
use futures::future::BoxFuture;
use parquet::errors::ParquetError;

pub use assembler::Assembler;
pub(crate) use column::Chunk;
pub use encoder::{EncodeOptions, Encoder, RowGroup};
pub use grouper::{Grouper, Rows};
pub use upload::ParquetUpload;
pub use weight::{batch_weight, rows_weight, split_by_weight};

/// Work on fewer bytes than this costs less than handing it to another thread and back.
pub const INLINE_BYTES: usize = 32 << 10;

/// Encodes one Parquet file. The caller sends the parts it returns, in order, wherever it likes.
pub struct ParquetWriter {
    context: Context,
    encoder: Encoder,
    grouper: Grouper,
    assembler: Assembler,
    encoding: VecDeque<BoxFuture<'static, Result<RowGroup>>>,
    max_encoding: usize,
}

impl ParquetWriter {
    /// A writer of batches that have exactly the types of `schema`.
    pub fn new(context: &Context, schema: SchemaRef, options: &EncodeOptions) -> Result<Self> {
        let encoder = Encoder::new(schema, options)?;
        let group_bytes = encoder.row_group_bytes(context.memory());
        let affordable = context.memory().share(Share::Encoding).available() / group_bytes;
        Ok(Self {
            context: context.clone(),
            grouper: Grouper::new(group_bytes, options.row_group_rows, None),
            assembler: Assembler::new(&encoder),
            encoder,
            encoding: VecDeque::new(),
            max_encoding: context.threads().min(affordable).max(1),
        })
    }

    /// Takes a batch and returns the parts of the file that are ready, often none.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<Vec<Bytes>> {
        let mut parts = Vec::new();
        for rows in self.grouper.push(batch) {
            self.encoding.push_back(self.encoder.encode(&self.context, rows));
            self.collect(self.max_encoding, &mut parts).await?;
        }
        Ok(parts)
    }

    /// Ends the current row group, so that the next batch begins a new one.
    pub fn end_row_group(&mut self) {
        if let Some(rows) = self.grouper.flush() {
            self.encoding.push_back(self.encoder.encode(&self.context, rows));
        }
    }

    /// Returns the remaining parts, the footer included.
    pub async fn finish(mut self) -> Result<Vec<Bytes>> {
        self.end_row_group();
        let mut parts = Vec::new();
        self.collect(0, &mut parts).await?;
        parts.push(self.assembler.finish()?);
        Ok(parts)
    }

    /// Appends the oldest row groups until at most `keep` are still being encoded.
    async fn collect(&mut self, keep: usize, parts: &mut Vec<Bytes>) -> Result<()> {
        while self.encoding.len() > keep
            && let Some(group) = self.encoding.pop_front()
        {
            parts.extend(self.assembler.append(group.await?)?);
        }
        Ok(())
    }
}

/// Encodes `batches` as one file in memory, on the calling thread.
pub fn encode_file(
    schema: SchemaRef,
    batches: &[RecordBatch],
    options: &EncodeOptions,
) -> Result<Bytes> {
    let encoder = Encoder::new(schema, options)?;
    let mut grouper = Grouper::new(encoder.best_row_group_bytes(), options.row_group_rows, None);
    let mut groups: Vec<Rows> = batches.iter().flat_map(|b| grouper.push(b.clone())).collect();
    groups.extend(grouper.flush());
    let mut assembler = Assembler::new(&encoder);
    let mut parts = Vec::new();
    for rows in groups {
        parts.extend(assembler.append(encoder.encode_here(&rows)?)?);
    }
    parts.push(assembler.finish()?);
    Ok(parts.concat().into())
}

fn encoding_failed(error: ParquetError) -> Error {
    Error::new(ErrorKind::InvalidData, format!("cannot encode Parquet: {error}")).with_source(error)
}

#[cfg(test)]
mod tests;
