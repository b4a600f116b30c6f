//! Uploads one partition's row groups in order, beginning a new file whenever one is full.

use std::sync::Arc;

use deltaic_format::writer::{Assembler, Encoder, RowGroup};
use deltaic_protocol::{Error, LogPath, PartitionValues, Result, ResultExt, partition_directory};
use deltaic_stats::Collector;
use deltaic_storage::{Resources, TableStore, Upload};
use futures::future::BoxFuture;
use tokio::sync::mpsc;

use crate::gate::{Gate, Pass};
use crate::layout::FileLayout;
use crate::route::PartitionKey;
use crate::statistics::Statistics;

/// File systems refuse names above 255 bytes, and object stores keys above 1,024. A partition
/// whose directory would come near goes without one: readers take its values from the log.
const MAX_DIRECTORY_NAME: usize = 255;
const MAX_DIRECTORY_PATH: usize = 700;

/// What all files of a writer share.
pub(crate) struct Destination {
    pub store: TableStore,
    pub layout: FileLayout,
    pub encoder: Encoder,
    pub statistics: Statistics,
    pub gate: Gate,
    pub change_data: bool,
    pub group_bytes: usize,
    pub target_size: u64,
    pub max_rows: Option<u64>,
    /// The length of the random name that takes the place of a data file's folders.
    pub random_prefix: Option<usize>,
}

/// What a lane sends to its upload task.
pub(crate) enum Message {
    Group { group: BoxFuture<'static, Result<RowGroup>>, null_counts: Vec<u64>, pass: Pass },
    Finish,
}

/// A file that the store has in full.
pub(crate) struct DataFile {
    pub path: LogPath,
    pub partition_values: PartitionValues,
    pub size: u64,
    pub rows: u64,
    pub modified_ms: i64,
    pub stats: String,
}

/// What tasks have stored, up to the first error.
#[derive(Default)]
pub(crate) struct Stored {
    pub files: Vec<DataFile>,
    /// The key of every file that may exist, which includes one whose completion failed.
    pub keys: Vec<String>,
    pub error: Option<Error>,
}

impl Stored {
    pub fn merge(&mut self, other: Self) {
        self.files.extend(other.files);
        self.keys.extend(other.keys);
        self.error = self.error.take().or(other.error);
    }

    /// Fails if a task has.
    pub fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }
}

struct OpenFile {
    key: String,
    upload: Upload,
    assembler: Assembler,
    collector: Collector,
    rows: u64,
}

/// The upload task of one partition.
pub(crate) struct FileUploader {
    destination: Arc<Destination>,
    partition: PartitionKey,
    open: Option<OpenFile>,
    stored: Stored,
}

impl FileUploader {
    pub fn new(destination: Arc<Destination>, partition: PartitionKey) -> Self {
        Self { destination, partition, open: None, stored: Stored::default() }
    }

    /// Stores row groups until told to finish. On an error, or if the sender goes away first, the
    /// upload in progress is aborted.
    pub async fn run(mut self, mut messages: mpsc::UnboundedReceiver<Message>) -> Stored {
        self.stored.error = self.receive(&mut messages).await.err();
        drop(messages);
        if let Some(file) = self.open.take() {
            file.upload.abort().await;
        }
        self.stored
    }

    async fn receive(&mut self, messages: &mut mpsc::UnboundedReceiver<Message>) -> Result<()> {
        while let Some(message) = messages.recv().await {
            let Message::Group { group, null_counts, pass } = message else {
                return self.close().await;
            };
            self.append(group.await?, &null_counts).await?;
            drop(pass);
        }
        Ok(())
    }

    async fn append(&mut self, group: RowGroup, null_counts: &[u64]) -> Result<()> {
        let Destination { target_size, max_rows, .. } = *self.destination;
        let rows = group.rows() as u64;
        let would_overflow = |file: &OpenFile| {
            file.assembler.size() + group.size() > target_size
                || max_rows.is_some_and(|max| file.rows + rows > max)
        };
        if self.open.as_ref().is_some_and(would_overflow) {
            self.close().await?;
        }
        let file = match self.open.take() {
            Some(file) => file,
            None => self.begin()?,
        };
        let file = self.open.insert(file);
        self.destination.statistics.fold(&mut file.collector, &group, null_counts);
        file.rows += rows;
        for part in file.assembler.append(group)? {
            file.upload.write(part).await.context(|| writing(&file.key))?;
        }
        Ok(())
    }

    fn begin(&self) -> Result<OpenFile> {
        let Destination { store, encoder, statistics, change_data, random_prefix, .. } =
            &*self.destination;
        let (root, stem) = if *change_data { ("_change_data", "cdc") } else { ("data", "part") };
        let name =
            format!("{stem}-{}{}", store.context().random_uuid(), encoder.options().extension());
        let directory = partition_directory(
            self.values().map(|(name, value)| (name.as_str(), value.as_deref())),
        );
        let directory = directory.trim_end_matches('/');
        let usable = (1..=MAX_DIRECTORY_PATH).contains(&directory.len())
            && directory.split('/').all(|name| name.len() <= MAX_DIRECTORY_NAME);
        let key = match random_prefix {
            Some(length) if !change_data => {
                let digits = store.context().random_uuid().simple().to_string();
                format!("{}/{name}", &digits[..*length])
            }
            _ if usable => format!("{root}/{directory}/{name}"),
            _ => format!("{root}/{name}"),
        };
        let upload = store.upload(&key);
        let assembler = Assembler::new(encoder);
        Ok(OpenFile { key, upload, assembler, collector: statistics.collector(), rows: 0 })
    }

    async fn close(&mut self) -> Result<()> {
        let Some(OpenFile { key, mut upload, assembler, collector, rows }) = self.open.take()
        else {
            return Ok(());
        };
        if let Err(error) = async { upload.write(assembler.finish()?).await }.await {
            upload.abort().await;
            return Err(error.context(writing(&key)));
        }
        // The file may exist even if finishing it fails.
        self.stored.keys.push(key.clone());
        let size = upload.finish().await.context(|| writing(&key))?;
        let values = self.values().map(|(name, value)| (name.clone(), value.clone())).collect();
        self.stored.files.push(DataFile {
            path: LogPath::from_relative(&key),
            partition_values: values,
            size,
            rows,
            modified_ms: self.destination.store.context().now_ms(),
            stats: collector.finish(),
        });
        Ok(())
    }

    fn values(&self) -> impl Iterator<Item = (&String, &Option<String>)> {
        let columns = self.destination.layout.partition_columns.iter();
        columns.map(|column| &column.physical_name).zip(&self.partition)
    }
}

fn writing(key: &str) -> String {
    format!("cannot write the data file {key}")
}
