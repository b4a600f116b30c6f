//! The vocabulary of the Delta Lake protocol, with no I/O: log actions, schemas, table features,
//! properties, paths and partition values, and the one [`Error`] of deltaic.
//!
//! [`TableConfig`] is a table's protocol and metadata, parsed once. [`ConfigEditor`] is the only way
//! to make a new one, so every path that changes a table keeps the same rules.

mod action;
pub mod calendar;
mod config;
pub mod decimal;
mod error;
mod feature;
mod interval;
mod path;
mod properties;
mod remedy;
mod scalar;
mod schema;
mod stored;

pub use action::{
    Action, Actions, Add, Cdc, CheckpointMetadata, CommitInfo, DeletionVector, DomainMetadata,
    Extra, FileCounts, FileId, FileKey, Format, MAX_LINE_BYTES, Metadata, Pack, PartitionValues,
    Protocol, Remove, Sidecar, Tags, Txn,
};
pub use config::{ConfigEditor, MappingMode, ResolvedColumn, StatsColumn, TableConfig};
pub use error::{Error, ErrorKind, Result, ResultExt, unworded, warn_with_remedy};
pub use feature::{Feature, FeatureInfo, RESET_FENCE, Support};
pub use interval::{Interval, parse_duration, parse_interval};
pub use path::{
    LogPath, Resolved, parse_partition_directory, partition_directory, whole_partition_directory,
};
pub use properties::{Codec, Properties, keys, parse_size};
pub use remedy::{Remedy, word_remedies};
pub use scalar::Scalar;
pub use schema::{
    ColumnPath, DataType, Extension, FIELD_ID_KEY, Field, Identity, MAX_COLUMNS, MAX_SCHEMA_DEPTH,
    Schema, Spatial, field_keys, is_variant, same_name,
};
pub use stored::FormatVersion;

/// The number of a commit, and of the table's state after it. The first is 0.
pub type Version = u64;

/// Names of the columns that are not in a table's schema but can travel with its rows.
pub mod columns {
    /// A row's physical position in its file.
    pub const ROW_INDEX: &str = "_metadata.row_index";
    /// A row's stable id under row tracking.
    pub const ROW_ID: &str = "_metadata.row_id";
    /// The version that last inserted or updated a row, under row tracking.
    pub const ROW_COMMIT_VERSION: &str = "_metadata.row_commit_version";
    /// In the change feed: `insert`, `delete`, `update_preimage` or `update_postimage`.
    pub const CHANGE_TYPE: &str = "_change_type";
    /// In the change feed: the version that made the change.
    pub const COMMIT_VERSION: &str = "_commit_version";
    /// In the change feed: the time of that version.
    pub const COMMIT_TIMESTAMP: &str = "_commit_timestamp";
}

/// Names of the metadata domains that the protocol defines.
pub mod domains {
    /// Holds the highest row id given out.
    pub const ROW_TRACKING: &str = "delta.rowTracking";
    /// Holds the clustering columns.
    pub const CLUSTERING: &str = "delta.clustering";
}
