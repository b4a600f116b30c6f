//! A file that optimize may rewrite, in a tenth of the memory of its entry in the log.

use std::sync::Arc;

use deltaic_protocol::{Add, DeletionVector, FileId, LogPath};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Add", into = "Add")]
pub(super) struct InputFile {
    path: Box<str>,
    pub size: u64,
    pub modification_time: i64,
    /// All that a rewrite needs of its statistics.
    rows: Option<u64>,
    rare: Option<Box<Rare>>,
    /// Its other fields, which it shares with the files that are like it.
    common: Arc<Add>,
}

/// What the files of most tables lack.
#[derive(Clone, Debug, Default, PartialEq)]
struct Rare {
    deletion_vector: Option<Box<DeletionVector>>,
    base_row_id: Option<i64>,
    default_row_commit_version: Option<i64>,
}

impl InputFile {
    /// `neighbour` is a file that is likely to have its partition values and tags.
    pub fn new(file: Add, neighbour: Option<&Self>) -> Self {
        let rows = file.num_records();
        let Add { path, size, modification_time, .. } = file;
        let rare = Rare {
            deletion_vector: file.deletion_vector.map(Box::new),
            base_row_id: file.base_row_id,
            default_row_commit_version: file.default_row_commit_version,
        };
        let Add { partition_values, tags, clustering_provider, .. } = file;
        let common = Add { partition_values, tags, clustering_provider, ..Add::default() };
        let common = match neighbour {
            Some(neighbour) if *neighbour.common == common => neighbour.common.clone(),
            _ => Arc::new(common),
        };
        let rare = (rare != Rare::default()).then(|| Box::new(rare));
        Self { path: path.as_uri().into(), size, modification_time, rows, rare, common }
    }

    pub fn id(&self) -> FileId {
        FileId::new(&self.path, self.deletion_vector())
    }

    pub fn deletion_vector(&self) -> Option<&DeletionVector> {
        self.rare.as_ref()?.deletion_vector.as_deref()
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        self.common.tags.get(name)?.as_deref()
    }

    pub fn to_add(&self) -> Add {
        let rare = self.rare.as_deref().cloned().unwrap_or_default();
        Add {
            path: LogPath::from_uri(&*self.path),
            size: self.size,
            modification_time: self.modification_time,
            stats: self.rows.map(|rows| format!(r#"{{"numRecords":{rows}}}"#)),
            deletion_vector: rare.deletion_vector.map(|vector| *vector),
            base_row_id: rare.base_row_id,
            default_row_commit_version: rare.default_row_commit_version,
            ..Add::clone(&self.common)
        }
    }
}

impl From<Add> for InputFile {
    fn from(file: Add) -> Self {
        Self::new(file, None)
    }
}

impl From<InputFile> for Add {
    fn from(input: InputFile) -> Self {
        input.to_add()
    }
}
