//! What the footer of one file says: its columns, and their statistics.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as Arrow, Field as ArrowField, TimeUnit};
use deltaic_format::reader::{LeafBounds, MatchBy, ParquetFile, Projection};
use deltaic_protocol::{
    DataType, ErrorKind, Extension, Field, Metadata, Protocol, Result, ResultExt, Scalar, Schema,
    TableConfig, bail, same_name,
};
use deltaic_stats::{Chunk, Collector, Extreme};
use deltaic_storage::{FileMeta, TableStore};

pub(super) const FOOTERS_IN_FLIGHT: usize = 64;

/// The files that joined a table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Converted {
    /// Their number.
    pub files: u64,
    /// Their rows.
    pub rows: u64,
    /// Their size.
    pub bytes: u64,
}

impl Converted {
    pub(super) fn count(&mut self, file: &FileMeta, footer: &Footer) {
        self.files += 1;
        self.rows += footer.rows;
        self.bytes += file.size;
    }
}

pub(super) struct Footer {
    /// Without the partition columns.
    pub columns: Schema,
    pub stored_partitions: Vec<StoredPartition>,
    pub rows: u64,
    pub stats: String,
}

/// A partition column that the file has too.
pub(super) struct StoredPartition {
    pub field: Field,
    /// Its least and greatest values, as far as they are known.
    pub bounds: Vec<Scalar>,
}

impl Footer {
    pub async fn read(store: &TableStore, file: &FileMeta, partitions: &[String]) -> Result<Self> {
        let stored = store.file_at(&file.key, Some(file.size))?;
        let file = match ParquetFile::open(stored, store.context()).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                bail!(InvalidInput, "{error}. Move it out of the folder, and convert again")
            }
            opened => opened?,
        };
        let partitions = partitions.to_vec();
        store.context().cpu(move || Self::of(&file, &partitions).context(|| &file)).await?
    }

    fn of(file: &ParquetFile, partitions: &[String]) -> Result<Self> {
        let meanings = file.project_meanings()?;
        for (stored, meant) in file.schema().fields().iter().zip(meanings.schema().fields()) {
            let name = stored.name();
            check_readable(stored).and(check_readable(meant)).context(|| format!("`{name}`"))?;
        }
        let mut schema = Schema::from_arrow(meanings.schema())?;
        schema.for_each_field_mut(&mut |field| field.nullable = true);
        schema.validate()?;
        let projection = file.project(schema.to_arrow(), MatchBy::Name)?;

        let is_partition =
            |field: &Field| partitions.iter().any(|name| same_name(name, &field.name));
        let (in_folders, fields): (Vec<_>, _) = schema.fields.into_iter().partition(is_partition);
        let stored_partition = |field: Field| {
            let leaf = projection.leaf(std::slice::from_ref(&field.name));
            let bounds = leaf.and_then(|leaf| file.row_group_bounds(&leaf));
            let ends = bounds.into_iter().flat_map(|bounds| [bounds.min, bounds.max]).flatten();
            let values = |ends: ArrayRef| {
                (0..ends.len()).filter_map(move |group| Scalar::from_array(&ends, group).ok())
            };
            // As a partition's value, an empty text is null.
            let is_null =
                |value: &Scalar| [Scalar::Null, Scalar::String(String::new())].contains(value);
            let bounds = ends.flat_map(values).filter(|value| !is_null(value)).collect();
            StoredPartition { field, bounds }
        };
        let columns = Schema { fields };
        Ok(Self {
            stats: statistics(file, &projection, &columns)?,
            stored_partitions: in_folders.into_iter().map(stored_partition).collect(),
            columns,
            rows: file.num_rows(),
        })
    }
}

/// Refuses what Delta has a type for, but readers of tables do not expect to find stored so.
fn check_readable(field: &ArrowField) -> Result<()> {
    let form = match field.data_type() {
        _ if Extension::of(field) == Some(Extension::Variant) => return Ok(()),
        _ if Extension::of(field) == Some(Extension::Uuid) => "UUIDs",
        Arrow::Timestamp(TimeUnit::Nanosecond, _) => "timestamps in nanoseconds",
        Arrow::Time32(_) | Arrow::Time64(_) => "times of day",
        Arrow::Float16 => "floats of 16 bits",
        Arrow::Struct(fields) => return fields.iter().try_for_each(|field| check_readable(field)),
        Arrow::List(inner) | Arrow::Map(inner, _) => return check_readable(inner),
        _ => return Ok(()),
    };
    bail!(
        InvalidInput,
        "it holds {form}, which readers of Delta tables cannot read; write the folder to a new \
         table instead, which converts them"
    )
}

fn statistics(file: &ParquetFile, projection: &Projection, columns: &Schema) -> Result<String> {
    let metadata = Metadata { schema_string: columns.to_schema_string(), ..Metadata::default() };
    let mut collector = Collector::new(&TableConfig::new(Protocol::default(), metadata)?)?;
    collector.add_rows(file.num_rows());
    for (index, column) in collector.columns().to_vec().into_iter().enumerate() {
        let leaf = projection.leaf(column.logical.parts());
        let leaf = if column.data_type == DataType::Void { None } else { leaf };
        let Some(bounds) = leaf.and_then(|leaf| file.row_group_bounds(&leaf)) else { continue };
        (0..file.num_row_groups()).for_each(|group| collector.fold(index, chunk(&bounds, group)));
    }
    Ok(collector.finish())
}

fn chunk(bounds: &LeafBounds, group: usize) -> Chunk {
    let extreme = |ends: &Option<ArrayRef>| {
        Extreme::from_scalar(Scalar::from_array(ends.as_ref()?, group).ok()?)
    };
    let null_count = bounds.null_counts.iter().nth(group).flatten();
    Chunk {
        rows: bounds.row_counts.value(group).cast_unsigned(),
        null_count: null_count.map(i64::cast_unsigned),
        min: extreme(&bounds.min),
        max: extreme(&bounds.max),
        has_nan: bounds.may_hide_nan,
    }
}
