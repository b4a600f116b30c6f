//! Where a table's bytes live, and the context that work runs in.
//!
//! - [`Context`]: CPU threads, memory budget, clock and randomness.
//! - [`Memory`] is a part of that budget, and [`Spill`] takes what does not fit in it.
//! - [`TableStore`]: the files below one table's root, on any store.
//! - [`StoredFile`] reads one file by ranges, and [`Upload`] writes one in pieces.
//!
//! A private `Backend` stands behind a `TableStore`: `local` for a file system, `webhdfs`, and
//! `object` for any [`object_store::ObjectStore`], which `cloud` builds for S3, GCS and Azure.
//! Options become `settings` by the `names` that they have, and `trust` says which host gets them.
//! Every request goes through `http`.

mod backend;
#[cfg(feature = "cloud")]
mod cloud;
mod context;
mod credentials;
mod detached;
mod file;
#[cfg(feature = "network")]
pub mod http;
mod in_flight;
mod local;
mod location;
mod memory;
mod mount;
mod names;
mod object;
mod object_error;
mod options;
mod porting;
#[cfg(feature = "network")]
mod renewing;
mod service;
#[cfg(feature = "network")]
mod settings;
mod spill;
mod table_store;
#[cfg(feature = "network")]
mod trust;
mod upload;
#[cfg(feature = "webhdfs")]
mod webhdfs;
mod xml;

pub use backend::FileMeta;
#[cfg(feature = "aws")]
pub use cloud::aws::AwsClient;
pub use context::{Context, ContextBuilder, Resources};
pub use credentials::Credentials;
pub use detached::detached;
pub use file::{FileSource, RangeReader, StoredFile};
pub use in_flight::in_flight;
pub use local::OpenFile;
pub use memory::{Memory, Reservation, Share};
pub use names::has_own_credentials;
pub use options::StorageOptions;
pub use spill::{Spill, Spilled, decode_batch, encode_batch};
pub use table_store::TableStore;
pub use upload::Upload;

/// Record batches as they become ready.
pub type BatchStream =
    futures::stream::BoxStream<'static, deltaic_protocol::Result<arrow::array::RecordBatch>>;
