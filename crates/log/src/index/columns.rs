//! File actions as Arrow columns, in the layout of a checkpoint's `add` and `remove`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, MapArray, StringArray,
    StringViewArray, StructArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use deltaic_protocol::{Add, DeletionVector, FileId, LogPath, Remove, Result, err};
use deltaic_stats::{FileColumns, Pruner};

use crate::checksum::Totals;

/// The column in which a commit's adds keep their unknown fields, as JSON.
pub(crate) const EXTRA: &str = "extra";
pub(crate) const STATS_PARSED: &str = "stats_parsed";

/// Adds and removes. Columns are found by name.
#[derive(Clone)]
pub(crate) struct Rows {
    pub adds: StructArray,
    pub removes: StructArray,
}

impl Rows {
    pub fn none() -> Self {
        Self { adds: no_rows(), removes: no_rows() }
    }

    pub fn len(&self) -> usize {
        self.adds.len() + self.removes.len()
    }

    pub fn bytes(&self) -> usize {
        self.adds.get_array_memory_size() + self.removes.get_array_memory_size()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// `rows` in slices of up to `limit`.
pub(crate) fn slices(rows: StructArray, limit: usize) -> impl Iterator<Item = StructArray> {
    (0..rows.len())
        .step_by(limit)
        .map(move |start| rows.slice(start, limit.min(rows.len() - start)))
}

pub(crate) fn no_rows() -> StructArray {
    StructArray::new_empty_fields(0, None)
}

pub(crate) fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

pub(crate) fn string_map(name: &str) -> Field {
    let key = Field::new("key", DataType::Utf8, false);
    let value = field("value", DataType::Utf8);
    Field::new_map(name, "key_value", key, value, false, true)
}

pub(crate) fn vector_fields() -> Fields {
    Fields::from(vec![
        field("storageType", DataType::Utf8),
        field("pathOrInlineDv", DataType::Utf8),
        field("offset", DataType::Int32),
        field("sizeInBytes", DataType::Int32),
        field("cardinality", DataType::Int64),
    ])
}

/// The long strings are views, so that a checkpoint's pages are not copied.
pub(crate) fn add_fields() -> Vec<Field> {
    vec![
        field("path", DataType::Utf8View),
        string_map("partitionValues"),
        field("size", DataType::Int64),
        field("modificationTime", DataType::Int64),
        field("dataChange", DataType::Boolean),
        string_map("tags"),
        field("deletionVector", DataType::Struct(vector_fields())),
        field("baseRowId", DataType::Int64),
        field("defaultRowCommitVersion", DataType::Int64),
        field("clusteringProvider", DataType::Utf8),
        field("stats", DataType::Utf8View),
    ]
}

/// A tombstone has no statistics or tags.
pub(crate) fn remove_fields() -> Vec<Field> {
    vec![
        field("path", DataType::Utf8View),
        field("deletionTimestamp", DataType::Int64),
        field("dataChange", DataType::Boolean),
        field("extendedFileMetadata", DataType::Boolean),
        string_map("partitionValues"),
        field("size", DataType::Int64),
        field("deletionVector", DataType::Struct(vector_fields())),
        field("baseRowId", DataType::Int64),
        field("defaultRowCommitVersion", DataType::Int64),
    ]
}

/// The key of each row; that of a null row means nothing.
pub(crate) fn keys(rows: &StructArray) -> Result<Vec<FileId>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let paths = column::<StringViewArray>(rows, "path")?;
    let vectors = Vectors::new(rows)?;
    let id = |row| FileId::new(paths.value(row), vectors.get(row).as_ref());
    Ok((0..rows.len()).map(id).collect())
}

/// The number and size of the adds that are `live`.
pub(crate) fn totals(adds: &StructArray, live: &BooleanBuffer) -> Result<Totals> {
    let mut totals = Totals::default();
    if !adds.is_empty() {
        let sizes = column::<Int64Array>(adds, "size")?;
        live.set_indices().for_each(|row| totals.count(unsigned(value(sizes, row))));
    }
    Ok(totals)
}

/// Which adds may hold a row that the pruner's predicate matches.
pub(crate) fn may_match(adds: &StructArray, pruner: &Pruner) -> Result<BooleanBuffer> {
    let keep = pruner.keep_columns(&FileColumns {
        len: adds.len(),
        stats: adds.column_by_name("stats").map(AsRef::as_ref),
        stats_parsed: adds.column_by_name(STATS_PARSED).and_then(|c| c.as_struct_opt()),
        partition_values: adds.column_by_name("partitionValues").and_then(|c| c.as_map_opt()),
    })?;
    Ok(keep.values().clone())
}

/// Which rows hold an action.
pub(crate) fn present(rows: &StructArray) -> BooleanBuffer {
    rows.nulls().map_or_else(|| BooleanBuffer::new_set(rows.len()), |nulls| nulls.inner().clone())
}

pub(crate) fn filter(rows: &StructArray, keep: &BooleanBuffer) -> Result<StructArray> {
    match keep.count_set_bits() {
        0 => Ok(no_rows()),
        all if all == rows.len() => Ok(rows.clone()),
        _ => {
            let kept = arrow::compute::filter(rows, &BooleanArray::new(keep.clone(), None))?;
            Ok(kept.as_struct().clone())
        }
    }
}

/// Copies the strings that views point to, so that the buffers around them can be freed.
pub(crate) fn compact(rows: &StructArray) -> Result<StructArray> {
    let columns = rows.columns().iter().map(|column| match column.as_string_view_opt() {
        Some(views) => Arc::new(views.gc()) as ArrayRef,
        None => column.clone(),
    });
    let fields = rows.fields().clone();
    Ok(StructArray::try_new_with_length(fields, columns.collect(), None, rows.len())?)
}

pub(crate) fn to_adds(rows: &StructArray) -> Result<Vec<Add>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let common = CommonColumns::new(rows)?;
    let modified = column::<Int64Array>(rows, "modificationTime")?;
    let tags = column::<MapArray>(rows, "tags")?;
    let providers = column::<StringArray>(rows, "clusteringProvider")?;
    let stats = column::<StringViewArray>(rows, "stats")?;
    let extra = column::<StringArray>(rows, EXTRA).ok();
    let add = |row| {
        let extra = extra.and_then(|extra| value(extra, row)).map(serde_json::from_str);
        Ok(Add {
            path: common.path(row)?,
            partition_values: map(common.partition_values, row).unwrap_or_default(),
            size: unsigned(value(common.size, row)),
            modification_time: value(modified, row).unwrap_or(0),
            data_change: value(common.data_change, row).unwrap_or(false),
            stats: value(stats, row).map(str::to_owned),
            tags: map(tags, row).unwrap_or_default(),
            deletion_vector: common.vectors.get(row),
            base_row_id: value(common.base_row_id, row),
            default_row_commit_version: value(common.commit_version, row),
            clustering_provider: value(providers, row).map(str::to_owned),
            extra: extra.transpose().map_err(|e| err!(Internal, "{e}"))?.unwrap_or_default(),
        })
    };
    (0..rows.len()).map(add).collect()
}

pub(crate) fn to_removes(rows: &StructArray) -> Result<Vec<Remove>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let common = CommonColumns::new(rows)?;
    let deleted = column::<Int64Array>(rows, "deletionTimestamp")?;
    let extended = column::<BooleanArray>(rows, "extendedFileMetadata")?;
    let remove = |row| {
        Ok(Remove {
            path: common.path(row)?,
            deletion_timestamp: value(deleted, row),
            data_change: value(common.data_change, row).unwrap_or(false),
            extended_file_metadata: value(extended, row),
            partition_values: map(common.partition_values, row),
            size: value(common.size, row).map(|size| unsigned(Some(size))),
            deletion_vector: common.vectors.get(row),
            base_row_id: value(common.base_row_id, row),
            default_row_commit_version: value(common.commit_version, row),
            ..Remove::default()
        })
    };
    (0..rows.len()).map(remove).collect()
}

/// The columns that adds and removes both have.
struct CommonColumns<'a> {
    path: &'a StringViewArray,
    partition_values: &'a MapArray,
    size: &'a Int64Array,
    data_change: &'a BooleanArray,
    vectors: Vectors<'a>,
    base_row_id: &'a Int64Array,
    commit_version: &'a Int64Array,
}

impl<'a> CommonColumns<'a> {
    fn new(rows: &'a StructArray) -> Result<Self> {
        Ok(Self {
            path: column(rows, "path")?,
            partition_values: column(rows, "partitionValues")?,
            size: column(rows, "size")?,
            data_change: column(rows, "dataChange")?,
            vectors: Vectors::new(rows)?,
            base_row_id: column(rows, "baseRowId")?,
            commit_version: column(rows, "defaultRowCommitVersion")?,
        })
    }

    fn path(&self, row: usize) -> Result<LogPath> {
        let path = value(self.path, row).ok_or_else(|| err!(Corrupt, "a file has no path"))?;
        Ok(LogPath::from_uri(path))
    }
}

struct Vectors<'a> {
    all: &'a StructArray,
    storage: &'a StringArray,
    place: &'a StringArray,
    offset: &'a Int32Array,
    size: &'a Int32Array,
    cardinality: &'a Int64Array,
}

impl<'a> Vectors<'a> {
    fn new(rows: &'a StructArray) -> Result<Self> {
        let all = column(rows, "deletionVector")?;
        Ok(Self {
            all,
            storage: column(all, "storageType")?,
            place: column(all, "pathOrInlineDv")?,
            offset: column(all, "offset")?,
            size: column(all, "sizeInBytes")?,
            cardinality: column(all, "cardinality")?,
        })
    }

    fn get(&self, row: usize) -> Option<DeletionVector> {
        let storage = value(self.storage, row)?;
        // Some writers leave a struct of empty values for a file that has no vector.
        if self.all.is_null(row) || storage.is_empty() {
            return None;
        }
        Some(DeletionVector {
            storage_type: storage.to_owned(),
            path_or_inline_dv: value(self.place, row).unwrap_or_default().to_owned(),
            offset: value(self.offset, row).map(i32::cast_unsigned),
            size_in_bytes: value(self.size, row).unwrap_or(0).cast_unsigned(),
            cardinality: unsigned(value(self.cardinality, row)),
        })
    }
}

pub(crate) fn column<'a, T: 'static>(rows: &'a StructArray, name: &str) -> Result<&'a T> {
    let found = rows.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
    found.ok_or_else(|| err!(Internal, "the index was read without its column `{name}`"))
}

fn value<A: arrow::array::ArrayAccessor>(array: A, row: usize) -> Option<A::Item> {
    array.is_valid(row).then(|| array.value(row))
}

fn unsigned(value: Option<i64>) -> u64 {
    value.unwrap_or(0).max(0).cast_unsigned()
}

pub(crate) fn map(maps: &MapArray, row: usize) -> Option<BTreeMap<String, Option<String>>> {
    let (keys, values) = (maps.keys().as_string::<i32>(), maps.values().as_string::<i32>());
    let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
    let entry = |at| (keys.value(at).to_owned(), value(values, at).map(str::to_owned));
    // Inserting is cheaper than collecting, which sorts first, for the few entries that files have.
    maps.is_valid(row).then(|| {
        let mut map = BTreeMap::new();
        map.extend(entries.map(entry));
        map
    })
}

pub(crate) fn concatenate(pieces: &[StructArray]) -> Result<StructArray> {
    let pieces: Vec<_> = pieces.iter().map(|piece| piece as &dyn Array).collect();
    Ok(arrow::compute::concat(&pieces)?.as_struct().clone())
}
