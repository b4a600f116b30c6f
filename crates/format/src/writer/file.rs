//! One Parquet file, from batches: in parts, in memory, or stored while it is encoded.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltaic_protocol::Result;
use deltaic_storage::{Context, Resources, Share, TableStore, Upload};
use futures::future::BoxFuture;

use super::{Assembler, EncodeOptions, Encoder, Grouper, RowGroup, Rows};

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

/// Writes a Parquet file to a store. The file appears only when [`finish`](Self::finish) succeeds.
pub struct ParquetUpload {
    writer: ParquetWriter,
    upload: Upload,
}

impl ParquetUpload {
    /// Begins the file `key`, for batches that have exactly the types of `schema`.
    pub fn new(
        store: &TableStore,
        key: &str,
        schema: SchemaRef,
        options: &EncodeOptions,
    ) -> Result<Self> {
        let writer = ParquetWriter::new(store.context(), schema, options)?;
        Ok(Self { writer, upload: store.upload(key) })
    }

    /// Adds a batch. After an error, call [`abort`](Self::abort).
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        send(&mut self.upload, self.writer.write(batch).await).await
    }

    /// Ends the current row group, so that the next batch begins a new one.
    pub fn end_row_group(&mut self) {
        self.writer.end_row_group();
    }

    /// Completes the file and returns its size. A failure leaves nothing behind.
    pub async fn finish(self) -> Result<u64> {
        let Self { writer, mut upload } = self;
        match send(&mut upload, writer.finish().await).await {
            Ok(()) => upload.finish().await,
            Err(error) => {
                upload.abort().await;
                Err(error)
            }
        }
    }

    /// Gives the file up and frees what the store holds of it.
    pub async fn abort(self) {
        self.upload.abort().await;
    }
}

async fn send(upload: &mut Upload, parts: Result<Vec<Bytes>>) -> Result<()> {
    for part in parts? {
        upload.write(part).await?;
    }
    Ok(())
}
