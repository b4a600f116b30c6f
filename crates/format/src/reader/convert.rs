//! Turns decoded arrays into the types that the reader asked for.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Field, FieldRef, Fields, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use deltaic_protocol::calendar::Zone;
use deltaic_protocol::{Result, bail, err};

use super::julian;
use crate::variant;

/// A wanted column, or field of a struct, that the file has.
pub(super) struct MatchedColumn {
    /// Its place among the wanted fields.
    pub target: usize,
    /// The Parquet leaves to decode.
    pub leaves: Vec<usize>,
    pub conversion: Conversion,
}

/// What is done to a decoded array.
pub(super) enum Conversion {
    /// It is wanted as it is.
    None,
    /// It is a void, stored or wanted.
    Nulls,
    Primitive {
        stored: DataType,
        /// The zone of a writer that used the hybrid calendar.
        hybrid_calendar: Option<Zone>,
    },
    Variant,
    /// The decoded children, in order. Wanted children that are not listed are null.
    Struct(Vec<MatchedColumn>),
    List(Box<Conversion>),
    /// Of the keys, and of the values.
    Map(Box<[Conversion; 2]>),
}

impl Conversion {
    pub(super) fn apply(&self, array: &ArrayRef, wanted: &Field) -> Result<ArrayRef> {
        Ok(match (self, wanted.data_type()) {
            (Self::None, _) => array.clone(),
            (Self::Nulls, to) => new_null_array(to, array.len()),
            (Self::Primitive { hybrid_calendar, .. }, to) => {
                convert_primitive(array, to, *hybrid_calendar).map_err(|cause| {
                    err!(Corrupt, "a value of `{}` does not fit {to}: {cause}", wanted.name())
                })?
            }
            (Self::Variant, DataType::Struct(fields)) => variant::unshred(array, fields)
                .map_err(|error| error.context(format!("the column `{}`", wanted.name())))?,
            (Self::Struct(children), DataType::Struct(fields)) => {
                let array = array.as_struct();
                let mut columns = vec![None; fields.len()];
                for (child, decoded) in children.iter().zip(array.columns()) {
                    let converted = child.conversion.apply(decoded, &fields[child.target])?;
                    columns[child.target] = Some(converted);
                }
                let (rows, nulls) = (array.len(), array.nulls());
                let columns = fill_absent(fields, columns, rows, nulls)?;
                let fields = fields.clone();
                Arc::new(StructArray::try_new_with_length(fields, columns, nulls.cloned(), rows)?)
            }
            (Self::List(conversion), DataType::List(element)) => {
                let list = array.as_list::<i32>();
                let values = conversion.apply(list.values(), element)?;
                check_nulls(element, &values, None)?;
                let (offsets, nulls) = (list.offsets().clone(), list.nulls().cloned());
                Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?)
            }
            (Self::Map(conversions), DataType::Map(entries, sorted)) => {
                let map = array.as_map();
                let Some((key, value)) = key_and_value(entries) else {
                    bail!(Internal, "the map `{}` has no key and value", wanted.name());
                };
                let keys = conversions[0].apply(map.keys(), key)?;
                let values = conversions[1].apply(map.values(), value)?;
                check_nulls(value, &values, None)?;
                let fields = Fields::from([key.clone(), value.clone()]);
                let pairs = StructArray::try_new(fields, vec![keys, values], None)?;
                let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
                Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, *sorted)?)
            }
            (_, to) => bail!(Internal, "the column `{}` was not planned as {to}", wanted.name()),
        })
    }
}

pub(super) fn key_and_value(entries: &Field) -> Option<(&FieldRef, &FieldRef)> {
    match entries.data_type() {
        DataType::Struct(fields) if fields.len() == 2 => Some((&fields[0], &fields[1])),
        _ => None,
    }
}

/// Gives null to the columns that the file lacks, and checks those that may not be null.
pub(super) fn fill_absent(
    fields: &Fields,
    columns: Vec<Option<ArrayRef>>,
    rows: usize,
    parent: Option<&NullBuffer>,
) -> Result<Vec<ArrayRef>> {
    let filled = fields.iter().zip(columns).map(|(field, column)| {
        let column = column.unwrap_or_else(|| new_null_array(field.data_type(), rows));
        check_nulls(field, &column, parent).map(|()| column)
    });
    filled.collect()
}

fn check_nulls(field: &Field, array: &ArrayRef, parent: Option<&NullBuffer>) -> Result<()> {
    let Some(nulls) = array.nulls() else { return Ok(()) };
    if !field.is_nullable()
        && nulls.null_count() > 0
        && !parent.is_some_and(|parent| parent.contains(nulls))
    {
        bail!(
            Corrupt,
            "`{}` is declared NOT NULL, but the file has nulls there or lacks it; read with all \
             columns nullable, or drop the constraint",
            field.name()
        );
    }
    Ok(())
}

/// Whether values stored as `from` keep their meaning as `to`: the protocol's type widening, and
/// the forms that writers use for one type. Integers are checked value by value.
pub(super) fn is_readable_as(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => !from.is_nested(),
        (Int8 | Int16 | Int32, Float64) | (Float16 | Float32, Float32 | Float64) => true,
        (_, Decimal128(..)) if from.is_integer() => true,
        (Decimal128(_, from) | Decimal256(_, from), Decimal128(_, to)) => from <= to,
        (Date32, Timestamp(_, None)) | (Int32, Date32) | (Timestamp(..), Timestamp(..)) => true,
        (Utf8 | Binary | FixedSizeBinary(_), Binary) | (Binary, Utf8) => true,
        _ => from.is_integer() && to.is_integer(),
    }
}

/// Converts between types that [`is_readable_as`] allows. The order of values is kept.
pub(super) fn convert_primitive(
    array: &ArrayRef,
    to: &DataType,
    hybrid_calendar: Option<Zone>,
) -> Result<ArrayRef> {
    if array.data_type() == to && hybrid_calendar.is_none() {
        return Ok(array.clone());
    }
    let strict = CastOptions { safe: false, ..Default::default() };
    let mut array = array.clone();
    if let (DataType::Timestamp(..), DataType::Timestamp(unit, _)) = (array.data_type(), to) {
        array = match (array.as_primitive_opt::<TimestampNanosecondType>(), unit) {
            // A cast would round instants before 1970 up.
            (Some(nanos), TimeUnit::Microsecond) => {
                Arc::new(nanos.unary::<_, TimestampMicrosecondType>(|n| n.div_euclid(1000)))
            }
            _ => cast_with_options(&array, &DataType::Timestamp(*unit, None), &strict)?,
        };
        if let Some(zone) = hybrid_calendar
            && let Some(old) = array.as_primitive_opt::<TimestampMicrosecondType>()
        {
            array = Arc::new(old.unary::<_, TimestampMicrosecondType>(|micros| {
                julian::rebase_micros(micros, zone)
            }));
        }
        // The zone is a label: the stored number is the value, with or without one.
        return Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?));
    }
    if hybrid_calendar.is_some()
        && let Some(old) = array.as_primitive_opt::<Date32Type>()
    {
        array = Arc::new(old.unary::<_, Date32Type>(|day| julian::rebase_days(day.into()) as i32));
    }
    Ok(cast_with_options(&array, to, &strict)?)
}
