//! The vocabulary of the Delta Lake protocol, with no I/O: log actions, schemas, table features,
//! properties, paths and partition values, and the one [`Error`] of deltaic.

mod error;
mod path;

pub use error::{Error, ErrorKind, Result, ResultExt};
pub use path::{LogPath, Resolved, partition_directory};

/// The number of a commit, and of the table's state after it. The first is 0.
pub type Version = u64;
