//! Consecutive commits, or a part of a large one, fetched and parsed as one piece of work.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use deltaic_protocol::{Action, Actions, FileId, Metadata, Pack, Protocol, Result, Version, err};
use deltaic_storage::TableStore;

use super::builder::to_rows;
use super::columns::{self, Rows};
use crate::commit::{
    Commit, Wanted, compute, if_found, parse_wanted, read_actions, table_id_in, visit_actions,
    visit_lines,
};
use crate::damage::Damage;
use crate::net_effect::parse_compaction;
use crate::segment::TailFile;
use crate::stretch::{Stretch, changed};

/// A run ends once it has this many files, or this many bytes.
const MAX_FILES: usize = 64;
const MAX_BYTES: u64 = 1 << 20;

/// About how many bytes a file action takes, to judge whether work is worth another thread.
pub(crate) const BYTES_PER_ACTION: usize = 400;

/// A large commit is turned into columns this many actions at a time, to bound memory.
const ACTIONS_PER_BLOCK: usize = 4096;

pub(crate) struct Run {
    source: RunSource,
    last_version: Version,
    /// Whether `blocks` stay in memory. Otherwise they are made each time.
    is_kept: bool,
    blocks: OnceLock<Arc<[Block]>>,
}

enum RunSource {
    /// `fetched` holds the bytes that the header was read from, until they become columns.
    Files { files: Vec<TailFile>, fetched: Mutex<Vec<Option<Bytes>>> },
    /// Some lines of a large commit.
    Stretch(Stretch),
    /// Actions of a commit that was made or read by this process.
    Actions(Vec<Action>),
    /// The same, of a large one.
    Pack(Pack),
}

/// Makes a run's blocks from what was fetched for it.
type Parse = Box<dyn FnOnce() -> Result<Vec<Block>, Damage> + Send>;

/// File actions in columns, not yet reconciled.
pub(crate) struct Block {
    pub rows: Rows,
    pub add_keys: Vec<FileId>,
    pub remove_keys: Vec<FileId>,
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
        let mut is_add = Vec::with_capacity(rows.len());
        let (mut protocol, mut metadata) = (None, None);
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
    fn new(source: RunSource, last_version: Version, is_kept: bool) -> Self {
        Self { source, last_version, is_kept, blocks: OnceLock::new() }
    }

    pub fn of_commit(commit: &Commit) -> Vec<Self> {
        let (packs, loose) = commit.actions.held_files();
        let is_state = |action: &&Action| {
            use Action::{Add, Metadata, Protocol, Remove};
            matches!(action, Add(_) | Remove(_) | Protocol(_) | Metadata(_))
        };
        let rest = commit.actions.header.iter().chain(loose).filter(is_state).cloned().collect();
        let packed = packs
            .iter()
            .map(|pack| Self::new(RunSource::Pack(pack.clone()), commit.version, false));
        packed.chain([Self::new(RunSource::Actions(rest), commit.version, true)]).collect()
    }

    /// The runs of the first `kept_bytes` stay in memory once they are read.
    pub fn of_files(mut files: &[TailFile], kept_bytes: u64) -> Vec<Self> {
        let mut runs = Vec::new();
        let mut total = 0u64;
        while let Some(first) = files.first() {
            if let Some(stretches) = stretches_of(first) {
                for stretch in stretches {
                    total += stretch.size();
                    runs.push(Self::new(
                        RunSource::Stretch(stretch),
                        first.last,
                        total <= kept_bytes,
                    ));
                }
                files = &files[1..];
                continue;
            }
            let (mut count, start) = (0, total);
            for file in files.iter().take(MAX_FILES) {
                if total - start >= MAX_BYTES || stretches_of(file).is_some() {
                    break;
                }
                total = total.saturating_add(file.meta.size);
                count += 1;
            }
            let (run, rest) = files.split_at(count);
            let source = RunSource::Files { files: run.to_vec(), fetched: Mutex::default() };
            runs.push(Self::new(source, run[count - 1].last, total <= kept_bytes));
            files = rest;
        }
        runs
    }

    pub fn last_version(&self) -> Version {
        self.last_version
    }

    pub fn is_of_large_commit(&self) -> bool {
        matches!(self.source, RunSource::Stretch(_))
    }

    /// The actions of each of its files that reaches version `first`. The first run of a large
    /// commit answers for all of it.
    pub async fn actions_from(
        self: Arc<Self>,
        store: TableStore,
        first: Version,
        wanted: Wanted,
    ) -> Result<Vec<Actions>, Damage> {
        let (files, fetched) = match &self.source {
            RunSource::Files { files, fetched } => (files, fetched),
            RunSource::Stretch(stretch) if stretch.is_first() => {
                let actions = if_found(read_actions(&store, &stretch.file, wanted).await)?;
                return Ok(vec![actions.ok_or_else(|| gone(&stretch.file.key))?]);
            }
            _ => return Ok(Vec::new()),
        };
        let skipped = files.partition_point(|file| file.last < first);
        let contents = fetch(&store, &files[skipped..], Vec::new()).await?;
        if self.is_kept {
            let mut fetched = fetched.lock().unwrap_or_else(PoisonError::into_inner);
            *fetched = vec![None; skipped];
            fetched.extend(contents.iter().map(|(_, bytes)| Some(bytes.clone())));
        }
        let size = contents.iter().map(|(_, bytes)| bytes.len()).sum();
        let parse = move |(file, bytes): &(TailFile, Bytes)| {
            let key = &file.meta.key;
            let actions = if file.is_compaction {
                parse_compaction(key, bytes, wanted).map(Actions::from)
            } else {
                parse_wanted(key, bytes, wanted)
            };
            actions.map_err(|error| file.blame(error))
        };
        compute(&store, size, move || contents.iter().map(parse).collect()).await
    }

    /// Gives its blocks, oldest first, to `work`, on a thread that may compute.
    pub async fn with_blocks<T: Send + 'static>(
        self: Arc<Self>,
        store: TableStore,
        work: impl FnOnce(Arc<[Block]>) -> Result<T> + Send + 'static,
    ) -> Result<T, Damage> {
        if let Some(blocks) = self.blocks.get().cloned() {
            let actions: usize = blocks.iter().map(|block| block.rows.len()).sum();
            // Columns cost about an eighth of what their JSON does.
            return Ok(compute(&store, actions * BYTES_PER_ACTION / 8, move || work(blocks)).await?);
        }
        let (size, parse) = self.fetch(&store).await?;
        compute(&store, size, move || {
            let blocks: Arc<[Block]> = parse()?.into();
            if self.is_kept {
                self.blocks.get_or_init(|| blocks.clone());
            }
            Ok(work(blocks)?)
        })
        .await
    }

    /// How many bytes there are to parse, and the work of doing so.
    async fn fetch(&self, store: &TableStore) -> Result<(usize, Parse), Damage> {
        Ok(match &self.source {
            RunSource::Files { files, fetched } => {
                let held =
                    std::mem::take(&mut *fetched.lock().unwrap_or_else(PoisonError::into_inner));
                let contents = fetch(store, files, held).await?;
                let size = contents.iter().map(|(_, bytes)| bytes.len()).sum();
                (size, Box::new(move || parse_files(contents)))
            }
            RunSource::Stretch(stretch) => {
                let lines = if_found(stretch.read(store).await)?;
                let lines = lines.ok_or_else(|| gone(&stretch.file.key))?;
                let place = stretch.to_string();
                (lines.len(), Box::new(move || Ok(parse_stretch(&place, &lines)?)))
            }
            RunSource::Actions(actions) => {
                let actions = actions.clone();
                let size = actions.len() * BYTES_PER_ACTION;
                (size, Box::new(move || Ok(vec![Block::new(&actions)?])))
            }
            RunSource::Pack(pack) => {
                let pack = pack.clone();
                (pack.line_bytes(), Box::new(move || Ok(vec![Block::new(&pack.actions())?])))
            }
        })
    }
}

/// A compaction file is checked as a whole, and so is read as one.
fn stretches_of(file: &TailFile) -> Option<Vec<Stretch>> {
    if file.is_compaction { None } else { Stretch::all_of(&file.meta) }
}

/// Turns actions into columns as they are parsed.
#[derive(Default)]
struct Blocks {
    full: Vec<Block>,
    rest: Vec<Action>,
}

impl Blocks {
    fn push(&mut self, action: Action) -> Result<()> {
        self.rest.push(action);
        if self.rest.len() == ACTIONS_PER_BLOCK {
            self.full.push(Block::new(&self.rest)?);
            self.rest.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Block>> {
        self.full.push(Block::new(&self.rest)?);
        Ok(self.full)
    }
}

fn parse_files(contents: Vec<(TailFile, Bytes)>) -> Result<Vec<Block>, Damage> {
    let mut blocks = Blocks::default();
    for (file, bytes) in contents {
        let key = &file.meta.key;
        let mut take = |action| blocks.push(action);
        let parsed = if file.is_compaction {
            parse_compaction(key, &bytes, Wanted::All)
                .and_then(|all| all.into_iter().try_for_each(take))
        } else {
            visit_actions(key, &bytes, Wanted::All, &mut take)
        };
        parsed.map_err(|error| file.blame(error))?;
    }
    Ok(blocks.finish()?)
}

fn parse_stretch(place: &str, lines: &[u8]) -> Result<Vec<Block>> {
    let mut blocks = Blocks::default();
    visit_lines(place, lines, Wanted::All, &mut |action| blocks.push(action))?;
    blocks.finish()
}

/// A clean-up may have taken it, and then a newer checkpoint covers it.
fn gone(key: &str) -> Damage {
    Damage::in_shortcut(key, err!(NotFound, "{key} is gone since it was listed"))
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
        let bytes = match held {
            Some(bytes) => Some(bytes),
            None => if_found(fetched.next().transpose())?.flatten(),
        };
        match bytes {
            Some(bytes) if bytes.len() as u64 == file.meta.size => Ok((file.clone(), bytes)),
            Some(_) => Err(file.blame(changed(key))),
            None => Err(gone(key)),
        }
    };
    files.iter().zip(held).map(content).collect()
}
