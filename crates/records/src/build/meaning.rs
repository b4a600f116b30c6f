//! Turns stored Arrow values into what they mean, at any depth, before they are cast.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, make_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType as Arrow, Field as ArrowField, FieldRef, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use deltaic_protocol::{DataType, Extension, Field, Result, ResultExt, Spatial, bail, remedy};
use uuid::Uuid;

use crate::Options;

/// The values of the input's column `field`, for the column `target`.
pub(super) fn interpreted(
    field: &ArrowField,
    array: &ArrayRef,
    target: &Field,
    options: &Options,
) -> Result<ArrayRef> {
    let is_declared = options.schema.as_ref().is_some_and(|it| it.field(field.name()).is_some());
    if let Some((given, wanted)) = Spatial::of(field).zip(target.spatial(""))
        && given != wanted
        && !is_declared
    {
        bail!(
            InvalidInput,
            "column `{}` is {given}, and the table's is {wanted}; transform its coordinates, or say \
             that they are the table's with {}",
            field.name(),
            remedy!(schema(..))
        );
    }
    let walk = MeaningWalk { options, is_declared };
    walk.values(field, array.clone(), &target.data_type)
        .context(|| format!("column `{}`", field.name()))
}

struct MeaningWalk<'a> {
    options: &'a Options,
    /// The caller has said what the column is, so values of a foreign type are taken as stored.
    is_declared: bool,
}

impl MeaningWalk<'_> {
    fn values(&self, field: &ArrowField, array: ArrayRef, target: &DataType) -> Result<ArrayRef> {
        match (Extension::of(field), array.data_type()) {
            (Some(foreign @ Extension::Foreign(_)), stored) if !self.is_declared => {
                Err(foreign.refusal(stored))
            }
            (Some(Extension::Uuid), _) if *target != DataType::Binary => Ok(uuids(&array)),
            (Some(Extension::Bool8), _) if !target.to_arrow().is_numeric() => {
                Ok(cast(&array, &Arrow::Boolean)?)
            }
            (_, Arrow::Timestamp(TimeUnit::Nanosecond, zone))
                if self.options.truncate_nanos && *target != DataType::String =>
            {
                let nanos = array.as_primitive::<TimestampNanosecondType>();
                let micros = nanos.unary::<_, TimestampMicrosecondType>(|it| it.div_euclid(1000));
                Ok(Arc::new(micros.with_timezone_opt(zone.clone())))
            }
            _ => self.children(array, target),
        }
    }

    /// The array with its children interpreted. It is made anew only if one of them changes.
    fn children(&self, array: ArrayRef, target: &DataType) -> Result<ArrayRef> {
        let Some(inside) = inside(array.data_type(), target) else { return Ok(array) };
        let data = array.to_data();
        let (mut fields, mut children) = (Vec::new(), Vec::new());
        for ((field, target), child) in inside.into_iter().zip(data.child_data()) {
            let mut child = make_array(child.clone());
            if let Some(target) = target {
                child = self.zoned(self.values(&field, child, target)?, target)?;
            }
            fields.push(Arc::new(field.as_ref().clone().with_data_type(child.data_type().clone())));
            children.push(child.into_data());
        }
        let data_type = with_fields(array.data_type(), fields);
        if data_type == *array.data_type() {
            return Ok(array);
        }
        Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
    }

    /// Puts nested timestamps that have no zone in the caller's.
    fn zoned(&self, array: ArrayRef, target: &DataType) -> Result<ArrayRef> {
        match (array.data_type(), target, &self.options.timezone) {
            (Arrow::Timestamp(unit, None), DataType::Timestamp, Some(zone)) => {
                let strict = CastOptions { safe: false, ..Default::default() };
                let zoned = Arrow::Timestamp(*unit, Some(zone.as_str().into()));
                Ok(cast_with_options(&array, &zoned, &strict)?)
            }
            _ => Ok(array),
        }
    }
}

/// The fields of an array's children, each with the type that it goes into, if any.
fn inside<'a>(
    arrow: &Arrow,
    target: &'a DataType,
) -> Option<Vec<(FieldRef, Option<&'a DataType>)>> {
    Some(match (arrow, target) {
        (Arrow::Dictionary(_, values), _) => {
            vec![(ArrowField::new("values", values.as_ref().clone(), true).into(), Some(target))]
        }
        (Arrow::RunEndEncoded(ends, values), _) => {
            vec![(ends.clone(), None), (values.clone(), Some(target))]
        }
        (Arrow::Struct(fields), DataType::Struct(schema)) => {
            let target = |name: &str| schema.field(name).map(|field| &field.data_type);
            fields.iter().map(|field| (field.clone(), target(field.name()))).collect()
        }
        (Arrow::Map(entries, _), DataType::Map { .. }) => vec![(entries.clone(), Some(target))],
        (Arrow::Struct(entry), DataType::Map { key, value, .. }) if entry.len() == 2 => {
            vec![(entry[0].clone(), Some(&**key)), (entry[1].clone(), Some(&**value))]
        }
        (
            Arrow::List(field)
            | Arrow::LargeList(field)
            | Arrow::ListView(field)
            | Arrow::LargeListView(field)
            | Arrow::FixedSizeList(field, _),
            DataType::Array { element, .. },
        ) => vec![(field.clone(), Some(&**element))],
        _ => return None,
    })
}

/// The type with these fields in place of those that [`inside`] gave.
fn with_fields(arrow: &Arrow, fields: Vec<FieldRef>) -> Arrow {
    let first = || fields[0].clone();
    match arrow {
        Arrow::Dictionary(keys, _) => {
            Arrow::Dictionary(keys.clone(), first().data_type().clone().into())
        }
        Arrow::RunEndEncoded(..) => Arrow::RunEndEncoded(first(), fields[1].clone()),
        Arrow::Map(_, sorted) => Arrow::Map(first(), *sorted),
        Arrow::List(_) => Arrow::List(first()),
        Arrow::LargeList(_) => Arrow::LargeList(first()),
        Arrow::ListView(_) => Arrow::ListView(first()),
        Arrow::LargeListView(_) => Arrow::LargeListView(first()),
        Arrow::FixedSizeList(_, size) => Arrow::FixedSizeList(first(), *size),
        _ => Arrow::Struct(fields.into()),
    }
}

fn uuids(array: &ArrayRef) -> ArrayRef {
    let text = |bytes| Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
    Arc::new(array.as_fixed_size_binary().iter().map(|bytes| text(bytes?)).collect::<StringArray>())
}
