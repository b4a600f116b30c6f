//! What the processes were told, and the model that it must agree with.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use serde_json::Value;

/// The table: `(id, v)`, sorted.
pub type Rows = Vec<(i64, i64)>;

#[derive(Clone, Debug)]
pub enum Change {
    Append(Rows),
    Overwrite(Rows),
    /// Adds to `v` where the id is there, and inserts the row where it is not.
    Merge(Rows),
    /// Deletes the ids in this range.
    Delete(i64, i64),
}

impl Change {
    fn apply(&self, rows: &mut Rows) {
        match self {
            Self::Append(new) => rows.extend(new),
            Self::Overwrite(new) => rows.clone_from(new),
            Self::Merge(source) => {
                for &(id, v) in source {
                    rows.iter_mut().filter(|row| row.0 == id).for_each(|row| row.1 += v);
                    if rows.iter().all(|row| row.0 != id) {
                        rows.push((id, v));
                    }
                }
            }
            Self::Delete(first, last) => rows.retain(|row| !(*first..=*last).contains(&row.0)),
        }
        rows.sort();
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

#[derive(Default)]
pub struct History {
    /// By the name that its commit carries: its note, or its writer and epoch.
    pub changes: BTreeMap<String, (Change, Told)>,
    pub reads: Vec<(u64, Rows)>,
}

impl History {
    /// No read that begins now may see a version before this one.
    pub fn acknowledged(&self) -> u64 {
        let version = |(_, told): &(Change, Told)| {
            if let Told::Committed(version) = told { *version } else { 0 }
        };
        self.changes.values().map(version).max().unwrap_or(0)
    }

    /// Runs the changes one after another in the order of the log, and holds everything to that.
    pub fn check(&self, commits: &BTreeMap<u64, Bytes>) {
        assert!(commits.keys().copied().eq(0..commits.len() as u64), "the versions have a gap");
        let (mut rows, mut versions, mut landed) = (Rows::new(), Vec::new(), BTreeMap::new());
        for (version, commit) in commits {
            if let Some(name) = name_of(commit) {
                self.changes[&name].0.apply(&mut rows);
                assert_eq!(
                    landed.insert(name.clone(), *version),
                    None,
                    "{name} landed again at {version}"
                );
            }
            versions.push(rows.clone());
        }
        for (name, (_, told)) in &self.changes {
            let truthful = match (*told, landed.get(name)) {
                (Told::Committed(said), Some(version)) => said == *version,
                (told, version) => matches!(
                    (told, version),
                    (Told::Done, Some(_)) | (Told::Failed, None) | (Told::Nothing, _)
                ),
            };
            assert!(truthful, "{name} was told {told:?}, and landed at {:?}", landed.get(name));
        }
        for (version, read) in &self.reads {
            assert_eq!(
                Some(read),
                versions.get(*version as usize),
                "the rows of version {version}"
            );
        }
    }
}

/// No data file may be deleted while the newest version, or a later one, lists it.
pub fn check_deletions(commits: &BTreeMap<u64, Bytes>, deletions: &[(String, u64)]) {
    let mut live = HashSet::new();
    for (version, commit) in commits {
        let paths = |kind| {
            actions(commit).filter_map(move |action| Some(action.get(kind)?["path"].to_string()))
        };
        paths("remove").for_each(|path| _ = live.remove(&path));
        live.extend(paths("add"));
        for (path, _) in deletions.iter().filter(|(_, newest)| newest <= version) {
            assert!(!live.contains(&format!("{path:?}")), "version {version} lists deleted {path}");
        }
    }
}

fn actions(commit: &[u8]) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_slice(commit).into_iter().map(Result::unwrap)
}

fn name_of(commit: &[u8]) -> Option<String> {
    actions(commit).find_map(|action| {
        let epoch = action
            .get("txn")
            .map(|txn| format!("{}-{}", txn["appId"].as_str().unwrap(), txn["version"]));
        epoch.or(action["commitInfo"]["userMetadata"].as_str().map(str::to_owned))
    })
}
