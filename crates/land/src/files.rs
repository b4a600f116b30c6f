//! The files that were stored for a change, and the one place that deletes them.

use std::collections::{BTreeMap, BTreeSet};

use deltaic_protocol::{Action, Actions, Add, Cdc, LogPath, Resolved};
use deltaic_storage::TableStore;

use crate::state_name::state_file_named_by;

/// Stands for the time of files that may be of any age.
pub(crate) const UNKNOWN_TIME: i64 = i64::MIN;

/// Files that no version names yet: data files, deletion vectors, change files and writer state.
#[derive(Clone, Debug, Default)]
pub struct NewFiles {
    keys: BTreeMap<String, Holder>,
    /// None of them was stored before this time.
    pub(crate) since_ms: Option<i64>,
    /// The time of the oldest that the current transaction names, once they have been looked at.
    pub(crate) seen_since_ms: Option<i64>,
    /// When vacuum may take the old files that the change brings back.
    pub(crate) borrowed_until_ms: Option<i64>,
}

/// Who can commit a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holder {
    /// Only this landing, which therefore deletes the file if it does not.
    ThisLanding,
    /// Anyone with a copy of the plan or the prepared epoch, now or later. Only vacuum deletes it.
    AnyCopy,
}

impl NewFiles {
    /// No files yet. Those that are added were stored after `since_ms`.
    pub fn stored_since(since_ms: i64) -> Self {
        Self { since_ms: Some(since_ms), ..Self::default() }
    }

    /// Notes data files that were just written. Of one with a deletion vector, only that is new.
    pub fn add_data<'a>(&mut self, files: impl IntoIterator<Item = &'a Add>) {
        self.add_keys(files.into_iter().filter_map(new_part_of));
    }

    /// Notes change files that were just written.
    pub fn add_changes<'a>(&mut self, files: impl IntoIterator<Item = &'a Cdc>) {
        self.add_keys(files.into_iter().filter_map(|file| key_of(&file.path)));
    }

    /// Notes files by their keys.
    pub fn add_keys(&mut self, keys: impl IntoIterator<Item = String>) {
        for key in keys {
            self.keys.entry(key).or_insert(Holder::ThisLanding);
        }
    }

    /// The same files, for a change that has been out of this process's hands: others may commit
    /// them too, and they may be of any age.
    pub fn shared(mut self) -> Self {
        self.keys.values_mut().for_each(|holder| *holder = Holder::AnyCopy);
        Self { since_ms: Some(UNKNOWN_TIME), ..self }
    }

    /// Says that the change names removed files, and must be sent before vacuum may take them.
    pub fn borrow_until(&mut self, time_ms: Option<i64>) {
        self.borrowed_until_ms = time_ms;
    }

    /// The keys of all of them.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.keys().map(String::as_str)
    }

    /// Deletes them. It must be certain that no commit names them.
    pub async fn discard(mut self, store: &TableStore) {
        self.discard_unless_named(store, &Actions::default()).await;
    }

    /// Deletes and forgets this landing's own files that `actions` do not name.
    ///
    /// A file that stays does no harm, and vacuum finds it. So a failure is only a warning.
    pub(crate) async fn discard_unless_named(&mut self, store: &TableStore, actions: &Actions) {
        self.seen_since_ms = None;
        let named = self.named_by(actions);
        let is_unused = |key: &String, holder: &mut Holder| {
            *holder == Holder::ThisLanding && !named.contains(key)
        };
        let unused: Vec<_> = self.keys.extract_if(.., is_unused).map(|(key, _)| key).collect();
        if let Err(error) = store.delete(unused).await {
            tracing::warn!("files that no version needs stay until the next vacuum: {error}");
        }
    }

    /// The keys of those that `actions` name.
    pub(crate) fn named_by(&self, actions: &Actions) -> BTreeSet<String> {
        if self.keys.is_empty() {
            return BTreeSet::new();
        }
        let keys = actions.without_removes().flat_map(|action| keys_of(&action));
        keys.filter(|key| self.keys.contains_key(key)).collect()
    }
}

/// The keys of the files inside the table that an action brings into it.
pub(crate) fn keys_of(action: &Action) -> impl Iterator<Item = String> + use<> {
    let keys = match action {
        Action::Add(add) => [key_of(&add.path), vector_key_of(add)],
        Action::Cdc(cdc) => [key_of(&cdc.path), None],
        Action::Txn(txn) => [state_file_named_by(txn), None],
        _ => [None, None],
    };
    keys.into_iter().flatten()
}

fn new_part_of(file: &Add) -> Option<String> {
    match file.deletion_vector {
        Some(_) => vector_key_of(file),
        None => key_of(&file.path),
    }
}

pub(crate) fn vector_key_of(file: &Add) -> Option<String> {
    key_of(&file.deletion_vector.as_ref()?.path().ok()??)
}

pub(crate) fn key_of(path: &LogPath) -> Option<String> {
    match path.resolve() {
        Ok(Resolved::Relative(key)) => Some(key),
        Ok(Resolved::Absolute(_)) | Err(_) => None,
    }
}
