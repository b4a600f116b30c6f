//! A table's state, kept in the plainest way.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use deltaic_log::Totals;
use deltaic_protocol::{Action, Add, FileId, FileKey, Metadata, Protocol, TableConfig, Version};

#[derive(Default)]
pub(super) struct TableState {
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    /// `None` while protocol and metadata are missing, malformed or beyond us.
    pub config: Option<Arc<TableConfig>>,
    pub txns: BTreeMap<String, i64>,
    pub domains: BTreeMap<String, String>,
    files: BTreeMap<HashedKey, LiveFile>,
    pub totals: Totals,
    pub in_commit_timestamp: Option<i64>,
}

/// Stands for a file's key. The files of one path sort together; a sound table has one live.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HashedKey {
    path: FileId,
    deletion_vector: u64,
}

impl HashedKey {
    /// Tells it from the other keys of one table, in a third of the room.
    pub fn digest(self) -> u64 {
        let mut digest = DefaultHasher::new();
        self.hash(&mut digest);
        digest.finish()
    }
}

impl From<FileKey> for HashedKey {
    fn from(key: FileKey) -> Self {
        let mut deletion_vector = DefaultHasher::new();
        key.deletion_vector.hash(&mut deletion_vector);
        Self { path: FileId::of_text(&key.path), deletion_vector: deletion_vector.finish() }
    }
}

/// As much of an add as is needed to compare it, since a table may have millions.
pub(super) struct LiveFile {
    pub added_in: Version,
    size: u64,
    /// A hash of partition values, row ids and the vector's size.
    details: u64,
    rows: Option<u64>,
}

impl LiveFile {
    pub fn new(add: &Add, added_in: Version) -> Self {
        let mut details = DefaultHasher::new();
        // The empty string is one way to spell null.
        for pair @ (_, value) in &add.partition_values {
            if value.as_ref().is_some_and(|value| !value.is_empty()) {
                pair.hash(&mut details);
            }
        }
        (add.base_row_id, add.default_row_commit_version, add.deleted_records()).hash(&mut details);
        Self { added_in, size: add.size, details: details.finish(), rows: add.num_records() }
    }

    /// Statistics may be left out of a checkpoint, but not changed.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.size, self.details) == (other.size, other.details)
            && self.rows.zip(other.rows).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl TableState {
    pub fn apply(&mut self, version: Version, action: &Action) {
        match action {
            Action::Protocol(protocol) => self.protocol = Some(protocol.clone()),
            Action::Metadata(metadata) => self.metadata = Some(metadata.clone()),
            Action::Txn(txn) => drop(self.txns.insert(txn.app_id.clone(), txn.version)),
            Action::DomainMetadata(domain) if domain.removed => {
                self.domains.remove(&domain.domain);
            }
            Action::DomainMetadata(domain) => {
                self.domains.insert(domain.domain.clone(), domain.configuration.clone());
            }
            Action::Add(add) => {
                let key = add.key().into();
                self.remove(key);
                self.totals.count(add.size);
                self.files.insert(key, LiveFile::new(add, version));
            }
            Action::Remove(remove) => self.remove(remove.key().into()),
            _ => {}
        }
    }

    fn remove(&mut self, key: HashedKey) {
        if let Some(file) = self.files.remove(&key) {
            self.totals.files -= 1;
            self.totals.bytes = self.totals.bytes.saturating_sub(file.size);
        }
    }

    /// How many live files have this canonical path.
    pub fn count_at(&self, path: &str) -> usize {
        let path = FileId::of_text(path);
        let from_path = self.files.range(HashedKey { path, deletion_vector: 0 }..);
        from_path.take_while(|(key, _)| key.path == path).count()
    }

    pub fn find(&self, add: &Add) -> Option<&LiveFile> {
        self.files.get(&add.key().into())
    }

    pub fn files(&self) -> &BTreeMap<HashedKey, LiveFile> {
        &self.files
    }

    /// Whether old transactions may have been dropped.
    pub fn txns_expire(&self) -> bool {
        let retention =
            self.config.as_ref().map(|config| config.properties().transaction_retention());
        !matches!(retention, Some(Ok(None)))
    }
}
