//! A table in memory to write to, and ways to look at what was written.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use deltaic_protocol::{Add, ConfigEditor, LogPath, Result, Schema, TableConfig};
use deltaic_scan::{FileTask, ScanOptions, Scanner};
use deltaic_storage::{Context, Resources, TableStore};
use deltaic_write::{WriteOptions, Written, write_stream};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

pub struct Table {
    pub store: TableStore,
    pub config: Arc<TableConfig>,
}

impl Table {
    pub fn new(ddl: &str) -> Self {
        Self::with(ddl, &[], &[])
    }

    pub fn with(ddl: &str, partitions: &[&str], properties: &[(&str, &str)]) -> Self {
        Self::of(deltaic_expr::parse_schema(ddl).unwrap(), partitions, properties)
    }

    pub fn of(schema: Schema, partitions: &[&str], properties: &[(&str, &str)]) -> Self {
        let context = Context::builder().threads(2).build();
        let mut editor = ConfigEditor::new_table(context.random_uuid(), 0, schema);
        editor.set_partition_columns(partitions.iter().map(|name| name.to_string()).collect());
        for (key, value) in properties {
            editor.set_property(key, value).unwrap();
        }
        let config = Arc::new(editor.finish(&mut || context.random_uuid()).unwrap());
        Self { store: TableStore::in_memory(&context), config }
    }

    pub async fn write(&self, batch: RecordBatch) -> Result<Written> {
        self.write_with(vec![batch], WriteOptions::default()).await
    }

    pub async fn write_with(
        &self,
        batches: Vec<RecordBatch>,
        options: WriteOptions,
    ) -> Result<Written> {
        write_stream(
            self.store.clone(),
            self.config.clone(),
            options,
            stream::iter(batches).map(Ok).boxed(),
        )
        .await
    }

    /// The message with which a write fails, having left nothing behind.
    pub async fn refusal(&self, batch: RecordBatch) -> String {
        let before = self.keys().await;
        let error = self.write(batch).await.expect_err("the write is refused");
        assert_eq!(self.keys().await, before);
        error.to_string()
    }

    pub async fn keys(&self) -> Vec<String> {
        let mut keys: Vec<_> =
            self.store.list_all("").map_ok(|file| file.key).try_collect().await.unwrap();
        keys.sort();
        keys
    }

    pub async fn read(&self, adds: &[Add]) -> RecordBatch {
        let (files, context) = (Arc::new(self.store.clone()), self.store.context().clone());
        let scanner =
            Scanner::new(files, context, self.config.clone(), ScanOptions::default()).unwrap();
        let tasks: Vec<_> = adds.iter().map(|add| Ok(FileTask::from(add))).collect();
        let batches: Vec<_> = scanner.read(stream::iter(tasks)).try_collect().await.unwrap();
        concat_batches(self.config.arrow_schema(), &batches).unwrap()
    }

    /// Writes a batch and gives back its rows as text.
    pub async fn round_trip(&self, batch: RecordBatch) -> Vec<String> {
        lines(&self.read(&self.write(batch).await.unwrap().adds).await)
    }

    pub async fn parquet(&self, path: &LogPath) -> ParquetRecordBatchReaderBuilder<Bytes> {
        let bytes = self.store.file(path, None).unwrap().get_all().await.unwrap();
        ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap()
    }

    /// The names of a file's leaf columns.
    pub async fn stored_columns(&self, path: &LogPath) -> Vec<String> {
        self.parquet(path)
            .await
            .parquet_schema()
            .columns()
            .iter()
            .map(|leaf| leaf.path().string())
            .collect()
    }

    pub async fn stored_rows(&self, path: &LogPath) -> Vec<String> {
        self.parquet(path).await.build().unwrap().flat_map(|batch| lines(&batch.unwrap())).collect()
    }
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

pub fn longs<T: Into<Option<i64>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    array(values.into_iter().map(Into::into).collect::<Int64Array>())
}

pub fn texts<'a, T: Into<Option<&'a str>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    array(values.into_iter().map(Into::into).collect::<StringArray>())
}

/// Each row as its values with `|` between them.
pub fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> =
        batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
    let line = |row| {
        columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(line).collect()
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

pub fn stats(add: &Add) -> serde_json::Value {
    serde_json::from_str(add.stats.as_ref().unwrap()).unwrap()
}

#[track_caller]
pub fn assert_mentions(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` lacks one of {words:?}");
}
