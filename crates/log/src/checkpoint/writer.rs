//! Writes a checkpoint as the replay streams by, in bounded memory.
//!
//! A classic checkpoint is one Parquet file, with the header in a row group of its own so that
//! readers find it at once. A V2 checkpoint is a JSON file of the header that names sidecars.

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_format::writer::{EncodeOptions, ParquetUpload};
use deltaic_protocol::{Action, CheckpointMetadata, Feature, LogPath, Result, Sidecar, bail, keys};
use deltaic_storage::{FileMeta, Resources};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};

use super::hint::{Hint, V2File};
use super::schema;
use super::selection::Request;
use super::shape::CheckpointShape;
use crate::checksum::Totals;
use crate::checksum_writer::write_missing_checksum;
use crate::index::Index;
use crate::index::columns::Rows;
use crate::listing::Checkpoint;
use crate::name::{self, LOG_DIRECTORY, SIDECAR_DIRECTORY};
use crate::replay::replay;
use crate::snapshot::Snapshot;

/// Small pieces of the replay are joined until they have this many rows.
const MIN_BATCH_ROWS: usize = 4096;
const ROW_GROUP_ROWS: usize = 32 << 10;
const SIDECAR_ROWS: u64 = 256 << 10;

/// What [`write_checkpoint`] did.
#[derive(Clone, Debug)]
pub struct WrittenCheckpoint {
    /// The same version, now read from the checkpoint.
    pub snapshot: Snapshot,
    /// False if the version had a sound checkpoint already.
    pub is_new: bool,
    /// The live files that it lists.
    pub files: u64,
    /// Its size in bytes, with the sidecars that were written.
    pub bytes: u64,
}

/// Checkpoints `snapshot`. If anything fails, no checkpoint appears.
pub fn write_checkpoint(snapshot: &Snapshot) -> BoxFuture<'_, Result<WrittenCheckpoint>> {
    Box::pin(async move {
        snapshot.config().check_writable()?;
        let (store, version) = (snapshot.store(), snapshot.version());
        if let Some(existing) = existing(snapshot).await {
            return Ok(existing);
        }
        snapshot.check_published(version).await?;
        let mut writer = CheckpointWriter::new(snapshot)?;
        let outcome = writer.write().await;
        if let Some(upload) = writer.upload.take() {
            upload.abort().await;
        }
        let file = outcome?;

        let bytes = file.size + writer.sidecars.iter().map(|s| s.size_in_bytes).sum::<u64>();
        let v2_checkpoint = writer.is_v2.then(|| V2File {
            path: name::file_name(&file.key).to_owned(),
            size_in_bytes: file.size,
            modification_time: file.modified_ms,
        });
        let hint = Hint {
            version,
            size: writer.actions.cast_signed(),
            size_in_bytes: Some(bytes.cast_signed()),
            num_of_add_files: Some(writer.totals.files.cast_signed()),
            v2_checkpoint,
        };
        if let Err(error) = hint.write(store).await {
            tracing::warn!("readers will list more of the log than they need: {error}");
        }
        let written = snapshot.with(|state| {
            state.index = Index::of_checkpoint(store, Checkpoint { version, parts: vec![file] });
            state.header.totals = Some(writer.totals);
        });
        if snapshot.totals().is_none() {
            write_missing_checksum(&written).await;
        }
        Ok(WrittenCheckpoint { snapshot: written, is_new: true, files: writer.totals.files, bytes })
    })
}

/// The checkpoint that the version has already, if all of it can be read.
async fn existing(snapshot: &Snapshot) -> Option<WrittenCheckpoint> {
    let reader = snapshot.0.index.checkpoint()?;
    if reader.checkpoint().version != snapshot.version() {
        return None;
    }
    let totals = reader.read_through(snapshot.config()).await.ok()?;
    let bytes = reader.checkpoint().parts.iter().map(|part| part.size).sum();
    if snapshot.totals().is_some_and(|expected| expected != totals) {
        return None;
    }
    Some(WrittenCheckpoint {
        snapshot: snapshot.clone(),
        is_new: false,
        files: totals.files,
        bytes,
    })
}

struct CheckpointWriter<'a> {
    snapshot: &'a Snapshot,
    is_v2: bool,
    shape: Arc<CheckpointShape>,
    upload: Option<ParquetUpload>,
    /// The key of `upload`, and how many rows it has.
    key: String,
    rows: u64,
    sidecars: Vec<Sidecar>,
    actions: u64,
    totals: Totals,
}

impl<'a> CheckpointWriter<'a> {
    fn new(snapshot: &'a Snapshot) -> Result<Self> {
        let config = snapshot.config();
        let policy = config.properties().get(keys::CHECKPOINT_POLICY);
        let is_v2 = config.supports(Feature::V2Checkpoint)
            && policy.is_some_and(|policy| policy.eq_ignore_ascii_case("v2"));
        Ok(Self {
            snapshot,
            is_v2,
            shape: Arc::new(CheckpointShape::new(snapshot, is_v2)?),
            upload: None,
            key: String::new(),
            rows: 0,
            sidecars: Vec::new(),
            actions: 0,
            totals: Totals::default(),
        })
    }

    async fn write(&mut self) -> Result<FileMeta> {
        let snapshot = self.snapshot;
        let mut header = header_actions(snapshot);
        if !self.is_v2 {
            let batch = schema::from_actions(&self.shape.schema, &header)?;
            self.append(batch).await?;
            self.upload.iter_mut().for_each(ParquetUpload::end_row_group);
        }
        self.write_file_actions().await?;
        if self.is_v2 {
            self.finish_sidecar().await?;
        }
        // In a table that was reset meanwhile, this checkpoint would bring the old files back.
        if !snapshot.is_anchored().await? {
            bail!(Conflict, "the table was reset while version {} was read", snapshot.version());
        }
        let (store, version) = (snapshot.store(), snapshot.version());
        let (key, size) = match self.upload.take() {
            Some(upload) => (name::checkpoint_key(version), upload.finish().await?),
            None => {
                header.insert(0, CheckpointMetadata { version, ..Default::default() }.into());
                header.extend(self.sidecars.iter().cloned().map(Action::Sidecar));
                self.actions += header.len() as u64;
                put_v2_file(snapshot, &header).await?
            }
        };
        Ok(FileMeta { key, size, modified_ms: store.context().now_ms(), tag: None })
    }

    async fn write_file_actions(&mut self) -> Result<()> {
        let context = self.snapshot.store().context().clone();
        let shape = self.shape.clone();
        let threads = context.threads();
        let request = Request { adds: true, removes: true, count: false, pruner: None };
        let pieces = replay(self.snapshot, request).fuse();
        let joined = futures::stream::try_unfold(pieces, |mut pieces| async move {
            let mut group = Vec::new();
            let mut rows = 0;
            while rows < MIN_BATCH_ROWS
                && let Some(live) = pieces.try_next().await?
            {
                rows += live.rows.len();
                group.push(live.rows);
            }
            Result::<_>::Ok((rows > 0).then_some((group, pieces)))
        });
        let to_batches = move |group: Vec<Rows>| {
            let shape = shape.clone();
            let shaped = context.cpu(move || shape.batches(&group));
            async { shaped.await? }
        };
        let mut shaped = joined.map_ok(to_batches).try_buffered(threads).boxed();
        while let Some((batches, totals)) = shaped.try_next().await? {
            self.totals.merge(totals);
            for batch in batches {
                self.append(batch).await?;
            }
            if self.is_v2 && self.rows >= SIDECAR_ROWS {
                self.finish_sidecar().await?;
            }
        }
        Ok(())
    }

    async fn append(&mut self, batch: RecordBatch) -> Result<()> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self.begin_file()?,
        };
        self.rows += batch.num_rows() as u64;
        self.actions += batch.num_rows() as u64;
        self.upload.insert(upload).write(batch).await
    }

    /// Begins the next sidecar, or the one file of a classic checkpoint.
    fn begin_file(&mut self) -> Result<ParquetUpload> {
        let store = self.snapshot.store();
        self.key = if self.is_v2 {
            format!("{SIDECAR_DIRECTORY}/{}.parquet", store.context().random_uuid())
        } else {
            name::checkpoint_key(self.snapshot.version())
        };
        // A codec that we do not know is no reason to go without checkpoints.
        let EncodeOptions { compression, page_v2, .. } =
            EncodeOptions::for_table(self.snapshot.config()).unwrap_or_default();
        let options = EncodeOptions {
            compression,
            page_v2,
            row_group_rows: ROW_GROUP_ROWS,
            ..Default::default()
        };
        ParquetUpload::new(store, &self.key, self.shape.schema.clone(), &options)
    }

    async fn finish_sidecar(&mut self) -> Result<()> {
        if let Some(upload) = self.upload.take() {
            self.rows = 0;
            self.sidecars.push(Sidecar {
                path: LogPath::from_relative(name::file_name(&self.key)),
                size_in_bytes: upload.finish().await?,
                modification_time: self.snapshot.store().context().now_ms(),
                ..Sidecar::default()
            });
        }
        Ok(())
    }
}

fn header_actions(snapshot: &Snapshot) -> Vec<Action> {
    let config = snapshot.config();
    let mut actions = vec![config.protocol().clone().into(), config.metadata().clone().into()];
    actions.extend(snapshot.txns().cloned().map(Action::Txn));
    actions.extend(snapshot.domains().cloned().map(Action::DomainMetadata));
    actions
}

async fn put_v2_file(snapshot: &Snapshot, actions: &[Action]) -> Result<(String, u64)> {
    let (store, version) = (snapshot.store(), snapshot.version());
    let unique = store.context().random_uuid();
    let key = format!("{LOG_DIRECTORY}/{version:020}.checkpoint.{unique}.json");
    let mut bytes = Vec::new();
    actions.iter().for_each(|action| action.write_line(&mut bytes));
    let size = bytes.len() as u64;
    store.put(&key, bytes.into()).await?;
    Ok((key, size))
}
