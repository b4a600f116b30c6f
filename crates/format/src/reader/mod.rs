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

use std::panic::{AssertUnwindSafe, catch_unwind};

use deltaic_protocol::{Error, Result, err};

pub use self::bounds::LeafBounds;
pub use self::file::ParquetFile;
pub use self::pipeline::{Decoding, Piece, decode_in_order};
pub use self::projection::{Leaf, MatchBy, Projection};
pub use self::row_group::Window;

/// Runs a decoder. Some still panic on damaged input, and that must only fail the read.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(damaged(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")))
    })
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    err!(Corrupt, "the file is damaged ({cause}); restore it, or read a version without it")
}
