//! Taking Parquet files into a table where they are: a whole folder, or some that a program wrote.

use deltaic_land::{Epoch, Landing, Outcome};
use deltaic_maintain::{ConvertOptions, Converted, add_files, convert};
use serde::Serialize;

use crate::builders::{commit_setters, runs_when_awaited};
use crate::{Result, Table, Version};

/// Converts a folder when it is awaited: see [`Table::convert`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct Convert {
    table: Table,
    partition_schema: Option<String>,
    properties: Vec<(String, String)>,
    landing: Landing,
}

/// Commits files when it is awaited: see [`Table::add_files`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct AddFiles {
    table: Table,
    paths: Vec<String>,
    landing: Landing,
}

/// What [`Table::convert`] or [`Table::add_files`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ConvertReport {
    /// The table's version afterwards.
    pub version: Version,
    /// False if the folder was a table already, or the epoch had landed.
    pub committed: bool,
    /// The files that joined the table.
    pub files_added: u64,
    /// Their rows.
    pub rows_added: u64,
    /// Their size.
    pub bytes_added: u64,
}

impl Table {
    /// Makes the Parquet files at this location a table. None is copied or changed.
    ///
    /// Folders named `column=value` give partition columns. The files may differ in which columns
    /// they have. A location that is a table already is left as it is.
    ///
    /// # Errors
    /// `InvalidInput` for a file that is not Parquet, and for files whose types or partitions clash.
    pub fn convert(&self) -> Convert {
        let landing = Landing::default();
        Convert { table: self.clone(), partition_schema: None, properties: Vec::new(), landing }
    }

    /// Appends Parquet files that the caller wrote, by their paths below the table's root.
    ///
    /// Partition values come from folders named `column=value`, and statistics from the footers. The
    /// rows are held to the table's constraints.
    ///
    /// # Errors
    /// `InvalidInput` for a file that the table has, or whose columns are not the table's.
    /// `Unsupported` where writers must do more than store the columns, as under column mapping.
    pub fn add_files(&self, paths: impl IntoIterator<Item: Into<String>>) -> AddFiles {
        let paths = paths.into_iter().map(Into::into).collect();
        AddFiles { table: self.clone(), paths, landing: Landing::default() }
    }
}

impl Convert {
    /// Declares the partition columns in Spark's DDL. Without it, each is a BIGINT or a DATE if that
    /// gives every folder's text back, and otherwise a STRING.
    pub fn partition_schema(self, ddl: impl Into<String>) -> Self {
        Self { partition_schema: Some(ddl.into()), ..self }
    }

    /// Sets a property of the new table.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((key.into(), value.into()));
        self
    }

    commit_setters!();

    async fn run(self) -> Result<ConvertReport> {
        let partition_schema = self.partition_schema.as_deref().map(deltaic_expr::parse_schema);
        let options = ConvertOptions {
            partition_schema: partition_schema.transpose()?,
            properties: self.properties,
        };
        convert(self.table.log(), options, self.landing).await.map(ConvertReport::new)
    }
}

impl AddFiles {
    /// Commits only if this writer has not reached `epoch` yet, so that a retry adds nothing twice.
    pub fn epoch(mut self, writer_id: impl Into<String>, epoch: i64) -> Self {
        self.landing.set_epoch(Epoch::new(writer_id, epoch));
        self
    }

    commit_setters!();

    async fn run(self) -> Result<ConvertReport> {
        add_files(self.table.log(), self.paths, self.landing).await.map(ConvertReport::new)
    }
}

impl ConvertReport {
    fn new((outcome, files): (Outcome, Converted)) -> Self {
        let files = if outcome.is_committed() { files } else { Converted::default() };
        Self {
            version: outcome.version(),
            committed: outcome.is_committed(),
            files_added: files.files,
            rows_added: files.rows,
            bytes_added: files.bytes,
        }
    }
}

runs_when_awaited!(Convert => ConvertReport);

runs_when_awaited!(AddFiles => ConvertReport);
