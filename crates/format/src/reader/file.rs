//! An open Parquet file: its footer, and ranged reads of the rest.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use deltaic_protocol::{Result, ResultExt, bail};
use deltaic_storage::{Context, StoredFile};
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::chunks::Content;
use super::{damaged, guarded};

/// A file up to this size is fetched whole: a second request would cost more than the bytes.
const WHOLE_FILE_BYTES: u64 = 256 << 10;

/// How much of a larger file's end is fetched in the hope that it holds the footer.
const TAIL_BYTES: u64 = 64 << 10;

/// The footer's length and the magic number.
const TRAILER_BYTES: usize = 8;

/// A Parquet file whose footer has been read. Cloning is cheap.
#[derive(Clone)]
pub struct ParquetFile(Arc<Inner>);

struct Inner {
    file: StoredFile,
    context: Context,
    size: u64,
    /// The end of the file, as fetched for the footer. It often holds the page index too.
    tail: Bytes,
    footer: ArrowReaderMetadata,
    /// The position of each row group's first row, and then the number of rows.
    first_rows: Vec<u64>,
}

impl ParquetFile {
    /// Reads the footer, in one request unless it is very large.
    pub fn open(file: StoredFile, context: &Context) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let size = file.size().await?;
            if size < (b"PAR1".len() + TRAILER_BYTES) as u64 {
                bail!(Corrupt, "{file}: {size} bytes are too few for a Parquet file");
            }
            let wanted = if size <= WHOLE_FILE_BYTES { size } else { TAIL_BYTES };
            let mut tail = file.get_range(size - wanted..size).await?;
            let length = footer_length(&tail, size).context(|| &file)?;
            if length > tail.len() {
                tail = file.get_range(size - length as u64..size).await?;
            }
            let encoded = tail.slice(tail.len() - length..tail.len() - TRAILER_BYTES);
            let decoded = context.cpu(move || guarded(|| decode_footer(&encoded))).await?;
            let (footer, first_rows) = decoded.context(|| &file)?;
            Ok(Self(Arc::new(Inner {
                file,
                context: context.clone(),
                size,
                tail,
                footer,
                first_rows,
            })))
        })
    }

    /// The file's own columns. An embedded Arrow schema is ignored, and INT96 is in microseconds.
    pub fn schema(&self) -> &SchemaRef {
        self.0.footer.schema()
    }

    /// The decoded footer.
    pub fn metadata(&self) -> &ParquetMetaData {
        self.0.footer.metadata()
    }

    /// The number of rows.
    pub fn num_rows(&self) -> u64 {
        self.0.first_rows.last().copied().unwrap_or(0)
    }

    /// The number of row groups.
    pub fn num_row_groups(&self) -> usize {
        self.metadata().num_row_groups()
    }

    /// The positions in the file of a row group's rows.
    pub fn row_range(&self, row_group: usize) -> Range<u64> {
        self.0.first_rows[row_group]..self.0.first_rows[row_group + 1]
    }

    pub(super) fn context(&self) -> &Context {
        &self.0.context
    }

    /// The file's length.
    pub fn size(&self) -> u64 {
        self.0.size
    }

    pub(super) fn footer(&self) -> &ArrowReaderMetadata {
        &self.0.footer
    }

    /// Whether the bytes from `offset` on came with the footer.
    pub(super) fn holds(&self, offset: u64) -> bool {
        offset >= self.tail_start()
    }

    fn tail_start(&self) -> u64 {
        self.0.size - self.0.tail.len() as u64
    }

    fn check_ranges(&self, ranges: &[Range<u64>]) -> Result<()> {
        match ranges.iter().find(|range| range.start > range.end || range.end > self.0.size) {
            Some(range) => {
                Err(damaged(format_args!("the footer points at bytes {range:?}")).context(self))
            }
            None => Ok(()),
        }
    }

    /// Makes `ranges` ready for decoding. Large ones of a local file are left on the disk till then.
    pub(super) async fn content(&self, ranges: &[Range<u64>], is_large: bool) -> Result<Content> {
        self.check_ranges(ranges)?;
        if is_large && let Some(file) = self.0.file.open().await? {
            return Ok(Content::Open(file));
        }
        self.get_ranges(ranges).await.map(Content::Fetched)
    }

    /// The bytes of `ranges`, asking the store only for those that did not come with the footer.
    pub(super) async fn get_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.check_ranges(ranges)?;
        let is_held = |range: &Range<u64>| range.is_empty() || self.holds(range.start);
        let missing: Vec<_> = ranges.iter().filter(|range| !is_held(range)).cloned().collect();
        let mut fetched = self.0.file.get_ranges(&missing).await?.into_iter();
        let in_tail = |offset: u64| offset.saturating_sub(self.tail_start()) as usize;
        let bytes_of = |range: &Range<u64>| {
            if is_held(range) {
                self.0.tail.slice(in_tail(range.start)..in_tail(range.end))
            } else {
                fetched.next().unwrap_or_default()
            }
        };
        Ok(ranges.iter().map(bytes_of).collect())
    }
}

/// The file's name, without any secret.
impl fmt::Display for ParquetFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.file.fmt(f)
    }
}

/// The length of the footer, trailer included.
fn footer_length(tail: &[u8], size: u64) -> Result<usize> {
    match tail.last_chunk::<TRAILER_BYTES>() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
            let length = u64::from(u32::from_le_bytes([a, b, c, d])) + TRAILER_BYTES as u64;
            if length > size {
                return Err(damaged("the footer is longer than the file"));
            }
            Ok(length as usize)
        }
        Some([.., b'P', b'A', b'R', b'E']) => {
            bail!(Unsupported, "the file uses Parquet encryption; read it with its writer's engine")
        }
        _ => bail!(
            Corrupt,
            "there is no Parquet footer at byte {size}: the file is cut short, has another size \
             than was recorded, or is not Parquet"
        ),
    }
}

fn decode_footer(encoded: &[u8]) -> Result<(ArrowReaderMetadata, Vec<u64>)> {
    let metadata = ParquetMetaDataReader::decode_metadata(encoded);
    let metadata = Arc::new(metadata.and_then(without_false_dictionaries).map_err(damaged)?);
    let mut first_rows = vec![0];
    let mut rows = 0i64;
    for group in metadata.row_groups() {
        let sum = rows.checked_add(group.num_rows()).filter(|sum| *sum >= rows);
        rows = sum.ok_or_else(|| damaged("a row group has an impossible row count"))?;
        first_rows.push(rows as u64);
    }
    if rows != metadata.file_metadata().num_rows() {
        return Err(damaged("the row groups do not add up to the file's row count"));
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::try_new(metadata.clone(), options).map_err(damaged)?;
    // Nanoseconds, the decoder's default for INT96, wrap silently outside the years 1677 to 2262.
    let leaves = metadata.file_metadata().schema_descr().columns().iter().enumerate();
    let micros: BTreeMap<_, _> = leaves
        .filter(|(_, leaf)| leaf.physical_type() == PhysicalType::INT96)
        .map(|(index, _)| (index, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))))
        .collect();
    Ok((with_leaf_types(&footer, &micros)?, first_rows))
}

/// Some writers give a column without a dictionary the dictionary offset 0, which Spark ignores.
fn without_false_dictionaries(
    metadata: ParquetMetaData,
) -> parquet::errors::Result<ParquetMetaData> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if chunk.dictionary_page_offset().is_some_and(|offset| offset <= 0) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(builder.set_row_groups(groups).build())
}

/// Asks the decoder for other types than its default for some leaves.
pub(super) fn with_leaf_types(
    footer: &ArrowReaderMetadata,
    types: &BTreeMap<usize, DataType>,
) -> Result<ArrowReaderMetadata> {
    if types.is_empty() {
        return Ok(footer.clone());
    }
    let mut leaf = 0;
    let fields = footer.schema().fields().iter().map(|field| retyped(field, &mut leaf, types));
    let hint = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = ArrowReaderOptions::new().with_schema(hint);
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(damaged)
}

fn retyped(field: &FieldRef, leaf: &mut usize, types: &BTreeMap<usize, DataType>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(children) => {
            DataType::Struct(children.iter().map(|child| retyped(child, leaf, types)).collect())
        }
        DataType::List(element) => DataType::List(retyped(element, leaf, types)),
        DataType::Map(entries, sorted) => DataType::Map(retyped(entries, leaf, types), *sorted),
        other => {
            *leaf += 1;
            types.get(&(*leaf - 1)).unwrap_or(other).clone()
        }
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
