//! A condition on rows that is built from values, for engines that have parsed their own SQL.

use std::{fmt, ops};

use arrow::array::{Array, ArrayRef};
pub use deltaic_expr::Comparison;
use deltaic_expr::{Expr, cast};
use deltaic_protocol::{ColumnPath, DataType, Scalar, bail};

use crate::Result;

/// A condition for [`Scan::matching`](crate::Scan::matching), with SQL's logic of nulls. A column is
/// given by its name, followed by those of fields inside it. It prints as Spark SQL.
///
/// ```
/// # use std::sync::Arc;
/// use deltaic::arrow::array::{ArrayRef, Int64Array};
/// use deltaic::{Comparison, Predicate};
///
/// let seven: ArrayRef = Arc::new(Int64Array::from(vec![7]));
/// let wanted = Predicate::compare(&["id"], Comparison::Gt, &seven)?.and(!Predicate::is_null(&["at"]));
/// assert!(wanted.to_string().starts_with("id > 7"));
/// # Ok::<(), deltaic::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Predicate(pub(crate) Expr);

impl Predicate {
    /// Compares a column with the one value of an array.
    pub fn compare(column: &[&str], comparison: Comparison, value: &ArrayRef) -> Result<Self> {
        Ok(Self(path(column).compare(comparison, literal(value)?)))
    }

    /// Whether a column has any of the values, each the one value of an array.
    pub fn is_in(column: &[&str], values: &[ArrayRef]) -> Result<Self> {
        Ok(Self(path(column).is_in(values.iter().map(literal).collect::<Result<Vec<_>>>()?)))
    }

    /// Whether a column is null.
    pub fn is_null(column: &[&str]) -> Self {
        Self(path(column).is_null())
    }

    /// Both.
    pub fn and(self, other: Self) -> Self {
        Self(self.0.and(other.0))
    }

    /// Either.
    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}

impl ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn path(column: &[&str]) -> Expr {
    Expr::column(ColumnPath::new(column.iter().copied()))
}

pub(crate) fn literal(value: &ArrayRef) -> Result<Expr> {
    if value.len() != 1 {
        bail!(InvalidInput, "a constant is an array of one value, not of {}", value.len());
    }
    if value.logical_null_count() == 1 {
        return Ok(Expr::literal(Scalar::Null));
    }
    let data_type = DataType::from_arrow(value.data_type())?;
    if data_type.is_nested() {
        bail!(Unsupported, "a constant cannot be of the type {data_type}");
    }
    Scalar::from_array(&cast(value, &data_type)?, 0).map(Expr::literal)
}
