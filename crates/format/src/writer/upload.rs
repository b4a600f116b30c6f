//! One Parquet file, stored while it is encoded.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltaic_protocol::Result;
use deltaic_storage::{TableStore, Upload};

use super::{EncodeOptions, ParquetWriter};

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
