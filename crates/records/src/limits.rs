//! The sizes that bound the memory of a read. `docs/limits.md` lists the ones that users can meet.

/// Text is cut into blocks of about this size, each parsed by one thread within its cache.
pub(crate) const BLOCK_BYTES: usize = 512 << 10;

/// Less text than this is parsed sooner than it is handed to another thread.
pub(crate) const INLINE_BYTES: usize = 64 << 10;

/// The longest text record. It also stops an unclosed quote from swallowing a huge file.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;

/// The deepest nesting of JSON objects and arrays.
pub(crate) const MAX_DEPTH: usize = 128;

/// The most columns of an input, and the most fields of an inferred struct.
pub(crate) const MAX_COLUMNS: usize = 20_000;

/// The most cells, nulls included, that the objects of one block may spread into.
pub(crate) const MAX_BLOCK_CELLS: usize = 32 << 20;
