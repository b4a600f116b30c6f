//! A table without a log: a configuration, and files in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic_expr::{Expr, parse_schema};
use deltaic_format::deletion_vector::VectorFile;
use deltaic_protocol::{Add, ConfigEditor, DeletionVector, LogPath, Result, Schema, TableConfig};
use deltaic_scan::{FileTask, Metrics, ScanOptions, Scanner};
use deltaic_storage::{Context, Resources, TableStore};
use deltaic_testkit::store::CountingStore;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

pub struct Fixture {
    pub counting: Arc<CountingStore>,
    pub store: TableStore,
    pub config: Arc<TableConfig>,
}

impl Fixture {
    pub fn new(ddl: &str, partitions: &[&str], properties: &[(&str, &str)]) -> Self {
        Self::of(parse_schema(ddl).unwrap(), partitions, properties)
    }

    pub fn of(schema: Schema, partitions: &[&str], properties: &[(&str, &str)]) -> Self {
        let (counting, context) = (CountingStore::in_memory(), Context::simulated(1));
        let mut editor = ConfigEditor::new_table(context.random_uuid(), 0, schema);
        editor.set_partition_columns(partitions.iter().map(|name| (*name).to_owned()).collect());
        properties.iter().for_each(|(key, value)| editor.set_property(key, value).unwrap());
        let config = Arc::new(editor.finish(&mut || context.random_uuid()).unwrap());
        Self { store: TableStore::in_store(counting.clone(), &context), counting, config }
    }

    /// Stores columns under the names given, in row groups of 100 rows and pages of 10.
    pub async fn file(&self, columns: impl IntoIterator<Item = (&str, ArrayRef)>) -> Add {
        self.store_batch(&RecordBatch::try_from_iter(columns).unwrap(), layout(100, 10)).await
    }

    pub async fn store_batch(&self, batch: &RecordBatch, layout: WriterPropertiesBuilder) -> Add {
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(layout.build())).unwrap();
        writer.write(batch).unwrap();
        let bytes = writer.into_inner().unwrap();
        let key = format!("p=a%3Ab c/{}.parquet", self.store.context().random_uuid());
        let (path, size) = (LogPath::from_relative(&key), bytes.len() as u64);
        self.store.put(&key, bytes.into()).await.unwrap();
        Add { path, size, data_change: true, ..Add::default() }
    }

    pub async fn vector(&self, rows: impl IntoIterator<Item = u64>) -> Option<DeletionVector> {
        let mut file = VectorFile::new(self.store.context());
        let vector = file.push(&rows.into_iter().collect()).unwrap();
        file.write(&self.store).await.unwrap();
        Some(vector)
    }

    pub async fn scan<T: Into<FileTask>>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        options: ScanOptions,
    ) -> Result<(RecordBatch, Metrics)> {
        let (files, context) = (Arc::new(self.store.clone()), self.store.context().clone());
        let scanner = Scanner::new(files, context, self.config.clone(), options)?;
        let tasks: Vec<FileTask> = tasks.into_iter().map(Into::into).collect();
        let batches: Vec<_> = scanner.read(stream::iter(tasks).map(Ok)).try_collect().await?;
        assert!(
            batches
                .iter()
                .all(|batch| batch.num_rows() > 0 && batch.schema_ref() == scanner.schema())
        );
        Ok((concat_batches(scanner.schema(), &batches)?, scanner.metrics()))
    }

    /// Each row as its values, with commas between them.
    pub async fn rows<T: Into<FileTask>>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        options: ScanOptions,
    ) -> Vec<String> {
        texts(&self.scan(tasks, options).await.unwrap().0)
    }
}

pub fn layout(group_rows: usize, page_rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_write_batch_size(page_rows)
        .set_data_page_row_count_limit(page_rows)
}

pub fn texts(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let columns: Vec<_> =
        batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
    let row =
        |row| Vec::from_iter(columns.iter().map(|column| column.value(row).to_string())).join(",");
    (0..batch.num_rows()).map(row).collect()
}

pub fn all() -> ScanOptions {
    ScanOptions::default()
}

pub fn only(columns: &[&str]) -> ScanOptions {
    ScanOptions { columns: Some(columns.iter().map(|name| (*name).to_owned()).collect()), ..all() }
}

pub fn filtered(sql: &str, options: ScanOptions) -> ScanOptions {
    ScanOptions { predicate: Some(Expr::parse(sql).unwrap()), ..options }
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(values))
}
