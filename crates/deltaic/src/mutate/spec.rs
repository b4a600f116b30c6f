//! How a source changes a table. It can be built once and used for every batch.

use deltaic_expr::{Comparison, Expr, MergeClause};
use deltaic_protocol::{ResultExt, bail};
use serde::{Deserialize, Serialize};

use crate::Result;

/// The ON condition and WHEN clauses of a merge, in which the table is `t` and the source `s`.
///
/// With no clause it is an upsert: `MATCHED THEN UPDATE SET *` and `NOT MATCHED THEN INSERT *`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Merge {
    on: On,
    clauses: Vec<String>,
    evolve: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum On {
    Keys(Vec<String>),
    Condition(String),
}

impl Merge {
    /// Rows match when the SQL `condition` is true, such as `t.id <=> s.id AND t.day >= '2026-01-01'`.
    pub fn on(condition: impl Into<String>) -> Self {
        Self { on: On::Condition(condition.into()), clauses: Vec::new(), evolve: false }
    }

    /// Rows match when they are equal in all these columns. A null equals nothing.
    pub fn on_keys(keys: impl IntoIterator<Item: Into<String>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self { on: On::Keys(keys), clauses: Vec::new(), evolve: false }
    }

    /// Adds a clause, such as `MATCHED AND s.gone THEN DELETE`. The first that fits a row is used.
    pub fn when(mut self, clause: impl Into<String>) -> Self {
        self.clauses.push(clause.into());
        self
    }

    /// Whether the table gains the columns that the clauses assign and it lacks.
    pub fn evolve(mut self, evolve: bool) -> Self {
        self.evolve = evolve;
        self
    }

    pub(super) fn parse(&self) -> Result<deltaic_mutate::Merge> {
        let on = match &self.on {
            On::Keys(keys) if keys.is_empty() => {
                bail!(InvalidInput, "a merge needs at least one key column")
            }
            On::Keys(keys) => deltaic_mutate::Merge::equal_keys(keys, Comparison::Eq),
            On::Condition(sql) => Expr::parse(sql).context(|| "in the ON condition")?,
        };
        let clauses = match &self.clauses[..] {
            [] => deltaic_mutate::Merge::upsert(),
            clauses => clauses.iter().map(|sql| MergeClause::parse(sql)).collect::<Result<_>>()?,
        };
        Ok(deltaic_mutate::Merge { on, clauses, evolve: self.evolve })
    }
}
