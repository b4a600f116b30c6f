//! A file's statistics, from what the encoder and Arrow already know: no value is read again.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as Arrow, Fields};
use deltaic_format::writer::{Encoder, RowGroup};
use deltaic_protocol::{DataType, Feature, Result, StatsColumn, TableConfig};
use deltaic_stats::{Chunk, Collector, Extreme};
use hashbrown::HashMap;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::{Statistics as Bounds, ValueStatistics};

use crate::WriteOptions;
use crate::layout::FileLayout;

/// Where a column with statistics is in a file.
struct StoredColumn {
    /// The way to it through a batch's structs. `None` for a void column, which is not stored.
    positions: Option<Vec<usize>>,
    /// Its Parquet leaf. Arrays, maps and variants have none of their own.
    leaf: Option<usize>,
    is_text: bool,
}

pub(crate) struct Statistics {
    empty: Collector,
    sources: Vec<StoredColumn>,
}

impl Statistics {
    pub fn new(
        config: &TableConfig,
        options: &WriteOptions,
        layout: &FileLayout,
        encoder: &Encoder,
    ) -> Result<Self> {
        let empty = Collector::with_columns(config, wanted_columns(config, options)?)?;
        let leaves = encoder.schema().columns().iter().enumerate();
        let leaves: HashMap<_, _> =
            leaves.map(|(index, leaf)| (leaf.path().parts(), index)).collect();
        let sources = empty.columns().iter().map(|column| StoredColumn {
            positions: positions(layout.schema.fields(), column.physical.parts()),
            leaf: leaves.get(column.physical.parts()).copied(),
            is_text: column.data_type == DataType::String,
        });
        Ok(Self { sources: sources.collect(), empty })
    }

    pub fn collector(&self) -> Collector {
        self.empty.clone()
    }

    /// The nulls of each column in a row group. A field of a null struct counts as null.
    pub fn null_counts(&self, batches: &[RecordBatch]) -> Vec<u64> {
        let count = |source: &StoredColumn, batch: &RecordBatch| {
            let Some((first, rest)) = source.positions.as_ref().and_then(|way| way.split_first())
            else {
                return batch.num_rows();
            };
            let mut array = batch.column(*first);
            let mut nulls = array.nulls().cloned();
            for &position in rest {
                array = array.as_struct().column(position);
                nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
            }
            nulls.map_or(0, |nulls| nulls.null_count())
        };
        let total = |source| batches.iter().map(|batch| count(source, batch) as u64).sum();
        self.sources.iter().map(total).collect()
    }

    /// The same from a footer, which tells it only if every column is a leaf of its own.
    pub fn stored_null_counts(&self, group: &RowGroupMetaData) -> Option<Vec<u64>> {
        let count = |source: &StoredColumn| match source.positions {
            Some(_) => group.column(source.leaf?).statistics()?.null_count_opt(),
            None => Some(group.num_rows() as u64),
        };
        self.sources.iter().map(count).collect()
    }

    pub fn fold(&self, collector: &mut Collector, group: &RowGroup, null_counts: &[u64]) {
        let rows = group.rows() as u64;
        collector.add_rows(rows);
        for (index, (source, &nulls)) in self.sources.iter().zip(null_counts).enumerate() {
            let bounds = source.leaf.and_then(|leaf| group.leaf(leaf).statistics());
            let [min, max] = bounds.map_or([None, None], |bounds| extremes(bounds, source.is_text));
            let has_nan = bounds.and_then(Bounds::nan_count_opt).is_some_and(|count| count > 0);
            collector.fold(index, Chunk { rows, null_count: Some(nulls), min, max, has_nan });
        }
    }
}

fn wanted_columns(config: &TableConfig, options: &WriteOptions) -> Result<Vec<StatsColumn>> {
    if options.change_data {
        return Ok(Vec::new());
    }
    let mut columns = if options.stats { config.stats_columns()? } else { Vec::new() };
    if config.supports(Feature::Clustering) {
        let clustering = options.clustering_columns.as_ref();
        for leaf in config.leaf_columns() {
            let required = clustering.is_none_or(|paths| paths.contains(&leaf.physical));
            if required && !columns.iter().any(|column| column.physical == leaf.physical) {
                columns.push(leaf);
            }
        }
    }
    Ok(columns)
}

fn positions(fields: &Fields, path: &[String]) -> Option<Vec<usize>> {
    let (name, rest) = path.split_first()?;
    let (position, field) = fields.find(name)?;
    let mut way = vec![position];
    if !rest.is_empty()
        && let Arrow::Struct(inner) = field.data_type()
    {
        way.extend(positions(inner, rest)?);
    }
    Some(way)
}

/// The least and the greatest value.
fn extremes(bounds: &Bounds, is_text: bool) -> [Option<Extreme>; 2] {
    fn both<T: Copy + Into<U>, U>(
        of: &ValueStatistics<T>,
        extreme: fn(U) -> Extreme,
    ) -> [Option<Extreme>; 2] {
        [of.min_opt(), of.max_opt()].map(|value| Some(extreme((*value?).into())))
    }
    let bytes = [bounds.min_bytes_opt(), bounds.max_bytes_opt()];
    match bounds {
        Bounds::Boolean(of) => both(of, Extreme::Integer),
        Bounds::Int32(of) => both(of, Extreme::Integer),
        Bounds::Int64(of) => both(of, Extreme::Integer),
        Bounds::Float(of) => both(of, Extreme::Float),
        Bounds::Double(of) => both(of, Extreme::Float),
        Bounds::FixedLenByteArray(_) => bytes.map(|bytes| decimal(bytes?).map(Extreme::Integer)),
        Bounds::ByteArray(_) if is_text => {
            bytes.map(|bytes| Some(Extreme::Text(str::from_utf8(bytes?).ok()?.to_owned())))
        }
        _ => [None, None],
    }
}

/// A wide decimal is stored in big-endian two's complement, in as few bytes as its precision needs.
fn decimal(bytes: &[u8]) -> Option<i128> {
    let mut extended = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
    extended[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(extended))
}
