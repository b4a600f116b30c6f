//! What the processes were told, and the model that it must agree with.

use std::collections::{BTreeMap, HashMap};

use deltaic_log::Commit;
use deltaic_protocol::{Action, DeletionVector, LogPath};

use super::disk::{Place, Tables};
use super::stream;

/// The table: `(id, v)`, sorted.
pub type Rows = Vec<(i64, i64)>;

#[derive(Clone, Debug)]
pub enum Change {
    Append(Rows),
    Overwrite(Rows),
    /// Makes these rows the first version of a new table.
    Reset(Rows),
    /// Adds to `v` where the id is there, and inserts the row where it is not.
    Merge(Rows),
    /// The same, but sets `v`.
    Upsert(Rows),
    /// Deletes the ids in this range.
    Delete(i64, i64),
    Restore(u64),
    /// Adds one to this key of a writer's state, and changes no row.
    Count(u8),
}

/// One version of a table.
#[derive(Clone, Debug, Default)]
pub struct Model {
    rows: Rows,
    pub counts: BTreeMap<u8, u8>,
}

impl Model {
    /// `earlier` are the table's versions so far.
    fn apply(&mut self, change: &Change, earlier: &[Model]) {
        match change {
            Change::Append(new) => self.rows.extend(new),
            Change::Overwrite(new) | Change::Reset(new) => self.rows.clone_from(new),
            Change::Merge(source) => self.merge(source, |old, new| old + new),
            Change::Upsert(source) => self.merge(source, |_, new| new),
            Change::Delete(first, last) => self.rows.retain(|row| row.0 < *first || row.0 > *last),
            Change::Restore(version) => self.rows.clone_from(&earlier[*version as usize].rows),
            Change::Count(key) => *self.counts.entry(*key).or_default() += 1,
        }
        self.rows.sort();
    }

    fn merge(&mut self, source: &Rows, combine: fn(i64, i64) -> i64) {
        for &(id, v) in source {
            for row in self.rows.iter_mut().filter(|row| row.0 == id) {
                row.1 = combine(row.1, v);
            }
            if self.rows.iter().all(|row| row.0 != id) {
                self.rows.push((id, v));
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Told {
    Committed(u64),
    /// A replay was skipped.
    Done,
    Failed,
    Nothing,
}

/// What a reader saw.
pub struct Read {
    pub table_id: String,
    pub version: u64,
    pub rows: Rows,
    /// The changes that had been reported as committed when it began.
    pub after: Vec<String>,
}

#[derive(Default)]
pub struct History {
    /// By the note that its commit carries.
    pub changes: BTreeMap<String, (Change, Told)>,
    pub reads: Vec<Read>,
}

impl History {
    /// No read that begins now may see a version before these changes.
    pub fn acknowledged(&self) -> Vec<String> {
        let committed =
            self.changes.iter().filter(|(_, (_, told))| matches!(told, Told::Committed(_)));
        committed.map(|(name, _)| name.clone()).collect()
    }

    /// Runs the changes one after another in the order of the log, and holds everything to that.
    /// Returns the newest version.
    pub fn check(&self, tables: &Tables) -> Model {
        let mut models: Vec<Vec<Model>> = Vec::new();
        let mut landed: HashMap<String, Vec<Place>> = HashMap::new();
        for (table, (_, commits)) in tables.iter().enumerate() {
            assert!(commits.keys().copied().eq(0..commits.len() as u64), "the versions have a gap");
            let (mut model, mut versions) = (Model::default(), Vec::new());
            for (&version, commit) in commits {
                if let Some(name) = name_of(commit) {
                    model.apply(&self.changes[&name].0, &versions);
                    // A reset forgets the epochs, so a replay lands in the new table too.
                    let places = landed.entry(name.clone()).or_default();
                    assert!(places.iter().all(|place| place.0 != table), "{name} landed again");
                    places.push((table, version));
                }
                versions.push(model.clone());
            }
            models.push(versions);
        }
        let places_of = |name: &str| landed.get(name).map_or(&[][..], Vec::as_slice);
        for (name, (_, told)) in &self.changes {
            let places = places_of(name);
            let is_truthful = match *told {
                Told::Committed(version) => places.iter().any(|place| place.1 == version),
                Told::Done => !places.is_empty(),
                // Whether it reached a table that has been deleted since, nobody can tell.
                Told::Failed => places.iter().all(|place| place.0 + 1 < tables.len()),
                Told::Nothing => true,
            };
            assert!(is_truthful, "{name} was told {told:?}, and landed at {places:?}");
        }
        for Read { table_id, version, rows, after } in &self.reads {
            let table = tables.iter().position(|(id, _)| id == table_id).unwrap();
            assert_eq!(
                *rows, models[table][*version as usize].rows,
                "the rows of version {version}"
            );
            for name in after {
                assert!(places_of(name)[0] <= (table, *version), "read {version} after {name}");
            }
        }
        models.pop().unwrap().pop().unwrap()
    }
}

/// The newest version can always be read whole: no data file or deletion vector may be deleted
/// while that version, or a later one, lists it.
pub fn check_deletions(tables: &Tables, deletions: &[(String, Place)]) {
    for (table, (_, commits)) in tables.iter().enumerate() {
        let mut live = HashMap::new();
        for (&version, commit) in commits {
            if commit.info().and_then(|info| info.operation()) == Some("RESET") {
                break;
            }
            for action in commit.actions.files() {
                if let Action::Remove(remove) = &*action {
                    live.remove(&remove.key());
                }
            }
            for action in commit.actions.files() {
                if let Action::Add(add) = &*action {
                    live.insert(add.key(), paths(&add.path, add.deletion_vector.as_ref()));
                }
            }
            for (path, _) in deletions.iter().filter(|(_, newest)| *newest <= (table, version)) {
                let is_listed = live.values().any(|paths| paths.contains(path));
                assert!(!is_listed, "version {version} lists deleted {path}");
            }
        }
    }
}

fn paths(file: &LogPath, vector: Option<&DeletionVector>) -> Vec<String> {
    let vector = vector.and_then(|vector| vector.path().unwrap());
    [file].into_iter().chain(&vector).map(ToString::to_string).collect()
}

/// A commit's note, or else its place in the stream.
fn name_of(commit: &Commit) -> Option<String> {
    let note = commit.info()?.get("userMetadata").and_then(|note| note.as_str());
    note.map(str::to_owned).or_else(|| {
        commit.actions.header.iter().find_map(|action| match action {
            Action::Txn(txn) if txn.app_id == stream::WRITER_ID => Some(stream::name(txn.version)),
            _ => None,
        })
    })
}
