//! The data files of a version.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_protocol::{Add, Resolved, TableConfig};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Serialize, Serializer};

use crate::{Result, Snapshot};

/// A Parquet file of a table, as the log describes it.
#[derive(Clone)]
pub struct DataFile {
    add: Add,
    config: Arc<TableConfig>,
}

impl Snapshot {
    /// Its data files, roughly oldest first, streamed so that millions fit in memory.
    pub fn files(&self) -> impl Stream<Item = Result<DataFile>> + Send + Unpin + use<> {
        DataFile::stream(self.inner().config(), self.inner().files(None))
    }

    /// The files that partition values and statistics do not rule out for a SQL predicate.
    ///
    /// ```no_run
    /// # use futures::TryStreamExt;
    /// # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
    /// let mut files = table.snapshot().await?.files_where("day = '2026-01-01'")?;
    /// while let Some(file) = files.try_next().await? {
    ///     println!("{} has {} bytes", file.path(), file.size());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn files_where(
        &self,
        predicate: &str,
    ) -> Result<impl Stream<Item = Result<DataFile>> + Send + Unpin + use<>> {
        let snapshot = self.inner();
        let predicate = Expr::parse(predicate)?.at_time(snapshot.store().context().now_ms());
        predicate.bind_predicate(snapshot.config().schema())?;
        Ok(DataFile::stream(snapshot.config(), snapshot.files(Some(&predicate))))
    }
}

impl DataFile {
    pub(crate) fn new(add: Add, config: &Arc<TableConfig>) -> Self {
        Self { add, config: config.clone() }
    }

    fn stream(
        config: &Arc<TableConfig>,
        batches: stream::BoxStream<'static, Result<Vec<Add>>>,
    ) -> stream::BoxStream<'static, Result<Self>> {
        let config = config.clone();
        let adds = batches.map_ok(|adds| stream::iter(adds).map(Ok)).try_flatten();
        adds.map_ok(move |add| Self::new(add, &config)).boxed()
    }

    /// Its path below the table's root, or its URL, without any signature, if it lies elsewhere.
    pub fn path(&self) -> String {
        display_path(&self.add.path)
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.add.size
    }

    /// When it was written, in milliseconds since the Unix epoch.
    pub fn modified_ms(&self) -> i64 {
        self.add.modification_time
    }

    /// The text of its value for each partition column; `None` is null.
    pub fn partition_values(&self) -> BTreeMap<&str, Option<&str>> {
        let value = |name: &str| {
            let values = &self.add.partition_values;
            let found = values.iter().find(|(key, _)| deltaic_protocol::same_name(key, name));
            found.and_then(|(_, value)| value.as_deref()).filter(|value| !value.is_empty())
        };
        let fields = self.config.partition_fields().into_iter();
        fields.map(|field| (field.name.as_str(), value(field.physical_name()))).collect()
    }

    /// How many of its rows are in the table, if its statistics say.
    pub fn num_rows(&self) -> Option<u64> {
        self.add.live_records()
    }

    /// How many more it holds that a deletion vector hides.
    pub fn num_deleted_rows(&self) -> u64 {
        self.add.deleted_records()
    }

    /// Its statistics as the log has them: JSON, with columns by their physical names.
    pub fn statistics_json(&self) -> Option<&str> {
        self.add.stats.as_deref()
    }
}

pub(crate) fn display_path(path: &deltaic_protocol::LogPath) -> String {
    match path.resolve() {
        Ok(Resolved::Relative(key)) => key,
        _ => path.to_string(),
    }
}

impl Serialize for DataFile {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            path: String,
            size: u64,
            modified_ms: i64,
            partition_values: BTreeMap<&'a str, Option<&'a str>>,
            num_rows: Option<u64>,
            num_deleted_rows: u64,
            /// Passed through as text, so that decimals keep every digit.
            stats: Option<&'a serde_json::value::RawValue>,
        }
        let stats = self.statistics_json().filter(|json| !json.contains('\n'));
        Fields {
            path: self.path(),
            size: self.size(),
            modified_ms: self.modified_ms(),
            partition_values: self.partition_values(),
            num_rows: self.num_rows(),
            num_deleted_rows: self.num_deleted_rows(),
            stats: stats.and_then(|json| serde_json::from_str(json).ok()),
        }
        .serialize(output)
    }
}

impl fmt::Debug for DataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataFile({}, {} bytes)", self.path(), self.size())
    }
}
