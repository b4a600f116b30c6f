//! Random operations from a seed.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::operation::{Action, Change, Clause, Condition, Join, Operation};
use super::row::Row;

/// Few enough keys that sources often hit the table, and one another.
const KEYS: i64 = 60;
const PARTS: [&str; 3] = ["a", "b", "c d/%"];

/// A seeded source of operations and choices.
pub struct Dice {
    random: StdRng,
    rows_made: u64,
}

impl Dice {
    /// The same seed gives the same sequence.
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), rows_made: 0 }
    }

    /// A number from zero up to, but not including, `limit`.
    pub fn below(&mut self, limit: i64) -> i64 {
        self.random.random_range(0..limit)
    }

    /// True about once in `times`.
    pub fn once_in(&mut self, times: i64) -> bool {
        self.below(times) == 0
    }

    /// Up to `limit` rows.
    pub fn rows(&mut self, limit: i64) -> Vec<Row> {
        let mut rows: Vec<_> = (0..self.below(limit + 1)).map(|_| self.row()).collect();
        if !self.once_in(4) {
            rows.sort();
            rows.dedup_by_key(|row| row.id);
        }
        rows
    }

    /// Any operation.
    pub fn operation(&mut self) -> Operation {
        match self.below(10) {
            0 | 1 => Operation::Append(self.rows(25)),
            2..=5 => {
                let joins = [
                    Join::Id,
                    Join::Id,
                    Join::NullSafeId,
                    Join::IdAndPart,
                    Join::IdAndMore,
                    Join::Between,
                ];
                Operation::Merge {
                    source: self.rows(20),
                    join: joins[self.below(6) as usize],
                    clauses: self.clauses(),
                }
            }
            6 | 7 => {
                let changes = (0..self.below(30)).map(|_| Change {
                    delete: self.once_in(3),
                    row: Row { n: Some(self.below(KEYS)), ..self.row() },
                });
                Operation::Changelog { changes: changes.collect(), ordered: self.once_in(2) }
            }
            _ => Operation::Where(
                if self.once_in(12) { Condition::Always } else { self.on_target() },
                self.action(false),
            ),
        }
    }

    fn row(&mut self) -> Row {
        self.rows_made += 1;
        Row {
            id: (!self.once_in(15)).then(|| self.below(KEYS)),
            part: (!self.once_in(8)).then(|| self.part()),
            n: (!self.once_in(10)).then(|| self.below(KEYS)),
            tag: Some(format!("row {}", self.rows_made)),
        }
    }

    fn part(&mut self) -> String {
        PARTS[self.below(3) as usize].to_owned()
    }

    fn clauses(&mut self) -> Vec<Clause> {
        let mut clauses = Vec::new();
        // Only the last clause of a kind may lack a condition.
        for left in (0..self.below(3)).rev() {
            let condition = match self.below(3) {
                _ if left == 0 && self.once_in(2) => Condition::Always,
                0 => Condition::SourceNAbove,
                1 => Condition::SourceNBelow(self.below(KEYS)),
                _ => self.on_target(),
            };
            clauses.push(Clause::Matched(condition, self.action(true)));
        }
        if self.once_in(3) {
            clauses.push(Clause::NotMatched(Condition::SourceNBelow(self.below(KEYS))));
        }
        if clauses.is_empty() || self.once_in(2) {
            clauses.push(Clause::NotMatched(Condition::Always));
        }
        // Two merges in three have no clause of this kind.
        for left in (0..self.below(6) - 3).rev() {
            let condition =
                if left == 0 && self.once_in(4) { Condition::Always } else { self.on_target() };
            clauses.push(Clause::NotMatchedBySource(condition, self.action(false)));
        }
        clauses
    }

    fn on_target(&mut self) -> Condition {
        let start = self.below(KEYS);
        match self.below(3) {
            0 => Condition::IdBetween(start, start + self.below(15)),
            1 => Condition::PartIs((!self.once_in(4)).then(|| self.part())),
            _ => Condition::NBelow(start / 2),
        }
    }

    fn action(&mut self, with_source: bool) -> Action {
        match self.below(if with_source { 9 } else { 5 }) {
            0 | 1 => Action::Delete,
            2 => Action::Add(self.below(5)),
            3 => Action::MoveTo(self.part()),
            4 => Action::Swap,
            5 => Action::AddSource,
            _ => Action::UpdateAll,
        }
    }
}
