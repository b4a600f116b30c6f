//! The operations of the model: what each means, and how SQL spells it.

use super::row::Row;

/// One change of the table.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Adds rows.
    Append(Vec<Row>),
    /// SQL's MERGE.
    Merge {
        /// The source's rows.
        source: Vec<Row>,
        /// The ON condition.
        join: Join,
        /// The WHEN clauses, in order.
        clauses: Vec<Clause>,
    },
    /// Applies changes by `id`.
    Changelog {
        /// The changes in the order of their arrival.
        changes: Vec<Change>,
        /// Whether `n` orders them.
        ordered: bool,
    },
    /// SQL's DELETE or UPDATE.
    Where(Condition, Action),
}

/// One entry of a changelog.
#[derive(Clone, Debug)]
pub struct Change {
    /// Whether the row is deleted, rather than inserted or updated.
    pub delete: bool,
    /// The row.
    pub row: Row,
}

/// The ON condition of a merge.
#[derive(Clone, Copy, Debug)]
pub enum Join {
    /// Equal `id`.
    Id,
    /// Equal `id`, null included.
    NullSafeId,
    /// Equal `id` and `part`.
    IdAndPart,
    /// Equal `id`, with a condition on the target alone and one on both sides.
    IdAndMore,
    /// A condition with no equality to hash.
    Between,
}

impl Join {
    /// The condition in SQL.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Id => "t.id = s.id",
            Self::NullSafeId => "s.id <=> t.id",
            Self::IdAndPart => "t.id = s.id AND t.part = s.part",
            Self::IdAndMore => "t.id = s.id AND t.part <> 'b' AND t.n <> s.n",
            Self::Between => "t.id BETWEEN s.id AND s.id",
        }
    }

    pub(super) fn holds(self, t: &Row, s: &Row) -> bool {
        let same_id = t.id.is_some() && t.id == s.id;
        match self {
            Self::Id | Self::Between => same_id,
            Self::NullSafeId => t.id == s.id,
            Self::IdAndPart => same_id && t.part.is_some() && t.part == s.part,
            Self::IdAndMore => {
                same_id
                    && t.part.as_ref().is_some_and(|part| part != "b")
                    && t.n.zip(s.n).is_some_and(|(t, s)| t != s)
            }
        }
    }
}

/// A WHEN clause of a merge.
#[derive(Clone, Debug)]
pub enum Clause {
    /// Changes target rows that have a match.
    Matched(Condition, Action),
    /// Inserts source rows that have none.
    NotMatched(Condition),
    /// Changes target rows that have none.
    NotMatchedBySource(Condition, Action),
}

impl Clause {
    /// The clause in SQL, without the word WHEN.
    pub fn sql(&self) -> String {
        let (kind, condition, action) = match self {
            Self::Matched(condition, action) => ("MATCHED", condition, action.sql()),
            Self::NotMatched(condition) => ("NOT MATCHED", condition, "INSERT *".to_owned()),
            Self::NotMatchedBySource(condition, action) => {
                ("NOT MATCHED BY SOURCE", condition, action.sql())
            }
        };
        match condition {
            Condition::Always => format!("{kind} THEN {action}"),
            _ => format!("{kind} AND {} THEN {action}", condition.sql("t.")),
        }
    }
}

/// A condition on the target row, the source row or both.
#[derive(Clone, Debug)]
pub enum Condition {
    /// No condition.
    Always,
    /// The target's `id` lies in this closed range.
    IdBetween(i64, i64),
    /// The target's `part` is this value, or null.
    PartIs(Option<String>),
    /// The target's `n` is less than this.
    NBelow(i64),
    /// The source's `n` is less than this.
    SourceNBelow(i64),
    /// The source's `n` is greater than the target's.
    SourceNAbove,
}

impl Condition {
    /// The condition in SQL, with `t` before the target's columns.
    pub fn sql(&self, t: &str) -> String {
        match self {
            Self::Always => "true".to_owned(),
            Self::IdBetween(low, high) => format!("{t}id BETWEEN {low} AND {high}"),
            Self::PartIs(Some(part)) => format!("{t}part = '{part}'"),
            Self::PartIs(None) => format!("{t}part IS NULL"),
            Self::NBelow(limit) => format!("{t}n < {limit}"),
            Self::SourceNBelow(limit) => format!("s.n < {limit}"),
            Self::SourceNAbove => format!("s.n > {t}n"),
        }
    }

    pub(super) fn holds(&self, t: Option<&Row>, s: Option<&Row>) -> bool {
        let n = |row: Option<&Row>| row.and_then(|row| row.n);
        match self {
            Self::Always => true,
            Self::IdBetween(low, high) => {
                t.and_then(|t| t.id).is_some_and(|id| (*low..=*high).contains(&id))
            }
            Self::PartIs(part) => t.is_some_and(|t| t.part == *part),
            Self::NBelow(limit) => n(t).is_some_and(|n| n < *limit),
            Self::SourceNBelow(limit) => n(s).is_some_and(|n| n < *limit),
            Self::SourceNAbove => n(s).zip(n(t)).is_some_and(|(s, t)| s > t),
        }
    }
}

/// What becomes of a target row.
#[derive(Clone, Debug)]
pub enum Action {
    /// It goes.
    Delete,
    /// It becomes the source row.
    UpdateAll,
    /// Its `n` grows by this.
    Add(i64),
    /// Its `n` grows by the source's.
    AddSource,
    /// Its `part` becomes this.
    MoveTo(String),
    /// Its `id` and `n` trade places.
    Swap,
}

impl Action {
    /// The assignments of an update, with `t` before the target's columns.
    pub fn assignments(&self, t: &str) -> Vec<String> {
        match self {
            Self::Delete | Self::UpdateAll => Vec::new(),
            Self::Add(amount) => vec![format!("n = {t}n + {amount}")],
            Self::AddSource => vec![format!("n = {t}n + s.n")],
            Self::MoveTo(part) => vec![format!("part = '{part}'")],
            Self::Swap => vec![format!("id = {t}n"), format!("n = {t}id")],
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Delete => "DELETE".to_owned(),
            Self::UpdateAll => "UPDATE SET *".to_owned(),
            _ => format!("UPDATE SET {}", self.assignments("t.").join(", ")),
        }
    }

    pub(super) fn perform(&self, t: &Row, s: Option<&Row>) -> Option<Row> {
        let t = t.clone();
        match self {
            Self::Delete => None,
            Self::UpdateAll => s.cloned(),
            Self::Add(amount) => Some(Row { n: t.n.map(|n| n + amount), ..t }),
            Self::AddSource => {
                Some(Row { n: t.n.zip(s.and_then(|s| s.n)).map(|(t, s)| t + s), ..t })
            }
            Self::MoveTo(part) => Some(Row { part: Some(part.clone()), ..t }),
            Self::Swap => Some(Row { id: t.n, n: t.id, ..t }),
        }
    }
}
