//! Loads a snapshot from the store, and refreshes one by the commits that followed it.

use std::sync::Arc;

use deltaic_protocol::{Feature, Result, Version, bail};
use deltaic_storage::TableStore;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};

use crate::checksum::{Checksum, Totals};
use crate::commit::{Wanted, if_found, pieces_in_flight, read_info, table_id_in};
use crate::damage::{Damage, Detour};
use crate::header::{Header, HeaderFold};
use crate::index::{Index, Run};
use crate::listing::{CatalogTail, Listing};
use crate::name::{checksum_key, commit_key};
use crate::segment::{self, Segment};
use crate::snapshot::{Anchor, Snapshot, SnapshotData};
use crate::strays::Needed;

/// A log of up to this size is parsed for its totals where it has no checksum.
const MAX_COUNTED_BYTES: u64 = 256 << 10;

/// Which version of a table to load.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The version; the newest if `None`.
    pub version: Option<Version>,
    /// The catalog's word on the log's end, without which a catalog-managed table is refused.
    pub catalog_tail: Option<CatalogTail>,
}

impl Snapshot {
    /// Reads a version's header. `NotFound` if there is no table, or no such version.
    pub fn load(store: TableStore, options: LoadOptions) -> BoxFuture<'static, Result<Self>> {
        Box::pin(async move {
            let catalog = options.catalog_tail.map(Arc::new);
            let mut detour = Detour::default();
            loop {
                let found =
                    Segment::find(&store, options.version, catalog.as_deref(), &detour.broken)
                        .await;
                let (segment, listing) = match found {
                    Ok(found) => found,
                    Err(error) => return Err(detour.explain(&store, error).await),
                };
                let index = Index::new(&store, &segment);
                let loader = Loader { store: &store, listing: &listing, catalog: &catalog };
                let snapshot = match loader.load(&segment, index, None).await {
                    Ok(snapshot) => snapshot,
                    Err(damage) => {
                        detour.around(damage)?;
                        continue;
                    }
                };
                detour.warn();
                if options.version.is_none() && lost_its_end(&snapshot, &listing).await? {
                    let lost = snapshot.version() + 1;
                    bail!(
                        Corrupt,
                        "{} is missing, though its checksum {} is there; restore the commit, or \
                     delete the checksum to give it up",
                        commit_key(lost),
                        checksum_key(lost)
                    );
                }
                return Ok(snapshot);
            }
        })
    }

    /// The newest version, reading only what was committed since this one.
    ///
    /// A table that was reset, or whose log was cleaned past this version, is loaded anew.
    pub async fn refresh(&self) -> Result<Self> {
        self.refresh_with(None).await
    }

    /// [`refresh`](Self::refresh), up to the version that a catalog names.
    pub fn refresh_with(&self, catalog_tail: Option<CatalogTail>) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let store = self.store();
            let needed = Needed::After(self.version());
            let listing =
                Listing::read_sifted(store, self.version(), catalog_tail.as_ref(), needed).await?;
            let latest = catalog_tail.as_ref().map(|tail| tail.latest).or(listing.latest());
            if let Some(latest) = latest.filter(|&latest| latest >= self.version())
                && !listing.retired.contains(self.table_id())
                && self.is_anchored_in(&listing).await?
                && let Some(snapshot) = self.extend(&listing, latest, catalog_tail.clone()).await?
            {
                return Ok(snapshot);
            }
            Self::load(store.clone(), LoadOptions { version: None, catalog_tail }).await
        })
    }

    async fn is_anchored_in(&self, listing: &Listing) -> Result<bool> {
        match (&self.0.anchor, listing.commits.get(&self.version())) {
            (Anchor::Listed(ours), Some(found)) if ours.key == found.key => {
                Ok(ours.is_same_object(found))
            }
            _ => self.is_anchored().await,
        }
    }

    /// `None` if a shortcut is broken or a commit missing, which a whole load knows how to handle.
    async fn extend(
        &self,
        listing: &Listing,
        version: Version,
        catalog: Option<CatalogTail>,
    ) -> Result<Option<Self>> {
        let store = self.store();
        let catalog = catalog.map(Arc::new);
        let newest_checkpoint = listing.checkpoints.last().map(|checkpoint| checkpoint.version);
        let (segment, index) = if newest_checkpoint > self.checkpoint_version() {
            let Ok(segment) = Segment::choose(listing, Some(version), &[]) else { return Ok(None) };
            let index = Index::new(store, &segment);
            (segment, index)
        } else if version == self.version() && catalog.is_none() && !self.is_catalog_managed() {
            return Ok(Some(self.with(|state| state.has_strays = !listing.strays.is_empty())));
        } else {
            let Ok(tail) = segment::cover(listing, self.version() + 1, version, &[]) else {
                return Ok(None);
            };
            let index = self.0.index.with_files(store, &tail);
            (Segment { version, checkpoint: None, tail }, index)
        };
        let loader = Loader { store, listing, catalog: &catalog };
        match loader.load(&segment, index, Some(self)).await {
            Ok(snapshot) => Ok(Some(snapshot)),
            Err(Damage { shortcut: Some(_), .. }) => Ok(None),
            Err(damage) => Err(damage.error),
        }
    }
}

/// Whether a checksum of this table proves that a later commit existed.
async fn lost_its_end(snapshot: &Snapshot, listing: &Listing) -> Result<bool> {
    let store = snapshot.store();
    let next = snapshot.version() + 1;
    if !listing.checksums.contains_key(&next) {
        return Ok(false);
    }
    let metadata = Checksum::read_or_warn(store, next).await.and_then(|found| found.metadata);
    // The listing may have passed the commit's name just before a writer made both files.
    Ok(metadata.is_some_and(|metadata| metadata.id == snapshot.table_id())
        && store.head(&commit_key(next)).await?.is_none())
}

struct Loader<'a> {
    store: &'a TableStore,
    listing: &'a Listing,
    catalog: &'a Option<Arc<CatalogTail>>,
}

impl Loader<'_> {
    /// Makes the snapshot that ends with `segment`; `prior` is an earlier one of the same table.
    async fn load(
        &self,
        segment: &Segment,
        index: Index,
        prior: Option<&Snapshot>,
    ) -> Result<Snapshot, Damage> {
        segment::check_not_empty(&segment.tail)?;
        let version = segment.version;
        let header = self.header(segment, &index, prior).await?;

        let checkpoint = segment.checkpoint.as_ref();
        let last_file = segment.tail.last().map(|file| &file.meta);
        let file =
            self.listing.commits.get(&version).or(last_file).or(checkpoint.map(|c| &c.parts[0]));
        let (anchor, file_time_ms) = match (file, prior) {
            (Some(file), _) => (Anchor::Listed(file.clone()), file.modified_ms),
            (None, Some(prior)) => (prior.0.anchor.clone(), prior.0.file_time_ms),
            (None, None) => return Err(segment::missing_commit(version, version).into()),
        };
        let first_commit_ms = self.listing.commits.get(&0).map(|file| file.modified_ms);
        Ok(Snapshot(Arc::new(SnapshotData {
            store: self.store.clone(),
            version,
            file_time_ms,
            header,
            index,
            anchor,
            catalog: self.catalog.clone(),
            retired: self.listing.retired.clone(),
            has_strays: !self.listing.strays.is_empty(),
            clean_before_ms: prior.and_then(|prior| prior.0.clean_before_ms).or(first_commit_ms),
        })))
    }

    /// Starts from the newest whole header at hand, and applies the commits after it.
    async fn header(
        &self,
        segment: &Segment,
        index: &Index,
        prior: Option<&Snapshot>,
    ) -> Result<Header, Damage> {
        let version = segment.version;
        let checkpointed = segment.checkpoint.as_ref().map(|checkpoint| checkpoint.version);
        let prior = prior.filter(|prior| checkpointed.is_none_or(|at| at <= prior.version()));
        let oldest_useful = prior.map(|prior| prior.version() + 1).or(checkpointed).unwrap_or(0);
        let checksum = self.newest_checksum(oldest_useful, version).await;

        let (mut fold, next) = if let Some((at, checksum)) = &checksum
            && let Some(fold) = HeaderFold::from_checksum(checksum)
        {
            (fold, at + 1)
        } else if let Some(prior) = prior {
            (HeaderFold::from_header(prior.header()), prior.version() + 1)
        } else if let Some(reader) = index.checkpoint() {
            let header = reader.header_or_damage().await?;
            if table_id_in(header).is_some_and(|id| self.listing.retired.contains(id)) {
                return Err(reader.disown());
            }
            let mut fold = HeaderFold::default();
            fold.apply(&header.iter().cloned().collect());
            (fold, reader.checkpoint().version + 1)
        } else {
            let bytes = segment.tail.iter().map(|file| file.meta.size).fold(0, u64::saturating_add);
            let mut fold = HeaderFold::default();
            fold.totals = (bytes <= MAX_COUNTED_BYTES).then(Totals::default);
            (fold, 0)
        };
        self.fold_tail(&mut fold, index.runs_from(next), next).await?;
        if let Some((at, checksum)) = checksum
            && at == version
        {
            fold.totals = Some(checksum.totals());
        }
        let mut header = fold.finish(version)?;
        self.check_catalog(&header)?;
        self.complete_timestamp(&mut header, version).await?;
        Ok(header)
    }

    async fn newest_checksum(&self, first: Version, last: Version) -> Option<(Version, Checksum)> {
        let (&version, _) = self.listing.checksums.range(..=last).next_back()?;
        if version < first {
            return None;
        }
        let checksum = Checksum::read_or_warn(self.store, version).await?;
        let table_id = checksum.metadata.as_ref().map(|metadata| metadata.id.as_str());
        if table_id.is_some_and(|id| self.listing.retired.contains(id)) {
            return None;
        }
        Some((version, checksum))
    }

    async fn fold_tail(
        &self,
        fold: &mut HeaderFold,
        runs: Vec<Arc<Run>>,
        next: Version,
    ) -> Result<(), Damage> {
        // A large commit is not worth parsing for its totals.
        if runs.iter().any(|run| run.is_of_large_commit()) {
            fold.totals = None;
        }
        let wanted = if fold.totals.is_some() { Wanted::All } else { Wanted::NoFiles };
        let store = self.store.clone();
        let read = move |run: Arc<Run>| run.actions_from(store.clone(), next, wanted);
        let mut runs = stream::iter(runs).map(read).buffered(pieces_in_flight(self.store));
        while let Some(files) = runs.next().await {
            files?.iter().for_each(|actions| fold.apply(actions));
        }
        Ok(())
    }

    fn check_catalog(&self, header: &Header) -> Result<()> {
        if header.config.supports(Feature::CatalogManaged) && self.catalog.is_none() {
            bail!(
                Unsupported,
                "the table has the feature catalogManaged, so only its catalog knows its newest \
                 commits: open it by name (uc://catalog.schema.table), not by path"
            );
        }
        Ok(())
    }

    /// Checkpoints and compaction files hold no `commitInfo`, so the commit itself must be read.
    async fn complete_timestamp(&self, header: &mut Header, version: Version) -> Result<()> {
        if header.in_commit_timestamp.is_none()
            && header.config.is_active(Feature::InCommitTimestamp)
            && let Some(file) = self.listing.commits.get(&version)
            && let Some(info) = if_found(read_info(self.store, file).await)?
        {
            header.in_commit_timestamp = info.and_then(|info| info.in_commit_timestamp());
        }
        Ok(())
    }
}
