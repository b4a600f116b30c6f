//! Changing a table's schema, constraints, clustering and properties.

use deltaic_commit::Outcome;
use deltaic_expr::AlterClause;
use futures::future::BoxFuture;
use serde::Serialize;

use crate::{Result, Table, Version};

/// Alters a table when it is awaited: see [`Table::alter`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Alter {
    table: Table,
    clauses: Result<Vec<AlterClause>>,
}

/// What a change to a table's definition did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AlterReport {
    /// The table's version afterwards.
    pub version: Version,
    /// False when the table was as asked already.
    pub committed: bool,
}

impl AlterReport {
    pub(super) fn new(outcome: &Outcome) -> Self {
        Self { version: outcome.version(), committed: outcome.is_committed() }
    }
}

impl Table {
    /// Applies clauses of Spark's ALTER TABLE, such as `RENAME COLUMN a TO b`, in order and in one
    /// commit. See [`Table::create`] for an example.
    ///
    /// # Errors
    /// `InvalidInput` for a clause that the table does not allow, and `InvalidData` if an existing
    /// row breaks a new constraint or NOT NULL.
    pub fn alter(&self, clauses: impl IntoIterator<Item: AsRef<str>>) -> Alter {
        let clauses =
            clauses.into_iter().map(|clause| AlterClause::parse(clause.as_ref())).collect();
        Alter { table: self.clone(), clauses }
    }

    /// Like `SET TBLPROPERTIES`, for names and values that should not pass through SQL.
    pub fn set_properties<K: Into<String>, V: Into<String>>(
        &self,
        properties: impl IntoIterator<Item = (K, V)>,
    ) -> Alter {
        let properties =
            properties.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Alter { table: self.clone(), clauses: Ok(vec![AlterClause::SetProperties(properties)]) }
    }
}

impl IntoFuture for Alter {
    type Output = Result<AlterReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            Ok(AlterReport::new(&deltaic_maintain::alter(self.table.log(), &self.clauses?).await?))
        })
    }
}
