//! The expression tree as it is written: names are not resolved and types are not known yet.

use deltaic_protocol::{ColumnPath, DataType, Scalar};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The deepest nesting of an expression. Chains of `AND` or `OR`, `IN` lists and the branches of a
/// `CASE` count as one level, however long they are.
pub const MAX_DEPTH: usize = 200;

/// A Spark SQL expression. It displays, and serialises, as SQL that parses back to the same meaning.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Expr {
    /// A column or a field inside one, possibly after a qualifier such as `t`.
    Column(ColumnPath),
    /// A constant.
    Literal(Scalar),
    /// A string in double quotes, which must not be the name of a column.
    DoubleQuoted(String),
    /// `INTERVAL 3 DAYS`, which can only be added to or taken from a date or a timestamp.
    /// It `has_time` if it is written with a unit below a day.
    Interval { months: i32, micros: i64, has_time: bool },
    /// All of the operands; true when there are none.
    And(Vec<Expr>),
    /// Any of the operands; false when there are none.
    Or(Vec<Expr>),
    /// `NOT operand`.
    Not(Box<Expr>),
    /// `operand IS NULL`.
    IsNull(Box<Expr>),
    /// `left op right`.
    Compare { op: Comparison, left: Box<Expr>, right: Box<Expr> },
    /// `value BETWEEN low AND high`.
    Between { value: Box<Expr>, low: Box<Expr>, high: Box<Expr> },
    /// `value IN (list)`.
    In { value: Box<Expr>, list: Vec<Expr> },
    /// `CAST(value AS to)`, or `TRY_CAST` when `or_null`.
    Cast { value: Box<Expr>, to: Box<DataType>, or_null: bool },
    /// `CASE [operand] WHEN a THEN b ... [ELSE otherwise] END`.
    Case { operand: Option<Box<Expr>>, branches: Vec<(Expr, Expr)>, otherwise: Option<Box<Expr>> },
    /// A function by its lower-case name, or an operator by its symbol (`+`, `[]`).
    Call { name: String, args: Vec<Expr> },
}

/// The operator of a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
    /// `<=>`, under which null equals null.
    NullSafeEq,
}

impl Expr {
    /// A reference to a column.
    pub fn column(path: ColumnPath) -> Self {
        Self::Column(path)
    }

    /// A constant.
    pub fn literal(value: Scalar) -> Self {
        Self::Literal(value)
    }

    pub(crate) fn call(name: &str, args: Vec<Self>) -> Self {
        Self::Call { name: name.to_owned(), args }
    }

    /// The conjunction of `operands`.
    pub fn all(operands: impl IntoIterator<Item = Self>) -> Self {
        operands.into_iter().reduce(Self::and).unwrap_or(Self::Literal(Scalar::Boolean(true)))
    }

    /// The disjunction of `operands`.
    pub fn any(operands: impl IntoIterator<Item = Self>) -> Self {
        operands.into_iter().reduce(Self::or).unwrap_or(Self::Literal(Scalar::Boolean(false)))
    }

    /// `self AND other`. Chains stay flat.
    pub fn and(self, other: Self) -> Self {
        let operands = |expr| if let Self::And(operands) = expr { operands } else { vec![expr] };
        let mut all = operands(self);
        all.extend(operands(other));
        Self::And(all)
    }

    /// `self OR other`. Chains stay flat.
    pub fn or(self, other: Self) -> Self {
        let operands = |expr| if let Self::Or(operands) = expr { operands } else { vec![expr] };
        let mut any = operands(self);
        any.extend(operands(other));
        Self::Or(any)
    }

    /// `self op other`.
    pub fn compare(self, op: Comparison, other: Self) -> Self {
        Self::Compare { op, left: Box::new(self), right: Box::new(other) }
    }

    /// `self IS NULL`.
    pub fn is_null(self) -> Self {
        Self::IsNull(Box::new(self))
    }

    /// `self IN (list)`.
    pub fn is_in(self, list: Vec<Self>) -> Self {
        Self::In { value: Box::new(self), list }
    }

    /// `self BETWEEN low AND high`.
    pub fn between(self, low: Self, high: Self) -> Self {
        Self::Between { value: Box::new(self), low: Box::new(low), high: Box::new(high) }
    }

    /// `CAST(self AS to)`.
    pub fn cast(self, to: DataType) -> Self {
        Self::Cast { value: Box::new(self), to: Box::new(to), or_null: false }
    }

    /// The operands of the outermost `AND`, or the expression itself.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::And(operands) => operands.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// The distinct columns named, as they are spelled.
    pub fn columns(&self) -> Vec<&ColumnPath> {
        let mut columns = Vec::new();
        self.visit(&mut |expr| match expr {
            Self::Column(path) if !columns.contains(&path) => columns.push(path),
            _ => {}
        });
        columns
    }

    /// Replaces each column by what `replace` makes of it.
    pub fn map_columns(mut self, mut replace: impl FnMut(&ColumnPath) -> Self) -> Self {
        self.rewrite(&mut |expr| {
            if let Self::Column(path) = expr { Some(replace(path)) } else { None }
        });
        self
    }

    /// Fixes `current_timestamp()`, `current_date()` and their synonyms at the given time.
    /// The library has no clock of its own, so binding refuses those that are left.
    pub fn at_time(mut self, now_ms: i64) -> Self {
        let micros = now_ms.saturating_mul(1000);
        self.rewrite(&mut |expr| {
            let now = Self::Literal(Scalar::Timestamp(micros));
            match expr.clock_type()? {
                DataType::Timestamp => Some(now),
                local => Some(now.cast(local)),
            }
        });
        self
    }

    /// The type of this node if it reads the clock.
    pub(crate) fn clock_type(&self) -> Option<DataType> {
        match self {
            Self::Call { name, args } if args.is_empty() => match name.as_str() {
                "current_timestamp" | "now" => Some(DataType::Timestamp),
                "localtimestamp" => Some(DataType::TimestampNtz),
                "current_date" | "curdate" => Some(DataType::Date),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn depth(&self) -> usize {
        1 + self.children().into_iter().map(Self::depth).max().unwrap_or(0)
    }

    pub(crate) fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Self)) {
        visitor(self);
        for child in self.children() {
            child.visit(visitor);
        }
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Column(_) | Self::Literal(_) | Self::DoubleQuoted(_) | Self::Interval { .. } => {
                Vec::new()
            }
            Self::And(args) | Self::Or(args) | Self::Call { args, .. } => args.iter().collect(),
            Self::Not(value) | Self::IsNull(value) | Self::Cast { value, .. } => vec![value],
            Self::Compare { left, right, .. } => vec![left, right],
            Self::Between { value, low, high } => vec![value, low, high],
            Self::In { value, list } => [&**value].into_iter().chain(list).collect(),
            Self::Case { operand, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                operand.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
        }
    }

    pub(crate) fn rewrite(&mut self, replace: &mut dyn FnMut(&Self) -> Option<Self>) {
        if let Some(replacement) = replace(self) {
            *self = replacement;
            return;
        }
        let children: Vec<&mut Self> = match self {
            Self::Column(_) | Self::Literal(_) | Self::DoubleQuoted(_) | Self::Interval { .. } => {
                Vec::new()
            }
            Self::And(args) | Self::Or(args) | Self::Call { args, .. } => args.iter_mut().collect(),
            Self::Not(value) | Self::IsNull(value) | Self::Cast { value, .. } => vec![value],
            Self::Compare { left, right, .. } => vec![left, right],
            Self::Between { value, low, high } => vec![value, low, high],
            Self::In { value, list } => [&mut **value].into_iter().chain(list).collect(),
            Self::Case { operand, branches, otherwise } => {
                let branches = branches.iter_mut().flat_map(|(when, then)| [when, then]);
                operand
                    .as_deref_mut()
                    .into_iter()
                    .chain(branches)
                    .chain(otherwise.as_deref_mut())
                    .collect()
            }
        };
        for child in children {
            child.rewrite(replace);
        }
    }
}

impl std::ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
