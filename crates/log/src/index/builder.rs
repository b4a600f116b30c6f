//! Turns parsed file actions into columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, MapArray, StringArray, StringViewArray,
    StringViewBuilder, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use deltaic_protocol::{Action, Add, DeletionVector, Remove, Result, bail};

use super::columns::{self, EXTRA, Rows};

type StringMap = BTreeMap<String, Option<String>>;

/// The file actions among `actions`, each kind in its order.
pub(crate) fn to_rows(actions: &[Action]) -> Result<Rows> {
    let (mut adds, mut removes) = (Vec::new(), Vec::new());
    for action in actions {
        match action {
            Action::Add(add) => adds.push(add),
            Action::Remove(remove) => removes.push(remove),
            _ => {}
        }
    }
    Ok(Rows { adds: from_adds(&adds)?, removes: from_removes(&removes)? })
}

fn from_adds(adds: &[&Add]) -> Result<StructArray> {
    if adds.is_empty() {
        return Ok(columns::no_rows());
    }
    let each = || adds.iter();
    let extra = |add: &&Add| {
        if add.extra.is_empty() { None } else { serde_json::to_string(&add.extra).ok() }
    };
    let mut fields = columns::add_fields();
    fields.push(columns::field(EXTRA, DataType::Utf8));
    let columns: Vec<ArrayRef> = vec![
        views(each().map(|add| Some(add.path.as_uri())).collect()),
        maps(each().map(|add| Some(&add.partition_values)).collect())?,
        longs(each().map(|add| Some(add.size.cast_signed())).collect()),
        longs(each().map(|add| Some(add.modification_time)).collect()),
        Arc::new(each().map(|add| Some(add.data_change)).collect::<BooleanArray>()),
        maps(each().map(|add| Some(&add.tags).filter(|tags| !tags.is_empty())).collect())?,
        vectors(each().map(|add| add.deletion_vector.as_ref()).collect())?,
        longs(each().map(|add| add.base_row_id).collect()),
        longs(each().map(|add| add.default_row_commit_version).collect()),
        Arc::new(each().map(|add| add.clustering_provider.as_deref()).collect::<StringArray>()),
        views(each().map(|add| add.stats.as_deref()).collect()),
        Arc::new(each().map(extra).collect::<StringArray>()),
    ];
    Ok(StructArray::try_new(fields.into(), columns, None)?)
}

fn from_removes(removes: &[&Remove]) -> Result<StructArray> {
    if removes.is_empty() {
        return Ok(columns::no_rows());
    }
    let each = || removes.iter();
    let columns: Vec<ArrayRef> = vec![
        views(each().map(|remove| Some(remove.path.as_uri())).collect()),
        longs(each().map(|remove| remove.deletion_timestamp).collect()),
        Arc::new(each().map(|remove| Some(remove.data_change)).collect::<BooleanArray>()),
        Arc::new(each().map(|remove| remove.extended_file_metadata).collect::<BooleanArray>()),
        maps(each().map(|remove| remove.partition_values.as_ref()).collect())?,
        longs(each().map(|remove| remove.size.map(u64::cast_signed)).collect()),
        vectors(each().map(|remove| remove.deletion_vector.as_ref()).collect())?,
        longs(each().map(|remove| remove.base_row_id).collect()),
        longs(each().map(|remove| remove.default_row_commit_version).collect()),
    ];
    Ok(StructArray::try_new(columns::remove_fields().into(), columns, None)?)
}

fn longs(values: Vec<Option<i64>>) -> ArrayRef {
    Arc::new(Int64Array::from(values))
}

fn views(values: Vec<Option<&str>>) -> ArrayRef {
    let bytes: usize = values.iter().flatten().map(|value| value.len()).sum();
    let mut views = StringViewBuilder::with_capacity(values.len())
        .with_fixed_block_size(bytes.clamp(1, 1 << 30) as u32);
    views.extend(values);
    Arc::<StringViewArray>::new(views.finish())
}

fn maps(maps: Vec<Option<&StringMap>>) -> Result<ArrayRef> {
    let entries = || maps.iter().flatten().flat_map(|map| map.iter());
    let keys = StringArray::from_iter_values(entries().map(|(key, _)| key).collect::<Vec<_>>());
    let values: StringArray = entries().map(|(_, value)| value.as_deref()).collect();
    let lengths = maps.iter().map(|map| map.map_or(0, StringMap::len));
    let valid = NullBuffer::from_iter(maps.iter().map(Option::is_some));
    map_array(&columns::string_map(""), Arc::new(keys), Arc::new(values), lengths.collect(), valid)
}

/// A column of the map type of `field`, whose rows have `lengths` entries.
pub(crate) fn map_array(
    field: &Field,
    keys: ArrayRef,
    values: ArrayRef,
    lengths: Vec<usize>,
    valid: NullBuffer,
) -> Result<ArrayRef> {
    let DataType::Map(entry, _) = field.data_type() else { bail!(Internal, "{field} is no map") };
    let DataType::Struct(pair) = entry.data_type() else { bail!(Internal, "{entry} is no pair") };
    let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, Some(valid), false)?))
}

fn vectors(vectors: Vec<Option<&DeletionVector>>) -> Result<ArrayRef> {
    let fields = columns::vector_fields();
    if vectors.iter().all(Option::is_none) {
        return Ok(new_null_array(&DataType::Struct(fields), vectors.len()));
    }
    let each = || vectors.iter().copied();
    let columns: Vec<ArrayRef> = vec![
        Arc::new(each().map(|v| Some(v?.storage_type.as_str())).collect::<StringArray>()),
        Arc::new(each().map(|v| Some(v?.path_or_inline_dv.as_str())).collect::<StringArray>()),
        Arc::new(each().map(|v| v?.offset.map(u32::cast_signed)).collect::<Int32Array>()),
        Arc::new(each().map(|v| Some(v?.size_in_bytes.cast_signed())).collect::<Int32Array>()),
        longs(each().map(|v| Some(v?.cardinality.cast_signed())).collect()),
    ];
    let valid = NullBuffer::from_iter(each().map(|vector| vector.is_some()));
    Ok(Arc::new(StructArray::try_new(fields, columns, Some(valid))?))
}
