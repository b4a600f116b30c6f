//! Any Arrow array to a Delta type's canonical Arrow type, losing nothing.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, TimestampMicrosecondArray,
    TimestampNanosecondArray, UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType as Arrow, FieldRef, Fields, TimeUnit};
use arrow::util::display::array_value_to_string;
use deltaic_protocol::{
    DataType, Error, ErrorKind, Result, ResultExt, Schema, bail, err, remedy, same_name,
};

/// Converts `array` to the canonical Arrow type of `target`, or fails if a value would change.
///
/// Struct fields are found by name in any case, and absent ones are null. Text becomes a variant by
/// being parsed as JSON.
pub fn cast_lossless(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    cast_to(array, target, &target.to_arrow())
}

/// [`cast_lossless`] for a caller that has `target`'s Arrow type at hand.
pub(crate) fn cast_to(array: &ArrayRef, target: &DataType, arrow: &Arrow) -> Result<ArrayRef> {
    let source = array.data_type();
    if source == arrow {
        return Ok(array.clone());
    }
    match (source, target, arrow) {
        (Arrow::Null, ..) => Ok(new_null_array(arrow, array.len())),
        (Arrow::Dictionary(..), ..) => {
            let dictionary = array.as_any_dictionary();
            cast_to(&take(dictionary.values(), dictionary.keys(), None)?, target, arrow)
        }
        (Arrow::RunEndEncoded(_, values), ..) => {
            cast_to(&strict(array, values.data_type())?, target, arrow)
        }
        (Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View, DataType::Variant, _) => {
            let variants =
                deltaic_format::variant::from_json(strict(array, &Arrow::Utf8)?.as_string())?;
            cast_to(&variants, target, arrow)
        }
        (Arrow::Struct(given), DataType::Variant, Arrow::Struct(fields)) if !given.is_empty() => {
            variant(array.as_struct(), fields)
        }
        (Arrow::Struct(_), DataType::Struct(schema), Arrow::Struct(fields)) => {
            structure(array.as_struct(), schema, fields)
        }
        (Arrow::List(_), DataType::Array { element, .. }, Arrow::List(field)) => {
            let list = array.as_list::<i32>();
            let (offsets, values) = used_values(list.offsets(), list.nulls(), list.values())?;
            let values = child(&values, element, field, None).context(|| "an array's element")?;
            Ok(Arc::new(ListArray::try_new(field.clone(), offsets, values, list.nulls().cloned())?))
        }
        (
            Arrow::LargeList(item)
            | Arrow::ListView(item)
            | Arrow::LargeListView(item)
            | Arrow::FixedSizeList(item, _),
            DataType::Array { .. },
            _,
        ) => {
            let plain = Arrow::List(Arc::new(item.as_ref().clone().with_nullable(true)));
            cast_to(&strict(array, &plain)?, target, arrow)
        }
        (Arrow::Map(..), DataType::Map { key, value, .. }, Arrow::Map(entries, _)) => {
            map(array.as_map(), key, value, entries)
        }
        // Engines give a column of nulls whatever type they like.
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(arrow, array.len())),
        _ => leaf(array, target, arrow),
    }
}

/// The position of `name` among `fields`, in any case. Two such fields are an error.
pub(crate) fn position(fields: &Fields, name: &str) -> Result<Option<usize>> {
    let mut found = fields.iter().enumerate().filter(|(_, field)| same_name(field.name(), name));
    match (found.next(), found.next()) {
        (Some((_, first)), Some((_, second))) => bail!(
            InvalidData,
            "the data has both `{}` and `{}`, which are one column to Delta; rename one",
            first.name(),
            second.name()
        ),
        (first, _) => Ok(first.map(|(index, _)| index)),
    }
}

pub(crate) fn unknown_column(name: &str) -> Error {
    err!(
        InvalidData,
        "the table has no column `{name}`; leave it out, or pass {}",
        remedy!(evolve(true))
    )
}

/// Fails if `array` has a null that the `parent`'s own nulls do not hide.
pub(crate) fn require_values(array: &dyn Array, parent: Option<&NullBuffer>) -> Result<()> {
    match array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) if !parent.is_some_and(|parent| parent.contains(&nulls)) => {
            bail!(InvalidData, "NOT NULL is violated: a value is null or absent")
        }
        _ => Ok(()),
    }
}

/// Casts a child of a nested array, and holds it to its field's NOT NULL.
fn child(
    array: &ArrayRef,
    target: &DataType,
    field: &FieldRef,
    parent: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let array = cast_to(array, target, field.data_type())?;
    if !field.is_nullable() {
        require_values(&array, parent)?;
    }
    Ok(array)
}

/// Whether an Arrow type has room for nothing but nulls, in whatever lists and structs.
fn holds_only_nulls(arrow: &Arrow) -> bool {
    match arrow {
        Arrow::Null => true,
        Arrow::Struct(fields) => fields.iter().all(|field| holds_only_nulls(field.data_type())),
        Arrow::Dictionary(_, values) => holds_only_nulls(values),
        Arrow::List(element)
        | Arrow::LargeList(element)
        | Arrow::ListView(element)
        | Arrow::LargeListView(element)
        | Arrow::FixedSizeList(element, _) => holds_only_nulls(element.data_type()),
        _ => false,
    }
}

fn structure(source: &StructArray, schema: &Schema, fields: &Fields) -> Result<ArrayRef> {
    for given in source.fields() {
        if position(fields, given.name())?.is_none() && !holds_only_nulls(given.data_type()) {
            return Err(unknown_column(given.name()));
        }
    }
    let columns = schema.fields.iter().zip(fields).map(|(target, field)| {
        let array = match position(source.fields(), &target.name)? {
            Some(index) if source.column(index).data_type() == field.data_type() => {
                source.column(index).clone()
            }
            // What lies under a null struct is arbitrary, and must not fail a cast.
            Some(index) => hide(source.column(index), source.nulls())?,
            None => new_null_array(field.data_type(), source.len()),
        };
        child(&array, &target.data_type, field, source.nulls())
            .context(|| format!("field `{}`", target.name))
    });
    let columns = columns.collect::<Result<_>>()?;
    let nulls = source.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, source.len())?))
}

/// Makes `array` null wherever its `parent` is.
pub(crate) fn hide(array: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    let Some(parent) = parent.filter(|nulls| nulls.null_count() > 0) else {
        return Ok(array.clone());
    };
    let rows = UInt64Array::new((0..array.len() as u64).collect(), Some(parent.clone()));
    Ok(take(array, &rows, None)?)
}

fn variant(source: &StructArray, fields: &Fields) -> Result<ArrayRef> {
    if source.column_by_name("typed_value").is_some() {
        let shredded: ArrayRef = Arc::new(source.clone());
        return deltaic_format::variant::unshred(&shredded, fields)
            .map_err(|error| error.with_kind(ErrorKind::InvalidData));
    }
    let columns = fields.iter().map(|field| match source.column_by_name(field.name()) {
        Some(array) if source.num_columns() == fields.len() => {
            child(array, &DataType::Binary, field, source.nulls())
        }
        _ => bail!(
            InvalidData,
            "a variant is JSON text or a struct of the binaries `metadata` and `value`, not {}",
            source.data_type()
        ),
    });
    let columns = columns.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, source.nulls().cloned())?))
}

fn map(
    source: &MapArray,
    key: &DataType,
    value: &DataType,
    entries: &FieldRef,
) -> Result<ArrayRef> {
    let Arrow::Struct(fields) = entries.data_type() else {
        bail!(Internal, "a map's entries are not a struct")
    };
    let pairs: ArrayRef = Arc::new(source.entries().clone());
    let (offsets, pairs) = used_values(source.offsets(), source.nulls(), &pairs)?;
    let pairs = pairs.as_struct();
    let keys = child(pairs.column(0), key, &fields[0], None).context(|| "a map's key")?;
    let values = child(pairs.column(1), value, &fields[1], None).context(|| "a map's value")?;
    let pairs = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
    let nulls = source.nulls().cloned();
    Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)?))
}

/// Only the values that the lists show: none from outside a slice, none from under a null.
pub(crate) fn used_values(
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
    values: &ArrayRef,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    if offsets.has_non_empty_nulls(nulls)
        && let Some(nulls) = nulls
    {
        let lengths =
            offsets.lengths().zip(nulls).map(|(length, valid)| if valid { length } else { 0 });
        let shown =
            nulls.valid_indices().flat_map(|row| offsets[row] as u64..offsets[row + 1] as u64);
        let values = take(values, &UInt64Array::from_iter_values(shown), None)?;
        return Ok((OffsetBuffer::from_lengths(lengths), values));
    }
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets =
        if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    Ok((offsets, values.slice(start, end - start)))
}

fn leaf(array: &ArrayRef, target: &DataType, arrow: &Arrow) -> Result<ArrayRef> {
    let source = array.data_type();
    match (source, arrow) {
        (Arrow::LargeUtf8 | Arrow::Utf8View, Arrow::Utf8)
        | (Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_), Arrow::Binary) => {
            strict(array, arrow)
        }
        (Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View, Arrow::Binary) => {
            strict(&strict(array, &Arrow::Utf8)?, arrow)
        }
        // A zoneless time is taken as UTC, but an instant has no zoneless time without a guess.
        (Arrow::Timestamp(unit, from), Arrow::Timestamp(_, zone))
            if from.is_none() || zone.is_some() =>
        {
            let micros = match unit {
                TimeUnit::Nanosecond => whole_micros(array.as_primitive())?,
                _ => strict(array, &Arrow::Timestamp(TimeUnit::Microsecond, from.clone()))?
                    .as_primitive()
                    .clone(),
            };
            Ok(Arc::new(micros.with_timezone_opt(zone.clone())))
        }
        (Arrow::Date32 | Arrow::Date64, Arrow::Timestamp(..)) => {
            leaf(&strict(array, &Arrow::Timestamp(TimeUnit::Millisecond, None))?, target, arrow)
        }
        (Arrow::Date64, Arrow::Date32) => reversible(array, target, arrow),
        (Arrow::Float16 | Arrow::Float32, Arrow::Float32 | Arrow::Float64) => strict(array, arrow),
        (Arrow::Int8 | Arrow::Int16 | Arrow::Int32, Arrow::Int64 | Arrow::Float64) => {
            strict(array, arrow)
        }
        _ if source.is_numeric() && arrow.is_numeric() => reversible(array, target, arrow),
        _ => bail!(InvalidData, "cannot store Arrow type {source} as {target}; cast it first"),
    }
}

fn whole_micros(nanos: &TimestampNanosecondArray) -> Result<TimestampMicrosecondArray> {
    if let Some(row) = nanos.iter().position(|value| value.is_some_and(|value| value % 1000 != 0)) {
        bail!(
            InvalidData,
            "{} would lose its digits beyond microseconds, which {} allows",
            array_value_to_string(nanos, row)?,
            remedy!(truncate_nanos(true))
        );
    }
    Ok(nanos.unary(|value| value / 1000))
}

/// Casts, and proves by casting back that every value is still the same.
fn reversible(array: &ArrayRef, target: &DataType, arrow: &Arrow) -> Result<ArrayRef> {
    let lenient = CastOptions::default();
    let cast = cast_with_options(array, arrow, &lenient)?;
    let back = cast_with_options(&cast, array.data_type(), &lenient)?;
    for row in distinct(array, &back)?.values().set_indices() {
        // NaN may come back with another payload, and -0.0 as 0.
        let (was, is) = (array_value_to_string(array, row)?, array_value_to_string(&back, row)?);
        if was != is && !(was == "-0.0" && is == "0.0") {
            bail!(
                InvalidData,
                "{was} cannot be stored as {target} without loss; cast it first, or widen the column"
            );
        }
    }
    Ok(cast)
}

fn strict(array: &ArrayRef, to: &Arrow) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}
