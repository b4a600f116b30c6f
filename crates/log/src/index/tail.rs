//! Reconciles the commits after the checkpoint: for each file, the newest action wins.

use std::sync::Arc;

use arrow::array::{Array, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use deltaic_protocol::{Metadata, Protocol, Result};
use deltaic_storage::TableStore;
use foldhash::HashSet;
use futures::{StreamExt, stream};

use super::columns::{self, Key, Rows};
use super::run::{Block, Run};
use super::{Index, Request};
use crate::checksum::Totals;
use crate::segment::Damage;

/// What the tail leaves.
#[derive(Default)]
pub(crate) struct Tail {
    /// Every file that it names. Their rows in the checkpoint are out of date.
    pub keys: HashSet<Key>,
    /// The requested actions that won, newest first.
    pub rows: Vec<Rows>,
    /// All adds that won, requested or not.
    pub totals: Totals,
    /// The newest protocol in it.
    pub protocol: Option<Protocol>,
    /// The newest metadata in it.
    pub metadata: Option<Metadata>,
    /// The tables that its commits say they belong to.
    pub table_ids: HashSet<String>,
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
            run.with_blocks(owned_store.clone(), move |blocks| {
                let matches = |block: &Block| match &pruner {
                    Some(pruner) if !block.rows.adds.is_empty() => {
                        columns::may_match(&block.rows.adds, pruner).map(Some)
                    }
                    _ => Ok(None),
                };
                Ok((blocks.iter().map(matches).collect::<Result<Vec<_>>>()?, blocks))
            })
        };
        let newest_first = stream::iter(index.runs_from(0).into_iter().rev());
        let mut runs = newest_first.map(prune).buffered(Run::in_flight(store));
        let mut tail = Self::default();
        while let Some(run) = runs.next().await {
            let (matches, blocks) = run?;
            for (block, matches) in blocks.iter().zip(matches).rev() {
                tail.take_older(block, matches, request)?;
            }
        }
        Ok(tail)
    }

    fn take_older(
        &mut self,
        block: &Block,
        matches: Option<BooleanBuffer>,
        request: &Request,
    ) -> Result<()> {
        let (live, dead) = self.winners(block);
        self.totals.merge(columns::totals(&block.rows.adds, &live)?);
        self.protocol = self.protocol.take().or_else(|| block.protocol.clone());
        self.metadata = self.metadata.take().or_else(|| block.metadata.clone());
        self.table_ids.extend(block.table_ids.iter().cloned());

        let mut rows = Rows::none();
        if request.adds {
            let wanted = matches.map_or_else(|| live.clone(), |matches| &live & &matches);
            rows.adds = columns::filter(&block.rows.adds, &wanted)?;
            if rows.adds.len() < block.rows.adds.len() / 2 {
                rows.adds = columns::compact(&rows.adds)?;
            }
        }
        if request.removes {
            rows.removes = columns::filter(&block.rows.removes, &dead)?;
        }
        self.rows.extend(Some(rows).filter(|rows| !rows.is_empty()));
        Ok(())
    }

    /// Which of a block's adds, and which of its removes, no later action has replaced.
    fn winners(&mut self, block: &Block) -> (BooleanBuffer, BooleanBuffer) {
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
        (adds, removes)
    }
}
