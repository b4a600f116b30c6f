//! Where a table's bytes live, and the context that work runs in.
//!
//! - [`Context`]: CPU threads, memory budget, clock and randomness.
//! - [`TableStore`]: the files below one table's root, on any store.
//! - [`StoredFile`] reads one file by ranges, and [`Upload`] writes one in pieces.
//!
//! A private `Backend` stands behind a `TableStore`: `local` for a file system and `object` for
//! any [`object_store::ObjectStore`].

mod backend;
mod context;
mod file;
mod local;
mod location;
mod object;
mod object_error;
mod options;
mod table_store;
mod upload;

pub use backend::FileMeta;
pub use context::{Context, ContextBuilder};
pub use file::{FileSource, RangeReader, StoredFile};
pub use options::StorageOptions;
pub use table_store::TableStore;
pub use upload::Upload;

/// Record batches as they become ready.
pub type BatchStream =
    futures::stream::BoxStream<'static, deltaic_protocol::Result<arrow::array::RecordBatch>>;
