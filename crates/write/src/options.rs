//! What a caller can ask of a write.

use deltaic_protocol::ColumnPath;
use deltaic_storage::Memory;

/// The size at which a file is closed, unless the table or the caller says otherwise.
pub const DEFAULT_TARGET_FILE_SIZE: u64 = 256 << 20;

/// Where rows come from, which decides what is filled in and what is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// From a user: absent columns are filled in and every rule of the table is enforced.
    #[default]
    New,
    /// From an update or merge: like `New`, but identity values that are given are kept.
    Updated,
    /// From the table or a [`Conformer`](crate::Conformer): absent columns are null, nothing is
    /// computed and no constraint is evaluated.
    Table,
}

/// The options of a [`Writer`](crate::Writer).
#[derive(Clone, Debug)]
pub struct WriteOptions {
    /// The `dataChange` of the new files. `false` implies [`Origin::Table`].
    pub data_change: bool,
    /// Write change data files, from batches with a `CHANGE_TYPE` column. Implies [`Origin::Table`].
    pub change_data: bool,
    /// Where the rows come from.
    pub origin: Origin,
    /// Files stay below this size unless one row group is larger. Default: `delta.targetFileSize`.
    pub target_file_size: Option<u64>,
    /// The most rows in a file.
    pub max_rows_per_file: Option<u64>,
    /// Compress harder, unless the table names a codec.
    pub favours_size: bool,
    /// Log bounds and null counts. The number of records is logged in any case.
    pub stats: bool,
    /// The physical paths of the clustering columns, which always get statistics. When a clustered
    /// table's are not given, every column gets them.
    pub clustering_columns: Option<Vec<ColumnPath>>,
    /// This writer's share of memory. Default: the context's whole budget.
    pub memory: Option<Memory>,
    /// `(i, n)` for the `i`th of `n` writers of one commit, which keeps their identity values apart.
    pub identity_lane: (u32, u32),
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            data_change: true,
            change_data: false,
            origin: Origin::New,
            target_file_size: None,
            max_rows_per_file: None,
            favours_size: false,
            stats: true,
            clustering_columns: None,
            memory: None,
            identity_lane: (0, 1),
        }
    }
}
