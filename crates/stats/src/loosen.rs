//! Moves logged bounds outwards by as much as writers are known to cut from them.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use arrow::datatypes::{Decimal128Type, Float64Type, TimestampMicrosecondType};
use deltaic_protocol::calendar::{DAY, MINUTE};
use deltaic_protocol::{DataType, decimal};

use crate::json::Side;
use crate::plan::ABOVE_TEXT;

/// The start of 1973, by when every zone's offset was a whole number of minutes. Spark used to log
/// a bound in its session's zone with the seconds of the offset left out.
const WHOLE_MINUTE_OFFSETS: i64 = 1096 * DAY;

/// `bound` has the type of its column, which `was_float` if it has been widened from that.
pub(crate) fn loosen(
    bound: ArrayRef,
    data_type: &DataType,
    side: Side,
    was_float: bool,
) -> Option<ArrayRef> {
    Some(match data_type {
        DataType::Timestamp => timestamps(&bound, side, MINUTE),
        DataType::TimestampNtz => timestamps(&bound, side, 0),
        DataType::String if side == Side::Max => above_prefixes(&bound)?,
        DataType::Double if was_float => former_floats(&bound, side),
        DataType::Decimal { precision: 16.., .. } => decimals(&bound, side),
        _ => bound,
    })
}

/// Timestamps are cut down to milliseconds, and old ones may be off by `offset_error`.
fn timestamps(bound: &ArrayRef, side: Side, offset_error: i64) -> ArrayRef {
    let logged = bound.as_primitive::<TimestampMicrosecondType>();
    let loose = logged.unary::<_, TimestampMicrosecondType>(|micros| {
        let doubt = if micros < WHOLE_MINUTE_OFFSETS { offset_error } else { 0 };
        match side {
            Side::Min => micros.saturating_sub(doubt),
            Side::Max => micros.saturating_add(999 + doubt),
        }
    });
    Arc::new(loose.with_data_type(bound.data_type().clone()))
}

/// A maximum may be a bare prefix of the real one.
fn above_prefixes(bound: &ArrayRef) -> Option<ArrayRef> {
    let prefixes = bound.as_string::<i32>();
    let mut above =
        BinaryBuilder::with_capacity(bound.len(), prefixes.values().len() + bound.len());
    for prefix in prefixes {
        if let Some(prefix) = prefix {
            above.write_all(prefix.as_bytes()).ok()?;
        }
        above.append_option(prefix.map(|_| [ABOVE_TEXT]));
    }
    Some(Arc::new(above.finish()))
}

/// The logged digits may stand for a double or for the nearest float.
fn former_floats(bound: &ArrayRef, side: Side) -> ArrayRef {
    Arc::new(bound.as_primitive::<Float64Type>().unary::<_, Float64Type>(|logged| match side {
        Side::Min => logged.min((logged as f32).into()),
        Side::Max => logged.max((logged as f32).into()),
    }))
}

/// Some writers log decimals through a double, which keeps 15 digits exact, prints at most 17, and
/// errs by less than one part in 2^50.
fn decimals(bound: &ArrayRef, side: Side) -> ArrayRef {
    let outwards = if side == Side::Max { 1 } else { -1 };
    let loose = bound.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|logged| {
        let digits = u32::from(decimal::digit_count(logged));
        let may_be_rounded = digits > 15 && logged % 10_i128.pow(digits.saturating_sub(17)) == 0;
        let error = if may_be_rounded { (logged.abs() >> 50) + 1 } else { 0 };
        logged.saturating_add(outwards * error)
    });
    Arc::new(loose.with_data_type(bound.data_type().clone()))
}
