//! Row-at-a-time access to arrays of any primitive type, for the casts and functions that Arrow has
//! no kernel for. One loop serves every type, which keeps each function to a line or two.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, Date32Array,
    Decimal128Array, Float32Array, Float64Array, Int8Array, Int16Array, Int32Array, Int64Array,
    NullArray, NullBufferBuilder, StringArray, TimestampMicrosecondArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use deltaic_protocol::{DataType, Error, Result, bail, err};

use crate::arrays::row_count;
use crate::decimal;

/// The most bytes of text or binary data in one array: Arrow's offsets have 32 bits.
const MAX_ARRAY_BYTES: usize = i32::MAX as usize;

/// One value. Dates, timestamps and booleans are integers; decimals are unscaled.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Int(i64),
    Float(f64),
    Decimal(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl From<bool> for Cell<'_> {
    fn from(value: bool) -> Self {
        Self::Int(value.into())
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value.into())
    }
}

impl From<String> for Cell<'_> {
    fn from(value: String) -> Self {
        Self::Text(value.into())
    }
}

enum TypedValues<'a> {
    /// Only the nulls of other types can be seen.
    Opaque,
    Boolean(&'a BooleanArray),
    Byte(&'a [i8]),
    Short(&'a [i16]),
    Integer(&'a [i32]),
    Long(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a [i128]),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
}

/// An argument; one of length 1 repeats for every row.
pub(crate) struct Argument<'a> {
    values: TypedValues<'a>,
    nulls: Option<NullBuffer>,
    index_mask: usize,
}

impl<'a> Argument<'a> {
    pub(crate) fn new(array: &'a ArrayRef) -> Self {
        let values = match array.data_type() {
            ArrowType::Boolean => TypedValues::Boolean(array.as_boolean()),
            ArrowType::Int8 => TypedValues::Byte(array.as_primitive::<Int8Type>().values()),
            ArrowType::Int16 => TypedValues::Short(array.as_primitive::<Int16Type>().values()),
            ArrowType::Int32 => TypedValues::Integer(array.as_primitive::<Int32Type>().values()),
            ArrowType::Date32 => TypedValues::Integer(array.as_primitive::<Date32Type>().values()),
            ArrowType::Int64 => TypedValues::Long(array.as_primitive::<Int64Type>().values()),
            ArrowType::Timestamp(TimeUnit::Microsecond, _) => {
                TypedValues::Long(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            ArrowType::Float32 => TypedValues::Float(array.as_primitive::<Float32Type>().values()),
            ArrowType::Float64 => TypedValues::Double(array.as_primitive::<Float64Type>().values()),
            ArrowType::Decimal128(..) => {
                TypedValues::Decimal(array.as_primitive::<Decimal128Type>().values())
            }
            ArrowType::Utf8 => TypedValues::Text(array.as_string()),
            ArrowType::Binary => TypedValues::Bytes(array.as_binary()),
            _ => TypedValues::Opaque,
        };
        Self {
            values,
            nulls: array.logical_nulls(),
            index_mask: if array.len() == 1 { 0 } else { usize::MAX },
        }
    }

    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row & self.index_mask))
    }

    #[inline]
    pub(crate) fn cell(&self, row: usize) -> Cell<'a> {
        let at = row & self.index_mask;
        match self.values {
            TypedValues::Opaque => Cell::Null,
            TypedValues::Boolean(values) => values.value(at).into(),
            TypedValues::Byte(values) => Cell::Int(values[at].into()),
            TypedValues::Short(values) => Cell::Int(values[at].into()),
            TypedValues::Integer(values) => Cell::Int(values[at].into()),
            TypedValues::Long(values) => Cell::Int(values[at]),
            TypedValues::Float(values) => Cell::Float(values[at].into()),
            TypedValues::Double(values) => Cell::Float(values[at]),
            TypedValues::Decimal(values) => Cell::Decimal(values[at]),
            TypedValues::Text(values) => values.value(at).into(),
            TypedValues::Bytes(values) => Cell::Bytes(values.value(at).into()),
        }
    }
}

/// The arguments of one call. Binding has given each the type that its accessor reads.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    args: &'a [Argument<'a>],
    pub index: usize,
}

impl<'a> Row<'a> {
    pub(crate) fn count(self) -> usize {
        self.args.len()
    }

    pub(crate) fn is_null(self, arg: usize) -> bool {
        self.args[arg].is_null(self.index)
    }

    pub(crate) fn cell(self, arg: usize) -> Cell<'a> {
        self.args[arg].cell(self.index)
    }

    pub(crate) fn int(self, arg: usize) -> i64 {
        if let Cell::Int(value) = self.cell(arg) { value } else { 0 }
    }

    pub(crate) fn int_or(self, arg: usize, absent: i64) -> i64 {
        if arg < self.count() { self.int(arg) } else { absent }
    }

    pub(crate) fn float(self, arg: usize) -> f64 {
        if let Cell::Float(value) = self.cell(arg) { value } else { 0.0 }
    }

    /// An unscaled decimal, or an integer.
    pub(crate) fn decimal(self, arg: usize) -> i128 {
        if let Cell::Decimal(value) = self.cell(arg) { value } else { self.int(arg).into() }
    }

    pub(crate) fn text(self, arg: usize) -> &'a str {
        if let Cell::Text(Cow::Borrowed(text)) = self.cell(arg) { text } else { "" }
    }

    pub(crate) fn text_or(self, arg: usize, absent: &'a str) -> &'a str {
        if arg < self.count() { self.text(arg) } else { absent }
    }

    /// Binary data, or the bytes of a string.
    pub(crate) fn bytes(self, arg: usize) -> &'a [u8] {
        if let Cell::Bytes(Cow::Borrowed(bytes)) = self.cell(arg) {
            bytes
        } else {
            self.text(arg).as_bytes()
        }
    }
}

/// Computes one row's result.
pub(crate) type RowFn<'f> = dyn for<'a> Fn(Row<'a>) -> Result<Cell<'a>> + 'f;

/// Applies `function` to each row. A row with a null argument is null.
pub(crate) fn map_rows(
    args: &[ArrayRef],
    returns: &DataType,
    function: &RowFn,
) -> Result<ArrayRef> {
    map_all_rows(args, returns, &|row| {
        if (0..row.count()).any(|arg| row.is_null(arg)) { Ok(Cell::Null) } else { function(row) }
    })
}

/// Applies `function` to each row, nulls included.
pub(crate) fn map_all_rows(
    args: &[ArrayRef],
    returns: &DataType,
    function: &RowFn,
) -> Result<ArrayRef> {
    let rows = row_count(args);
    let args: Vec<_> = args.iter().map(Argument::new).collect();
    let mut output = Output::new(returns, rows);
    for index in 0..rows {
        output.push(function(Row { args: &args, index })?)?;
    }
    output.finish()
}

pub(crate) fn overflow(data_type: &DataType) -> Error {
    err!(InvalidData, "the result overflows {}; cast an operand to a wider type", data_type)
}

/// Whether a number is within the range of `data_type`. Every other cell is.
pub(crate) fn fits(cell: &Cell, data_type: &DataType) -> bool {
    match (cell, data_type) {
        (Cell::Int(value), DataType::Byte) => i8::try_from(*value).is_ok(),
        (Cell::Int(value), DataType::Short) => i16::try_from(*value).is_ok(),
        (Cell::Int(value), DataType::Integer | DataType::Date) => i32::try_from(*value).is_ok(),
        (Cell::Decimal(value), DataType::Decimal { precision, .. }) => {
            decimal::fits(*value, *precision)
        }
        _ => true,
    }
}

enum Buffer {
    Int(Vec<i64>),
    Float(Vec<f64>),
    Decimal(Vec<i128>),
    Bytes(BinaryBuilder),
}

/// Builds an array of a primitive type from cells, and refuses those that overflow it.
pub(crate) struct Output<'a> {
    data_type: &'a DataType,
    buffer: Buffer,
    nulls: NullBufferBuilder,
}

impl<'a> Output<'a> {
    pub(crate) fn new(data_type: &'a DataType, rows: usize) -> Self {
        let buffer = match data_type {
            DataType::Float | DataType::Double => Buffer::Float(Vec::with_capacity(rows)),
            DataType::Decimal { .. } => Buffer::Decimal(Vec::with_capacity(rows)),
            DataType::String | DataType::Binary => {
                Buffer::Bytes(BinaryBuilder::with_capacity(rows, 0))
            }
            _ => Buffer::Int(Vec::with_capacity(rows)),
        };
        Self { data_type, buffer, nulls: NullBufferBuilder::new(rows) }
    }

    pub(crate) fn push(&mut self, cell: Cell) -> Result<()> {
        if !fits(&cell, self.data_type) {
            return Err(overflow(self.data_type));
        }
        self.nulls.append(!matches!(cell, Cell::Null));
        match (&mut self.buffer, cell) {
            (Buffer::Int(values), Cell::Int(value)) => values.push(value),
            (Buffer::Float(values), Cell::Float(value)) => values.push(value),
            (Buffer::Decimal(values), Cell::Decimal(value)) => values.push(value),
            (Buffer::Bytes(values), Cell::Text(text)) => push_bytes(values, text.as_bytes())?,
            (Buffer::Bytes(values), Cell::Bytes(bytes)) => push_bytes(values, &bytes)?,
            (Buffer::Int(values), Cell::Null) => values.push(0),
            (Buffer::Float(values), Cell::Null) => values.push(0.0),
            (Buffer::Decimal(values), Cell::Null) => values.push(0),
            (Buffer::Bytes(values), Cell::Null) => values.append_null(),
            (_, cell) => bail!(Internal, "{cell:?} is not a value of type {}", self.data_type),
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<ArrayRef> {
        let nulls = self.nulls.finish();
        Ok(match (self.buffer, self.data_type) {
            (Buffer::Int(values), data_type) => integers(values, nulls, data_type),
            (Buffer::Float(values), DataType::Float) => Arc::new(Float32Array::new(
                values.iter().map(|value| *value as f32).collect(),
                nulls,
            )),
            (Buffer::Float(values), _) => Arc::new(Float64Array::new(values.into(), nulls)),
            (Buffer::Decimal(values), data_type) => Arc::new(
                Decimal128Array::new(values.into(), nulls).with_data_type(data_type.to_arrow()),
            ),
            (Buffer::Bytes(mut values), DataType::String) => {
                Arc::new(StringArray::try_from_binary(values.finish())?)
            }
            (Buffer::Bytes(mut values), _) => Arc::new(values.finish()),
        })
    }
}

fn push_bytes(values: &mut BinaryBuilder, bytes: &[u8]) -> Result<()> {
    check_text_size(values.values_slice().len() + bytes.len())?;
    values.append_value(bytes);
    Ok(())
}

/// Refuses more text than one array holds.
pub(crate) fn check_text_size(bytes: usize) -> Result<()> {
    if bytes > MAX_ARRAY_BYTES {
        bail!(LimitExceeded, "an expression makes more than 2 GiB of text from one batch of rows");
    }
    Ok(())
}

fn integers(values: Vec<i64>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    let narrow = || values.iter().map(|value| *value as i32).collect();
    match data_type {
        DataType::Void => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(values.iter().map(|value| *value != 0).collect(), nulls))
        }
        DataType::Byte => {
            Arc::new(Int8Array::new(values.iter().map(|value| *value as i8).collect(), nulls))
        }
        DataType::Short => {
            Arc::new(Int16Array::new(values.iter().map(|value| *value as i16).collect(), nulls))
        }
        DataType::Integer => Arc::new(Int32Array::new(narrow(), nulls)),
        DataType::Date => Arc::new(Date32Array::new(narrow(), nulls)),
        DataType::Timestamp | DataType::TimestampNtz => Arc::new(
            TimestampMicrosecondArray::new(values.into(), nulls)
                .with_data_type(data_type.to_arrow()),
        ),
        _ => Arc::new(Int64Array::new(values.into(), nulls)),
    }
}
