//! The actions that describe the table or the commit rather than a file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lenient::{nullable_text_map, or_default, text_map};
use super::{Extra, Tags};

/// What a reader and a writer must support to use the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    /// At 3, `reader_features` lists what is needed.
    pub min_reader_version: i32,
    /// At 7, `writer_features` lists what is needed.
    pub min_writer_version: i32,
    /// The features that a reader needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    /// The features that a writer needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

/// Reader version 1 and writer version 2, which every engine supports.
impl Default for Protocol {
    fn default() -> Self {
        Self {
            min_reader_version: 1,
            min_writer_version: 2,
            reader_features: None,
            writer_features: None,
        }
    }
}

/// The table's identity, schema, partitioning and properties.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// Stays the same for the table's life.
    #[serde(default, deserialize_with = "or_default")]
    pub id: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The table's comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The format of the data files.
    #[serde(default, deserialize_with = "or_default")]
    pub format: Format,
    /// The schema, as JSON. Empty in tables that were created before they had columns.
    #[serde(default, deserialize_with = "or_default")]
    pub schema_string: String,
    /// The logical names of the partition columns.
    #[serde(default, deserialize_with = "or_default")]
    pub partition_columns: Vec<String>,
    /// The table's properties.
    #[serde(default, deserialize_with = "text_map")]
    pub configuration: BTreeMap<String, String>,
    /// When the table was created, in milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
    /// Fields that deltaic does not know.
    #[serde(flatten)]
    pub extra: Extra,
}

/// The format of a table's data files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    /// `parquet`, in every table that deltaic can use.
    pub provider: String,
    /// The format's options.
    #[serde(deserialize_with = "text_map")]
    pub options: BTreeMap<String, String>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".into(), options: BTreeMap::new() }
    }
}

/// How far an application has got, committed together with its data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    /// The application, or writer id.
    pub app_id: String,
    /// Its progress, or epoch.
    pub version: i64,
    /// When it was recorded, in milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

impl Txn {
    /// A position that outlasts any `delta.setTransactionRetentionDuration`. It is dated at the end
    /// of the year 9999, since Spark would drop one that has no time.
    pub fn lasting(app_id: impl Into<String>, version: i64) -> Self {
        Self { app_id: app_id.into(), version, last_updated: Some(253_402_300_799_999) }
    }
}

/// A named piece of configuration that lives in the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DomainMetadata {
    /// Its name. Those that start with `delta.` belong to the protocol.
    pub domain: String,
    /// Its content.
    #[serde(default, deserialize_with = "or_default")]
    pub configuration: String,
    /// Whether this action deletes the domain.
    #[serde(default, deserialize_with = "or_default")]
    pub removed: bool,
}

/// Marks a checkpoint as following the V2 layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointMetadata {
    /// The version whose state the checkpoint holds.
    pub version: u64,
    /// Free-form labels.
    #[serde(default, deserialize_with = "nullable_text_map")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: Tags,
}

/// A commit's provenance. The protocol allows any JSON here, so nothing about it is an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitInfo(pub Value);

impl CommitInfo {
    /// Any field, by its name in the log.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.0.get(field)
    }

    /// The writer's clock when it tried to commit, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.get("timestamp")?.as_i64()
    }

    /// The commit's official time, in tables with in-commit timestamps.
    pub fn in_commit_timestamp(&self) -> Option<i64> {
        self.get("inCommitTimestamp")?.as_i64()
    }

    /// The operation, such as `WRITE` or `MERGE`.
    pub fn operation(&self) -> Option<&str> {
        self.get("operation")?.as_str()
    }

    /// The id by which a writer recognises its own commit.
    pub fn txn_id(&self) -> Option<&str> {
        self.get("txnId")?.as_str()
    }
}
