//! Creating an empty table.

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use deltaic_land::Landing;
use deltaic_maintain::{Definition, create};
use deltaic_protocol::{ColumnPath, Schema};
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

/// The columns of a new table: Spark's DDL as text, or an Arrow schema.
#[derive(Debug, Clone)]
pub struct Columns(Result<Schema>);

impl From<&str> for Columns {
    fn from(ddl: &str) -> Self {
        Self(deltaic_expr::parse_schema(ddl))
    }
}

impl From<&String> for Columns {
    fn from(ddl: &String) -> Self {
        ddl.as_str().into()
    }
}

impl From<String> for Columns {
    fn from(ddl: String) -> Self {
        ddl.as_str().into()
    }
}

impl From<&ArrowSchema> for Columns {
    fn from(schema: &ArrowSchema) -> Self {
        Self(Schema::from_arrow(schema))
    }
}

impl From<SchemaRef> for Columns {
    fn from(schema: SchemaRef) -> Self {
        Self::from(&*schema)
    }
}

/// Creates a table when it is awaited: see [`Table::create`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Create {
    table: Table,
    columns: Columns,
    cluster_by: Vec<String>,
    definition: Definition,
    if_not_exists: bool,
    landing: Landing,
}

/// What [`Table::create`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CreateReport {
    /// The table's version: 0, unless it was there already.
    pub version: Version,
    /// Whether this call made the table.
    pub created: bool,
}

impl Table {
    /// Creates the table, with no rows. Its protocol is the lowest that its columns and properties allow.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> deltaic::Result<()> {
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let location = directory.path().to_str().unwrap();
    /// let table = deltaic::Table::connect(location).await?;
    /// table
    ///     .create("id BIGINT NOT NULL, at TIMESTAMP, day DATE GENERATED ALWAYS AS (CAST(at AS DATE))")
    ///     .partition_by(["day"])
    ///     .if_not_exists(true)
    ///     .await?;
    /// let report = table.alter(["ADD COLUMN note STRING", "ADD CONSTRAINT positive CHECK (id > 0)"]).await?;
    /// assert_eq!(report.version, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `AlreadyExists` if there is a table, and `InvalidInput` for a definition that no table may have.
    pub fn create(&self, columns: impl Into<Columns>) -> Create {
        Create {
            table: self.clone(),
            columns: columns.into(),
            cluster_by: Vec::new(),
            definition: Definition::default(),
            if_not_exists: false,
            landing: Landing::default(),
        }
    }
}

impl Create {
    /// Partitions the table by the columns of these names.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.definition.partition_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Clusters the table by up to four columns; `a.b` is a nested field, and `` `a.b` `` a column.
    pub fn cluster_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.cluster_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets a table property. `delta.constraints.NAME` adds a CHECK constraint.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.definition.properties.push((key.into(), value.into()));
        self
    }

    /// Gives the table a name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.definition.name = Some(name.into());
        self
    }

    /// Gives the table a comment.
    pub fn comment(mut self, comment: impl Into<String>) -> Self {
        self.definition.comment = Some(comment.into());
        self
    }

    /// Accepts a table that is there already, as it is. Of several racing callers, one creates it.
    pub fn if_not_exists(self, if_not_exists: bool) -> Self {
        Self { if_not_exists, ..self }
    }

    commit_setters!();

    async fn run(self) -> Result<CreateReport> {
        let cluster_by =
            self.cluster_by.iter().map(|name| ColumnPath::parse(name)).collect::<Result<_>>()?;
        let definition = Definition { schema: self.columns.0?, cluster_by, ..self.definition };
        let outcome =
            create(self.table.log(), definition, self.if_not_exists, self.landing).await?;
        Ok(CreateReport { version: outcome.version(), created: outcome.is_committed() })
    }
}

runs_when_awaited!(Create => CreateReport);
