//! A table's state, kept in the plainest way.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use deltaic_log::Totals;
use deltaic_protocol::{Action, Add, FileKey, Metadata, Protocol, TableConfig, Version};

#[derive(Default)]
pub(super) struct State {
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    /// `None` while protocol and metadata are missing, malformed or beyond us.
    pub config: Option<Arc<TableConfig>>,
    pub txns: BTreeMap<String, i64>,
    pub domains: BTreeMap<String, String>,
    /// By path, of which a sound table has one file.
    files: HashMap<String, Vec<File>>,
    pub totals: Totals,
    pub in_commit_timestamp: Option<i64>,
}

/// As much of an add as is needed to compare it, since a table may have millions.
pub(super) struct File {
    pub vector: Option<String>,
    pub added_in: Version,
    size: u64,
    /// A hash of partition values, row ids and the vector's size.
    details: u64,
    rows: Option<u64>,
}

impl File {
    fn new(add: &Add, vector: Option<String>, added_in: Version) -> Self {
        let mut details = DefaultHasher::new();
        // The empty string is one way to spell null.
        let values = add.partition_values.iter();
        values
            .filter(|(_, v)| v.as_ref().is_some_and(|v| !v.is_empty()))
            .for_each(|pair| pair.hash(&mut details));
        (add.base_row_id, add.default_row_commit_version, add.deleted_records()).hash(&mut details);
        Self {
            vector,
            added_in,
            size: add.size,
            details: details.finish(),
            rows: add.num_records(),
        }
    }

    /// Statistics may be left out of a checkpoint, but not changed.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.size, self.details) == (other.size, other.details)
            && self.rows.zip(other.rows).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl State {
    pub fn apply(&mut self, version: Version, action: &Action) {
        match action {
            Action::Protocol(protocol) => self.protocol = Some(protocol.clone()),
            Action::Metadata(metadata) => self.metadata = Some(metadata.clone()),
            Action::Txn(txn) => drop(self.txns.insert(txn.app_id.clone(), txn.version)),
            Action::DomainMetadata(domain) if domain.removed => {
                drop(self.domains.remove(&domain.domain))
            }
            Action::DomainMetadata(domain) => {
                self.domains.insert(domain.domain.clone(), domain.configuration.clone());
            }
            Action::Add(add) => {
                let key = add.key();
                self.remove(&key);
                self.totals.count(add.size);
                let file = File::new(add, key.deletion_vector, version);
                self.files.entry(key.path).or_insert_with(|| Vec::with_capacity(1)).push(file);
            }
            Action::Remove(remove) => self.remove(&remove.key()),
            _ => {}
        }
    }

    fn remove(&mut self, key: &FileKey) {
        let Some(files) = self.files.get_mut(&key.path) else { return };
        for file in files.extract_if(.., |file| file.vector == key.deletion_vector) {
            self.totals.files -= 1;
            self.totals.bytes = self.totals.bytes.saturating_sub(file.size);
        }
        if files.is_empty() {
            self.files.remove(&key.path);
        }
    }

    /// The live files with this canonical path.
    pub fn at_path(&self, path: &str) -> &[File] {
        self.files.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, path: &str, vector: &Option<String>) -> Option<&File> {
        self.at_path(path).iter().find(|file| file.vector == *vector)
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.files.iter().flat_map(|(path, files)| files.iter().map(move |file| (&**path, file)))
    }

    /// Whether old transactions may have been dropped.
    pub fn txns_expire(&self) -> bool {
        let retention =
            self.config.as_ref().map(|config| config.properties().transaction_retention());
        !matches!(retention, Some(Ok(None)))
    }
}
