//! Makes one table what another is at some version.
//!
//! A deep clone has copies of the files, and a shallow one names the source's. Either has the
//! source's schema, properties, domains and writers' positions, and a history of its own. A later
//! clone of the same source commits only the difference.

mod copies;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, ReadSet, TableLog, Transaction, first_missing,
    live_state_files,
};
use deltaic_log::{PURGE_FENCE, Snapshot};
use deltaic_protocol::{
    Actions, Add, DeletionVector, DomainMetadata, Feature, LogPath, Result, TableConfig, Txn, bail,
    domains, keys, remedy,
};
use deltaic_storage::{Resources, TableStore};
use futures::TryStreamExt;

use self::copies::Copies;

const OPERATION: &str = "CLONE";
const MARK_PREFIX: &str = "deltaic#clone#";

/// How to clone.
#[derive(Clone, Copy, Debug, Default)]
pub struct CloneOptions {
    /// Name the source's files, and copy none.
    pub shallow: bool,
    /// Also replace the rows that were written to an earlier clone.
    pub force: bool,
}

/// What a clone changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cloned {
    /// The data files that joined the target.
    pub files_added: u64,
    /// Those that left it.
    pub files_removed: u64,
    /// The files of all kinds that were copied.
    pub files_copied: u64,
    /// Their size.
    pub bytes_copied: u64,
}

/// Clones `source` to `target`, which must be missing or an earlier clone of the same table.
pub async fn clone(
    source: &Snapshot,
    target: &TableLog,
    options: CloneOptions,
    landing: Landing,
) -> Result<(Outcome, Cloned)> {
    source.config().check_writable()?;
    let mut cloning = Cloning { source, store: target.store(), options, cloned: Cloned::default() };
    let outcome = landing.run(target, &mut cloning).await?;
    copies::release(source, target.store()).await;
    Ok((outcome, cloning.cloned))
}

struct Cloning<'a> {
    source: &'a Snapshot,
    store: &'a TableStore,
    options: CloneOptions,
    cloned: Cloned,
}

#[async_trait]
impl Operation for Cloning<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, new: &mut NewFiles) -> Result<Transaction> {
        if let Some(base) = base {
            self.check_may_replace(base).await?;
        }
        let mut transaction = Transaction::new(OPERATION);
        transaction.reads = ReadSet::whole_table();
        let mut copies = Copies::new(self.source, self.store, base).await?;
        let state_files = live_state_files(self.source).await?;
        if !self.options.shallow || !state_files.is_empty() {
            copies.look_at_target().await?;
        }
        self.change_files(base, &mut copies, &mut transaction).await?;
        self.change_header(base, &mut transaction)?;
        if !transaction.actions.is_empty() {
            for key in state_files {
                copies.want(&LogPath::from_relative(&key), None)?;
            }
        }
        let copied = copies.make(new).await?;
        self.cloned.files_copied += copied.len() as u64;
        self.cloned.bytes_copied += copied.iter().sum::<u64>();
        if transaction.actions.is_empty() {
            return Ok(transaction);
        }

        let version = base.map_or(0, |base| base.version() + 1);
        transaction.actions.push(Txn::lasting(self.mark(), version.cast_signed()));
        self.describe(&mut transaction);
        Ok(transaction)
    }

    fn adopts_files(&self) -> bool {
        true
    }
}

impl Cloning<'_> {
    /// The application id whose version is the target's after the last clone of this source.
    fn mark(&self) -> String {
        format!("{MARK_PREFIX}{}", self.source.table_id())
    }

    async fn check_may_replace(&self, target: &Snapshot) -> Result<()> {
        let store = self.store;
        let source = self.source.store();
        target.config().check_writable()?;
        let Some(last_clone) = target.txn(&self.mark()) else {
            bail!(
                AlreadyExists,
                "{store} is another table, not a clone of {source}; choose another location"
            );
        };
        let since = last_clone.version.cast_unsigned().wrapping_add(1)..=target.version();
        if self.options.force || since.is_empty() {
            return Ok(());
        }
        let mut commits = target.commits(since);
        while let Some(commit) = commits.try_next().await? {
            let is_clone = commit.actions.header.contains(&last_clone.clone().into());
            if commit.actions.counts().changes_rows() && !is_clone {
                bail!(
                    InvalidInput,
                    "version {} of {store} changed its rows after it was cloned, and a new clone \
                     would undo that; choose another location, or pass {}",
                    commit.version,
                    remedy!(force(true))
                );
            }
        }
        Ok(())
    }

    async fn change_files(
        &mut self,
        base: Option<&Snapshot>,
        copies: &mut Copies<'_>,
        transaction: &mut Transaction,
    ) -> Result<()> {
        let mut leaving = HashMap::new();
        if let Some(base) = base {
            let mut files = base.each_file();
            while let Some(file) = files.try_next().await? {
                copies.note_live(&file)?;
                leaving.insert(file.id(), details_of(&file));
            }
        }
        let mut joining = Actions::default();
        let mut files = self.source.each_file();
        while let Some(file) = files.try_next().await? {
            let file = if self.options.shallow {
                by_url(self.source.store(), file)?
            } else {
                copies.of(file)?
            };
            let live = leaving.remove(&file.id());
            if live == Some(details_of(&file)) {
                continue;
            }
            if self.options.shallow && joining.is_empty() {
                self.check_can_reach(&file).await?;
            }
            let data_change = live.is_none();
            joining.push(Add { data_change, default_row_commit_version: None, ..file });
        }
        self.cloned.files_added = joining.counts().added;
        self.cloned.files_removed = leaving.len() as u64;

        if let Some(base) = base
            && !leaving.is_empty()
        {
            let now_ms = self.store.context().now_ms();
            let mut batches = base.files(None);
            while let Some(files) = batches.try_next().await? {
                let files = files.iter().filter(|file| leaving.contains_key(&file.id()));
                transaction.actions.extend(files.map(|file| file.to_remove(now_ms, true)));
            }
        }
        transaction.actions.append(joining);
        Ok(())
    }

    async fn check_can_reach(&self, file: &Add) -> Result<()> {
        if let Some(path) = first_missing(self.store, vec![file.path.clone()]).await? {
            bail!(NotFound, "{path} cannot be found from {}; make a deep clone", self.store);
        }
        Ok(())
    }

    fn change_header(&self, base: Option<&Snapshot>, transaction: &mut Transaction) -> Result<()> {
        transaction.set_config(base.map(|base| &**base.config()), &self.config(base)?);
        let source = self.source;
        let is_new = |txn: &&Txn| base.is_none_or(|base| base.txn(&txn.app_id) != Some(txn));
        let is_of_a_writer =
            |txn: &&Txn| txn.app_id != PURGE_FENCE && !txn.app_id.starts_with(MARK_PREFIX);
        let txns = source.txns().filter(is_of_a_writer).filter(is_new);
        transaction.actions.extend(txns.cloned());

        let is_new = |domain: &&DomainMetadata| {
            base.is_none_or(|base| base.domain(&domain.domain) != Some(domain))
        };
        transaction.actions.extend(source.domains().filter(is_new).cloned());
        for domain in base.into_iter().flat_map(Snapshot::domains) {
            if source.domain(&domain.domain).is_none() && domain.domain != domains::ROW_TRACKING {
                transaction.actions.push(DomainMetadata { removed: true, ..domain.clone() });
            }
        }
        Ok(())
    }

    /// The source's, but for what belongs to one log. The protocol of an earlier clone only grows.
    fn config(&self, base: Option<&Snapshot>) -> Result<TableConfig> {
        let source = self.source.config();
        let own = base.map(Snapshot::config);
        let mut protocol = source.protocol().clone();
        for feature in [Feature::CatalogManaged, Feature::CheckpointProtection] {
            if protocol.supports(feature) {
                protocol.remove_feature(feature);
            }
        }
        let context = self.store.context();
        let mut metadata = source.metadata().clone();
        metadata.id = context.random_uuid().to_string();
        metadata.created_time = Some(context.now_ms());
        metadata.name = None;
        if let Some(own) = own {
            let features = Feature::TABLE.iter().map(|info| info.feature);
            let wanted: Vec<_> = features.filter(|feature| protocol.supports(*feature)).collect();
            protocol = own.protocol().clone();
            wanted.into_iter().for_each(|feature| protocol.add_feature(feature));
            metadata.id.clone_from(&own.metadata().id);
            metadata.created_time = own.metadata().created_time;
        }
        for key in [
            keys::CHECKPOINT_PROTECTION_VERSION,
            keys::IN_COMMIT_TIMESTAMP_SINCE_TIME,
            keys::IN_COMMIT_TIMESTAMP_SINCE_VERSION,
        ] {
            match own.and_then(|own| own.properties().get(key)) {
                Some(value) => metadata.configuration.insert(key.into(), value.into()),
                None => metadata.configuration.remove(key),
            };
        }
        TableConfig::new(protocol, metadata)
    }

    fn describe(&self, transaction: &mut Transaction) {
        let Cloned { files_removed, files_copied, bytes_copied, .. } = self.cloned;
        transaction.parameters.extend([
            ("source".to_owned(), self.source.store().to_string()),
            ("sourceVersion".to_owned(), self.source.version().to_string()),
            ("isShallow".to_owned(), self.options.shallow.to_string()),
        ]);
        transaction.metrics.extend([
            ("numRemovedFiles".to_owned(), files_removed),
            ("numCopiedFiles".to_owned(), files_copied),
            ("copiedFilesSize".to_owned(), bytes_copied),
        ]);
    }
}

/// A hash of what a clone must add a file again for.
fn details_of(file: &Add) -> u64 {
    let mut details = DefaultHasher::new();
    (file.base_row_id, &file.partition_values).hash(&mut details);
    details.finish()
}

/// The file as another table names it.
fn by_url(store: &TableStore, mut file: Add) -> Result<Add> {
    file.path = store.absolute(&file.path)?;
    if let Some(vector) = &mut file.deletion_vector
        && let Some(path) = vector.path()?
    {
        *vector = DeletionVector::absolute(&store.absolute(&path)?, vector);
    }
    Ok(file)
}
