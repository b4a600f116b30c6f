//! Checkpoints: classic, multi-part and V2, and the hint that points to the newest.
//!
//! `reader` opens any form and finds its sidecars, `part` cuts one Parquet file into `window`s, and
//! `selection` picks the wanted rows. `writer` makes a new checkpoint, whose columns `schema` and
//! `layout` define.

mod classic;
mod hint;
mod layout;
mod part;
mod reader;
mod schema;
mod selection;
mod window;
mod writer;

use deltaic_protocol::Version;
use deltaic_storage::FileMeta;

pub(crate) use self::classic::keep_one_classic;
pub use self::hint::Hint;
pub use self::reader::CheckpointReader;
pub(crate) use self::selection::Selection;
pub use self::writer::{WrittenCheckpoint, write_checkpoint};

/// A checkpoint, as a listing shows it.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The version whose state it holds.
    pub version: Version,
    /// Its one file, or its parts in order. Sidecars are not among them.
    pub parts: Vec<FileMeta>,
}

impl Checkpoint {
    /// The key of its first file.
    pub fn key(&self) -> &str {
        self.parts.first().map_or("", |part| &part.key)
    }
}
