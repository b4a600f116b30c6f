//! Create, alter, domains, restore and vacuum, on a local table whose clock the test can move.

mod alter;
mod clone;
mod convert;
mod create;
mod drop_feature;
mod expiry;
mod newer_features;
mod purge;
mod repair;
mod restore;
mod vacuum;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use deltaic::arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic::{Context, Data, ErrorKind, Result, Scan, Table};
use serde_json::Value;

const DAY: Duration = Duration::from_hours(24);
const MAPPING: (&str, &str) = ("delta.columnMapping.mode", "name");
const VECTORS: (&str, &str) = ("delta.enableDeletionVectors", "true");
const ROW_TRACKING: (&str, &str) = ("delta.enableRowTracking", "true");

struct Fixture {
    directory: tempfile::TempDir,
    ahead_ms: Arc<AtomicI64>,
    table: Table,
}

impl Fixture {
    async fn empty() -> Self {
        let (directory, ahead_ms) = (tempfile::tempdir().unwrap(), Arc::new(AtomicI64::new(0)));
        let (ahead, real) = (ahead_ms.clone(), Context::default());
        let context =
            Context::builder().clock(move || real.now_ms() + ahead.load(Ordering::Relaxed)).build();
        let table =
            Table::at(directory.path().to_str().unwrap()).context(context).connect().await.unwrap();
        Self { directory, ahead_ms, table }
    }

    /// A table that is partitioned by `p`, if it has that column.
    async fn new(ddl: &str, properties: &[(&str, &str)]) -> Self {
        let fixture = Self::empty().await;
        let mut create =
            fixture.table.create(ddl).partition_by(ddl.contains(", p ").then_some("p"));
        for (key, value) in properties {
            create = create.property(*key, *value);
        }
        create.await.unwrap();
        fixture
    }

    /// Moves the table's clock. Files keep getting the real time, so all of them look that much older.
    fn wait(&self, time: Duration) {
        self.ahead_ms.fetch_add(time.as_millis() as i64, Ordering::Relaxed);
    }

    fn path(&self, key: &str) -> PathBuf {
        self.directory.path().join(key)
    }

    /// Appends CSV with spaces for line breaks.
    async fn append(&self, csv: &str) {
        self.table.write(Data::csv(csv.replace(' ', "\n"))).await.unwrap();
    }

    async fn alter(&self, clause: &str) {
        self.table.alter([clause]).await.unwrap();
    }

    /// Asserts that the clause is refused in these words, and commits nothing.
    async fn refuses(&self, clause: &str, words: &str) {
        let before = self.table.version().await.unwrap();
        let error = self.table.alter([clause]).await.expect_err(clause);
        assert!(error.to_string().contains(words), "{clause}: {error}");
        assert_eq!(self.table.version().await.unwrap(), before);
    }

    async fn rows(&self) -> String {
        rows(self.table.scan()).await.unwrap()
    }

    async fn columns(&self) -> String {
        let schema = self.table.snapshot().await.unwrap().schema();
        schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(",")
    }

    async fn property(&self, key: &str) -> Option<String> {
        self.table.snapshot().await.unwrap().properties().get(key).cloned()
    }

    /// The actions of one kind in the newest commit.
    async fn logged(&self, kind: &str) -> Vec<Value> {
        let key = format!("_delta_log/{:020}.json", self.table.version().await.unwrap());
        let commit = std::fs::read_to_string(self.path(&key)).unwrap();
        commit
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned())
            .collect()
    }

    /// The keys of all files in the folder, sorted.
    fn keys(&self) -> Vec<String> {
        let (mut keys, mut folders) = (Vec::new(), vec![self.path("")]);
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match path.is_dir() {
                    true => folders.push(path),
                    false => {
                        keys.push(path.strip_prefix(self.path("")).unwrap().display().to_string())
                    }
                }
            }
        }
        keys.sort();
        keys
    }

    /// Stores the rows of CSV, in the types of `ddl`, as a plain Parquet file.
    async fn put_parquet(&self, key: &str, ddl: &str, csv: &str) {
        let data =
            Data::csv(csv.replace(' ', "\n")).options(deltaic::DataOptions::new().schema(ddl));
        let (mut rows, mut bytes) = (data.read(self.table.context()).await.unwrap(), Vec::new());
        let keep = |part: &[u8]| {
            bytes.extend(part);
            Ok(())
        };
        rows.write_parquet(keep).await.unwrap();
        self.put(key, &bytes);
    }

    fn put(&self, key: &str, bytes: &[u8]) {
        std::fs::create_dir_all(self.path(key).parent().unwrap()).unwrap();
        std::fs::write(self.path(key), bytes).unwrap();
    }

    async fn assert_sound(&self) {
        let findings = self.table.verify().data(true).await.unwrap().findings;
        assert!(findings.is_empty(), "{findings:?}");
    }
}

/// The rows as sorted CSV, with spaces for line breaks.
async fn rows(scan: Scan) -> Result<String> {
    let (mut rows, options) = (Vec::new(), FormatOptions::new());
    for batch in scan.await?.into_vec().await? {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        let row = |row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(",")
        };
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort();
    Ok(rows.join(" "))
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.expect_err(words);
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "not {kind:?} with `{words}`: {error:?}"
    );
}
