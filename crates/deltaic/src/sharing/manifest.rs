//! What a server says of a table's files.

use std::collections::BTreeMap;
use std::fmt;

use arrow::datatypes::SchemaRef;
use deltaic_protocol::TableConfig;
use deltaic_remote::sharing::{self as remote, Moment, Query};
use deltaic_storage::http::public_url;
use serde::Serialize;

use super::table::SharedTable;
use crate::builders::runs_when_awaited;
use crate::{Protocol, Result, Version};

impl SharedTable {
    /// The protocol and the metadata, in a manifest without files.
    pub async fn metadata(&self) -> Result<Manifest> {
        let mut manifest = match self.at {
            None => self.remote.metadata().await?,
            // The call for metadata knows only the newest version.
            at => self.remote.query(&Query { at, limit_hint: Some(0), ..Query::default() }).await?,
        };
        manifest.files.clear();
        Ok(Manifest::new(manifest))
    }

    /// Asks for the table's files.
    pub fn manifest(&self) -> ManifestQuery {
        let query = Query { at: self.at, ..Query::default() };
        ManifestQuery { table: self.clone(), query, filter: None }
    }
}

/// A request for a [`Manifest`], which is sent when it is awaited.
#[derive(Clone)]
#[must_use = "a query does nothing until it is awaited"]
pub struct ManifestQuery {
    table: SharedTable,
    query: Query,
    filter: Option<String>,
}

impl ManifestQuery {
    /// Keeps only the files that may hold a row of which a Spark SQL condition is true, by their
    /// partition values and statistics. What the server can use of it is sent as a hint.
    pub fn filter(self, condition: impl Into<String>) -> Self {
        Self { filter: Some(condition.into()), ..self }
    }

    /// Adds a condition in the protocol's subset of SQL. The server may ignore it.
    pub fn predicate_hint(mut self, sql: impl Into<String>) -> Self {
        self.query.predicate_hints.push(sql.into());
        self
    }

    /// Sets a condition in the protocol's JSON form. The server may ignore it.
    pub fn json_predicate_hint(mut self, json: impl Into<String>) -> Self {
        self.query.json_predicate_hints = Some(json.into());
        self
    }

    /// Says how many rows will be read. The server may ignore it.
    pub fn limit_hint(mut self, rows: u64) -> Self {
        self.query.limit_hint = Some(rows);
        self
    }

    /// Asks for the files of the change feed, from `version` up to the handle's version.
    pub fn changes_from(mut self, version: Version) -> Self {
        self.query.changes_from = Some(Moment::Version(version));
        self
    }

    /// Like [`changes_from`](Self::changes_from), by a time in milliseconds since the Unix epoch.
    pub fn changes_since(mut self, timestamp_ms: i64) -> Self {
        self.query.changes_from = Some(Moment::Time(timestamp_ms));
        self
    }

    async fn run(self) -> Result<Manifest> {
        self.table.matching_files(self.query, self.filter.as_deref()).await.map(Manifest::new)
    }
}

runs_when_awaited!(ManifestQuery => Manifest);

impl fmt::Debug for ManifestQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ManifestQuery({})", self.table)
    }
}

/// The protocol, metadata and files of a shared table, as its server gave them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the files; for changes, the first of the range.
    pub version: Version,
    /// What a reader must support.
    pub protocol: Protocol,
    /// The table's id.
    pub table_id: String,
    /// Its name, if its provider gave it one.
    pub name: Option<String>,
    /// Its comment.
    pub comment: Option<String>,
    /// Its columns, as a scan returns them.
    #[serde(skip)]
    pub schema: SchemaRef,
    /// Its schema as the log has it, in JSON.
    pub schema_json: String,
    /// The names of its partition columns.
    pub partition_columns: Vec<String>,
    /// The properties that the server discloses.
    pub properties: BTreeMap<String, String>,
    /// The files.
    pub files: Vec<SharedFile>,
}

/// What a file of a manifest does to the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileAction {
    /// Its rows are in the table, or enter it.
    Add,
    /// Its rows leave the table.
    Remove,
    /// It lists changed rows.
    ChangeData,
}

/// A file of a [`Manifest`]. Its signed URL is left out of `Debug` and of JSON.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct SharedFile {
    /// Its id, which is the same in every manifest.
    pub id: String,
    /// Its URL without the signature.
    pub path: String,
    /// The signed URL, which anyone can read until it expires.
    #[serde(skip)]
    pub url: String,
    /// When the URL expires, in milliseconds since the Unix epoch.
    pub expires_ms: Option<i64>,
    /// What it does to the table.
    pub action: FileAction,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// Its partition values, by column name.
    pub partition_values: BTreeMap<String, Option<String>>,
    /// Its statistics, as the log's JSON.
    pub stats: Option<String>,
    /// How many of its rows a deletion vector hides. Only a scan leaves them out.
    pub num_deleted_rows: u64,
    /// The version of its change.
    pub version: Option<Version>,
    /// The time of its change, in milliseconds since the Unix epoch.
    pub timestamp_ms: Option<i64>,
}

impl Manifest {
    fn new(manifest: remote::Manifest) -> Self {
        let config = &manifest.config;
        let metadata = manifest.config.metadata();
        Self {
            version: manifest.version,
            protocol: Protocol::new(config.protocol()),
            table_id: metadata.id.clone(),
            name: metadata.name.clone(),
            comment: metadata.description.clone(),
            schema: config.arrow_schema().clone(),
            schema_json: metadata.schema_string.clone(),
            partition_columns: config.partition_columns().to_vec(),
            properties: metadata.configuration.clone(),
            files: manifest.files.into_iter().map(|file| SharedFile::new(file, config)).collect(),
        }
    }
}

impl SharedFile {
    fn new(file: remote::SharedFile, config: &TableConfig) -> Self {
        let logical = |(physical, value): (String, Option<String>)| {
            let fields = config.partition_fields();
            let field = fields.iter().find(|field| field.physical_name() == physical);
            (field.map_or(physical, |field| field.name.clone()), value)
        };
        Self {
            id: file.id,
            path: public_url(&file.url),
            url: file.url,
            expires_ms: file.expires_ms,
            action: match file.action {
                remote::FileAction::Add => FileAction::Add,
                remote::FileAction::Remove => FileAction::Remove,
                remote::FileAction::ChangeData => FileAction::ChangeData,
            },
            size: file.size,
            partition_values: file.partition_values.into_iter().flatten().map(logical).collect(),
            stats: file.stats,
            num_deleted_rows: file.deletion_vector.map_or(0, |vector| vector.cardinality),
            version: file.version,
            timestamp_ms: file.timestamp_ms,
        }
    }
}

impl fmt::Debug for SharedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedFile")
            .field("id", &self.id)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
