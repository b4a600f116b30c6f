//! Encodes row groups, a job for each column.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use deltaic_protocol::{Result, ResultExt, bail};
use deltaic_storage::{Context, Memory, Share};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::SchemaDescPtr;

use super::chunk::{Chunk, RowGroup, encoding_failed};
use super::column::ColumnEncoder;
use super::{EncodeOptions, Rows, logical_types};

/// A row group aims at this much memory for each leaf column, which keeps ranged reads efficient.
const BYTES_PER_LEAF: usize = 2 << 20;
const MIN_ROW_GROUP_BYTES: usize = 8 << 20;
const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

/// Row groups of this many rows are worth keeping as they are, however well they compressed.
const MIN_COPIED_ROWS: usize = 100_000;

/// Work on fewer bytes than this costs less than handing it to another thread and back.
pub const INLINE_BYTES: usize = 32 << 10;

/// A row group smaller than this is one job, not one for each column.
const SPLIT_BYTES: usize = 512 << 10;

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
                let encoder = self.clone();
                let pieces = pieces(&rows, index);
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
