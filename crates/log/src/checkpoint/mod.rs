//! Checkpoints: classic, multi-part and V2, and the hint that points to the newest.
//!
//! `reader` opens any form and finds its sidecars, `part` cuts one Parquet file into `window`s, and
//! `selection` picks the wanted rows. `writer` makes a new checkpoint, whose columns `schema` and
//! `shape` define.

mod classic;
pub(crate) mod hint;
mod part;
pub(crate) mod reader;
mod schema;
pub(crate) mod selection;
mod shape;
mod window;
mod writer;

pub(crate) use self::classic::keep_one_classic;
pub use self::hint::Hint;
pub use self::reader::CheckpointReader;
pub use self::writer::{WrittenCheckpoint, write_checkpoint};
