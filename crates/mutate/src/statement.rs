//! The statements as a user gives them, before they meet a table.

use deltaic_expr::{Assignment, Comparison, Expr, MergeAction, MergeClause, When};
use deltaic_protocol::{ColumnPath, same_name};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::metrics::Metrics;

/// The name of the target in a merge's expressions.
pub(crate) const TARGET: &str = "t";
/// The name of the source.
pub(crate) const SOURCE: &str = "s";

/// A change of a table's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Statement {
    /// SQL's MERGE.
    Merge(Merge),
    /// Deletes the rows for which the predicate is true.
    Delete(Expr),
    /// Updates the rows for which the predicate is true.
    Update(Expr, Vec<Assignment>),
}

/// A merge of a source `s` into the target `t`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    /// When a source row matches a target row.
    pub on: Expr,
    /// The WHEN clauses. Of each kind, the first whose condition holds is used.
    pub clauses: Vec<MergeClause>,
    /// Whether the columns that clauses assign are added to the table if it lacks them.
    pub evolve: bool,
}

impl Merge {
    /// The condition that both sides agree on all of `keys`.
    pub fn equal_keys(keys: &[String], comparison: Comparison) -> Expr {
        let equal = |key: &String| target_column(key).compare(comparison, source_column(key));
        Expr::all(keys.iter().map(equal))
    }

    /// The clauses that update the rows that match and insert the rest.
    pub fn upsert() -> Vec<MergeClause> {
        vec![
            MergeClause { when: When::Matched, condition: None, action: MergeAction::UpdateAll },
            MergeClause { when: When::NotMatched, condition: None, action: MergeAction::InsertAll },
        ]
    }

    /// The top-level columns of the source that its conditions and assignments may read.
    pub fn source_columns(&self) -> Vec<String> {
        let mut expressions = vec![&self.on];
        for clause in &self.clauses {
            expressions.extend(&clause.condition);
            if let MergeAction::Update(assigned) | MergeAction::Insert(assigned) = &clause.action {
                expressions.extend(assigned.iter().flat_map(|assignment| &assignment.value));
            }
        }
        let column = |path: &ColumnPath| match path.parts() {
            [side, name, ..] if same_name(side, SOURCE) => Some(name.clone()),
            [side, _, ..] if same_name(side, TARGET) => None,
            parts => parts.first().cloned(),
        };
        expressions.into_iter().flat_map(Expr::columns).filter_map(column).collect()
    }

    /// The clauses of one kind as Spark's history lists them.
    fn describe(&self, when: When) -> String {
        let describe = |clause: &MergeClause| {
            let action = match clause.action {
                MergeAction::Delete => "delete",
                MergeAction::UpdateAll | MergeAction::Update(_) => "update",
                MergeAction::InsertAll | MergeAction::Insert(_) => "insert",
            };
            let mut entry = Map::new();
            if let Some(condition) = &clause.condition {
                entry.insert("predicate".to_owned(), json!(condition.to_string()));
            }
            entry.insert("actionType".to_owned(), json!(action));
            Value::Object(entry)
        };
        let clauses = self.clauses.iter().filter(|clause| clause.when == when);
        Value::Array(clauses.map(describe).collect()).to_string()
    }
}

impl Statement {
    /// The operation's name in the table's history.
    pub(crate) fn operation(&self) -> &'static str {
        match self {
            Self::Merge(_) => "MERGE",
            Self::Delete(_) => "DELETE",
            Self::Update(..) => "UPDATE",
        }
    }

    pub(crate) fn parameters(&self) -> Vec<(&'static str, String)> {
        let listed = |predicate: &Expr| ("predicate", json!([predicate.to_string()]).to_string());
        match self {
            Self::Delete(predicate) | Self::Update(predicate, _) => vec![listed(predicate)],
            Self::Merge(merge) => vec![
                listed(&merge.on),
                ("matchedPredicates", merge.describe(When::Matched)),
                ("notMatchedPredicates", merge.describe(When::NotMatched)),
                ("notMatchedBySourcePredicates", merge.describe(When::NotMatchedBySource)),
            ],
        }
    }

    pub(crate) fn name_metrics(&self, metrics: &Metrics) -> Vec<(&'static str, u64)> {
        match self {
            Self::Merge(_) => metrics.of_merge(),
            Self::Delete(_) => metrics.without_source(("numDeletedRows", metrics.rows_deleted)),
            Self::Update(..) => metrics.without_source(("numUpdatedRows", metrics.rows_updated)),
        }
    }
}

/// A top-level column of a merge's target.
pub fn target_column(name: &str) -> Expr {
    Expr::column(ColumnPath::new([TARGET, name]))
}

/// A top-level column of a merge's source.
pub fn source_column(name: &str) -> Expr {
    Expr::column(ColumnPath::new([SOURCE, name]))
}
