//! A table in memory, with just enough operations to give optimize work.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use deltaic_format::deletion_vector::VectorFile;
use deltaic_land::{Fixed, Landing, TableLog, Transaction};
use deltaic_log::{Commit, Snapshot, read_commit};
use deltaic_maintain::optimize::{OptimizeReport, Options, Output, Plan, optimize};
use deltaic_protocol::{Actions, Add, ConfigEditor, Schema};
use deltaic_scan::{FileTask, ScanOptions, Scanner};
use deltaic_storage::{Context, Resources, TableStore};
use deltaic_write::{WriteOptions, Writer};
use futures::{TryStreamExt, stream};

pub struct Table {
    pub log: TableLog,
}

impl Table {
    pub async fn new(ddl: &str, partitions: &[&str], properties: &[(&str, &str)]) -> Self {
        let store = TableStore::in_memory(&Context::builder().threads(2).build());
        Self::create(store, deltaic_expr::parse_schema(ddl).unwrap(), partitions, properties).await
    }

    pub async fn create(
        store: TableStore,
        schema: Schema,
        partitions: &[&str],
        properties: &[(&str, &str)],
    ) -> Self {
        let context = store.context().clone();
        let mut editor = ConfigEditor::new_table(context.random_uuid(), 0, schema);
        editor.set_partition_columns(partitions.iter().map(|name| name.to_string()).collect());
        properties.iter().for_each(|(key, value)| editor.set_property(key, value).unwrap());
        let mut transaction = Transaction::new("CREATE TABLE");
        transaction.set_config(None, &editor.finish(&mut || context.random_uuid()).unwrap());
        let log = TableLog::new(store);
        Landing::default().run(&log, &mut Fixed(transaction)).await.unwrap();
        Self { log }
    }

    pub fn store(&self) -> &TableStore {
        self.log.store()
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.log.latest().await.unwrap()
    }

    pub async fn commit(&self, actions: impl Into<Actions>) {
        let transaction = Transaction { actions: actions.into(), ..Transaction::new("TEST") };
        Landing::default().run(&self.log, &mut Fixed(transaction)).await.unwrap();
    }

    pub async fn alter(&self, change: impl FnOnce(&mut ConfigEditor)) {
        let config = self.snapshot().await.config().clone();
        let mut editor = ConfigEditor::edit(&config);
        change(&mut editor);
        let mut transaction = Transaction::new("ALTER");
        transaction.set_config(
            Some(&config),
            &editor.finish(&mut || self.store().context().random_uuid()).unwrap(),
        );
        self.commit(transaction.actions).await;
    }

    /// Appends `rows` in files of at most `rows_per_file`.
    pub async fn append(&self, rows: RecordBatch, rows_per_file: u64) {
        let config = self.snapshot().await.config().clone();
        let options = WriteOptions { max_rows_per_file: Some(rows_per_file), ..Default::default() };
        let mut writer = Writer::new(self.store().clone(), config.clone(), options).unwrap();
        writer.write(rows).await.unwrap();
        self.commit(writer.finish().await.unwrap().into_actions(&config).unwrap()).await;
    }

    /// Deletes the rows at `positions` of a file with a deletion vector.
    pub async fn delete(&self, file: &Add, positions: &[u64]) {
        let mut vectors = VectorFile::new(self.store().context());
        let deletion_vector = Some(vectors.push(&positions.iter().collect()).unwrap());
        vectors.write(self.store()).await.unwrap();
        let marked = Add { deletion_vector, ..file.clone() };
        self.commit(vec![file.to_remove(0, true).into(), marked.into()]).await;
    }

    pub async fn optimize(&self) -> OptimizeReport {
        self.optimize_with(&Options::default()).await
    }

    pub async fn optimize_with(&self, options: &Options) -> OptimizeReport {
        optimize(&self.log, options, Landing::default()).await.unwrap()
    }

    /// Plans and runs the tasks, with everything passed through JSON as it is between machines.
    pub async fn rewrite(&self) -> (Plan, Vec<Output>) {
        fn sent<T: serde::Serialize + serde::de::DeserializeOwned>(value: T) -> T {
            serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
        }
        let plan = sent(Plan::new(&self.snapshot().await, &Options::default()).await.unwrap());
        let mut outputs = Vec::new();
        for task in plan.tasks() {
            outputs.push(sent(sent(task).run(self.store()).await.unwrap()));
        }
        (plan, outputs)
    }

    /// The live files, in the order of their first column's least value where that is `id`.
    pub async fn files(&self) -> Vec<Add> {
        let mut files: Vec<Add> = self.snapshot().await.files(None).try_concat().await.unwrap();
        files.sort_by_key(|file| bounds(file, "id").map(|(min, _)| min));
        files
    }

    pub async fn stored_files(&self) -> usize {
        self.store().list_all("data").try_collect::<Vec<_>>().await.unwrap().len()
    }

    pub async fn last_commit(&self) -> Commit {
        read_commit(self.store(), self.snapshot().await.version()).await.unwrap().unwrap()
    }

    pub async fn batches(&self, columns: Option<&[&str]>) -> Vec<RecordBatch> {
        let columns = columns.map(|names| names.iter().map(|name| name.to_string()).collect());
        let options = ScanOptions { columns, ..Default::default() };
        let (files, config) =
            (Arc::new(self.store().clone()), self.snapshot().await.config().clone());
        let scanner = Scanner::new(files, self.store().context().clone(), config, options).unwrap();
        let tasks = self.files().await.into_iter().map(|file| Ok(FileTask::from(file)));
        scanner.read(stream::iter(tasks)).try_collect().await.unwrap()
    }

    /// The sorted rows of some columns of longs.
    pub async fn rows<const N: usize>(&self, columns: [&str; N]) -> Vec<[Option<i64>; N]> {
        let mut rows = Vec::new();
        for batch in self.batches(Some(&columns)).await {
            let mut columns: Vec<_> =
                batch.columns().iter().map(|c| c.as_primitive::<Int64Type>().iter()).collect();
            rows.extend(
                (0..batch.num_rows())
                    .map(|_| std::array::from_fn(|index| columns[index].next().unwrap())),
            );
        }
        rows.sort();
        rows
    }
}

/// A column's name, and its value as a function of the id.
pub type Column = (&'static str, fn(i64) -> i64);

/// A batch of longs: `id` takes the values of `ids`, and each other column a function of them.
pub fn rows(ids: std::ops::Range<i64>, others: &[Column]) -> RecordBatch {
    let column = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values(ids.clone().map(value))) as ArrayRef
    };
    let others = others.iter().map(|(name, value)| (*name, column(*value)));
    RecordBatch::try_from_iter([("id", column(|id| id))].into_iter().chain(others)).unwrap()
}

/// The logged bounds of a column of longs, by its physical name.
pub fn bounds(file: &Add, column: &str) -> Option<(i64, i64)> {
    let stats: serde_json::Value = serde_json::from_str(file.stats.as_ref()?).unwrap();
    stats["minValues"][column].as_i64().zip(stats["maxValues"][column].as_i64())
}
