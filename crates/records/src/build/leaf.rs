//! Columns of scalars. Each loop tries the plain spelling first; whatever else a value may be is
//! worked out away from the loop, and is taken only if nothing is lost.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanArray, NullArray, NullBufferBuilder, PrimitiveArray,
    StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType as Arrow, Date32Type, Decimal128Type, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use base64::Engine;
use deltaic_protocol::{DataType, Result, bail, remedy};

use super::Builder;
use crate::infer::walk::{Basis, Leaf};
use crate::rejects::excerpt;
use crate::split::{Cell, Kind};
use crate::value;
use crate::value::digits::spells_double;
use crate::value::number::{self, Number};
use crate::value::time::{self, MICROS_PER_DAY, Moment};
use crate::{DecimalMark, Options};

/// A value, or the end of a sentence on why there is none.
type Coerced<T> = std::result::Result<T, &'static str>;

/// There is no more to say than that the value is not of the column's type.
const WRONG_TYPE: &str = "";
const LOSSY: &str = "would not keep its exact value";
const NO_INTEGER: &str = "would not keep its exact value: alter the column to a decimal";
const NANOS: &str = concat!(
    "would lose its digits beyond microseconds, which ",
    remedy!(truncate_nanos(true)),
    " allows"
);
const NO_UNIT: &str =
    concat!("has no known unit: if it counts from 1970, pass ", remedy!(epoch_unit(..)));
const NO_CENTURY: &str = "has no century: export its year with four digits";
const SERIAL_DAY: &str = concat!(
    "may be a spreadsheet's day number: format the cells as dates, and save again. If it counts \
     days from 1970, pass ",
    remedy!(epoch_unit(..))
);
/// The years 1982 to 2064 as spreadsheets count them. From 1970, they would be far in the future.
const SERIAL_DAYS: std::ops::Range<i64> = 30_000..60_000;
const TWO_NUMBERS: &str = concat!(
    "has two readings: pass ",
    remedy!(decimal_mark(DecimalMark::Point)),
    " or ",
    remedy!(decimal_mark(DecimalMark::Comma))
);
const TWO_DATES: &str = concat!(
    "has two readings: pass ",
    remedy!(date_order(DateOrder::DayFirst)),
    " or ",
    remedy!(date_order(DateOrder::MonthFirst))
);

impl Builder<'_> {
    pub(super) fn leaf(&mut self, cells: &[Cell], arrow: &Arrow, leaf: &Leaf) -> Result<ArrayRef> {
        self.irregular |= leaf.basis == Basis::Nothing && cells.iter().any(|cell| !cell.is_null());
        let point = leaf.mark == Some(DecimalMark::Point);
        let is_number = move |kind: Kind| kind == Kind::Number || (point && kind.is_field());
        Ok(match leaf.data_type {
            DataType::String => self.strings(cells)?,
            DataType::Long => self.integers::<Int64Type>(cells, arrow, leaf),
            DataType::Integer => self.integers::<Int32Type>(cells, arrow, leaf),
            DataType::Short => self.integers::<Int16Type>(cells, arrow, leaf),
            DataType::Byte => self.integers::<Int8Type>(cells, arrow, leaf),
            DataType::Double => {
                let inferred = leaf.basis == Basis::Values;
                // One that would lose digits is irregular, and so changes an inferred type.
                let plain = |kind, text: &[u8]| {
                    number::plain_double(text).filter(|&value| {
                        is_number(kind) && (!inferred || spells_double(text, b'.', value))
                    })
                };
                let other = |kind, text: &str| double(kind, text, leaf);
                primitive::<Float64Type>(arrow, self.values(cells, leaf, plain, &other))
            }
            DataType::Float => {
                let plain = |kind, text: &[u8]| {
                    number::to_float(number::plain_double(text).filter(|_| is_number(kind))?, text)
                };
                let other = |kind, text: &str| {
                    number::to_float(double(kind, text, leaf)?, text.as_bytes()).ok_or(LOSSY)
                };
                primitive::<Float32Type>(arrow, self.values(cells, leaf, plain, &other))
            }
            DataType::Decimal { precision, scale } => {
                let fits = |value: &i128| value.unsigned_abs() < 10u128.pow(precision.into());
                let plain = |kind: Kind, text: &[u8]| {
                    number::plain_scaled(text, scale).filter(|value| is_number(kind) && fits(value))
                };
                let other = |kind, text: &str| {
                    number(kind, text, leaf)?.scaled(scale.into()).filter(fits).ok_or(LOSSY)
                };
                primitive::<Decimal128Type>(arrow, self.values(cells, leaf, plain, &other))
            }
            DataType::Boolean => {
                let plain = |kind: Kind, text: &[u8]| {
                    value::plain_boolean(text).filter(|_| !kind.is_string())
                };
                let (values, nulls) = self
                    .values(cells, leaf, plain, &|_, text| value::boolean(text).ok_or(WRONG_TYPE));
                Arc::new(BooleanArray::new(BooleanBuffer::from(values), nulls))
            }
            DataType::Date => {
                let plain = |_, text: &[u8]| time::plain_date(text);
                let other = |_, text: &str| date(text, leaf);
                primitive::<Date32Type>(arrow, self.values(cells, leaf, plain, &other))
            }
            DataType::Timestamp | DataType::TimestampNtz => self.timestamps(cells, arrow, leaf),
            DataType::Binary => self.binaries(cells),
            DataType::Void => {
                self.refuse_values(cells);
                Arc::new(NullArray::new(cells.len()))
            }
            _ => bail!(Internal, "{} is not a scalar type", leaf.data_type),
        })
    }

    /// A value as messages show it.
    pub(super) fn shown(&self, cell: Cell) -> String {
        match cell.kind {
            Kind::Boolean | Kind::Number => self.text[cell.range()].chars().take(60).collect(),
            _ => excerpt(&cell.text(self.text)),
        }
    }

    /// Reads each cell with `plain`, or failing that with `other`.
    #[inline(never)]
    fn values<T: Default + Copy>(
        &mut self,
        cells: &[Cell],
        leaf: &Leaf,
        plain: impl Fn(Kind, &[u8]) -> Option<T>,
        other: &dyn Fn(Kind, &str) -> Coerced<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let mut values = vec![T::default(); cells.len()];
        let mut nulls = Nulls::new(cells.len());
        for (row, (cell, slot)) in cells.iter().zip(&mut values).enumerate() {
            if cell.is_null() {
                nulls.set(row);
            } else if let Some(value) = plain(cell.kind, cell.bytes(self.text)) {
                *slot = value;
            } else if let Some(value) = self.coerce(row, *cell, leaf, other) {
                *slot = value;
            } else {
                nulls.set(row);
            }
        }
        (values, nulls.finish())
    }

    #[cold]
    fn coerce<T>(
        &mut self,
        row: usize,
        cell: Cell,
        leaf: &Leaf,
        other: &dyn Fn(Kind, &str) -> Coerced<T>,
    ) -> Option<T> {
        self.irregular = true;
        if cell.is_nan(self.text) && !matches!(leaf.data_type, DataType::Float | DataType::Double) {
            return None;
        }
        let text = cell.text(self.text);
        let text = text.trim();
        let words_mean_null = self.settings.options.nulls.is_empty();
        if cell.kind.is_field()
            && (text.is_empty() || (words_mean_null && value::spells_null(text)))
        {
            return None;
        }
        let reason = match other(cell.kind, text) {
            Ok(value) => return Some(value),
            Err(WRONG_TYPE) => format!("{} is not a valid {}", self.shown(cell), leaf.data_type),
            Err(why) => format!("as a {}, {} {why}", leaf.data_type, self.shown(cell)),
        };
        self.fault(row, reason);
        None
    }

    fn integers<T>(&mut self, cells: &[Cell], arrow: &Arrow, leaf: &Leaf) -> ArrayRef
    where
        T: ArrowPrimitiveType<Native: TryFrom<i64>>,
    {
        let plain = |kind: Kind, text: &[u8]| {
            number::plain_integer(text).filter(|_| !kind.is_string())?.try_into().ok()
        };
        let other = |kind, text: &str| {
            let value = number(kind, text, leaf)?.scaled(0).ok_or(NO_INTEGER)?;
            let value = i64::try_from(value).or(Err("is out of range"))?;
            value.try_into().or(Err("is out of range"))
        };
        primitive::<T>(arrow, self.values(cells, leaf, plain, &other))
    }

    fn timestamps(&mut self, cells: &[Cell], arrow: &Arrow, leaf: &Leaf) -> ArrayRef {
        let settings = self.settings;
        let zoned = leaf.data_type == DataType::Timestamp;
        let place = |clock: i64, offset: Option<i64>| match (offset, zoned) {
            (Some(offset), true) => clock.checked_sub(offset).ok_or("is out of range"),
            (Some(_), false) => Err("would lose its time zone"),
            (None, true) if settings.zone.is_some() => time::instant(clock, settings.zone.as_ref()),
            (None, _) => Ok(clock),
        };
        let plain = |_, text: &[u8]| {
            let (clock, offset) = time::plain_timestamp(text)?;
            place(clock, offset).ok()
        };
        let other = |_, text: &str| {
            if let Some(count) =
                Number::parse(text, DecimalMark::Point).filter(|count| !count.grouped)
            {
                return since_epoch(&count, leaf, &settings.options);
            }
            let (days, moment) = moment(text, leaf)?;
            if moment.nanos && !settings.options.truncate_nanos {
                return Err(NANOS);
            }
            place(moment.clock(days).ok_or("is out of range")?, moment.offset)
        };
        primitive::<TimestampMicrosecondType>(arrow, self.values(cells, leaf, plain, &other))
    }

    /// Anything is a string as it was written: numbers keep their digits, objects their JSON.
    fn strings(&mut self, cells: &[Cell]) -> Result<ArrayRef> {
        /// Short values are copied as this many bytes, which takes no call.
        const STRIDE: usize = 32;
        let text = self.text.as_bytes();
        let room: usize = cells.iter().map(|cell| cell.range().len()).sum();
        let (mut bytes, mut end) = (vec![0; room + STRIDE], 0);
        let mut offsets = vec![0i32; cells.len() + 1];
        let mut nulls = Nulls::new(cells.len());
        for (row, (cell, offset)) in cells.iter().zip(&mut offsets[1..]).enumerate() {
            let range = cell.range();
            end += match (cell.kind, text[range.start..].first_chunk::<STRIDE>()) {
                (Kind::Null, _) => {
                    nulls.set(row);
                    0
                }
                (Kind::Number, _) if cell.is_nan(self.text) => {
                    nulls.set(row);
                    0
                }
                (Kind::EscapedString | Kind::EscapedField, _) => {
                    let value = cell.text(self.text);
                    bytes[end..end + value.len()].copy_from_slice(value.as_bytes());
                    value.len()
                }
                (_, Some(stride)) if range.len() <= STRIDE => {
                    bytes[end..end + STRIDE].copy_from_slice(stride);
                    range.len()
                }
                _ => {
                    bytes[end..end + range.len()].copy_from_slice(&text[range.clone()]);
                    range.len()
                }
            };
            *offset = end as i32;
        }
        bytes.truncate(end);
        let offsets = OffsetBuffer::new(offsets.into());
        Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), nulls.finish())?))
    }

    /// Bytes come as base64 text, or as serde writes them: an array of numbers.
    fn binaries(&mut self, cells: &[Cell]) -> ArrayRef {
        let mut builder = BinaryBuilder::with_capacity(cells.len(), 0);
        for (row, cell) in cells.iter().enumerate() {
            let text = cell.text(self.text);
            let bytes = match cell.kind {
                Kind::Null | Kind::Boolean | Kind::Number | Kind::Object => None,
                Kind::Array => serde_json::from_str::<Vec<u8>>(&text).ok(),
                _ => base64::engine::general_purpose::STANDARD.decode(text.trim()).ok(),
            };
            if bytes.is_none() && !cell.is_null() && !cell.is_nan(self.text) {
                self.fault(row, format!("{} is not binary data in base64", self.shown(*cell)));
            }
            builder.append_option(bytes);
        }
        Arc::new(builder.finish())
    }
}

/// The nulls of a column, which cost nothing until there is one.
struct Nulls {
    builder: NullBufferBuilder,
    rows: usize,
}

impl Nulls {
    fn new(rows: usize) -> Self {
        Self { builder: NullBufferBuilder::new(rows), rows }
    }

    /// Rows must come in order.
    #[inline]
    fn set(&mut self, row: usize) {
        self.builder.append_n_non_nulls(row - self.builder.len());
        self.builder.append_null();
    }

    fn finish(mut self) -> Option<NullBuffer> {
        self.builder.append_n_non_nulls(self.rows - self.builder.len());
        self.builder.finish()
    }
}

fn primitive<T: ArrowPrimitiveType>(
    arrow: &Arrow,
    (values, nulls): (Vec<T::Native>, Option<NullBuffer>),
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(arrow.clone()))
}

fn number(kind: Kind, text: &str, leaf: &Leaf) -> Coerced<Number> {
    let read = |mark| Number::parse(text, mark);
    let found = match leaf.mark {
        _ if !kind.is_field() => read(DecimalMark::Point).filter(|number| !number.grouped),
        Some(mark) => read(mark),
        None => match (read(DecimalMark::Point), read(DecimalMark::Comma)) {
            (Some(point), Some(comma)) if point != comma => return Err(TWO_NUMBERS),
            (point, comma) => point.or(comma),
        },
    };
    found.ok_or(match text.as_bytes() {
        digits @ [b'0', _, ..] if digits.iter().all(u8::is_ascii_digit) => {
            "would lose its leading zeros"
        }
        _ => WRONG_TYPE,
    })
}

fn double(kind: Kind, text: &str, leaf: &Leaf) -> Coerced<f64> {
    match number::non_finite(text) {
        Some(value) => Ok(value),
        None => number(kind, text, leaf)?.to_double().ok_or(LOSSY),
    }
}

fn moment(text: &str, leaf: &Leaf) -> Coerced<(i32, Moment)> {
    let Some(moment) = Moment::parse(text).or_else(|| Moment::parse_far(text)) else {
        return Err(if time::lacks_century(text) { NO_CENTURY } else { WRONG_TYPE });
    };
    let days = moment.days(leaf.order).ok_or(match leaf.order {
        Some(_) => "does not exist with day and month in the order of the column",
        None => TWO_DATES,
    })?;
    Ok((days, moment))
}

fn since_epoch(count: &Number, leaf: &Leaf, options: &Options) -> Coerced<i64> {
    let digits = match leaf.unit.ok_or(NO_UNIT)? {
        TimeUnit::Second => 9,
        TimeUnit::Millisecond => 6,
        TimeUnit::Microsecond => 3,
        TimeUnit::Nanosecond => 0,
    };
    let nanos = count.scaled(digits).ok_or(LOSSY)?;
    if nanos % 1000 != 0 && !options.truncate_nanos {
        return Err(NANOS);
    }
    let micros = i64::try_from(nanos.div_euclid(1000)).ok();
    let in_range = |micros: &i64| time::days_in_range(micros.div_euclid(MICROS_PER_DAY)).is_some();
    micros.filter(in_range).ok_or("is out of range in this unit")
}

fn date(text: &str, leaf: &Leaf) -> Coerced<i32> {
    if let Some(days) = number::plain_integer(text.as_bytes()) {
        leaf.unit.ok_or(if SERIAL_DAYS.contains(&days) { SERIAL_DAY } else { NO_UNIT })?;
        return time::days_in_range(days).ok_or("is out of range as a count of days");
    }
    let (days, moment) = moment(text, leaf)?;
    let midnight =
        moment.time.unwrap_or(0) == 0 && moment.offset.unwrap_or(0) == 0 && !moment.nanos;
    if midnight { Ok(days) } else { Err("would lose its time of day") }
}
