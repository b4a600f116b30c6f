//! Finds the rows that change, reading only the columns that decide it.
//!
//! A merge indexes the source's keys and probes them with each file's (`probe`). The source rows
//! that updates need are then sorted out by file (`gather`). A source whose keys exceed the budget
//! takes several such passes. A merge writes nothing until every file has been searched.

mod cover;
mod gather;
mod hash;
mod index;
mod probe;
mod ranges;

use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_protocol::{Add, Result};
use deltaic_scan::{ScanOptions, Scanner};
use deltaic_storage::Share;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::{RoaringBitmap, RoaringTreemap};

pub(crate) use self::cover::Cover;
pub use self::cover::covering;
use self::gather::Gather;
pub(crate) use self::gather::Piece;
use self::index::KeyIndex;
use self::probe::{Hits, Probe};
use crate::budget::groups;
use crate::columns::positions;
use crate::job::{Job, with_positions};
use crate::source::{SourceBlock, read_together};

/// What is to happen to the rows of one file.
pub(crate) struct FileChanges {
    pub file: Add,
    /// For each clause that updates or deletes, the positions of its rows.
    pub by_clause: Vec<RoaringTreemap>,
    /// The source rows that the updates read.
    pub partners: Vec<Piece>,
}

impl FileChanges {
    pub fn is_empty(&self) -> bool {
        self.by_clause.iter().all(RoaringTreemap::is_empty)
    }
}

/// The outcome of a merge's search.
#[derive(Default)]
pub(crate) struct Found {
    /// The files in which a row changes.
    pub files: Vec<FileChanges>,
    /// Those, and the files in which a row has a match and stays as it is.
    pub decisive: Vec<Add>,
    /// The numbers of the source rows that have a match.
    pub matched: RoaringTreemap,
}

/// Finds the rows for which `predicate` is true, for a statement with one clause and no source.
pub(crate) async fn by_predicate(
    job: &Job,
    files: Vec<Add>,
    predicate: &Expr,
) -> Result<Vec<FileChanges>> {
    let options = ScanOptions { predicate: Some(predicate.clone()), ..with_positions(Vec::new()) };
    let at_once = job.budget.files_like(files.iter().map(|file| file.size));
    let scanner = &job.scanner(options, at_once)?;
    let search = |file: Add| async move {
        let mut chosen = RoaringTreemap::new();
        let mut batches = scanner.read_file(file.clone().into());
        while let Some(batch) = batches.try_next().await? {
            chosen.extend(positions(&batch)?.iter().map(|&position| position as u64));
        }
        Ok(FileChanges { file, by_clause: vec![chosen], partners: Vec::new() })
    };
    let found = stream::iter(files).map(search).buffered(at_once);
    found.try_filter(|changes| std::future::ready(!changes.is_empty())).try_collect().await
}

/// Joins `files` with the source. Row groups and pages that `filter` rules out are not read.
pub(crate) async fn by_source(job: &Job, files: Vec<Add>, filter: Option<&Expr>) -> Result<Found> {
    if files.is_empty() {
        return Ok(Found::default());
    }
    let uses = &job.program.search_uses;
    let options = ScanOptions { skip: filter.cloned(), ..with_positions(uses.target()) };
    let at_once = job.budget.files_like(files.iter().map(|file| file.size));
    let scanner = job.scanner(options, at_once)?;
    let key_columns = uses.source();
    let indexed_size = |block: &SourceBlock| {
        2 * block.bytes(&key_columns) + block.rows as u64 * KeyIndex::BYTES_PER_ROW
    };
    let mut passes = groups(job.source.blocks.iter().map(indexed_size), job.budget.keys());
    if passes.is_empty() {
        // Even without source rows, the target's are looked at by NOT MATCHED BY SOURCE.
        passes.push(0..0);
    }

    let mut hits: Vec<Hits> = files.iter().map(|_| Hits::new(&job.program)).collect();
    let mut gather = Gather::new(job, files.len());
    let mut matched = RoaringTreemap::new();
    let mut first_row = 0;
    for blocks in passes {
        let last = blocks.end == job.source.blocks.len();
        let blocks = &job.source.blocks[blocks];
        let index_bytes = blocks.iter().map(indexed_size).sum::<u64>();
        let _index = job.budget.share(Share::Keys).reserve(index_bytes as usize);
        let keys = read_together(&job.store, blocks, &key_columns).await?;
        let program = job.program.clone();
        let rows = keys.num_rows() as u64;
        let probe = Arc::new(job.compute(move || Probe::new(program, &keys, last)).await?);
        let search = |(file, hits)| search_file(job, &scanner, &probe, file, hits);
        let searches: Vec<_> = files.iter().zip(std::mem::take(&mut hits)).map(search).collect();
        let mut searches = stream::iter(searches).buffered(at_once);
        let mut found = RoaringBitmap::new();
        while let Some(mut file_hits) = searches.try_next().await? {
            let file = hits.len();
            file_hits.has_match |= !file_hits.source_rows.is_empty();
            found |= std::mem::take(&mut file_hits.source_rows);
            gather.add(file, std::mem::take(&mut file_hits.pairs));
            hits.push(file_hits);
            if gather.is_full() {
                gather.flush(blocks).await?;
            }
        }
        gather.flush(blocks).await?;
        matched.extend(probe.all_matched(found).iter().map(|row| first_row + u64::from(row)));
        first_row += rows;
    }
    let mut found = Found { matched, ..Found::default() };
    for ((file, hits), partners) in files.into_iter().zip(hits).zip(gather.finish()) {
        let changes = FileChanges { file, by_clause: hits.by_clause, partners };
        if hits.has_match || !changes.is_empty() {
            found.decisive.push(changes.file.clone());
        }
        if !changes.is_empty() {
            found.files.push(changes);
        }
    }
    Ok(found)
}

async fn search_file(
    job: &Job,
    scanner: &Scanner,
    probe: &Arc<Probe>,
    file: &Add,
    mut hits: Hits,
) -> Result<Hits> {
    let mut batches = scanner.read_file(file.clone().into());
    while let Some(batch) = batches.try_next().await? {
        let probe = probe.clone();
        hits = job.compute(move || probe.search(&batch, &mut hits).map(|()| hits)).await?;
    }
    Ok(hits)
}
