//! Looks rows of the table up by their keys.
//!
//! Changes that are whole and in order never need this: the merge finds their rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::Int64Type;
use deltaic_expr::Expr;
use deltaic_land::ReadSet;
use deltaic_log::Snapshot;
use deltaic_protocol::columns::ROW_INDEX;
use deltaic_protocol::{Add, ColumnPath, Result, TableConfig};
use deltaic_scan::{FileTask, ScanOptions, Scanner};
use deltaic_storage::{Resources, Share};
use futures::{StreamExt, TryStreamExt, stream};

use crate::columns::{batch_of, require};
use crate::key::{self, Distinct};

/// Up to this many keys are cheaper to compare with than to hash.
const FEW_KEYS: usize = 4;

/// One version of a table, with the columns that it is about to have.
pub(crate) struct Stored<'a> {
    pub base: Option<&'a Snapshot>,
    pub config: Arc<TableConfig>,
    pub keys: Vec<String>,
    /// What the answers so far depend on.
    pub reads: ReadSet,
}

pub(crate) struct Search {
    pub keys: Arc<Distinct>,
    /// Which of `keys` to find.
    pub is_wanted: Vec<bool>,
    /// The values of the wanted keys, if all are known.
    pub values: Option<Vec<ArrayRef>>,
    /// What must also be true of a row.
    pub condition: Option<Expr>,
    /// What to read beside the keys.
    pub columns: Vec<String>,
}

/// Rows in the order of their files.
pub(crate) struct Found {
    pub rows: RecordBatch,
    /// The number of each row's key.
    pub keys: Vec<u32>,
    /// Each with the number of the row after its last.
    files: Vec<(Add, u32)>,
}

impl Found {
    pub fn nothing() -> Result<Self> {
        Ok(Self { rows: batch_of(Vec::new(), 0)?, keys: Vec::new(), files: Vec::new() })
    }
}

impl Stored<'_> {
    /// Whether the files may have this column.
    pub fn has(&self, column: &str) -> bool {
        self.base.is_some_and(|base| base.config().schema().field(column).is_some())
    }

    pub async fn find(&mut self, search: Search) -> Result<Found> {
        let wanted = search.is_wanted.iter().filter(|is_wanted| **is_wanted).count();
        let has_keys = self.keys.iter().all(|key| self.has(key));
        let base = match self.base {
            Some(base) if wanted > 0 && has_keys => base,
            _ => return Found::nothing(),
        };
        let mut conditions = Vec::from_iter(search.condition.clone());
        for (name, values) in self.keys.iter().zip(search.values.iter().flatten()) {
            let column = Expr::column(ColumnPath::new([name]));
            conditions.extend(deltaic_mutate::covering(&column, values)?);
        }
        let filter = Expr::all(conditions);
        let options = ScanOptions {
            columns: Some([&self.keys[..], &search.columns, &[ROW_INDEX.to_owned()]].concat()),
            predicate: if wanted <= FEW_KEYS {
                Some(filter.clone())
            } else {
                search.condition.clone()
            },
            skip: Some(filter.clone()),
            ..ScanOptions::default()
        };
        let at_once = base.store().context().threads();
        let scanner = self.scanner(base, options, at_once)?;
        let search = Arc::new(search);
        let files = base.files(Some(&filter)).try_concat().await?;
        let look = |file| search_file(scanner.clone(), file, search.clone(), self.keys.len());
        let looks: Vec<_> = files.into_iter().map(look).collect();
        let mut looks = stream::iter(looks).buffered(at_once);

        let mut found = Found::nothing()?;
        let mut batches = Vec::new();
        while let Some((file, rows, keys)) = looks.try_next().await? {
            if !keys.is_empty() {
                batches.extend(rows);
                found.keys.extend(keys);
                self.reads.files.insert(file.key());
                found.files.push((file, found.keys.len() as u32));
            }
        }
        self.reads.predicates.push(filter);
        Ok(Found { rows: concat_batches(scanner.schema(), &batches)?, ..found })
    }

    /// More columns of some of the rows that were found, given by their numbers in ascending order.
    pub async fn load(
        &self,
        found: &Found,
        rows: &[u32],
        columns: Vec<String>,
    ) -> Result<RecordBatch> {
        let base = match self.base {
            Some(base) if !rows.is_empty() && !columns.is_empty() => base,
            _ => return batch_of(Vec::new(), rows.len()),
        };
        let indices = require(&found.rows, ROW_INDEX)?.as_primitive::<Int64Type>();
        let mut tasks = Vec::new();
        let mut left = rows;
        for (file, end) in &found.files {
            let own;
            (own, left) = left.split_at(left.partition_point(|row| row < end));
            if !own.is_empty() {
                let own = own.iter().map(|&row| indices.value(row as usize) as u64);
                tasks.push(Ok(FileTask::from(file).with_rows(own.collect())));
            }
        }
        let options = ScanOptions { columns: Some(columns), ..ScanOptions::default() };
        let scanner = self.scanner(base, options, 1)?;
        let batches: Vec<_> = scanner.read(stream::iter(tasks)).try_collect().await?;
        Ok(concat_batches(scanner.schema(), &batches)?)
    }

    fn scanner(&self, base: &Snapshot, options: ScanOptions, at_once: usize) -> Result<Scanner> {
        let context = base.store().context();
        let context = context.with_memory(context.memory().share(Share::Reading).split(at_once));
        let options = ScanOptions { all_nullable: true, ..options };
        Scanner::new(Arc::new(base.store().clone()), context, self.config.clone(), options)
    }
}

async fn search_file(
    scanner: Scanner,
    file: Add,
    search: Arc<Search>,
    key_columns: usize,
) -> Result<(Add, Vec<RecordBatch>, Vec<u32>)> {
    let (mut all_rows, mut all_keys) = (Vec::new(), Vec::new());
    let mut batches = scanner.read_file(FileTask::from(&file));
    while let Some(batch) = batches.try_next().await? {
        let search = search.clone();
        let (rows, keys) =
            scanner.context().cpu(move || search.within(&batch, key_columns)).await??;
        all_rows.push(rows);
        all_keys.extend(keys);
    }
    Ok((file, all_rows, all_keys))
}

impl Search {
    fn within(&self, batch: &RecordBatch, key_columns: usize) -> Result<(RecordBatch, Vec<u32>)> {
        let encoded = key::encode(&batch.columns()[..key_columns])?;
        let hit = |(row, key)| {
            let number = self.keys.find(key).filter(|&number| self.is_wanted[number])?;
            Some((row, number as u32))
        };
        let (rows, keys): (Vec<u32>, _) =
            (0..).zip(encoded.iter().flatten()).filter_map(hit).unzip();
        Ok((take_record_batch(batch, &UInt32Array::from(rows))?, keys))
    }
}
