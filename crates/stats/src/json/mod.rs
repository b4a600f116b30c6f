//! The `stats` JSON of a file: finding values in it, typing them, and writing it.

mod scan;
mod sections;
mod values;
mod write;

pub(crate) use scan::Scanner;
pub(crate) use sections::{
    MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS, Side, TIGHT_BOUNDS, has_bounds,
    has_nan, key_path,
};
pub(crate) use values::{booleans, bounds, counts};
pub use write::with_wide_bounds;
pub(crate) use write::{Document, render};
