//! A table in memory, with rows spelled as text: `1,a 2,` is two rows, and an empty value is null.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use deltaic::distributed::{MergePlan, MergeResult};
use deltaic::object_store::{ObjectStore, ObjectStoreExt};
use deltaic::{ChangeReport, Context, Data, ErrorKind, Result, Table};
use deltaic_testkit::store::{CountingStore, Counts, FaultyStore};
use futures::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

type Property<'a> = (&'a str, &'a str);

pub const VECTORS: Property = ("delta.enableDeletionVectors", "true");
pub const FEED: Property = ("delta.enableChangeDataFeed", "true");
/// Copy on write, and deletion vectors.
pub const BOTH_WAYS: [&[Property]; 2] = [&[], &[VECTORS]];

pub struct Fixture {
    pub table: Table,
    pub store: Arc<CountingStore>,
    pub faults: Arc<FaultyStore>,
}

impl Fixture {
    pub async fn new(columns: &str, properties: &[Property<'_>]) -> Self {
        Self::partitioned(columns, "", properties).await
    }

    /// Each of `files` is one commit.
    pub async fn with_rows(columns: &str, properties: &[Property<'_>], files: &[&str]) -> Self {
        let fixture = Self::new(columns, properties).await;
        for rows in files {
            fixture.append(rows).await;
        }
        fixture
    }

    pub async fn partitioned(columns: &str, by: &str, properties: &[Property<'_>]) -> Self {
        Self::in_context(&Context::builder().inline_cpu(true).build(), columns, by, properties)
            .await
    }

    pub async fn in_context(
        context: &Context,
        columns: &str,
        by: &str,
        properties: &[Property<'_>],
    ) -> Self {
        let fixture = Self::missing_in(context).await;
        let create = fixture.table.create(columns).partition_by(by.split_terminator(','));
        properties
            .iter()
            .fold(create, |create, (key, value)| create.property(*key, *value))
            .await
            .unwrap();
        fixture
    }

    /// A place for a table that is yet to be made.
    pub async fn missing() -> Self {
        Self::missing_in(&Context::builder().inline_cpu(true).build()).await
    }

    pub async fn missing_in(context: &Context) -> Self {
        let faults = FaultyStore::in_memory();
        let store = CountingStore::new(faults.clone());
        Self { table: connect(&store, context).await, store, faults }
    }

    /// The names and types of the columns.
    pub async fn ddl(&self) -> String {
        let columns = self.table.snapshot().await.unwrap().describe().await.unwrap().columns;
        let columns = columns.iter().map(|column| format!("{} {}", column.name, column.data_type));
        columns.collect::<Vec<_>>().join(", ")
    }

    /// Optimizes, writes a checkpoint, and vacuums all that the newest version does not need.
    pub async fn tidy(&self) {
        self.table.optimize().await.unwrap();
        self.table.checkpoint().await.unwrap();
        self.table.vacuum().retain(Duration::ZERO).force(true).await.unwrap();
    }

    /// Another handle, as another process would have.
    pub async fn reopen(&self) -> Table {
        connect(&self.store, self.table.context()).await
    }

    pub async fn append(&self, rows: &str) {
        let schema = self.table.snapshot().await.unwrap().schema();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        self.table.write(csv(&format!("{} {rows}", names.join(",")))).await.unwrap();
    }

    pub async fn alter(&self, clause: &str) {
        self.table.alter([clause]).await.unwrap();
    }

    pub async fn verify(&self) {
        let report = self.table.verify().data(true).await.unwrap();
        assert!(report.is_sound(), "{report:?}");
    }

    /// The rows, sorted as text.
    pub async fn rows(&self) -> String {
        spell(&self.batches(None, None).await)
    }

    pub async fn columns(&self, names: &[&str]) -> String {
        spell(&self.batches(None, Some(names)).await)
    }

    pub async fn batches(
        &self,
        version: Option<u64>,
        columns: Option<&[&str]>,
    ) -> Vec<RecordBatch> {
        let mut scan = match version {
            Some(version) => self.reopen().await.snapshot_at(version).await.unwrap().scan(),
            None => self.table.scan(),
        };
        if let Some(columns) = columns {
            scan = scan.columns(columns.iter().copied());
        }
        scan.variants_as_json(true).await.unwrap().into_vec().await.unwrap()
    }

    /// One version's changes, each as `type:row`.
    pub async fn feed(&self, version: u64) -> String {
        let mut changes = Vec::new();
        for batch in self.feed_batches(version..=version).await {
            let kind = batch.schema().index_of("_change_type").unwrap();
            changes.extend(
                cells(&batch).map(|row| format!("{}:{}", row[kind], row[..kind].join(","))),
            );
        }
        changes.sort();
        changes.join(" ")
    }

    pub async fn feed_batches(&self, versions: RangeInclusive<u64>) -> Vec<RecordBatch> {
        self.table.changes(versions).await.unwrap().into_vec().await.unwrap()
    }

    /// The actions of one kind in a commit file.
    pub async fn actions(&self, version: u64, kind: &str) -> Vec<Value> {
        let path = format!("table/_delta_log/{version:020}.json").into();
        let text = self.faults.inner().get(&path).await.unwrap().bytes().await.unwrap();
        let actions = serde_json::Deserializer::from_slice(&text).into_iter::<Value>();
        actions.filter_map(|action| action.unwrap().get(kind).cloned()).collect()
    }

    /// The paths of all files that any commit has added.
    pub async fn added_paths(&self) -> String {
        let mut paths = String::new();
        for version in 0..=self.table.version().await.unwrap() {
            paths.extend(
                self.actions(version, "add").await.iter().map(|add| add["path"].to_string()),
            );
        }
        paths
    }

    pub async fn stored_files(&self) -> Vec<String> {
        self.faults
            .inner()
            .list(None)
            .map_ok(|file| file.location.to_string())
            .try_collect()
            .await
            .unwrap()
    }

    /// The requests since the store was last reset, for anything but the log.
    pub fn data_requests(&self) -> Counts {
        let (all, log) = (self.store.counts(), self.store.counts_for("_delta_log"));
        Counts {
            gets: all.gets - log.gets,
            heads: all.heads - log.heads,
            puts: all.puts - log.puts,
            lists: all.lists - log.lists,
            deletes: all.deletes - log.deletes,
            bytes_read: all.bytes_read - log.bytes_read,
            bytes_written: all.bytes_written - log.bytes_written,
        }
    }
}

async fn connect(store: &Arc<CountingStore>, context: &Context) -> Table {
    Table::at("memory:///table")
        .store(store.clone())
        .context(context.clone())
        .connect()
        .await
        .unwrap()
}

/// A header and rows, with spaces between them.
pub fn csv(lines: &str) -> Data {
    Data::csv(lines.replace(' ', "\n") + "\n")
}

#[track_caller]
pub fn refusal(result: Result<ChangeReport>) -> (ErrorKind, String) {
    let error = result.unwrap_err();
    (error.kind(), error.to_string())
}

/// The value as another process would receive it.
pub fn shipped<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

pub async fn run_tasks(table: &Table, plan: &MergePlan) -> Result<Vec<MergeResult>> {
    let mut results = Vec::new();
    while let Some(task) = plan.next_tasks(&results)?.pop() {
        results.push(shipped(&table.run_merge_task(&shipped(&task)).await?));
    }
    Ok(results)
}

fn spell(batches: &[RecordBatch]) -> String {
    let mut rows: Vec<_> = batches.iter().flat_map(cells).map(|row| row.join(",")).collect();
    rows.sort();
    rows.join(" ")
}

fn cells(batch: &RecordBatch) -> impl Iterator<Item = Vec<String>> {
    (0..batch.num_rows()).map(|row| {
        batch.columns().iter().map(|column| array_value_to_string(column, row).unwrap()).collect()
    })
}
