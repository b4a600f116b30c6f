//! The unit of a scan's work.

use deltaic_protocol::{Add, DeletionVector, LogPath, PartitionValues, Version};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// Some rows of one Parquet file, and what the log says of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileTask {
    /// The file.
    pub path: LogPath,
    /// Its size. Without it, the store is asked.
    pub size: Option<u64>,
    /// The values of the partition columns, by physical name.
    pub partition_values: PartitionValues,
    /// Rows to leave out.
    pub deletion_vector: Option<DeletionVector>,
    /// The row id of the first row.
    pub base_row_id: Option<i64>,
    /// The commit version of rows that do not store their own.
    pub default_row_commit_version: Option<i64>,
    /// Read only the rows at these positions.
    #[serde(default, with = "positions")]
    pub rows: Option<RoaringTreemap>,
    /// Set for a task of the change feed.
    pub change: Option<Change>,
    /// The file's statistics, for whoever plans the scan. They do not travel.
    #[serde(skip)]
    pub stats: Option<String>,
}

/// What a task of the change feed says of its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// What happened to the rows. A change data file has none: it says so row by row.
    pub change_type: Option<ChangeType>,
    /// The commit.
    pub version: Version,
    /// The commit's time, in milliseconds since the epoch.
    pub timestamp_ms: i64,
    /// Read only the rows that this vector holds.
    pub within: Option<DeletionVector>,
}

/// What adding or removing a data file does to its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeType {
    /// They entered the table.
    Insert,
    /// They left it.
    Delete,
}

impl ChangeType {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
        }
    }
}

impl FileTask {
    /// Reads only the rows at these physical positions, less those of the deletion vector.
    pub fn with_rows(self, rows: RoaringTreemap) -> Self {
        Self { rows: Some(rows), ..self }
    }
}

impl From<&Add> for FileTask {
    fn from(add: &Add) -> Self {
        Self {
            path: add.path.clone(),
            size: Some(add.size),
            partition_values: add.partition_values.clone(),
            deletion_vector: add.deletion_vector.clone(),
            base_row_id: add.base_row_id,
            default_row_commit_version: add.default_row_commit_version,
            ..Self::default()
        }
    }
}

impl From<Add> for FileTask {
    fn from(mut add: Add) -> Self {
        Self { stats: add.stats.take(), ..Self::from(&add) }
    }
}

/// Positions travel as the bytes of a portable roaring bitmap.
mod positions {
    use serde::{Deserializer, Serializer, de, ser};

    use super::*;

    pub fn serialize<S: Serializer>(
        rows: &Option<RoaringTreemap>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let encode = |rows: &RoaringTreemap| {
            let mut bytes = Vec::new();
            rows.serialize_into(&mut bytes).map(|()| bytes).map_err(ser::Error::custom)
        };
        rows.as_ref().map(encode).transpose()?.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<RoaringTreemap>, D::Error> {
        let decode = |bytes: Vec<u8>| RoaringTreemap::deserialize_from(&bytes[..]);
        Option::deserialize(from)?.map(decode).transpose().map_err(de::Error::custom)
    }
}
