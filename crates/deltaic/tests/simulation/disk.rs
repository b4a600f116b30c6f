//! One store on the simulated clock, which remembers all that was done to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use deltaic::object_store::memory::InMemory;
use deltaic::object_store::path::Path;
use deltaic::object_store::*;
use deltaic_log::{Commit, table_id_in};
use tokio::time::Instant;

/// The tables that have been in the folder, oldest first: each one's id, and the first commit to
/// take each of its versions. A later one took a version that clean-up or a reset had freed.
pub type Tables = Vec<(String, BTreeMap<u64, Commit>)>;

/// A table's place among the [`Tables`], and a version of it.
pub type Place = (usize, u64);

#[derive(Debug)]
pub struct Disk {
    pub files: InMemory,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    modified_ms: HashMap<Path, i64>,
    tables: Tables,
    /// Files outside the log that were deleted, each with the newest version at the time.
    deletions: Vec<(String, Place)>,
    trace: Vec<String>,
}

impl Disk {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { files: InMemory::new(), started: Instant::now(), state: Mutex::default() })
    }

    pub fn now_ms(&self) -> i64 {
        1_700_000_000_000 + self.started.elapsed().as_millis() as i64
    }

    pub fn tables(&self) -> Tables {
        self.state.lock().unwrap().tables.clone()
    }

    pub fn newest(&self) -> Place {
        self.state.lock().unwrap().newest()
    }

    pub fn deletions(&self) -> Vec<(String, Place)> {
        self.state.lock().unwrap().deletions.clone()
    }

    pub fn note(&self, request: String) {
        self.state.lock().unwrap().trace.push(request);
    }

    pub fn trace(&self) -> Vec<String> {
        self.state.lock().unwrap().trace.clone()
    }

    pub async fn put(
        &self,
        path: &Path,
        data: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let result = self.files.put_opts(path, data.clone(), options).await?;
        let mut state = self.state.lock().unwrap();
        state.modified_ms.insert(path.clone(), self.now_ms());
        if let Some(Ok(version)) =
            path.filename().and_then(|name| name.strip_suffix(".json")).map(str::parse)
        {
            state.add_commit(Commit::parse(version, &Bytes::from(data)).unwrap());
        }
        Ok(result)
    }

    pub async fn delete(&self, path: Path) -> Result<Path> {
        self.files.delete(&path).await?;
        let mut state = self.state.lock().unwrap();
        let key = path.as_ref().trim_start_matches("table/").to_owned();
        if !key.starts_with("_delta_log") {
            let newest = state.newest();
            state.deletions.push((key, newest));
        }
        Ok(path)
    }

    pub fn dated(&self, mut meta: ObjectMeta) -> ObjectMeta {
        let modified_ms = self.state.lock().unwrap().modified_ms[&meta.location];
        meta.last_modified = chrono::DateTime::from_timestamp_millis(modified_ms).unwrap();
        meta
    }
}

impl State {
    fn add_commit(&mut self, commit: Commit) {
        let table_id = table_id_in(&commit.actions.header).unwrap_or_default().to_owned();
        let table = self.tables.iter().position(|(id, _)| *id == table_id).unwrap_or_else(|| {
            self.tables.push((table_id, BTreeMap::new()));
            self.tables.len() - 1
        });
        self.tables[table].1.entry(commit.version).or_insert(commit);
    }

    fn newest(&self) -> Place {
        let (_, commits) = self.tables.last().unwrap();
        (self.tables.len() - 1, commits.len() as u64 - 1)
    }
}
