//! Turns a changelog into a merge.
//!
//! The changes are brought into one form (`layout`), the last change of each key is kept
//! (`collapse`), and a merge on the keys deletes, updates or inserts by what that change says.

mod collapse;
mod keys;
mod kinds;
mod layout;

use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use deltaic_expr::{Comparison, Expr, MergeAction, MergeClause, When};
use deltaic_protocol::{Result, Schema, TableConfig, bail};
use deltaic_storage::{BatchStream, TableStore};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use self::collapse::LastChanges;
use self::layout::Layout;
use crate::budget::Budget;
use crate::columns::{column, rows_at, take_rows};
use crate::job::compute;
use crate::source::{Reach, Source, SourceWriter};
use crate::statement::{Merge, SOURCE, TARGET, qualified};

/// The hidden column that says whether a change is a delete.
pub(crate) const DELETES: &str = "__deltaic_deletes";

/// How to read a list of changes.
#[derive(Clone, Debug)]
pub struct Changelog {
    /// The columns that identify a row.
    pub keys: Vec<String>,
    /// The column that says what each change is. Without one, that of a Debezium envelope or of a
    /// change feed is used, or else every change is an upsert.
    pub op_column: Option<String>,
    /// The column that orders the changes of a key. Without one, they count in the order of arrival.
    pub order_by: Option<String>,
    /// Whether the table gains the columns that it lacks.
    pub evolve: bool,
}

impl Changelog {
    /// Reads `batches`, whose columns are `input`, into a merge and its source.
    pub async fn stage(
        &self,
        store: &TableStore,
        table: &TableConfig,
        input: Schema,
        mut batches: BatchStream,
    ) -> Result<(Merge, Source)> {
        if self.keys.is_empty() {
            bail!(InvalidInput, "a changelog needs at least one key column");
        }
        let (input, evolve) = (&input, self.evolve);
        let on = Merge::equal_keys(&self.keys, Comparison::NullSafeEq);
        let first = batches.try_next().await?;
        if first.is_none() {
            return Ok((Merge { on, clauses: Merge::upsert(), evolve }, Source::none()));
        }
        let layout = Arc::new(Layout::of(self, input, table)?);

        let mut writer = SourceWriter::new(store, layout.schema.clone(), Reach::Process);
        let (mut next, mut rows_read, mut has_upserts) = (first, 0, false);
        while let Some(batch) = next {
            let (layout, rows) = (layout.clone(), batch.num_rows() as u64);
            let flat = compute(store, move || layout.flatten(&batch, rows_read)).await?;
            rows_read += rows;
            has_upserts |= column(&flat, DELETES)?.as_boolean().false_count() > 0;
            writer.write(flat).await?;
            next = batches.try_next().await?;
        }
        let mut source = writer.finish().await?;

        let last = last_changes(store, &source, &layout.keys, &layout.ranks).await?;
        let stored_order = layout
            .order_column
            .as_deref()
            .filter(|name| table.schema().field(name).is_some() || (evolve && has_upserts));
        source.retain_columns(&|name| {
            !Layout::is_rank(name)
                && (layout.order_column.as_deref() != Some(name) || stored_order.is_some())
        });
        if last.len() < source.rows() {
            source = only(store, source, &last).await?;
        }
        Ok((Merge { on, clauses: clauses(stored_order, has_upserts), evolve }, source))
    }
}

fn clauses(stored_order: Option<&str>, has_upserts: bool) -> Vec<MergeClause> {
    let deletes = || qualified(SOURCE, DELETES);
    let not_older = stored_order.map(|name| {
        qualified(TARGET, name)
            .is_null()
            .or(qualified(SOURCE, name).compare(Comparison::GtEq, qualified(TARGET, name)))
    });
    let clause = |when, condition, action| MergeClause { when, condition, action };
    let mut clauses = vec![clause(
        When::Matched,
        Some(Expr::all([deletes()].into_iter().chain(not_older.clone()))),
        MergeAction::Delete,
    )];
    // Deletes alone often bring nothing but their keys.
    if has_upserts {
        clauses.push(clause(When::Matched, not_older, MergeAction::UpdateAll));
        clauses.push(clause(When::NotMatched, Some(!deletes()), MergeAction::InsertAll));
    }
    clauses
}

/// The numbers of the rows that are the last change of their key.
async fn last_changes(
    store: &TableStore,
    source: &Source,
    keys: &[String],
    ranks: &[String],
) -> Result<RoaringTreemap> {
    let bytes: u64 =
        source.blocks.iter().map(|block| 2 * (block.bytes(keys) + block.bytes(ranks))).sum();
    let shares = (bytes + source.rows() * LastChanges::BYTES_PER_KEY)
        .div_ceil(Budget::of(store.context()).keys());
    let mut rows = RoaringTreemap::new();
    for share in 0..shares {
        let mut last = LastChanges::new(share, shares);
        for block in &source.blocks {
            let (keys, ranks) = (block.read(store, keys).await?, block.read(store, ranks).await?);
            last = compute(store, move || last.add(keys.columns(), ranks.columns()).map(|()| last))
                .await?;
        }
        rows |= compute(store, move || Ok(last.into_rows())).await?;
    }
    Ok(rows)
}

/// The source with only the given rows.
async fn only(store: &TableStore, source: Source, rows: &RoaringTreemap) -> Result<Source> {
    let columns: Vec<_> = source.schema().fields.iter().map(|field| field.name.clone()).collect();
    let mut writer = SourceWriter::new(store, source.schema().clone(), Reach::Process);
    let mut first_row = 0;
    for block in source.blocks {
        let numbers: Vec<i64> = (first_row..first_row + block.rows as i64).collect();
        first_row += block.rows as i64;
        let (kept, batch): (UInt32Array, _) =
            (rows_at(&numbers, rows), block.read(store, &columns).await?);
        writer.write(compute(store, move || take_rows(&batch, &kept)).await?).await?;
    }
    writer.finish().await
}
