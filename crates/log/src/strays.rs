//! Keeps the log files of a replaced table out of the table that has taken its place.
//!
//! A request that was on its way during a reset can land afterwards, and leave a *stray*: a commit,
//! checksum or checkpoint of the old table under a name of the new one. Each carries its table's id.
//!
//! Whoever wrote a sound checksum or checkpoint had checked the commits up to its version, and a
//! commit cannot be overwritten. So only the commits after the newest of those are looked at.

use deltaic_protocol::{Action, Error, ErrorKind, Result, Version};
use deltaic_storage::TableStore;
use futures::future::{BoxFuture, join_all};

use crate::checkpoint::hint::Hint;
use crate::checkpoint::reader::CheckpointReader;
use crate::checksum::Checksum;
use crate::commit::{Wanted, parse_wanted, table_id_in};
use crate::damage::is_store_failure;
use crate::listing::{CatalogTail, Checkpoint, Listing};
use crate::name::HINT_KEY;

/// How many commits or checksums are read at once.
const FILES_AT_ONCE: usize = 32;

/// Which of a listing's files are going to be relied on.
#[derive(Clone, Copy)]
pub(crate) enum Needed {
    /// Those that make up this version, or the newest.
    Version(Option<Version>),
    /// Those that follow this version, which is known to be sound.
    After(Version),
    /// Those of the newest version, and every checkpoint.
    AllCheckpoints,
}

/// Whose a log file is.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    ThisTable,
    ReplacedTable,
    /// It names no table, or cannot be decoded.
    Unknown,
    /// It has left the log since the listing.
    Gone,
}

impl Listing {
    /// Like [`read`](Self::read), with the strays among the `needed` files moved to `strays`.
    pub(crate) async fn read_sifted(
        store: &TableStore,
        from: Version,
        catalog: Option<&CatalogTail>,
        needed: Needed,
    ) -> Result<Self> {
        loop {
            let listing = Self::read(store, from, catalog).await?;
            if listing.retired.is_empty() {
                return Ok(listing);
            }
            let mut sieve = Sieve { store, listing, is_outdated: false };
            sieve.sift(needed).await?;
            // A later stray would make a version that does not exist yet look like a gap.
            if let Needed::Version(Some(version)) = needed
                && !sieve.listing.commits.contains_key(&version)
            {
                sieve.sift(Needed::Version(None)).await?;
            }
            if !sieve.is_outdated {
                return Ok(sieve.listing);
            }
        }
    }
}

/// The keys of the files that a replaced table has left in the log.
pub fn find_strays(store: &TableStore) -> BoxFuture<'_, Result<Vec<String>>> {
    Box::pin(async move {
        let listing = Listing::read_sifted(store, 0, None, Needed::AllCheckpoints).await?;
        let mut strays = listing.strays;
        if let Some(hint) = Hint::read_or_warn(store).await?
            && listing.checkpoints.iter().all(|checkpoint| checkpoint.version != hint.version)
        {
            strays.push(HINT_KEY.to_owned());
        }
        Ok(strays)
    })
}

struct Sieve<'a> {
    store: &'a TableStore,
    listing: Listing,
    /// A listed file has gone, so the log must be listed again.
    is_outdated: bool,
}

impl Sieve<'_> {
    async fn sift(&mut self, needed: Needed) -> Result<()> {
        let (known, last) = match needed {
            Needed::Version(version) => (None, version.unwrap_or(Version::MAX)),
            Needed::After(version) => (Some(version), Version::MAX),
            Needed::AllCheckpoints => (None, Version::MAX),
        };
        let takes_all = matches!(needed, Needed::AllCheckpoints);
        let checkpointed = self.sift_checkpoints(last, takes_all).await?;
        let summed = self.sift_checksums(known, last).await?;
        self.sift_commits(known.max(checkpointed).max(summed), last).await?;
        self.set_aside_compactions();
        Ok(())
    }

    /// Returns the version of the newest sound checkpoint up to `last`.
    async fn sift_checkpoints(&mut self, last: Version, all: bool) -> Result<Option<Version>> {
        let mut newest_sound = None;
        for index in (0..self.listing.checkpoints.len()).rev() {
            let checkpoint = self.listing.checkpoints[index].clone();
            if checkpoint.version > last {
                continue;
            }
            match self.owner_of_checkpoint(&checkpoint).await? {
                Owner::ThisTable if all => newest_sound = newest_sound.or(Some(checkpoint.version)),
                Owner::ThisTable => return Ok(Some(checkpoint.version)),
                Owner::ReplacedTable => {
                    self.listing.checkpoints.remove(index);
                    self.listing.strays.extend(checkpoint.parts.into_iter().map(|part| part.key));
                }
                Owner::Unknown | Owner::Gone => {}
            }
        }
        Ok(newest_sound)
    }

    /// Returns the version of the newest sound checksum after `known` and up to `last`.
    async fn sift_checksums(
        &mut self,
        known: Option<Version>,
        last: Version,
    ) -> Result<Option<Version>> {
        let versions = self.listing.checksums.range(..=last).map(|(version, _)| *version);
        let versions: Vec<_> = versions.filter(|version| Some(*version) > known).rev().collect();
        // The newest is nearly always sound, but all are strays in the middle of a reset.
        let (newest, older) = versions.split_at(versions.len().min(1));
        for versions in [newest].into_iter().chain(older.chunks(FILES_AT_ONCE)) {
            let reads = versions.iter().map(|version| Checksum::read(self.store, *version));
            for (version, checksum) in versions.iter().zip(join_all(reads).await) {
                match self.owner(checksum.map(|found| Some(found?.metadata?.id)))? {
                    Owner::ThisTable => return Ok(Some(*version)),
                    Owner::ReplacedTable => {
                        let file = self.listing.checksums.remove(version);
                        self.listing.strays.extend(file.map(|file| file.key));
                    }
                    Owner::Unknown | Owner::Gone => {}
                }
            }
        }
        Ok(None)
    }

    async fn sift_commits(&mut self, sound: Option<Version>, last: Version) -> Result<()> {
        let commits = self.listing.commits.range(..=last);
        let unchecked = commits.filter(|(version, _)| Some(**version) > sound);
        let unchecked: Vec<_> =
            unchecked.map(|(version, file)| (*version, file.key.clone())).collect();
        for commits in unchecked.chunks(FILES_AT_ONCE) {
            let keys: Vec<_> = commits.iter().map(|(_, key)| key.as_str()).collect();
            for ((version, key), bytes) in commits.iter().zip(self.store.get_many(&keys).await?) {
                let actions: Result<Vec<_>> =
                    bytes.and_then(|bytes| parse_wanted(key, &bytes, Wanted::NoFiles));
                let fenced = actions.iter().flatten().find_map(refusal_of_fence);
                let table_id = actions.map(|actions| table_id_in(&actions).map(str::to_owned));
                match self.owner(table_id)? {
                    Owner::ReplacedTable => {
                        self.listing.fenced = self.listing.fenced.take().or(fenced);
                        self.listing.commits.remove(version);
                        self.listing.strays.push(key.clone());
                    }
                    Owner::Gone => self.is_outdated = true,
                    Owner::ThisTable | Owner::Unknown => {}
                }
            }
        }
        Ok(())
    }

    /// A compaction file names no table, so none is relied on. One that reaches past the newest
    /// version cannot be this table's.
    fn set_aside_compactions(&mut self) {
        let compactions = std::mem::take(&mut self.listing.compactions);
        let latest = self.listing.latest();
        let ahead = compactions.into_iter().filter(|((_, last), _)| Some(*last) > latest);
        self.listing.strays.extend(ahead.map(|(_, file)| file.key));
    }

    async fn owner_of_checkpoint(&self, checkpoint: &Checkpoint) -> Result<Owner> {
        let reader = CheckpointReader::new(self.store, checkpoint.clone());
        let header = reader.header_actions().await;
        self.owner(header.map(|actions| table_id_in(actions).map(str::to_owned)))
    }

    /// Damage is left for the load to deal with. A store that fails leaves the question open.
    fn owner(&self, table_id: Result<Option<String>>) -> Result<Owner> {
        match table_id {
            Ok(Some(id)) if self.listing.retired.contains(&id) => Ok(Owner::ReplacedTable),
            Ok(Some(_)) => Ok(Owner::ThisTable),
            Ok(None) => Ok(Owner::Unknown),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Owner::Gone),
            Err(error) if is_store_failure(&error) => Err(error),
            Err(_) => Ok(Owner::Unknown),
        }
    }
}

fn refusal_of_fence(action: &Action) -> Option<Error> {
    match action {
        Action::Protocol(protocol) => protocol.check_is_no_fence().err(),
        _ => None,
    }
}
