//! Reconciles the commits after the checkpoint: for each file, the newest action wins.
//!
//! Commits are read newest first, but the winners are given oldest first. Those that do not fit in
//! memory meanwhile are only marked, and their runs are read a second time.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use deltaic_protocol::{ErrorKind, FileId, Metadata, Protocol, Result, bail};
use deltaic_storage::{Reservation, Resources, Share, TableStore};
use foldhash::HashSet;
use foldhash::fast::FixedState;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::Index;
use super::columns::{self, Rows};
use super::run::{Block, Run};
use crate::checkpoint::selection::Request;
use crate::checksum::Totals;
use crate::commit::pieces_in_flight;
use crate::damage::Damage;

/// What the tail leaves.
pub(crate) struct Tail {
    /// Every file that it names. Their rows in the checkpoint are out of date.
    pub keys: HashSet<FileId>,
    /// The requested actions that won.
    pub winners: Winners,
    /// All adds that won, requested or not.
    pub totals: Totals,
    /// How many of those the request rules out.
    pub skipped: u64,
    /// The newest protocol in it.
    pub protocol: Option<Protocol>,
    /// The newest metadata in it.
    pub metadata: Option<Metadata>,
    /// The tables that its commits say they belong to.
    pub table_ids: HashSet<String>,
}

pub(crate) struct Winners {
    /// Newest first.
    runs: Vec<WinnersOfRun>,
    held: Reservation,
}

enum WinnersOfRun {
    Held(Vec<Rows>),
    /// `marks` has an entry for each block, and `hash` is of the files that the run names.
    Marked {
        run: Arc<Run>,
        marks: Vec<Marks>,
        hash: u64,
    },
}

/// The adds and the removes of a block that are to be given.
struct Marks {
    adds: BooleanBuffer,
    removes: BooleanBuffer,
}

impl Tail {
    pub async fn read(
        store: &TableStore,
        index: &Index,
        request: &Request,
    ) -> Result<Self, Damage> {
        let (owned_store, pruner) = (store.clone(), request.pruner.clone());
        let prune = move |run: Arc<Run>| {
            let pruner = pruner.clone();
            run.clone().with_blocks(owned_store.clone(), move |blocks| {
                let matches = |block: &Block| match &pruner {
                    Some(pruner) if !block.rows.adds.is_empty() => {
                        columns::may_match(&block.rows.adds, pruner).map(Some)
                    }
                    _ => Ok(None),
                };
                Ok((run, blocks.iter().map(matches).collect::<Result<Vec<_>>>()?, blocks))
            })
        };
        let newest_first = stream::iter(index.runs_from(0).into_iter().rev());
        let mut runs = newest_first.map(prune).buffered(pieces_in_flight(store));
        let mut tail = Self::empty(store);
        while let Some((run, matches, blocks)) = runs.try_next().await? {
            let mut marks = Vec::new();
            for (block, matches) in blocks.iter().zip(matches).rev() {
                marks.push(tail.take_older(block, matches, request)?);
            }
            marks.reverse();
            tail.winners.add_older(run, &blocks, marks)?;
        }
        Ok(tail)
    }

    fn empty(store: &TableStore) -> Self {
        let held = store.context().memory().share(Share::LogTail).reserve(0);
        Self {
            keys: HashSet::default(),
            winners: Winners { runs: Vec::new(), held },
            totals: Totals::default(),
            skipped: 0,
            protocol: None,
            metadata: None,
            table_ids: HashSet::default(),
        }
    }

    fn take_older(
        &mut self,
        block: &Block,
        matches: Option<BooleanBuffer>,
        request: &Request,
    ) -> Result<Marks> {
        let unreplaced = self.unreplaced(block);
        self.totals.merge(columns::totals(&block.rows.adds, &unreplaced.adds)?);
        self.protocol = self.protocol.take().or_else(|| block.protocol.clone());
        self.metadata = self.metadata.take().or_else(|| block.metadata.clone());
        self.table_ids.extend(block.table_ids.iter().cloned());

        let Marks { adds: live, removes: dead } = unreplaced;
        let adds = match matches {
            _ if !request.adds => BooleanBuffer::new_unset(live.len()),
            Some(matches) => &live & &matches,
            None => live.clone(),
        };
        self.skipped += (live.count_set_bits() - adds.count_set_bits()) as u64;
        let removes = if request.removes { dead } else { BooleanBuffer::new_unset(dead.len()) };
        Ok(Marks { adds, removes })
    }

    /// The actions of a block that no later one has replaced.
    fn unreplaced(&mut self, block: &Block) -> Marks {
        let mut kinds = [&block.remove_keys, &block.add_keys].map(|keys| {
            let mut won = BooleanBufferBuilder::new(keys.len());
            won.append_n(keys.len(), false);
            (keys.iter().enumerate().rev(), won)
        });
        for &is_add in block.is_add.iter().rev() {
            let (keys, won) = &mut kinds[usize::from(is_add)];
            if let Some((row, key)) = keys.next() {
                won.set_bit(row, self.keys.insert(*key));
            }
        }
        let [removes, adds] = kinds.map(|(_, mut won)| won.finish());
        Marks { adds, removes }
    }
}

impl Winners {
    fn add_older(&mut self, run: Arc<Run>, blocks: &[Block], marks: Vec<Marks>) -> Result<()> {
        if marks.iter().all(Marks::is_empty) {
            return Ok(());
        }
        if self.held.is_over_limit() {
            self.runs.push(WinnersOfRun::Marked { run, marks, hash: hash_of_files(blocks) });
            return Ok(());
        }
        let rows = marked_rows(blocks, &marks)?;
        self.held.grow(rows.iter().map(Rows::bytes).sum());
        self.runs.push(WinnersOfRun::Held(rows));
        Ok(())
    }

    /// Oldest first. By now some have been given, so no other file can stand in for one that fails.
    pub fn into_rows(self, store: &TableStore) -> BoxStream<'static, Result<Rows>> {
        let Self { runs, held } = self;
        let owned_store = store.clone();
        let rows_of = move |winners: WinnersOfRun| {
            // The rows stay in memory for as long as this stream.
            let _ = &held;
            winners.into_rows(owned_store.clone())
        };
        let runs =
            stream::iter(runs.into_iter().rev()).map(rows_of).buffered(pieces_in_flight(store));
        runs.map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten().boxed()
    }
}

impl WinnersOfRun {
    async fn into_rows(self, store: TableStore) -> Result<Vec<Rows>> {
        let (run, marks, hash) = match self {
            Self::Held(rows) => return Ok(rows),
            Self::Marked { run, marks, hash } => (run, marks, hash),
        };
        let select = move |blocks: Arc<[Block]>| {
            if hash_of_files(&blocks) != hash {
                bail!(Conflict, "the table was reset while its log was read; open it again");
            }
            marked_rows(&blocks, &marks)
        };
        run.with_blocks(store, select).await.map_err(|damage| match damage.error.kind() {
            ErrorKind::NotFound => damage.error.with_kind(ErrorKind::Conflict),
            _ => damage.error,
        })
    }
}

impl Marks {
    fn is_empty(&self) -> bool {
        self.adds.count_set_bits() + self.removes.count_set_bits() == 0
    }
}

fn marked_rows(blocks: &[Block], marks: &[Marks]) -> Result<Vec<Rows>> {
    let select = |(block, marks): (&Block, &Marks)| {
        let mut adds = columns::filter(&block.rows.adds, &marks.adds)?;
        if adds.len() < block.rows.adds.len() / 2 {
            adds = columns::compact(&adds)?;
        }
        Ok(Rows { adds, removes: columns::filter(&block.rows.removes, &marks.removes)? })
    };
    blocks.iter().zip(marks).filter(|(_, marks)| !marks.is_empty()).map(select).collect()
}

fn hash_of_files(blocks: &[Block]) -> u64 {
    let files: Vec<_> = blocks.iter().map(|block| (&block.add_keys, &block.remove_keys)).collect();
    FixedState::default().hash_one(files)
}
