//! Positions as bytes that compare as the positions do.
//!
//! A value has the same bytes whether it came as text or with a type, since inference may read one
//! batch differently from the next. In text, each run of digits and letters counts as one number, so
//! `999` is before `1000`, `9/FF` before `10/A`, and text of a fixed width keeps its order.
//!
//! A position is a *moment*, made of the ordering columns, and then a tie-break whose last byte
//! tells its length. The bytes are stored, so they never change.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use deltaic_expr::calendar::{DAY, parse_timestamp};
use deltaic_protocol::{Result, bail, remedy};
use deltaic_records::is_unsortable_date;

const NULL: u8 = 0x00;
const END: u8 = 0x01;
const NEGATIVE: u8 = 0x10;
const SEPARATOR: u8 = 0x20;
const FRACTION: u8 = 0x21;
const RUN: u8 = 0x30;
/// In the last byte of a position: eight bytes of a commit version come before it.
const AFTER_VERSION: u8 = 0x10;

/// The order of changes at one moment. Among equals, the later arrival wins.
#[derive(Clone, Copy)]
pub(crate) enum Tie {
    First = 0,
    Usual = 1,
    Last = 2,
}

/// Completes a position. A change feed has a `version` to tell its changes apart.
pub(crate) fn push_tie(tie: Tie, version: Option<i64>, position: &mut Vec<u8>) {
    match version {
        Some(version) => {
            position.extend(version.to_be_bytes());
            position.push(AFTER_VERSION | tie as u8);
        }
        None => position.push(tie as u8),
    }
}

/// A position without its tie-break.
pub(crate) fn moment(position: &[u8]) -> &[u8] {
    let tie_length = match position.last() {
        Some(last) if last & AFTER_VERSION != 0 => 9,
        _ => 1,
    };
    &position[..position.len().saturating_sub(tie_length)]
}

/// Whether a position is that of the rows which a connector read when it started.
pub(crate) fn is_snapshot(position: &[u8]) -> bool {
    position.last() == Some(&(Tie::First as u8))
}

/// The values of an ordering column, with bytes as hexadecimal text, which is in the same order.
pub(crate) fn readable(values: &ArrayRef) -> ArrayRef {
    let Some(values) = values.as_binary_opt::<i32>() else { return values.clone() };
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    Arc::new(values.iter().map(|bytes| bytes.map(hex)).collect::<StringArray>())
}

/// Whether a moment begins with zero, the first instant of 1970 or empty text.
pub(crate) fn is_filler(moment: &[u8]) -> bool {
    moment.starts_with(&[RUN, 0, END]) || moment.starts_with(&[END])
}

/// The ordering columns of some rows.
pub(crate) struct Moments(Vec<OrderingValues>);

struct OrderingValues {
    values: ArrayRef,
    /// What an integer is multiplied by.
    unit: i128,
}

impl Moments {
    pub fn new(columns: &[ArrayRef]) -> Result<Self> {
        use DataType::*;
        let part = |column: &ArrayRef| {
            let column = &readable(column);
            let (plain, unit) = match column.data_type() {
                Null | Boolean | Int8 | Int16 | Int32 | Int64 | Timestamp(..) => (Int64, 1),
                Date32 => (Int64, DAY.into()),
                Float32 | Float64 => (Float64, 1),
                Utf8 | Decimal128(..) => (Utf8, 1),
                _ => bail!(
                    InvalidInput,
                    "a struct, array or map cannot order changes; name the fields in it, as in `source.lsn`"
                ),
            };
            let mut texts = column.as_string_opt::<i32>().into_iter().flatten().flatten();
            if let Some(date) = texts.find(|text| is_unsortable_date(text)) {
                bail!(
                    InvalidData,
                    "as text, `{date}` would not order changes by their time; export it in ISO 8601, \
                     or with a year of four digits and declare its column a TIMESTAMP with {}",
                    remedy!(schema(..))
                );
            }
            Ok(OrderingValues { values: cast(column, &plain)?, unit })
        };
        columns.iter().map(part).collect::<Result<_>>().map(Self)
    }

    /// Whether the row has a moment. Only its first column must have a value.
    pub fn has(&self, row: usize) -> bool {
        self.0.first().is_some_and(|part| part.values.is_valid(row))
    }

    pub fn push(&self, row: usize, position: &mut Vec<u8>) {
        for OrderingValues { values, unit } in &self.0 {
            match values.data_type() {
                _ if values.is_null(row) => position.push(NULL),
                DataType::Int64 => {
                    let value = values.as_primitive::<Int64Type>().value(row);
                    push_integer(i128::from(value) * unit, b"", position);
                }
                DataType::Float64 => {
                    let value = values.as_primitive::<Float64Type>().value(row);
                    push_text(&value.to_string(), position);
                }
                _ => push_text(values.as_string::<i32>().value(row), position),
            }
        }
    }
}

fn push_text(text: &str, position: &mut Vec<u8>) {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    if is_digits(whole) && is_digits(fraction) {
        let is_negative = text.starts_with('-');
        return push_number(is_negative, whole.as_bytes(), fraction.as_bytes(), position);
    }
    if let Some((micros, beyond)) = instant(text) {
        return push_integer(micros.into(), beyond, position);
    }
    // PostgreSQL's `source.sequence` is a list of two numbers, and the first is null at the start.
    if let Some(rest) = text.strip_prefix("[null,") {
        return push_text(&format!("[\"0\",{rest}"), position);
    }
    let both_in_run = |a: &u8, b: &u8| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric();
    for run in text.as_bytes().chunk_by(both_in_run) {
        if run[0].is_ascii_alphanumeric() {
            push_run(run, position);
        } else {
            position.extend([SEPARATOR, run[0]]);
        }
    }
    position.push(END);
}

/// The microseconds of a date or timestamp in ISO 8601, and its digits beyond those.
fn instant(text: &str) -> Option<(i64, &[u8])> {
    let bytes = text.as_bytes();
    if !matches!(bytes, [_, _, _, _, b'-', _, _, b'-', _, _, ..]) {
        return None;
    }
    let micros = parse_timestamp(bytes)?;
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction).as_bytes();
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let beyond = if micros >= 0 && digits > 6 { &fraction[6..digits] } else { &[] };
    Some((micros, beyond))
}

fn push_integer(value: i128, fraction: &[u8], position: &mut Vec<u8>) {
    let mut buffer = [0; 40];
    let mut room = &mut buffer[..];
    write!(room, "{}", value.unsigned_abs()).expect("an i128 has fewer than 40 digits");
    let length = 40 - room.len();
    push_number(value < 0, &buffer[..length], fraction, position);
}

fn push_number(is_negative: bool, whole: &[u8], fraction: &[u8], position: &mut Vec<u8>) {
    let zeros = fraction.iter().rev().take_while(|&&digit| digit == b'0').count();
    let fraction = &fraction[..fraction.len() - zeros];
    let is_zero = fraction.is_empty() && whole.iter().all(|&digit| digit == b'0');
    let start = position.len();
    push_run(whole, position);
    if !fraction.is_empty() {
        position.push(FRACTION);
        position.extend(fraction);
    }
    position.push(END);
    if is_negative && !is_zero {
        position[start..].iter_mut().for_each(|byte| *byte = !*byte);
        position.insert(start, NEGATIVE);
    }
}

/// The longer run is the greater, apart from leading zeros.
fn push_run(run: &[u8], position: &mut Vec<u8>) {
    let run = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
    position.push(RUN);
    position.extend(std::iter::repeat_n(u8::MAX, run.len() / 255));
    position.push((run.len() % 255) as u8);
    position.extend(run);
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Float64Array, Int64Array};
    use proptest::prelude::*;

    use super::*;

    fn encoded(columns: &[ArrayRef]) -> Vec<Vec<u8>> {
        let moments = Moments::new(columns).unwrap();
        let bytes = |row| {
            let mut bytes = Vec::new();
            moments.push(row, &mut bytes);
            bytes
        };
        (0..columns[0].len()).map(bytes).collect()
    }

    fn of_texts<T: AsRef<str>>(texts: &[T]) -> Vec<Vec<u8>> {
        encoded(&[Arc::new(StringArray::from_iter_values(texts))])
    }

    #[test]
    fn the_positions_of_databases_are_in_order() {
        for texts in [
            &["-10", "-9.5", "-9.25", "-9", "0", "0.001", "1.25", "1.5", "999", "1000"][..],
            &["mysql-bin.000009", "mysql-bin.999999", "mysql-bin.1000000"],
            &["0/FF", "0/100", "9/FFFFFFFF", "A/0", "10/0"],
            &["00000027:0000009f:0005", "00000027:000000a0:0001", "0000002a:00000001:0001"],
            &["0009", "000a", "0010", "00a0"],
            &[r#"[null,"999"]"#, r#"["999","1000"]"#, r#"["1000","998"]"#],
            &["2024-01-31", "2024-01-31T00:00:00.25Z", "2024-01-31 01:00:00.5+01:00"],
            &[
                "2024-01-31T00:00:00Z",
                "2024-01-31T00:00:00.00000009Z",
                "2024-01-31T00:00:00.0000001Z",
            ],
        ] {
            assert!(of_texts(texts).is_sorted_by(|a, b| a < b), "{texts:?}");
        }
    }

    #[test]
    fn a_date_that_does_not_sort_as_text_is_refused() {
        let moments = |text: &str| Moments::new(&[Arc::new(StringArray::from(vec![text]))]);
        for date in ["12/31/23", "31-Jan-24", "31.01.2024", "1/31/24 9:00 AM", "2024/01/31 9:00 AM"]
        {
            assert!(moments(date).is_err(), "{date}");
        }
        for other in ["2024/01/31 09:00", "1.2.24", "0/16B3748", "3-1-7"] {
            assert!(moments(other).is_ok(), "{other}");
        }
    }

    #[test]
    fn a_value_is_the_same_with_and_without_its_type() {
        assert_eq!(of_texts(&["007", "-0"]), encoded(&[Arc::new(Int64Array::from(vec![7, 0]))]));
        assert_eq!(of_texts(&["1.50"]), encoded(&[Arc::new(Float64Array::from(vec![1.5]))]));
        assert_eq!(of_texts(&["1970-01-03"]), encoded(&[Arc::new(Date32Array::from(vec![2]))]));
        assert_eq!(of_texts(&["12"]), [[RUN, 2, b'1', b'2', END]]);
    }

    proptest! {
        #[test]
        fn several_columns_compare_in_turn(a: (i16, Option<i64>), b: (i16, Option<i64>)) {
            let first = Float64Array::from(vec![f64::from(a.0 / 4096) / 4.0, f64::from(b.0 / 4096) / 4.0]);
            let bytes = encoded(&[Arc::new(first), Arc::new(Int64Array::from(vec![a.1, b.1]))]);
            prop_assert_eq!(bytes[0].cmp(&bytes[1]), (a.0 / 4096, a.1).cmp(&(b.0 / 4096, b.1)));
        }
    }
}
