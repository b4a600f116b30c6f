//! Opens a checkpoint of any form.

use std::sync::{Arc, OnceLock};

use deltaic_protocol::{
    Action, Error, LogPath, Resolved, Result, ResultExt, Sidecar, TableConfig, bail, err,
};
use deltaic_storage::{FileMeta, TableStore};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::part::CheckpointFile;
use super::selection::{Live, Request, Selection};
use super::window::WindowWork;
use crate::checksum::Totals;
use crate::commit::{compute, parse_actions, pieces_in_flight, table_id_in};
use crate::damage::Damage;
use crate::index::builder::to_rows;
use crate::index::columns::{self, Rows};
use crate::listing::Checkpoint;
use crate::name::{SIDECAR_DIRECTORY, file_name};

/// A checkpoint of up to this many bytes is fetched whole, once, and kept in memory.
const KEPT_BYTES: u64 = 2 << 20;

/// How many parts or sidecars are opened at once.
const PARTS_IN_FLIGHT: usize = 8;

/// Reads one checkpoint. Clones share what has been opened.
#[derive(Clone)]
pub struct CheckpointReader(Arc<Inner>);

struct Inner {
    store: TableStore,
    checkpoint: Checkpoint,
    opened: OnceLock<OpenCheckpoint>,
}

struct OpenCheckpoint {
    header: Vec<Action>,
    /// The Parquet files that may hold file actions.
    parts: Vec<Arc<CheckpointFile>>,
    /// The file actions that a JSON checkpoint holds itself.
    inline: Option<Rows>,
}

impl CheckpointReader {
    /// Makes no request yet.
    pub fn new(store: &TableStore, checkpoint: Checkpoint) -> Self {
        Self(Arc::new(Inner { store: store.clone(), checkpoint, opened: OnceLock::new() }))
    }

    /// What it reads.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.0.checkpoint
    }

    /// Every action but adds and removes. A checkpoint without protocol or metadata is an error.
    pub async fn header_actions(&self) -> Result<&[Action]> {
        let header = &self.opened().await?.header;
        let key = self.checkpoint().key();
        let lacking = if !header.iter().any(|action| matches!(action, Action::Protocol(_))) {
            "protocol"
        } else if !header.iter().any(|action| matches!(action, Action::Metadata(_))) {
            "metaData"
        } else {
            return Ok(header);
        };
        bail!(
            Corrupt,
            "the checkpoint {key} has no {lacking} action; delete it if the commits before it are \
             still there"
        )
    }

    /// Like [`header_actions`](Self::header_actions), for a load. A file that cannot be decoded is
    /// passed over. One that is well formed but incomplete is refused, as Spark refuses it.
    pub(crate) async fn header_or_damage(&self) -> Result<&[Action], Damage> {
        self.opened().await.map_err(|error| self.blame(error))?;
        Ok(self.header_actions().await?)
    }

    /// The id of the table that it is a checkpoint of.
    pub(crate) async fn table_id(&self) -> Result<Option<&str>, Damage> {
        let opened = self.opened().await.map_err(|error| self.blame(error))?;
        Ok(table_id_in(&opened.header))
    }

    /// The store keys of its sidecars.
    pub async fn sidecar_keys(&self) -> Result<Vec<String>> {
        sidecars(self.header_actions().await?).map(sidecar_key).collect()
    }

    /// Its adds and removes, as they stand. `config` types any statistics that are kept as structs.
    pub fn file_actions(
        &self,
        config: &Arc<TableConfig>,
    ) -> BoxStream<'static, Result<Vec<Action>>> {
        let to_actions = |live: Live| {
            let adds = columns::to_adds(&live.rows.adds)?.into_iter().map(Action::Add);
            let removes = columns::to_removes(&live.rows.removes)?.into_iter().map(Action::Remove);
            Ok(adds.chain(removes).collect())
        };
        let context = self.0.store.context().clone();
        self.all_rows(config)
            .and_then(move |live| {
                let converted = context.cpu(move || to_actions(live));
                async { converted.await? }
            })
            .boxed()
    }

    /// Reads all of it, to learn whether it is sound.
    pub(crate) async fn read_through(&self, config: &Arc<TableConfig>) -> Result<Totals> {
        self.header_actions().await?;
        let mut totals = Totals::default();
        let mut rows = self.all_rows(config);
        while let Some(live) = rows.try_next().await? {
            totals.merge(live.totals);
        }
        Ok(totals)
    }

    fn all_rows(&self, config: &Arc<TableConfig>) -> BoxStream<'static, Result<Live>> {
        self.rows(Selection {
            request: Request { adds: true, removes: true, count: true, pruner: None },
            replaced: Default::default(),
            config: config.clone(),
        })
    }

    /// The selected file actions, in the order stored.
    pub(crate) fn rows(&self, selection: Selection) -> BoxStream<'static, Result<Live>> {
        let reader = self.clone();
        let selection = Arc::new(selection);
        let in_flight = pieces_in_flight(&self.0.store);
        let work = async move {
            let opened = reader.opened().await?;
            let inline = opened.inline.clone().map(|rows| {
                let selection = selection.clone();
                let selected = reader.0.store.context().cpu(move || selection.select(rows));
                selected.map_ok(|live| stream::iter([live]).boxed()).boxed()
            });
            let open = move |part: Arc<CheckpointFile>| part.work(selection.clone());
            let parts = stream::iter(opened.parts.clone()).map(open).buffered(PARTS_IN_FLIGHT);
            let pieces = stream::iter(inline).map(|work| Ok(vec![work])).chain(parts);
            Ok::<_, Error>(
                pieces.map_ok(|work| stream::iter(work).map(Ok::<WindowWork, _>)).try_flatten(),
            )
        };
        stream::once(work).try_flatten().boxed().try_buffered(in_flight).try_flatten().boxed()
    }

    pub(crate) fn blame(&self, error: Error) -> Damage {
        Damage::in_shortcut(self.checkpoint().key(), error)
    }

    /// The damage of finding it to be a checkpoint of the table that was here before a reset.
    pub(crate) fn disown(&self) -> Damage {
        let key = self.checkpoint().key();
        self.blame(err!(Corrupt, "the checkpoint {key} is of a table that a reset has replaced"))
    }

    /// Racing callers each open it. If one waited for another, that might be a stream which nobody polls.
    async fn opened(&self) -> Result<&OpenCheckpoint> {
        if let Some(opened) = self.0.opened.get() {
            return Ok(opened);
        }
        let opened = Box::pin(self.open()).await?;
        Ok(self.0.opened.get_or_init(|| opened))
    }

    async fn open(&self) -> Result<OpenCheckpoint> {
        let Inner { store, checkpoint, .. } = &*self.0;
        let key = checkpoint.key();
        let mut opened = if key.ends_with(".json") {
            self.open_json().await?
        } else {
            self.open_parquet().await?
        };
        if opened.header.is_empty() {
            bail!(Corrupt, "the checkpoint {key} holds nothing of a table");
        }
        let is_kept = fits_in_memory(sidecars(&opened.header).map(|sidecar| sidecar.size_in_bytes));
        for sidecar in sidecars(&opened.header) {
            let sidecar_key = sidecar_key(sidecar).context(|| key)?;
            opened.parts.push(CheckpointFile::new(
                store,
                sidecar_key,
                sidecar.size_in_bytes,
                is_kept,
            ));
        }
        Ok(opened)
    }

    async fn open_json(&self) -> Result<OpenCheckpoint> {
        let key = self.checkpoint().key().to_owned();
        let bytes = self.0.store.get(&key).await?;
        let parse = move |bytes: &[u8]| {
            let mut header = parse_actions(&key, bytes)?;
            let inline = Some(to_rows(&header)?).filter(|rows| !rows.is_empty());
            header.retain(|action| !matches!(action, Action::Add(_) | Action::Remove(_)));
            Ok(OpenCheckpoint { header, parts: Vec::new(), inline })
        };
        compute(&self.0.store, bytes.len(), move || parse(&bytes)).await
    }

    async fn open_parquet(&self) -> Result<OpenCheckpoint> {
        let Inner { store, checkpoint, .. } = &*self.0;
        let is_kept = fits_in_memory(checkpoint.parts.iter().map(|file| file.size));
        let part =
            |file: &FileMeta| CheckpointFile::new(store, file.key.clone(), file.size, is_kept);
        let parts: Vec<_> = checkpoint.parts.iter().map(part).collect();
        let headers =
            stream::iter(parts.clone()).map(CheckpointFile::header).buffered(PARTS_IN_FLIGHT);
        Ok(OpenCheckpoint { header: headers.try_concat().await?, parts, inline: None })
    }
}

fn fits_in_memory(sizes: impl Iterator<Item = u64>) -> bool {
    sizes.fold(0, u64::saturating_add) <= KEPT_BYTES
}

fn sidecars(actions: &[Action]) -> impl Iterator<Item = &Sidecar> {
    actions.iter().filter_map(|action| match action {
        Action::Sidecar(sidecar) => Some(sidecar),
        _ => None,
    })
}

/// Sidecars always lie in the table's own directory for them, also after the table was moved.
fn sidecar_key(sidecar: &Sidecar) -> Result<String> {
    match LogPath::from_uri(file_name(sidecar.path.as_uri())).resolve()? {
        Resolved::Relative(name) => Ok(format!("{SIDECAR_DIRECTORY}/{name}")),
        Resolved::Absolute(_) => bail!(Corrupt, "the sidecar `{}` has no name", sidecar.path),
    }
}
