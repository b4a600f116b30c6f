//! The actions that name files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::lenient::{nullable_text_map, optional_text_map, or_default};
use super::{DeletionVector, Extra, PartitionValues, Tags};
use crate::{LogPath, Result};

/// What identifies a logical file: its path and its deletion vector.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileKey {
    /// The path, as [`LogPath::canonical`] gives it.
    pub path: String,
    /// The [unique id](DeletionVector::unique_id) of the deletion vector.
    pub deletion_vector: Option<String>,
}

impl FileKey {
    /// The key of the file at `path`.
    pub fn new(path: &LogPath, deletion_vector: Option<&DeletionVector>) -> Self {
        Self {
            path: LogPath::canonical(path.as_uri()).into_owned(),
            deletion_vector: deletion_vector.map(DeletionVector::unique_id),
        }
    }

    /// The path and, if there is a vector, a NUL and its id. [`FileId`] is the hash of this.
    pub fn into_text(self) -> String {
        match self.deletion_vector {
            Some(vector) => format!("{}\0{vector}", self.path),
            None => self.path,
        }
    }
}

/// A hash of a [`FileKey`] that is wide enough to stand for it, where millions are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u64, u64);

impl FileId {
    /// The id of the file whose path the log spells as `uri`.
    pub fn new(uri: &str, deletion_vector: Option<&DeletionVector>) -> Self {
        match deletion_vector {
            None => Self::of_text(&LogPath::canonical(uri)),
            vector => Self::of_text(&FileKey::new(&LogPath::from_uri(uri), vector).into_text()),
        }
    }

    /// The id of any other name of a file, such as its key in a store.
    pub fn of_text(text: &str) -> Self {
        Self(
            XxHash3_64::oneshot(text.as_bytes()),
            XxHash3_64::oneshot_with_seed(1, text.as_bytes()),
        )
    }
}

/// A data file that joins the table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Add {
    /// Where the file is.
    pub path: LogPath,
    /// The values of the partition columns in all its rows.
    #[serde(default, deserialize_with = "nullable_text_map")]
    pub partition_values: PartitionValues,
    /// Its length in bytes.
    #[serde(default, deserialize_with = "or_default")]
    pub size: u64,
    /// When it was written, in milliseconds since the Unix epoch.
    #[serde(default, deserialize_with = "or_default")]
    pub modification_time: i64,
    /// False when its rows were only moved from files that the same commit removes.
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    /// Its statistics, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// Free-form labels.
    #[serde(default, deserialize_with = "nullable_text_map")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: Tags,
    /// The rows of the file that are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    /// The default row id of its first row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// The version that first added this path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    /// The implementation that clustered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
    /// Fields that deltaic does not know.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Add {
    /// What a later action must match to replace this one.
    pub fn key(&self) -> FileKey {
        FileKey::new(&self.path, self.deletion_vector.as_ref())
    }

    /// The hash of its [`key`](Self::key).
    pub fn id(&self) -> FileId {
        FileId::new(self.path.as_uri(), self.deletion_vector.as_ref())
    }

    /// The rows in the physical file, deleted ones included, if the statistics say.
    pub fn num_records(&self) -> Option<u64> {
        num_records(self.stats.as_deref()?)
    }

    /// Its path, and that of its deletion vector's file.
    pub fn paths(&self) -> Result<Vec<LogPath>> {
        let vector = self.deletion_vector.as_ref().map(DeletionVector::path).transpose()?;
        Ok([self.path.clone()].into_iter().chain(vector.flatten()).collect())
    }

    /// The rows that the deletion vector hides.
    pub fn deleted_records(&self) -> u64 {
        self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    /// The rows that a reader sees, if the statistics say.
    pub fn live_records(&self) -> Option<u64> {
        Some(self.num_records()?.saturating_sub(self.deleted_records()))
    }

    /// The action that removes this file.
    pub fn to_remove(&self, now_ms: i64, data_change: bool) -> Remove {
        Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(now_ms),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values.clone()),
            size: Some(self.size),
            stats: self.num_records().map(|rows| format!(r#"{{"numRecords":{rows}}}"#)),
            tags: self.tags.clone(),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
            extra: Extra::new(),
        }
    }
}

fn num_records(stats: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Count {
        #[serde(rename = "numRecords")]
        rows: Option<u64>,
    }
    // Nearly every writer puts the count first, which spares parsing the bounds.
    let leading = stats.strip_prefix(r#"{"numRecords":"#).and_then(|rest| {
        let (digits, _) = rest.split_once([',', '}'])?;
        digits.parse().ok()
    });
    leading.or_else(|| serde_json::from_str::<Count>(stats).ok()?.rows)
}

/// A data file that leaves the table. It stays in storage until it is vacuumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remove {
    /// Where the file is.
    pub path: LogPath,
    /// When it was removed, in milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    /// False when its rows were only moved to files that the same commit adds.
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    /// Whether the partition values and the size are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    /// As in its [`Add`].
    #[serde(default, deserialize_with = "optional_text_map")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<PartitionValues>,
    /// As in its [`Add`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Some or all of its statistics, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// As in its [`Add`].
    #[serde(default, deserialize_with = "nullable_text_map")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: Tags,
    /// As in its [`Add`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    /// As in its [`Add`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// As in its [`Add`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    /// Fields that deltaic does not know.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Remove {
    /// The key of the file that this removes.
    pub fn key(&self) -> FileKey {
        FileKey::new(&self.path, self.deletion_vector.as_ref())
    }

    /// The hash of its [`key`](Self::key).
    pub fn id(&self) -> FileId {
        FileId::new(self.path.as_uri(), self.deletion_vector.as_ref())
    }

    /// The rows in the physical file, deleted ones included, if the statistics say.
    pub fn num_records(&self) -> Option<u64> {
        num_records(self.stats.as_deref()?)
    }
}

/// A file of the rows that one commit changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cdc {
    /// Where the file is.
    pub path: LogPath,
    /// The values of the partition columns in all its rows.
    #[serde(default, deserialize_with = "nullable_text_map")]
    pub partition_values: PartitionValues,
    /// Its length in bytes.
    #[serde(default, deserialize_with = "or_default")]
    pub size: u64,
    /// Always false.
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    /// Free-form labels.
    #[serde(default, deserialize_with = "nullable_text_map")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: Tags,
    /// Fields that deltaic does not know.
    #[serde(flatten)]
    pub extra: Extra,
}

/// A file in `_delta_log/_sidecars` that holds file actions of a V2 checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    /// Its name, or its whole URI.
    pub path: LogPath,
    /// Its length in bytes.
    #[serde(default, deserialize_with = "or_default")]
    pub size_in_bytes: u64,
    /// When it was written, in milliseconds since the Unix epoch.
    #[serde(default, deserialize_with = "or_default")]
    pub modification_time: i64,
    /// Free-form labels.
    #[serde(default, deserialize_with = "nullable_text_map")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: Tags,
}
