//! The sections of the document, and the types of column that each covers.

use deltaic_protocol::DataType;

pub(crate) const NUM_RECORDS: &str = "numRecords";
pub(crate) const MIN_VALUES: &str = "minValues";
pub(crate) const MAX_VALUES: &str = "maxValues";
pub(crate) const NULL_COUNT: &str = "nullCount";
/// Our own section. Some writers leave NaN out of a maximum, so only a count of 0 lets us trust one.
pub(crate) const NAN_COUNT: &str = "nanCount";
pub(crate) const TIGHT_BOUNDS: &str = "tightBounds";

/// Which end of a range a bound is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Min,
    Max,
}

/// Whether the log has a minimum and a maximum for columns of this type.
pub(crate) fn has_bounds(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_numeric()
        || matches!(data_type, Boolean | String | Date | Timestamp | TimestampNtz)
}

pub(crate) fn has_nan(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float | DataType::Double)
}

/// The keys that lead from the top of a document to what `names` name in a section.
pub(crate) fn key_path<'a>(section: &'a str, names: &'a [String]) -> Vec<&'a str> {
    [section].into_iter().chain(names.iter().map(String::as_str)).collect()
}
