//! The writer engine: Arrow batches to data files. It returns descriptors and commits nothing.
//!
//! The `engine` passes a batch through these steps, each in a module of its own:
//!
//! 1. `conform` gives it the table's columns and types, and enforces the table's rules;
//! 2. `layout` turns it into the columns of a file, and `route` sorts it by partition;
//! 3. `partitions` holds rows until a partition has enough, and spills them when memory is short;
//! 4. a `lane` encodes one partition's row groups on all cores, and `files` uploads them in order.
//!
//! A [`Sorter`] can put rows in order before they are written.

mod cast;
mod conform;
mod engine;
mod files;
mod gate;
mod identity;
mod lane;
mod layout;
mod lengths;
mod options;
mod partitions;
mod route;
mod rules;
mod segments;
mod sort;
mod spatial;
mod spelling;
mod statistics;
mod validate;
mod writer;
mod written;

pub use cast::cast_lossless;
pub use conform::Conformer;
pub use identity::IdentityMarks;
pub use options::{DEFAULT_TARGET_FILE_SIZE, Origin, WriteOptions};
pub use sort::Sorter;
pub use writer::{Writer, write_stream};
pub use written::Written;
