//! Joins batches of the target with indexed source rows, and picks the clause for each target row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, make_comparator};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::util::display::array_value_to_string;
use deltaic_protocol::{Error, Result, err};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::hash::hash_rows;
use super::index::{KeyIndex, Pairs};
use crate::bind::{Program, Rows, first_that_holds};
use crate::columns::{positions, rows_at, rows_outside};

/// A target row's position in its file, and the source row that updates it.
pub(super) type Pair = (i64, u32);

/// What the search has found in one file so far.
#[derive(Default)]
pub(super) struct Hits {
    /// Target rows that have a match, in this pass or an earlier one.
    matched: RoaringTreemap,
    pub has_match: bool,
    pub by_clause: Vec<RoaringTreemap>,
    /// The source rows of this pass that have a match.
    pub source_rows: RoaringBitmap,
    pub pairs: Vec<Pair>,
}

impl Hits {
    pub fn new(program: &Program) -> Self {
        let by_clause = vec![RoaringTreemap::new(); program.changes().count()];
        Self { by_clause, ..Self::default() }
    }
}

/// The source rows of one pass.
pub(super) struct Probe {
    program: Arc<Program>,
    source: Rows,
    index: KeyIndex,
    /// After the last pass, a target row that has no match has none in the whole source.
    last: bool,
}

impl Probe {
    pub fn new(program: Arc<Program>, source: &RecordBatch, last: bool) -> Result<Self> {
        let compare =
            |column: &ArrayRef| make_comparator(column, column, SortOptions::default()).ok();
        // Equal rows can stand for each other only where several matches are no error.
        let comparators: Option<Vec<_>> = if program.allows_several_matches() {
            source.columns().iter().map(compare).collect()
        } else {
            None
        };
        let alike = |a, b| {
            comparators.as_ref().is_some_and(|all| all.iter().all(|compare| compare(a, b).is_eq()))
        };
        let source = Rows::of_source(source)?;
        let mut keys = Vec::new();
        let mut usable = None;
        // An empty source comes without columns.
        let program_keys = if source.len() == 0 { &[] } else { &program.keys[..] };
        for key in program_keys {
            let values = key.source.evaluate(&source)?;
            if !key.null_safe {
                usable = NullBuffer::union(usable.as_ref(), values.logical_nulls().as_ref());
            }
            keys.push(values);
        }
        let index = KeyIndex::new(hash_rows(&keys, source.len()), usable.as_ref(), &alike);
        Ok(Self { program, source, index, last })
    }

    /// The source rows that have a match, given those that the searches found.
    pub fn all_matched(&self, found: RoaringBitmap) -> RoaringBitmap {
        let twins = self.index.twins.iter().rev().filter(|(_, twin)| found.contains(*twin));
        twins.map(|(row, _)| *row).collect::<RoaringBitmap>() | found
    }

    pub fn search(&self, batch: &RecordBatch, hits: &mut Hits) -> Result<()> {
        let target = Rows::of_target(batch)?;
        let positions = positions(batch)?;
        if self.source.len() > 0 {
            let keys = self.target_keys(&target)?;
            let mut judge = |pairs| self.judge(&target, positions, pairs, hits);
            self.index.probe(&hash_rows(&keys, target.len()), &mut judge)?;
        }
        if self.last && !self.program.unmatched.is_empty() {
            let matched = rows_at(positions, &hits.matched);
            let matched = matched.values().iter().map(|&row| u64::from(row)).collect();
            let alone = rows_outside(0, target.len(), &matched);
            let position = |&row: &u32| positions[alone.value(row as usize) as usize] as u64;
            let chosen = first_that_holds(&self.program.unmatched, &target.keep(&alone)?)?;
            let by_clause = &mut hits.by_clause[self.program.matched.len()..];
            for (rows, of_clause) in chosen.iter().zip(by_clause) {
                of_clause.extend(rows.values().iter().map(position));
            }
        }
        Ok(())
    }

    fn target_keys(&self, target: &Rows) -> Result<Vec<ArrayRef>> {
        self.program.keys.iter().map(|key| key.target.evaluate(target)).collect()
    }

    /// Keeps the pairs that satisfy ON, of which equal hashes are only a sign.
    fn judge(&self, target: &Rows, positions: &[i64], pairs: Pairs, hits: &mut Hits) -> Result<()> {
        let probing = UInt32Array::from(pairs.probing);
        let indexed = UInt32Array::from(pairs.indexed);
        let candidates = target.take(&probing)?.beside(&self.source.take(&indexed)?)?;
        let (real, _) = self.program.on.split(&candidates)?;
        let joined = candidates.keep(&real)?;
        let pair = |row: u32| {
            let candidate = real.value(row as usize) as usize;
            (positions[probing.value(candidate) as usize], indexed.value(candidate))
        };
        let refuses_several = !self.program.allows_several_matches();
        let tracks_matches = refuses_several || !self.program.unmatched.is_empty();
        for row in 0..joined.len() as u32 {
            let (position, source_row) = pair(row);
            hits.source_rows.insert(source_row);
            if tracks_matches && !hits.matched.insert(position as u64) && refuses_several {
                return Err(self.ambiguity(&joined.take(&UInt32Array::from(vec![row]))?)?);
            }
        }
        let chosen = first_that_holds(&self.program.matched, &joined)?;
        for ((clause, rows), of_clause) in
            self.program.matched.iter().zip(chosen).zip(&mut hits.by_clause)
        {
            let pairs = rows.values().iter().map(|&row| pair(row));
            of_clause.extend(pairs.clone().map(|(position, _)| position as u64));
            if clause.reads_source() {
                hits.pairs.extend(pairs);
            }
        }
        Ok(())
    }

    fn ambiguity(&self, row: &Rows) -> Result<Error> {
        let mut key = Vec::new();
        for values in self.target_keys(row)? {
            key.push(if values.is_null(0) {
                "NULL".to_owned()
            } else {
                array_value_to_string(&values, 0)?
            });
        }
        let which =
            if key.is_empty() { String::new() } else { format!(" (key {})", key.join(", ")) };
        Ok(err!(
            InvalidData,
            "several source rows match one row of the table{which}, so its change is ambiguous; \
             remove the duplicates, or apply the source as a changelog, in which the last change wins"
        ))
    }
}
