//! Reads Parquet files by ranged requests, decoding on the context's threads.
//!
//! 1. [`ParquetFile::open`] fetches the footer.
//! 2. A [`Projection`] matches the columns that the caller wants with those that the file has.
//! 3. [`ParquetFile::fetch`] gets the bytes of one row group, or of some of its pages.
//! 4. [`decode_in_order`] decodes many row groups at once, in bounded memory.
//!
//! [`ParquetFile::read`] does the last two steps for a whole file.

mod bounds;
mod chunk_facts;
mod chunks;
mod convert;
mod damage;
mod file;
mod flat;
mod int96;
mod julian;
mod lane;
mod meaning;
mod page_header;
mod pipeline;
mod projection;
mod row_group;
#[cfg(test)]
mod tests;
mod verbatim;

pub use self::bounds::LeafBounds;
use self::damage::damaged;
pub(crate) use self::damage::guarded;
pub use self::file::ParquetFile;
pub use self::pipeline::{Decoding, Piece, decode_in_order};
pub use self::projection::{Leaf, MatchBy, Projection};
pub use self::row_group::Window;
