//! Version checksum files, which hold a whole header and the totals to check a replay against.

use std::fmt;

use bytes::Bytes;
use deltaic_protocol::{
    Action, Actions, DomainMetadata, Error, ErrorKind, Metadata, Protocol, Result, ResultExt,
    Schema, Txn, Version, bail, err,
};
use deltaic_storage::TableStore;
use serde::{Deserialize, Serialize};

use crate::commit::{find_info, if_found, read_commit};
use crate::name::{checksum_key, commit_key};
use crate::snapshot::Snapshot;

/// A checksum lists application ids only up to this many, so that its size stays bounded.
const MAX_LISTED_TXNS: usize = 1000;

/// How far back the commit that contradicts its checksum is looked for.
const MAX_SEARCHED_COMMITS: usize = 1000;

/// How the `engineInfo` of our commits begins.
const OUR_ENGINE: &str = "deltaic";

pub(crate) const WAY_OUT: &str =
    "restore the damaged file, or delete the checksums if the commits are known to be right";

/// How many live files a version has, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The number of live files.
    pub files: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

impl Totals {
    /// The totals after a commit, if its actions alone determine them.
    ///
    /// Any writer may add a file that is live already, which its commit does not show. We do not.
    pub(crate) fn after(self, actions: &Actions) -> Option<Self> {
        let engine = find_info(&actions.header).and_then(|info| info.get("engineInfo")?.as_str());
        let names_files = actions.counts().added + actions.counts().removed > 0;
        let is_ours = engine.is_some_and(|engine| engine.starts_with(OUR_ENGINE));
        (is_ours || !names_files).then(|| self.assuming_no_repeats(actions))?
    }

    fn assuming_no_repeats(self, actions: &Actions) -> Option<Self> {
        let counts = actions.counts();
        // Rows that moved from nowhere are those of a live file, added again with new details.
        let adds_again = counts.adding_rows < counts.added && counts.removed == 0;
        if adds_again || counts.removed_without_size > 0 {
            return None;
        }
        Some(Self {
            files: self.files.checked_add(counts.added)?.checked_sub(counts.removed)?,
            bytes: self.bytes.checked_add(counts.added_bytes)?.checked_sub(counts.removed_bytes)?,
        })
    }

    /// Counts one more file.
    pub fn count(&mut self, size: u64) {
        self.merge(Self { files: 1, bytes: size });
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} files of {} bytes", self.files, self.bytes)
    }
}

/// The content of `<version>.crc`. Old writers gave only the counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checksum {
    /// The id of the transaction that made the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn_id: Option<String>,
    /// The sum of the live files' sizes.
    pub table_size_bytes: u64,
    /// The number of live files.
    pub num_files: u64,
    /// Always 1.
    pub num_metadata: u64,
    /// Always 1.
    pub num_protocol: u64,
    /// The version's in-commit timestamp, where they are enabled.
    #[serde(rename = "inCommitTimestampOpt", skip_serializing_if = "Option::is_none")]
    pub in_commit_timestamp: Option<i64>,
    /// Every application's newest transaction, if they are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_transactions: Option<Vec<Txn>>,
    /// Every live domain, if they are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_metadata: Option<Vec<DomainMetadata>>,
    /// The table's metadata.
    pub metadata: Option<Metadata>,
    /// The table's protocol.
    pub protocol: Option<Protocol>,
}

impl Checksum {
    /// Reads the checksum of `version`, if there is one.
    pub async fn read(store: &TableStore, version: Version) -> Result<Option<Self>> {
        let key = checksum_key(version);
        let Some(bytes) = if_found(store.get(&key).await)? else { return Ok(None) };
        Action::check_size(&bytes).context(|| &key)?;
        match serde_json::from_slice(&bytes) {
            Ok(checksum) => Ok(Some(checksum)),
            Err(cause) => bail!(Corrupt, "{key} is not a version checksum: {cause}"),
        }
    }

    /// A checksum that cannot be read says nothing against the log, which can do without it.
    pub(crate) async fn read_or_warn(store: &TableStore, version: Version) -> Option<Self> {
        Self::read(store, version).await.unwrap_or_else(|error| {
            tracing::warn!("{error}; reading the log without it");
            None
        })
    }

    /// Whether it is the checksum of `snapshot`, whose commit has `txn_id`.
    fn describes(&self, snapshot: &Snapshot, txn_id: Option<&str>) -> bool {
        if self.txn_id.is_some() {
            return self.txn_id.as_deref() == txn_id;
        }
        let config = snapshot.config();
        snapshot.totals() == Some(self.totals())
            && self.metadata.as_ref().is_some_and(|found| same_metadata(found, config.metadata()))
            && self.protocol.as_ref().is_some_and(|found| same_protocol(found, config.protocol()))
    }

    /// The counts that it states.
    pub fn totals(&self) -> Totals {
        Totals { files: self.num_files, bytes: self.table_size_bytes }
    }
}

/// Whether two metadata actions say the same, however their schemas are spaced.
pub fn same_metadata(a: &Metadata, b: &Metadata) -> bool {
    let schema = |m: &Metadata| Schema::parse(&m.schema_string).ok();
    (&a.id, &a.partition_columns, &a.configuration)
        == (&b.id, &b.partition_columns, &b.configuration)
        && (a.schema_string == b.schema_string || schema(a) == schema(b))
}

/// Whether two protocol actions say the same, whatever the order of their features.
pub fn same_protocol(a: &Protocol, b: &Protocol) -> bool {
    let demands = |p: &Protocol| (p.min_reader_version, p.min_writer_version, p.feature_names());
    demands(a) == demands(b)
}

/// Stores the checksum of the version that we just committed, if its totals are known.
///
/// One that a reader has stored meanwhile stays. A file that tells of another state has outlived
/// some other commit of this number, and is removed.
pub(crate) async fn write_checksum(snapshot: &Snapshot, txn_id: Option<&str>) -> Result<()> {
    let Some(bytes) = encode(snapshot, txn_id)? else { return Ok(()) };
    let (store, key) = (snapshot.store(), checksum_key(snapshot.version()));
    if store.put_hint_if_absent(&key, bytes.clone()).await? {
        return Ok(());
    }
    match Checksum::read(store, snapshot.version()).await {
        Ok(Some(found)) if found.describes(snapshot, txn_id) => return Ok(()),
        Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
        _ => store.delete([key.clone()]).await?,
    }
    store.put_hint_if_absent(&key, bytes).await.map(drop)
}

/// Stores the checksum of a version whose files were just counted, so that later ones can follow.
pub(crate) async fn write_missing_checksum(snapshot: &Snapshot) {
    let write = async {
        let Some(bytes) = encode(snapshot, None)? else { return Ok(false) };
        snapshot.store().put_if_absent(&checksum_key(snapshot.version()), bytes).await
    };
    if let Err(error) = write.await {
        tracing::warn!("version {} has no checksum: {error}", snapshot.version());
    }
}

fn encode(snapshot: &Snapshot, txn_id: Option<&str>) -> Result<Option<Bytes>> {
    let (header, config) = (snapshot.header(), snapshot.config());
    let Some(totals) = header.totals else { return Ok(None) };
    // Which ids have expired depends on when one asks, so no list could be checked later.
    let list_txns = header.txns.len() <= MAX_LISTED_TXNS
        && matches!(config.properties().transaction_retention(), Ok(None));
    let checksum = Checksum {
        txn_id: txn_id.map(str::to_owned),
        table_size_bytes: totals.bytes,
        num_files: totals.files,
        num_metadata: 1,
        num_protocol: 1,
        in_commit_timestamp: header.in_commit_timestamp,
        set_transactions: list_txns.then(|| header.txns.values().cloned().collect()),
        domain_metadata: Some(header.domains.values().cloned().collect()),
        metadata: Some(config.metadata().clone()),
        protocol: Some(config.protocol().clone()),
    };
    let mut bytes = serde_json::to_vec(&checksum).map_err(|cause| err!(Internal, "{cause}"))?;
    bytes.push(b'\n');
    // Actions that each fit on a line may together be too large to be read back.
    Ok(Action::check_size(&bytes).is_ok().then(|| bytes.into()))
}

/// After a replay has disagreed with its checksum, looks for the commit from `first` on that does
/// not lead from the checksum before it to its own.
pub(crate) async fn find_contradiction(snapshot: &Snapshot, first: Version) -> Option<Error> {
    let store = snapshot.store();
    let stated = async |version| Some(Checksum::read(store, version).await.ok()??.totals());
    let mut after = stated(snapshot.version()).await;
    for version in (first..=snapshot.version()).rev().take(MAX_SEARCHED_COMMITS) {
        let before = if version == 0 { Some(Totals::default()) } else { stated(version - 1).await };
        if let (Some(before), Some(after)) = (before, after)
            && let Ok(Some(commit)) = read_commit(store, version).await
            && let Some(found) = before.assuming_no_repeats(&commit.actions)
            && found != after
        {
            return Some(err!(
                Corrupt,
                "{} contradicts its checksum {}: it leaves {found}, not {after}; {WAY_OUT}",
                commit_key(version),
                checksum_key(version)
            ));
        }
        after = before;
    }
    None
}
