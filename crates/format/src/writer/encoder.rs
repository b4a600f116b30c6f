//! Encodes row groups, a job for each column.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use deltaic_protocol::{Codec, Result, ResultExt, TableConfig, bail, keys};
use deltaic_storage::{Context, Memory, Share};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, CompressionCodec, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescPtr;

use super::column::{Chunk, ColumnEncoder};
use super::{INLINE_BYTES, Rows, encoding_failed, logical_types};

/// A row group aims at this much memory for each leaf column, which keeps ranged reads efficient.
const BYTES_PER_LEAF: usize = 2 << 20;
const MIN_ROW_GROUP_BYTES: usize = 8 << 20;
const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

/// Row groups of this many rows are worth keeping as they are, however well they compressed.
const MIN_COPIED_ROWS: usize = 100_000;

/// A row group smaller than this is one job, not one for each column.
const SPLIT_BYTES: usize = 512 << 10;

/// How a file is encoded.
#[derive(Clone, Debug)]
pub struct EncodeOptions {
    /// The codec of every page.
    pub compression: Compression,
    /// Nobody chose the codec, so row groups in either default one may be copied as they are.
    pub is_default_codec: bool,
    /// Write the data pages and encodings of Parquet 2, which not every reader knows.
    pub page_v2: bool,
    /// Record the bounds of each column chunk and page.
    pub statistics: bool,
    /// Give variants their logical type, which not every reader of tables knows.
    pub mark_variants: bool,
    /// The most rows in a row group.
    pub row_group_rows: usize,
}

impl Default for EncodeOptions {
    fn default() -> Self {
        Self {
            compression: Compression::SNAPPY,
            is_default_codec: true,
            page_v2: false,
            statistics: true,
            mark_variants: false,
            row_group_rows: 1 << 20,
        }
    }
}

impl EncodeOptions {
    /// The options that a table's `delta.parquet.*` properties ask for.
    pub fn for_table(config: &TableConfig) -> Result<Self> {
        let properties = config.properties();
        let compression = match properties.codec()? {
            Codec::Uncompressed => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Lz4 => Compression::LZ4,
            Codec::Lz4Raw => Compression::LZ4_RAW,
            Codec::Zstd => Compression::ZSTD(Default::default()),
        };
        let page_v2 = properties.allows_parquet_v2()?;
        let is_default_codec = properties.get(keys::COMPRESSION_CODEC).is_none();
        Ok(Self { compression, is_default_codec, page_v2, ..Self::default() })
    }

    /// For files that are kept long: unless a codec was chosen, a smaller and slower one.
    pub fn favouring_size(mut self) -> Self {
        if self.is_default_codec {
            self.compression = Compression::ZSTD(Default::default());
        }
        self
    }

    /// Whether a stored chunk has a codec and encodings that these options allow.
    fn accepts(&self, chunk: &ColumnChunkMetaData) -> bool {
        let codec = chunk.compression_codec();
        let is_default = matches!(codec, CompressionCodec::SNAPPY | CompressionCodec::ZSTD);
        let is_classic = |encoding| {
            matches!(encoding, Encoding::PLAIN | Encoding::RLE | Encoding::RLE_DICTIONARY)
        };
        (codec == self.compression.into() || self.is_default_codec && is_default)
            && (self.page_v2 || chunk.encodings().all(is_classic))
    }

    /// The end of a file's name, as Spark spells it: `.snappy.parquet`.
    pub fn extension(&self) -> &'static str {
        match self.compression {
            Compression::SNAPPY => ".snappy.parquet",
            Compression::GZIP(_) => ".gz.parquet",
            Compression::BROTLI(_) => ".br.parquet",
            Compression::LZ4 => ".lz4hadoop.parquet",
            Compression::LZ4_RAW => ".lz4raw.parquet",
            Compression::ZSTD(_) => ".zstd.parquet",
            Compression::UNCOMPRESSED | Compression::LZO => ".parquet",
        }
    }
}

/// An encoded row group, which can go into any file of its schema.
pub struct RowGroup {
    pub(crate) rows: usize,
    pub(crate) chunks: Vec<Chunk>,
}

impl RowGroup {
    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The bytes that it adds to a file.
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.metadata.compressed_size() as u64).sum()
    }

    /// The metadata, statistics included, of the leaf column at `index`.
    pub fn leaf(&self, index: usize) -> &ColumnChunkMetaData {
        &self.chunks[index].metadata
    }
}

/// Encodes row groups of one schema. Cheap to clone.
#[derive(Clone)]
pub struct Encoder(Arc<Inner>);

struct Inner {
    schema: SchemaDescPtr,
    columns: Vec<ColumnEncoder>,
    options: EncodeOptions,
}

impl Encoder {
    /// An encoder of batches with exactly the types of `schema`; field ids come from its metadata.
    pub fn new(schema: SchemaRef, options: &EncodeOptions) -> Result<Self> {
        let converter = ArrowSchemaConverter::new().schema_root("schema");
        let parquet = converter
            .convert(&schema)
            .and_then(|plain| logical_types::marked(plain, &schema, options.mark_variants))
            .map_err(encoding_failed)?;
        let fields = schema.fields().iter().zip(parquet.root_schema().get_fields());
        let columns = fields
            .map(|(field, parquet_type)| ColumnEncoder::new(field.clone(), parquet_type.clone()))
            .collect::<Result<_, _>>()
            .map_err(encoding_failed)?;
        Ok(Self(Arc::new(Inner { schema: Arc::new(parquet), columns, options: options.clone() })))
    }

    /// The Parquet schema of the files.
    pub fn schema(&self) -> &SchemaDescPtr {
        &self.0.schema
    }

    /// The options it was made with.
    pub fn options(&self) -> &EncodeOptions {
        &self.0.options
    }

    /// How much Arrow data makes a good row group, when `memory` must hold several.
    pub fn row_group_bytes(&self, memory: &Memory) -> usize {
        self.best_row_group_bytes().min(memory.share(Share::RowGroup).bytes())
    }

    pub(super) fn best_row_group_bytes(&self) -> usize {
        let wanted = self.0.schema.num_columns() * BYTES_PER_LEAF;
        wanted.clamp(MIN_ROW_GROUP_BYTES, MAX_ROW_GROUP_BYTES)
    }

    /// Whether a file's row groups are as good as those that encoding its rows anew would give.
    ///
    /// Only our own files qualify: what other writers' statistics mean, NaN above all, varies.
    pub fn can_copy(&self, file: &ParquetMetaData) -> bool {
        let (about, groups) = (file.file_metadata(), file.row_groups());
        let bytes: i64 =
            groups.iter().map(|group| group.total_byte_size()).fold(0, i64::saturating_add);
        let mean = |total: i64| total.max(0) as usize / groups.len().max(1);
        let is_ours = about.created_by().is_some_and(|name| name.starts_with("deltaic version "));
        let is_large = mean(about.num_rows()) >= MIN_COPIED_ROWS
            || mean(bytes) >= self.best_row_group_bytes() / 3;
        let mut chunks = groups.iter().flat_map(|group| group.columns());
        is_ours
            && is_large
            && about.schema() == self.0.schema.root_schema()
            && (about.version() > 1) == self.0.options.page_v2
            && chunks.all(|chunk| self.0.options.accepts(chunk))
    }

    /// Starts encoding `rows` on the context's threads at once; the future only collects the result.
    pub fn encode(&self, context: &Context, rows: Rows) -> BoxFuture<'static, Result<RowGroup>> {
        if rows.bytes < INLINE_BYTES {
            return ready(self.encode_here(&rows)).boxed();
        }
        if rows.bytes < SPLIT_BYTES {
            let encoder = self.clone();
            return context.cpu(move || encoder.encode_here(&rows)).map(|done| done?).boxed();
        }
        let jobs: Vec<_> = (0..self.0.columns.len())
            .map(|index| {
                let (encoder, pieces) = (self.clone(), pieces(&rows, index));
                context.cpu(move || encoder.encode_column(index, &pieces))
            })
            .collect();
        let rows = rows.count;
        async move {
            let mut chunks = Vec::with_capacity(jobs.len());
            for job in jobs {
                chunks.extend(job.await??);
            }
            Ok(RowGroup { rows, chunks })
        }
        .boxed()
    }

    pub(super) fn encode_here(&self, rows: &Rows) -> Result<RowGroup> {
        let mut chunks = Vec::with_capacity(self.0.schema.num_columns());
        for index in 0..self.0.columns.len() {
            chunks.extend(self.encode_column(index, &pieces(rows, index))?);
        }
        Ok(RowGroup { rows: rows.count, chunks })
    }

    fn encode_column(&self, index: usize, pieces: &[ArrayRef]) -> Result<Vec<Chunk>> {
        let column = &self.0.columns[index];
        let (name, expected) = (column.field.name(), column.field.data_type());
        let mut types = pieces.iter().map(|piece| piece.data_type());
        if let Some(other) = types.find(|data_type| !data_type.equals_datatype(expected)) {
            bail!(Internal, "column `{name}` is {other} where the file has {expected}");
        }
        let chunks = column.encode(pieces, &self.0.options).map_err(encoding_failed);
        chunks.context(|| format!("column `{name}`"))
    }
}

fn pieces(rows: &Rows, column: usize) -> Vec<ArrayRef> {
    rows.batches.iter().map(|batch| batch.column(column).clone()).collect()
}
