//! A stretch of consecutive commits, which is fetched and parsed as one piece of work.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use deltaic_protocol::{Action, Metadata, Protocol, Result, Version, err};
use deltaic_storage::TableStore;

use super::BYTES_PER_ACTION;
use super::builder::to_rows;
use super::columns::{self, Key, Rows};
use crate::commit::{Commit, Wanted, compute, if_found, parse_wanted, table_id_in, visit_actions};
use crate::compaction::parse_compaction;
use crate::segment::{Damage, TailFile};

const MAX_FILES: usize = 64;
const MAX_BYTES: u64 = 1 << 20;

/// A snapshot keeps this much of its commits in memory, and reads the rest each time.
const KEPT_BYTES: u64 = 96 << 20;

/// A large commit is turned into columns this many actions at a time, to bound memory.
const ACTIONS_PER_BLOCK: usize = 4096;

pub(crate) struct Run {
    source: Source,
    last_version: Version,
    blocks: OnceLock<Arc<[Block]>>,
}

enum Source {
    /// `fetched` holds the bytes that the header was read from, until they become columns.
    Files { files: Vec<TailFile>, fetched: Mutex<Vec<Option<Bytes>>>, keep: bool },
    /// The file actions of a commit that was made or read by this process.
    Actions(Vec<Action>),
}

/// File actions in columns, not yet reconciled.
pub(crate) struct Block {
    pub rows: Rows,
    pub add_keys: Vec<Key>,
    pub remove_keys: Vec<Key>,
    /// For each file action in the log's order, whether it is an add.
    pub is_add: Vec<bool>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    /// The tables that its commits say they belong to.
    pub table_ids: Vec<String>,
}

impl Block {
    pub fn new(actions: &[Action]) -> Result<Self> {
        let rows = to_rows(actions)?;
        let (add_keys, remove_keys) = (columns::keys(&rows.adds)?, columns::keys(&rows.removes)?);
        let (mut is_add, mut protocol, mut metadata) = (Vec::with_capacity(rows.len()), None, None);
        let mut table_ids = Vec::new();
        for action in actions {
            table_ids.extend(table_id_in(std::slice::from_ref(action)).map(str::to_owned));
            match action {
                Action::Add(_) => is_add.push(true),
                Action::Remove(_) => is_add.push(false),
                Action::Protocol(newer) => protocol = Some(newer.clone()),
                Action::Metadata(newer) => metadata = Some(newer.clone()),
                _ => {}
            }
        }
        table_ids.dedup();
        Ok(Self { rows, add_keys, remove_keys, is_add, protocol, metadata, table_ids })
    }
}

impl Run {
    pub fn of_commit(commit: &Commit) -> Self {
        let is_state = |action: &&Action| {
            use Action::{Add, Metadata, Protocol, Remove};
            matches!(action, Add(_) | Remove(_) | Protocol(_) | Metadata(_))
        };
        let source = Source::Actions(commit.actions.iter().filter(is_state).cloned().collect());
        Self { source, last_version: commit.version, blocks: OnceLock::new() }
    }

    pub fn of_files(mut files: &[TailFile]) -> Vec<Self> {
        let (mut runs, mut total) = (Vec::new(), 0u64);
        while !files.is_empty() {
            let (mut count, start) = (0, total);
            while count < files.len().min(MAX_FILES) && total - start < MAX_BYTES {
                total = total.saturating_add(files[count].meta.size);
                count += 1;
            }
            let (run, rest) = files.split_at(count);
            let (fetched, keep) = (Mutex::new(vec![None; count]), total <= KEPT_BYTES);
            let source = Source::Files { files: run.to_vec(), fetched, keep };
            runs.push(Self { source, last_version: run[count - 1].last, blocks: OnceLock::new() });
            files = rest;
        }
        runs
    }

    /// How many runs are worked on at once.
    pub fn in_flight(store: &TableStore) -> usize {
        store.context().threads() + 2
    }

    pub fn last_version(&self) -> Version {
        self.last_version
    }

    /// The actions of each of its files that reaches version `first`.
    pub async fn actions_from(
        self: Arc<Self>,
        store: TableStore,
        first: Version,
        wanted: Wanted,
    ) -> Result<Vec<Vec<Action>>, Damage> {
        let Source::Files { files, fetched, keep } = &self.source else { return Ok(Vec::new()) };
        let skipped = files.partition_point(|file| file.last < first);
        let contents = fetch(&store, &files[skipped..], Vec::new()).await?;
        if *keep {
            let mut fetched = fetched.lock().unwrap_or_else(PoisonError::into_inner);
            *fetched = vec![None; skipped];
            fetched.extend(contents.iter().map(|(_, bytes)| Some(bytes.clone())));
        }
        let size = contents.iter().map(|(_, bytes)| bytes.len()).sum();
        let parse = move |(file, bytes): &(TailFile, Bytes)| {
            match file.is_compaction {
                true => parse_compaction(&file.meta.key, bytes, wanted),
                false => parse_wanted(&file.meta.key, bytes, wanted),
            }
            .map_err(|error| file.blame(error))
        };
        compute(&store, size, move || contents.iter().map(parse).collect()).await
    }

    /// Gives its blocks, oldest first, to `work`, on a thread that may compute.
    pub async fn with_blocks<T: Send + 'static>(
        self: Arc<Self>,
        store: TableStore,
        work: impl FnOnce(Arc<[Block]>) -> Result<T> + Send + 'static,
    ) -> Result<T, Damage> {
        let (contents, size) = match (self.blocks.get(), &self.source) {
            (Some(blocks), _) => {
                let actions: usize = blocks.iter().map(|block| block.rows.len()).sum();
                (Vec::new(), actions * BYTES_PER_ACTION / 8)
            }
            (None, Source::Actions(actions)) => (Vec::new(), actions.len() * BYTES_PER_ACTION),
            (None, Source::Files { files, fetched, .. }) => {
                let held =
                    std::mem::take(&mut *fetched.lock().unwrap_or_else(PoisonError::into_inner));
                let contents = fetch(&store, files, held).await?;
                let size = contents.iter().map(|(_, bytes)| bytes.len()).sum();
                (contents, size)
            }
        };
        compute(&store, size, move || Ok(work(self.parse(contents)?)?)).await
    }

    fn parse(&self, contents: Vec<(TailFile, Bytes)>) -> Result<Arc<[Block]>, Damage> {
        if let Some(blocks) = self.blocks.get() {
            return Ok(blocks.clone());
        }
        let (blocks, keep): (Arc<[Block]>, _) = match &self.source {
            Source::Actions(actions) => {
                (actions.chunks(ACTIONS_PER_BLOCK).map(Block::new).collect::<Result<_>>()?, true)
            }
            Source::Files { keep, .. } => (parse_files(contents)?.into(), *keep),
        };
        Ok(if keep { self.blocks.get_or_init(|| blocks).clone() } else { blocks })
    }
}

fn parse_files(contents: Vec<(TailFile, Bytes)>) -> Result<Vec<Block>, Damage> {
    let (mut blocks, mut actions) = (Vec::new(), Vec::new());
    for (file, bytes) in contents {
        let mut take = |action| {
            actions.push(action);
            if actions.len() == ACTIONS_PER_BLOCK {
                blocks.push(Block::new(&actions)?);
                actions.clear();
            }
            Ok(())
        };
        let key = &file.meta.key;
        match file.is_compaction {
            true => parse_compaction(key, &bytes, Wanted::All)
                .and_then(|all| all.into_iter().try_for_each(take)),
            false => visit_actions(key, &bytes, Wanted::All, &mut take),
        }
        .map_err(|error| file.blame(error))?;
    }
    blocks.push(Block::new(&actions)?);
    Ok(blocks)
}

/// The bytes of `files`, asking the store for those that are not `held`.
async fn fetch(
    store: &TableStore,
    files: &[TailFile],
    mut held: Vec<Option<Bytes>>,
) -> Result<Vec<(TailFile, Bytes)>, Damage> {
    held.resize(files.len(), None);
    let lacking = files.iter().zip(&held).filter(|(_, held)| held.is_none());
    let keys: Vec<_> = lacking.map(|(file, _)| file.meta.key.as_str()).collect();
    let mut fetched = store.get_many(&keys).await?.into_iter();
    let content = |(file, held): (&TailFile, Option<Bytes>)| {
        let key = &file.meta.key;
        match if_found(held.map(Ok).or_else(|| fetched.next()).transpose())?.flatten() {
            Some(bytes) if bytes.len() as u64 == file.meta.size => Ok((file.clone(), bytes)),
            Some(_) => Err(file.blame(err!(
                Conflict,
                "{key} changed after it was listed, as when a table is reset; open the table again"
            ))),
            // A clean-up may have taken it, and then a newer checkpoint covers it.
            None => {
                Err(Damage::in_shortcut(key, err!(NotFound, "{key} is gone since it was listed")))
            }
        }
    };
    files.iter().zip(held).map(content).collect()
}
