//! A table as a plain list of rows, and random operations on it, to compare the real one with.
//!
//! The model shares no code with the product: it joins by nested loops and evaluates conditions by
//! hand. Each [`Operation`] can spell itself in SQL for the real table.

mod operation;
mod random;
mod row;

use std::collections::BTreeMap;

pub use self::operation::{Action, Change, Clause, Condition, Join, Operation};
pub use self::random::Dice;
pub use self::row::Row;

/// What an operation did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// The new rows.
    pub inserted: Vec<Row>,
    /// Each updated row before and after.
    pub updated: Vec<(Row, Row)>,
    /// The rows that are gone.
    pub deleted: Vec<Row>,
}

impl Effect {
    /// The rows of the change feed, sorted, each with its `_change_type`.
    pub fn feed(&self) -> Vec<(String, Row)> {
        let mut feed = Vec::new();
        feed.extend(self.inserted.iter().map(|row| ("insert", row)));
        for (old, new) in &self.updated {
            feed.extend([("update_preimage", old), ("update_postimage", new)]);
        }
        feed.extend(self.deleted.iter().map(|row| ("delete", row)));
        feed.sort();
        feed.into_iter().map(|(kind, row)| (kind.to_owned(), row.clone())).collect()
    }
}

/// The refusal of a merge in which several source rows match one target row.
#[derive(Debug, PartialEq, Eq)]
pub struct Ambiguous;

/// The rows that a table should hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    rows: Vec<Row>,
}

impl Model {
    /// The rows, sorted.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Runs an operation. A refused one changes nothing.
    pub fn apply(&mut self, operation: &Operation) -> Result<Effect, Ambiguous> {
        let effect = match operation {
            Operation::Append(rows) => Effect { inserted: rows.clone(), ..Effect::default() },
            Operation::Merge { source, join, clauses } => self.merge(source, *join, clauses)?,
            Operation::Changelog { changes, ordered } => self.changelog(changes, *ordered),
            Operation::Where(condition, action) => {
                let clause = Clause::NotMatchedBySource(condition.clone(), action.clone());
                self.merge(&[], Join::Id, &[clause])?
            }
        };
        self.replay(&effect.feed());
        Ok(effect)
    }

    /// Applies one version's rows of a change feed.
    ///
    /// # Panics
    /// If the feed takes away a row that is not there.
    pub fn replay(&mut self, feed: &[(String, Row)]) {
        let takes_away = |kind: &str| matches!(kind, "delete" | "update_preimage");
        for (kind, row) in feed.iter().filter(|(kind, _)| takes_away(kind)) {
            let Ok(at) = self.rows.binary_search(row) else {
                panic!("{kind} of the absent row {row:?}")
            };
            self.rows.remove(at);
        }
        let added = feed.iter().filter(|(kind, _)| !takes_away(kind));
        self.rows.extend(added.map(|(_, row)| row.clone()));
        self.rows.sort();
    }

    fn merge(&self, source: &[Row], join: Join, clauses: &[Clause]) -> Result<Effect, Ambiguous> {
        let matched: Vec<_> =
            clauses.iter().filter(|clause| matches!(clause, Clause::Matched(..))).collect();
        let allows_several =
            matches!(matched[..], [] | [Clause::Matched(Condition::Always, Action::Delete)]);
        let mut effect = Effect::default();
        for target in &self.rows {
            let partners: Vec<_> = source.iter().filter(|row| join.holds(target, row)).collect();
            if partners.len() > 1 && !allows_several {
                return Err(Ambiguous);
            }
            let partner = partners.first().copied();
            let action = clauses.iter().find_map(|clause| match (clause, partner) {
                (Clause::Matched(condition, action), Some(_))
                | (Clause::NotMatchedBySource(condition, action), None) => {
                    condition.holds(Some(target), partner).then_some(action)
                }
                _ => None,
            });
            match action.map(|action| action.perform(target, partner)) {
                Some(Some(new)) => effect.updated.push((target.clone(), new)),
                Some(None) => effect.deleted.push(target.clone()),
                None => {}
            }
        }
        for row in source {
            let is_matched = self.rows.iter().any(|target| join.holds(target, row));
            let inserts = |clause: &Clause| match clause {
                Clause::NotMatched(condition) => condition.holds(None, Some(row)),
                _ => false,
            };
            if !is_matched && clauses.iter().any(inserts) {
                effect.inserted.push(row.clone());
            }
        }
        Ok(effect)
    }

    fn changelog(&self, changes: &[Change], ordered: bool) -> Effect {
        let mut last: BTreeMap<Option<i64>, &Change> = BTreeMap::new();
        for change in changes {
            let held = last.entry(change.row.id).or_insert(change);
            if !ordered || change.row.n >= held.row.n {
                *held = change;
            }
        }
        let mut effect = Effect::default();
        for (id, change) in last {
            let targets: Vec<_> = self.rows.iter().filter(|target| target.id == id).collect();
            if targets.is_empty() && !change.delete {
                effect.inserted.push(change.row.clone());
            }
            if ordered && targets.iter().any(|target| target.n > change.row.n) {
                continue;
            }
            for target in targets {
                if change.delete {
                    effect.deleted.push(target.clone());
                } else {
                    effect.updated.push((target.clone(), change.row.clone()));
                }
            }
        }
        effect
    }
}
