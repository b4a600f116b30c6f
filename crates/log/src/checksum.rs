//! Version checksum files, which hold a whole header and the totals to check a replay against.

use std::fmt;
use std::ops::RangeInclusive;

use deltaic_protocol::{
    Action, Actions, DomainMetadata, Error, Metadata, Protocol, Result, ResultExt, Schema, Txn,
    Version, bail, err,
};
use deltaic_storage::TableStore;
use serde::{Deserialize, Serialize};

use crate::commit::{find_info, if_found, read_commit};
use crate::name::{checksum_key, commit_key};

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
        if is_ours || !names_files { self.assuming_no_repeats(actions) } else { None }
    }

    fn assuming_no_repeats(self, actions: &Actions) -> Option<Self> {
        let counts = actions.counts();
        // An add with no new rows, and no remove that they come from, is of a file that is live already.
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

/// After a replay has disagreed with its checksum, looks among `versions` for the commit that does
/// not lead from the checksum before it to its own.
pub(crate) async fn find_contradiction(
    store: &TableStore,
    versions: RangeInclusive<Version>,
) -> Option<Error> {
    let stated = async |version| Some(Checksum::read(store, version).await.ok()??.totals());
    let mut after = stated(*versions.end()).await;
    for version in versions.rev().take(MAX_SEARCHED_COMMITS) {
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
