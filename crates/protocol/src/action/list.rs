//! The actions of one commit, in little memory however many files they name.
//!
//! Parsed, a file's action takes about a kilobyte. So all but the last few thousand are held as
//! compressed lines of JSON, a twentieth of that, and are parsed again whenever they are looked at.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::Action;
use crate::Result;

const FILES_PER_PACK: usize = 4096;
const COMPRESSION_LEVEL: i32 = 1;

/// Actions in the order of a commit file: the header, and then those that name files.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<Action>")]
pub struct Actions {
    /// The actions that name no file.
    pub header: Vec<Action>,
    packs: Vec<Pack>,
    /// The file actions after those of the packs.
    loose: Vec<Action>,
    counts: FileCounts,
    begins_with_file: bool,
}

/// What the file actions of a commit add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileCounts {
    /// The data files that are added.
    pub added: u64,
    /// Their size.
    pub added_bytes: u64,
    /// Those of them whose rows are new.
    pub adding_rows: u64,
    /// The data files that are removed.
    pub removed: u64,
    /// Their size, as far as it is given.
    pub removed_bytes: u64,
    /// Those of them whose size is not given.
    pub removed_without_size: u64,
    /// Those of them whose rows leave the table.
    pub removing_rows: u64,
    /// The change files.
    pub change_files: u64,
}

/// Some consecutive file actions, compressed. Clones are cheap.
#[derive(Clone)]
pub struct Pack {
    compressed: Arc<[u8]>,
    line_bytes: usize,
    only_removes: bool,
}

impl Actions {
    /// Adds an action after the others of its kind.
    pub fn push(&mut self, action: impl Into<Action>) {
        let action = action.into();
        if !action.names_file() {
            return self.header.push(action);
        }
        self.begins_with_file |= self.is_empty();
        self.counts.add(FileCounts::of(&action));
        self.loose.push(action);
        if self.loose.len() >= FILES_PER_PACK {
            self.pack_loose();
        }
    }

    /// Adds all of `later`, and parses none of its packs.
    pub fn append(&mut self, mut later: Self) {
        self.begins_with_file |= self.is_empty() && later.begins_with_file;
        self.header.append(&mut later.header);
        if !later.packs.is_empty() {
            self.pack_loose();
            self.packs.append(&mut later.packs);
        }
        self.loose.append(&mut later.loose);
        self.counts.add(later.counts);
        if self.loose.len() >= FILES_PER_PACK {
            self.pack_loose();
        }
    }

    /// Whether there is no action of any kind.
    pub fn is_empty(&self) -> bool {
        self.header.is_empty() && self.packs.is_empty() && self.loose.is_empty()
    }

    /// Whether the first action that it was given names a file. The order is otherwise not kept.
    pub fn begins_with_file(&self) -> bool {
        self.begins_with_file
    }

    /// What the file actions add up to.
    pub fn counts(&self) -> FileCounts {
        self.counts
    }

    /// All actions.
    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Action>> {
        self.header.iter().map(Cow::Borrowed).chain(self.files())
    }

    /// The actions that name files.
    pub fn files(&self) -> impl Iterator<Item = Cow<'_, Action>> {
        let packed = self.packs.iter().flat_map(Pack::actions);
        packed.map(Cow::Owned).chain(self.loose.iter().map(Cow::Borrowed))
    }

    /// All actions but the removes.
    pub fn without_removes(&self) -> impl Iterator<Item = Cow<'_, Action>> {
        let packed = self.packs.iter().filter(|pack| !pack.only_removes).flat_map(Pack::actions);
        let files = packed.map(Cow::Owned).chain(self.loose.iter().map(Cow::Borrowed));
        let files = files.filter(|action| !matches!(**action, Action::Remove(_)));
        self.header.iter().map(Cow::Borrowed).chain(files)
    }

    /// The file actions as they are held: first the packs, then the rest.
    pub fn held_files(&self) -> (&[Pack], &[Action]) {
        (&self.packs, &self.loose)
    }

    /// The same actions in their order, each as `change` leaves it.
    pub fn changed(&self, mut change: impl FnMut(&mut Action) -> Result<()>) -> Result<Self> {
        let changed = self.iter().map(|action| {
            let mut action = action.into_owned();
            change(&mut action).map(|()| action)
        });
        changed.collect()
    }

    /// The commit file, some whole lines at a time.
    pub fn lines(&self) -> impl Iterator<Item = Vec<u8>> + Send + use<> {
        let (mut first, mut last) = (lines_of(&self.header), lines_of(&self.loose));
        if self.packs.is_empty() {
            first.append(&mut last);
        }
        let packed = self.packs.clone().into_iter().map(|pack| pack.lines());
        [first].into_iter().chain(packed).chain([last]).filter(|lines| !lines.is_empty())
    }

    fn pack_loose(&mut self) {
        if !self.loose.is_empty() {
            self.packs.push(Pack::new(&std::mem::take(&mut self.loose)));
        }
    }
}

impl FileCounts {
    /// Whether any row joins or leaves the table.
    pub fn changes_rows(&self) -> bool {
        self.adding_rows + self.removing_rows > 0
    }

    fn of(action: &Action) -> Self {
        let none = Self::default();
        match action {
            Action::Add(add) => Self {
                added: 1,
                added_bytes: add.size,
                adding_rows: add.data_change.into(),
                ..none
            },
            Action::Remove(remove) => Self {
                removed: 1,
                removed_bytes: remove.size.unwrap_or(0),
                removed_without_size: remove.size.is_none().into(),
                removing_rows: remove.data_change.into(),
                ..none
            },
            Action::Cdc(_) => Self { change_files: 1, ..none },
            _ => none,
        }
    }

    fn add(&mut self, other: Self) {
        self.added += other.added;
        self.added_bytes = self.added_bytes.saturating_add(other.added_bytes);
        self.adding_rows += other.adding_rows;
        self.removed += other.removed;
        self.removed_bytes = self.removed_bytes.saturating_add(other.removed_bytes);
        self.removed_without_size += other.removed_without_size;
        self.removing_rows += other.removing_rows;
        self.change_files += other.change_files;
    }
}

impl Pack {
    fn new(actions: &[Action]) -> Self {
        let lines = lines_of(actions);
        let compressed = zstd::bulk::compress(&lines, COMPRESSION_LEVEL);
        Self {
            compressed: compressed.expect("any bytes can be compressed").into(),
            line_bytes: lines.len(),
            only_removes: actions.iter().all(|action| matches!(action, Action::Remove(_))),
        }
    }

    /// The size of its actions in a commit file.
    pub fn line_bytes(&self) -> usize {
        self.line_bytes
    }

    /// Parses its actions.
    pub fn actions(&self) -> Vec<Action> {
        let lines = self.lines();
        let actions = serde_json::Deserializer::from_slice(&lines).into_iter();
        actions.map(|action| action.expect("an action reads as it was written")).collect()
    }

    fn lines(&self) -> Vec<u8> {
        let lines = zstd::bulk::decompress(&self.compressed, self.line_bytes);
        lines.expect("the bytes were compressed here")
    }
}

fn lines_of(actions: &[Action]) -> Vec<u8> {
    let mut lines = Vec::new();
    actions.iter().for_each(|action| action.write_line(&mut lines));
    lines
}

impl<A: Into<Action>> Extend<A> for Actions {
    fn extend<I: IntoIterator<Item = A>>(&mut self, actions: I) {
        actions.into_iter().for_each(|action| self.push(action));
    }
}

impl<A: Into<Action>> FromIterator<A> for Actions {
    fn from_iter<I: IntoIterator<Item = A>>(actions: I) -> Self {
        let mut all = Self::default();
        all.extend(actions);
        all
    }
}

impl From<Vec<Action>> for Actions {
    fn from(actions: Vec<Action>) -> Self {
        actions.into_iter().collect()
    }
}

impl IntoIterator for Actions {
    type Item = Action;
    type IntoIter = Box<dyn Iterator<Item = Action> + Send>;

    fn into_iter(self) -> Self::IntoIter {
        let packed = self.packs.into_iter().flat_map(|pack| pack.actions());
        Box::new(self.header.into_iter().chain(packed).chain(self.loose))
    }
}

impl Serialize for Actions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pack({} bytes of lines)", self.line_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Add, LogPath, Txn};

    fn file_action(number: usize) -> Action {
        let add = Add {
            path: LogPath::from_relative(&format!("p=é/{number}.parquet")),
            partition_values: [("p".to_owned(), None)].into(),
            size: 10,
            data_change: number.is_multiple_of(2),
            stats: Some(format!(r#"{{"numRecords":{number}}}"#)),
            ..Add::default()
        };
        if number < 2 * FILES_PER_PACK { add.to_remove(1, true).into() } else { add.into() }
    }

    #[test]
    fn however_they_are_joined_actions_keep_their_order_and_counts() {
        let files: Vec<_> = (0..3 * FILES_PER_PACK + 10).map(file_action).collect();
        let txn = Action::from(Txn::lasting("writer", 1));
        let expected = [std::slice::from_ref(&txn), &files].concat();
        for cut in [0, 1, FILES_PER_PACK, FILES_PER_PACK + 7, files.len() - 1] {
            let mut actions = Actions::from(files[..cut].to_vec());
            actions.push(txn.clone());
            actions.append(files[cut..].to_vec().into());

            assert!(actions.iter().map(Cow::into_owned).eq(expected.iter().cloned()));
            assert_eq!(actions.lines().collect::<Vec<_>>().concat(), lines_of(&expected));
            assert!(actions.loose.len() < FILES_PER_PACK);
            let FileCounts { added, adding_rows, removed_bytes, .. } = actions.counts();
            assert_eq!((added, adding_rows, removed_bytes), (4106, 2053, 81_920));
            assert_eq!(actions.without_removes().count(), 1 + 4106);
        }
    }
}
