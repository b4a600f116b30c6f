//! NDJSON, JSON, CSV, Parquet and Arrow inputs to batches that fit a table: inference, evolution
//! and lossless coercion.
//!
//! A [`Data`] says where records are, a [`Source`] reads it for a [`Target`], a [`Tail`] cuts it
//! into chunks that can be resumed, and a [`Buffer`] gathers one from pushed records. An
//! [`Ending`] says whether what was read was a whole input.
//!
//! | step | module | runs |
//! | --- | --- | --- |
//! | list folders, globs and URLs | `place` | once, before the first pass |
//! | open, decompress, cut into blocks of whole records | `read` | in order, on a thread of its own |
//! | split a block into columns of cells | `split` | on all cores |
//! | gather evidence, and make a plan of it | `infer` | on the first block; on others if they look irregular |
//! | convert each column to its Arrow array | `build`, `value` | on all cores |

mod buffer;
mod build;
mod data;
mod ending;
mod folders;
mod infer;
mod limits;
mod location;
mod messages;
mod options;
mod part;
mod pass;
mod place;
mod read;
mod rejects;
mod reshape;
mod serialize;
mod source;
mod spill;
mod split;
mod tail;
mod target;
mod value;

pub use self::buffer::Buffer;
pub use self::data::Data;
pub use self::ending::Ending;
pub use self::messages::Messages;
pub use self::options::{DateOrder, DecimalMark, Format, Options, Storage, Wording};
pub use self::pass::Trace;
pub use self::place::{InputFile, Place};
pub use self::read::bytes::Progress;
pub use self::read::object::Ahead;
pub use self::reshape::{JsonBlock, Misfit, Reshape};
pub use self::source::{Input, Source, Traced};
pub use self::split::value::{Json, Members};
pub use self::tail::search::Passed;
pub use self::tail::{Chunk, Position, Tail, TailOptions};
pub use self::target::Target;
pub use self::value::time::is_unsortable_date;
