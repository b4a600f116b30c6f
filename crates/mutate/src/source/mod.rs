//! The source of a merge, evaluated once and kept for every pass and every rerun.

mod block;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{concat, concat_batches};
use deltaic_land::NewFiles;
use deltaic_protocol::{Field, Result, Schema, bail};
use deltaic_storage::{BatchStream, Resources, Share, TableStore};
use futures::TryStreamExt;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use self::block::size_of_rows;
pub use self::block::{Block, BlockWriter, Reach};
use crate::budget::Budget;
use crate::columns::batch_of;

/// Keeps a block's row numbers within 32 bits and its hashes small, however narrow the rows.
const MAX_BLOCK_ROWS: usize = 1 << 20;

/// Rows that can be read again, a block and a column at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    schema: Schema,
    pub(crate) blocks: Vec<SourceBlock>,
}

/// Consecutive rows of a [`Source`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceBlock {
    pub rows: usize,
    columns: Vec<(String, Block)>,
}

impl Source {
    /// Reads `batches`, which have the columns of `schema` in canonical types.
    pub async fn collect(
        store: &TableStore,
        schema: Schema,
        mut batches: BatchStream,
        reach: Reach,
    ) -> Result<Self> {
        let mut writer = SourceWriter::new(store, schema, reach);
        while let Some(batch) = batches.try_next().await? {
            writer.write(batch).await?;
        }
        writer.finish().await
    }

    /// The columns of the rows.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// How many rows there are.
    pub fn rows(&self) -> u64 {
        self.blocks.iter().map(|block| block.rows as u64).sum()
    }

    /// The rows of all `parts`, in order. Those that have rows must have the same columns.
    pub(crate) fn concat(parts: Vec<Source>) -> Result<Source> {
        let Some(model) = parts.iter().find(|part| part.rows() > 0).or(parts.first()) else {
            bail!(InvalidInput, "a merge needs at least one staged part, even if it has no rows");
        };
        let mut all = Source { schema: model.schema.clone(), blocks: Vec::new() };
        let columns_of = |source: &Source| -> BTreeSet<String> {
            let describe = |field: &Field| format!("{} {}", field.name, field.data_type);
            source.schema.fields.iter().map(describe).collect()
        };
        let expected = columns_of(&all);
        for (number, part) in parts.into_iter().enumerate().filter(|(_, part)| part.rows() > 0) {
            if let Some(column) = columns_of(&part).symmetric_difference(&expected).next() {
                bail!(
                    InvalidInput,
                    "staged part {number} differs from the others in `{column}`; give all the same columns"
                );
            }
            all.blocks.extend(part.blocks);
        }
        Ok(all)
    }

    pub(crate) fn slice(&self, blocks: Range<usize>) -> Self {
        Self { schema: self.schema.clone(), blocks: self.blocks[blocks].to_vec() }
    }

    /// The files that hold it in the table's store.
    pub(crate) fn staged_files(&self) -> NewFiles {
        let blocks = self.blocks.iter().flat_map(|block| &block.columns);
        let mut files = NewFiles::default();
        files.add_keys(blocks.filter_map(|(_, block)| block.staged_key()));
        files
    }

    /// A source with no columns and no rows, for statements that need none.
    pub fn none() -> Self {
        Self { schema: Schema::new(Vec::new()), blocks: Vec::new() }
    }
}

impl SourceBlock {
    /// The size in memory of the named columns.
    pub fn bytes(&self, names: &[String]) -> u64 {
        self.named(names).map(|block| block.bytes).sum()
    }

    /// The named columns, in that order.
    pub async fn read(&self, store: &TableStore, names: &[String]) -> Result<RecordBatch> {
        let reads: Vec<_> = self.named(names).map(|block| block.read(store)).collect();
        let columns = try_join_all(reads).await?;
        let columns = columns.iter().map(|batch| batch.column(0).clone());
        batch_of(names.iter().cloned().zip(columns), self.rows)
    }

    fn named<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a Block> {
        let find = |name: &String| self.columns.iter().find(|(own, _)| own == name);
        names.iter().filter_map(find).map(|(_, block)| block)
    }
}

/// The named columns of `blocks` as one batch.
pub(crate) async fn read_together(
    store: &TableStore,
    blocks: &[SourceBlock],
    names: &[String],
) -> Result<RecordBatch> {
    let mut batches = Vec::with_capacity(blocks.len());
    for block in blocks {
        batches.push(block.read(store, names).await?);
    }
    if batches.is_empty() {
        return batch_of([], 0);
    }
    Ok(store.context().cpu(move || concat_batches(&batches[0].schema(), &batches)).await??)
}

/// Collects batches into a [`Source`].
pub struct SourceWriter {
    store: TableStore,
    source: Source,
    blocks: BlockWriter,
    pending: Vec<RecordBatch>,
    pending_bytes: u64,
    pending_rows: usize,
}

impl SourceWriter {
    /// A writer of batches that have the columns of `schema`, in canonical types.
    pub fn new(store: &TableStore, schema: Schema, reach: Reach) -> Self {
        Self {
            store: store.clone(),
            source: Source { schema, blocks: Vec::new() },
            blocks: BlockWriter::new(store, reach, store.context().memory().share(Share::Source)),
            pending: Vec::new(),
            pending_bytes: 0,
            pending_rows: 0,
        }
    }

    /// Adds rows. A column that the batch lacks is null.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let limit = Budget::of(self.store.context()).block();
        let row_bytes = size_of_rows(&batch).div_ceil(batch.num_rows().max(1) as u64).max(1);
        let mut start = 0;
        while start < batch.num_rows() {
            let room = ((limit - self.pending_bytes).div_ceil(row_bytes) as usize)
                .min(MAX_BLOCK_ROWS - self.pending_rows);
            let rows = room.min(batch.num_rows() - start);
            self.pending.push(batch.slice(start, rows));
            self.pending_bytes += rows as u64 * row_bytes;
            self.pending_rows += rows;
            start += rows;
            if rows == room {
                self.cut_block().await?;
            }
        }
        Ok(())
    }

    /// All the rows that were written.
    pub async fn finish(mut self) -> Result<Source> {
        if self.pending_rows > 0 {
            self.cut_block().await?;
        }
        self.blocks.finish().await?;
        Ok(self.source)
    }

    async fn cut_block(&mut self) -> Result<()> {
        let pending = Arc::new(std::mem::take(&mut self.pending));
        let rows = std::mem::take(&mut self.pending_rows);
        self.pending_bytes = 0;
        let fields = &self.source.schema.fields;
        let start_joining = |field: &Field| {
            let (pending, field) = (pending.clone(), field.clone());
            self.store.context().cpu(move || join_column(&pending, &field, rows))
        };
        let joining: Vec<_> = fields.iter().map(start_joining).collect();
        let mut columns = Vec::with_capacity(fields.len());
        for (field, joined) in fields.iter().zip(joining) {
            columns.push((field.name.clone(), self.blocks.write(joined.await??).await?));
        }
        self.source.blocks.push(SourceBlock { rows, columns });
        Ok(())
    }
}

/// One column of all `batches`, which have so many `rows` together.
fn join_column(batches: &[RecordBatch], field: &Field, rows: usize) -> Result<RecordBatch> {
    let part = |batch: &RecordBatch| match batch.column_by_name(&field.name) {
        Some(column) => column.clone(),
        None => new_null_array(&field.data_type.to_arrow(), batch.num_rows()),
    };
    let parts: Vec<ArrayRef> = batches.iter().map(part).collect();
    let column = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    batch_of([(field.name.clone(), column)], rows)
}
