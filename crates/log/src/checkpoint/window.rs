//! Reads some consecutive rows of a checkpoint file, as one piece of work.
//!
//! With a predicate that takes two steps: first the columns that decide which files are wanted,
//! then the rest of only those rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use deltaic_format::reader::{Decoding, ParquetFile, Projection};
use deltaic_protocol::{Result, ResultExt};
use deltaic_storage::Context;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::selection::{Live, Selection};
use crate::checksum::Totals;
use crate::index::columns::{self, Rows, concatenate};

/// The most rows that are decoded ahead of their consumer.
pub(super) const MAX_ROWS: usize = 64 << 10;

/// Does the bulk of a window's work, and gives its results.
pub(super) type WindowWork = BoxFuture<'static, Result<BoxStream<'static, Result<Live>>>>;

pub(super) struct Window {
    pub file: ParquetFile,
    pub context: Context,
    pub selection: Arc<Selection>,
    pub row_group: usize,
    pub rows: Range<usize>,
}

impl Window {
    /// A row group without a page index is one window, however large; its later rows are decoded
    /// only as they are asked for.
    pub async fn read(self, columns: Projection) -> Result<BoxStream<'static, Result<Live>>> {
        let batches = self.fetch(&columns, &BooleanBuffer::new_set(self.rows.len())).await?;
        let window = Arc::new(self);
        let (ready, rest) = window.clone().decode_some(batches).await?;
        let later = stream::try_unfold(rest, move |rest| {
            let window = window.clone();
            async move {
                let Some(batches) = rest else { return Ok(None) };
                window.decode_some(batches).await.map(Some)
            }
        });
        let groups = stream::iter([Ok(ready)]).chain(later);
        Ok(groups.map_ok(|group| stream::iter(group).map(Ok)).try_flatten().boxed())
    }

    /// Gives the decoder back if it has more.
    async fn decode_some(
        self: Arc<Self>,
        mut batches: Decoding,
    ) -> Result<(Vec<Live>, Option<Decoding>)> {
        let context = self.context.clone();
        let decode = move || {
            let mut selected = Vec::new();
            let mut rows = 0;
            while rows <= MAX_ROWS {
                let Some(batch) = batches.next().transpose()? else { return Ok((selected, None)) };
                rows += batch.num_rows();
                selected.push(self.selection.select(split(&batch)).context(|| &self.file)?);
            }
            Ok((selected, Some(batches)))
        };
        context.cpu(decode).await?
    }

    /// Reads adds only: the `deciding` columns of all, and the `rest` of those that are wanted.
    pub async fn read_in_two_steps(
        self,
        deciding: Projection,
        rest: Projection,
    ) -> Result<BoxStream<'static, Result<Live>>> {
        let batches = self.fetch(&deciding, &BooleanBuffer::new_set(self.rows.len())).await?;
        let (selection, file) = (self.selection.clone(), self.file.clone());
        let decide = move || {
            let mut wanted = BooleanBufferBuilder::new(0);
            let mut kept = Vec::new();
            let mut totals = Totals::default();
            for batch in batches {
                let adds = split(&batch?).adds;
                let rows = selection.decide(&adds, &mut totals).context(|| &file)?;
                wanted.append_buffer(&rows);
                let adds = columns::filter(&adds, &rows)?;
                if !adds.is_empty() {
                    kept.push(adds);
                }
            }
            Result::<_>::Ok((wanted.finish(), kept, totals))
        };
        let (wanted, kept, totals) = self.context.cpu(decide).await??;
        let others = self.fetch(&rest, &wanted).await?;
        let Self { selection, file, context, .. } = self;
        let complete = move || {
            let mut rows = Rows::none();
            if !kept.is_empty() {
                let others: Vec<_> = others.map(|b| Ok(split(&b?).adds)).collect::<Result<_>>()?;
                rows.adds = side_by_side(&concatenate(&kept)?, &concatenate(&others)?)?;
            }
            selection.finish(rows, totals).context(|| &file)
        };
        Ok(stream::iter([Ok(context.cpu(complete).await??)]).boxed())
    }

    /// `chosen` has a bit for each of the window's rows.
    async fn fetch(&self, columns: &Projection, chosen: &BooleanBuffer) -> Result<Decoding> {
        let rows = self.file.metadata().row_group(self.row_group).num_rows() as usize;
        let mut in_group = BooleanBufferBuilder::new(rows);
        in_group.append_n(self.rows.start, false);
        in_group.append_buffer(chosen);
        in_group.append_n(rows - self.rows.end, false);
        self.file.fetch(self.row_group, columns, Some(in_group.finish())).await
    }
}

fn split(batch: &RecordBatch) -> Rows {
    let kind =
        |name| batch.column_by_name(name).map_or_else(columns::no_rows, |c| c.as_struct().clone());
    Rows { adds: kind("add"), removes: kind("remove") }
}

fn side_by_side(left: &StructArray, right: &StructArray) -> Result<StructArray> {
    let fields = left.fields().iter().chain(right.fields()).cloned().collect();
    let columns: Vec<ArrayRef> = [left.columns(), right.columns()].concat();
    Ok(StructArray::try_new(fields, columns, None)?)
}
