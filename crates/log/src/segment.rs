//! Chooses the files that make up one version: a checkpoint and the commits after it.

use deltaic_protocol::{Error, Result, Version, err};
use deltaic_storage::{FileMeta, TableStore};

use crate::checkpoint::Hint;
use crate::commit::EMPTY;
use crate::damage::Damage;
use crate::listing::{CatalogTail, Checkpoint, Listing};
use crate::name::{HINT_KEY, commit_key};
use crate::strays::Needed;

/// The files to replay for `version`.
pub(crate) struct Segment {
    pub version: Version,
    pub checkpoint: Option<Checkpoint>,
    /// Oldest first.
    pub tail: Vec<TailFile>,
}

/// A commit, or a compaction file that stands for several.
#[derive(Clone, Debug)]
pub(crate) struct TailFile {
    pub meta: FileMeta,
    pub last: Version,
    pub is_compaction: bool,
}

/// Why a listing gives no segment.
pub(crate) enum Shortfall {
    NoTable,
    TooNew { latest: Version },
    Missing(Version),
}

impl Segment {
    /// Lists as little of the log as will do, and picks the files of `wanted` (or the newest
    /// version) that are not among the `broken`.
    pub async fn find(
        store: &TableStore,
        wanted: Option<Version>,
        catalog: Option<&CatalogTail>,
        broken: &[String],
    ) -> Result<(Self, Listing)> {
        let wanted = wanted.or(catalog.map(|catalog| catalog.latest));
        let hint = if broken.is_empty() { Hint::read_or_warn(store).await? } else { None };
        let hinted = hint.map(|hint| hint.version);
        let hinted = hinted.filter(|&hinted| wanted.is_none_or(|wanted| hinted <= wanted));
        let mut from = hinted.unwrap_or(0);
        let mut last_missing = None;
        loop {
            let mut listing =
                Listing::read_sifted(store, from, catalog, Needed::Version(wanted)).await?;
            let shortfall = match Self::choose(&listing, wanted, broken) {
                Ok(segment) => {
                    // After a reset, a hint that led nowhere is the old table's.
                    if hinted.is_some_and(|hinted| hinted > from) && !listing.retired.is_empty() {
                        listing.strays.push(HINT_KEY.to_owned());
                    }
                    return Ok((segment, listing));
                }
                Err(shortfall) => shortfall,
            };
            let has_hinted = listing.checkpoints.first().is_some_and(|first| first.version <= from);
            match shortfall {
                _ if from > 0 && !has_hinted => {
                    if listing.retired.is_empty() {
                        tracing::warn!(
                            "_last_checkpoint names version {from}, which has no checkpoint"
                        );
                    }
                    from = 0;
                }
                // A listing that runs beside a writer can miss one commit and see the next.
                Shortfall::Missing(version) if last_missing != Some(version) => {
                    last_missing = Some(version);
                }
                _ => return Err(shortfall.explain(store, &listing, wanted, catalog)),
            }
        }
    }

    pub fn choose(
        listing: &Listing,
        wanted: Option<Version>,
        broken: &[String],
    ) -> Result<Self, Shortfall> {
        let latest = listing.latest().ok_or(Shortfall::NoTable)?;
        let version = wanted.unwrap_or(latest);
        if version > latest {
            return Err(Shortfall::TooNew { latest });
        }
        let is_usable = |checkpoint: &&Checkpoint| {
            checkpoint.version <= version && !broken.iter().any(|key| key == checkpoint.key())
        };
        let checkpoint = listing.checkpoints.iter().rfind(is_usable);
        let first = checkpoint.map_or(0, |checkpoint| checkpoint.version + 1);
        let tail = cover(listing, first, version, broken).map_err(Shortfall::Missing)?;
        Ok(Self { version, checkpoint: checkpoint.cloned(), tail })
    }
}

/// The fewest files that hold the commits `first..=last`, or the first version that none holds.
pub(crate) fn cover(
    listing: &Listing,
    first: Version,
    last: Version,
    broken: &[String],
) -> Result<Vec<TailFile>, Version> {
    let mut tail = Vec::new();
    let mut next = first;
    while next <= last {
        let mut compactions = listing.compactions.range((next, next)..=(next, last));
        let file = match compactions.rfind(|(_, meta)| !broken.contains(&meta.key)) {
            Some((&(_, last), meta)) => TailFile { meta: meta.clone(), last, is_compaction: true },
            None => {
                let meta = listing.commits.get(&next).ok_or(next)?.clone();
                TailFile { meta, last: next, is_compaction: false }
            }
        };
        next = file.last + 1;
        tail.push(file);
    }
    Ok(tail)
}

impl TailFile {
    pub fn blame(&self, error: Error) -> Damage {
        if self.is_compaction { Damage::in_shortcut(&self.meta.key, error) } else { error.into() }
    }
}

impl Shortfall {
    fn explain(
        self,
        store: &TableStore,
        listing: &Listing,
        wanted: Option<Version>,
        catalog: Option<&CatalogTail>,
    ) -> Error {
        let version = wanted.or(listing.latest()).unwrap_or(0);
        let ratified = catalog.is_some_and(|catalog| version <= catalog.latest);
        match (self, listing.earliest()) {
            (_, None) if let Some(fenced) = &listing.fenced => fenced.clone(),
            (_, None) if !listing.strays.is_empty() => err!(
                Corrupt,
                "the log of {store} holds only a table that a reset has replaced; run the reset \
                 again or, if that log was put back on purpose, delete _delta_log/_replaced.*"
            ),
            (Self::NoTable, _) => err!(
                NotFound,
                "there is no Delta table at {store}: it has no _delta_log with commits"
            ),
            (Self::TooNew { latest }, _) if ratified => missing_commit(latest + 1, version),
            (Self::TooNew { latest }, _) => {
                err!(NotFound, "version {version} does not exist: the newest is {latest}")
            }
            // A clean-up that was interrupted leaves some of the older commits, in no order.
            (Self::Missing(missing), Some(earliest)) if version < earliest => err!(
                NotFound,
                "version {version} is no longer in the log, as {} is gone: the oldest that can be \
                 read is {earliest}",
                commit_key(missing)
            ),
            (Self::Missing(missing), _) => missing_commit(missing, version),
        }
    }
}

pub(crate) fn missing_commit(missing: Version, needed_by: Version) -> Error {
    err!(
        Corrupt,
        "version {needed_by} cannot be rebuilt: {} is missing and no checkpoint covers it; \
         restore that file, or read a version before it",
        commit_key(missing)
    )
}

/// Refuses a commit of no bytes without reading it.
pub(crate) fn check_not_empty(tail: &[TailFile]) -> Result<(), Damage> {
    match tail.iter().find(|file| file.meta.size == 0) {
        Some(file) => Err(file.blame(err!(Corrupt, "{} {EMPTY}", file.meta.key))),
        None => Ok(()),
    }
}
