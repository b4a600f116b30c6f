//! Changing a table's schema, constraints, clustering and properties.

use deltaic_expr::AlterClause;
use deltaic_land::Landing;
use deltaic_maintain::{alter, set_domain};
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

/// Alters a table when it is awaited: see [`Table::alter`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Alter {
    table: Table,
    alteration: Alteration,
    landing: Landing,
}

#[derive(Debug)]
enum Alteration {
    Clauses(Result<Vec<AlterClause>>),
    /// A metadata domain's name, and its configuration unless it is removed.
    Domain(String, Option<String>),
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

impl Alter {
    fn new(table: &Table, alteration: Alteration) -> Self {
        Self { table: table.clone(), alteration, landing: Landing::default() }
    }

    commit_setters!();

    async fn run(self) -> Result<AlterReport> {
        let log = self.table.log();
        let outcome = match self.alteration {
            Alteration::Clauses(clauses) => alter(log, &clauses?, self.landing).await?,
            Alteration::Domain(name, configuration) => {
                set_domain(log, &name, configuration.as_deref(), self.landing).await?
            }
        };
        Ok(AlterReport { version: outcome.version(), committed: outcome.is_committed() })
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
        Alter::new(self, Alteration::Clauses(clauses))
    }

    /// Like `SET TBLPROPERTIES`, for names and values that should not pass through SQL.
    pub fn set_properties<K: Into<String>, V: Into<String>>(
        &self,
        properties: impl IntoIterator<Item = (K, V)>,
    ) -> Alter {
        let properties =
            properties.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Alter::new(self, Alteration::Clauses(Ok(vec![AlterClause::SetProperties(properties)])))
    }

    /// Stores `configuration` under a name such as `com.example.app`. It outlives checkpoints and
    /// restores. The first domain adds the feature `domainMetadata`, which other writers must support.
    ///
    /// # Errors
    /// `InvalidInput` for a name that starts with `delta.`: those belong to the protocol.
    pub fn set_domain(&self, name: &str, configuration: &str) -> Alter {
        Alter::new(self, Alteration::Domain(name.to_owned(), Some(configuration.to_owned())))
    }

    /// Removes a domain, if the table has it.
    pub fn remove_domain(&self, name: &str) -> Alter {
        Alter::new(self, Alteration::Domain(name.to_owned(), None))
    }
}

runs_when_awaited!(Alter => AlterReport);
