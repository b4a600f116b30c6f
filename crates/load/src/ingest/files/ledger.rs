//! What a writer remembers of files, in writer state. It is stored data: fields may only be added.
//!
//! | key | value |
//! | --- | --- |
//! | `f` and a file's id | its stamp if it was read to its end, its records, and a [`Name`] |
//! | `c`, a family and a first record's hash | the [`Content`]s that begin so |
//! | `i`, an inode and a first record's hash | the family that the file had before any rename |
//!
//! A hash of each key and each stamp is held in memory, so a listing is judged without a request.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::array::BinaryArray;
use deltaic_land::{NewFiles, State, Update};
use deltaic_protocol::{Result, Txn, err};
use deltaic_records::{InputFile, Position};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::ingest::run::Run;

/// Every commit stores the header, so it must stay small.
const MAX_ROTATED: usize = 256;

const STAMP_BYTES: usize = 16;
const PREFIX_BYTES: usize = STAMP_BYTES + 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LedgerHeader {
    /// The records of all files.
    pub records: u64,
    /// The family of the last input that was one file, which a later one of any name may continue.
    pub sole_family: Option<String>,
    /// For each log, where it was last rotated to. A writer that still has it open adds to that file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rotated: BTreeMap<String, Rotated>,
}

/// A file in the folder of the log that it was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Rotated {
    pub name: String,
    pub inode: u64,
}

impl LedgerHeader {
    /// Notes that `file` holds records of `family`, if it is a rotation of that.
    pub fn note_rotation(&mut self, family: &str, file: &InputFile) {
        let id = file.id();
        let (Some((folder, name)), Some(inode)) = (id.rsplit_once('/'), file.inode) else { return };
        if id != family && family.rsplit_once('/').is_some_and(|(own, _)| own == folder) {
            if self.rotated.len() >= MAX_ROTATED && !self.rotated.contains_key(family) {
                self.rotated.pop_first();
            }
            self.rotated.insert(family.to_owned(), Rotated { name: name.to_owned(), inode });
        }
    }
}

/// What was last found under one name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Name {
    /// The hash of its first record.
    pub head: u64,
    pub inode: Option<u64>,
    pub modified_ms: i64,
    /// It has been seen to grow, as a log does.
    pub has_grown: bool,
    /// Its records were found under another name too, so other ones may take their place.
    pub is_rotated: bool,
}

impl Name {
    pub fn of(file: &InputFile, head: u64) -> Self {
        Self { head, inode: file.inode, modified_ms: file.modified_ms, ..Self::default() }
    }
}

/// Records that have landed, whichever name they have now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Content {
    pub records: u64,
    pub fingerprint: u64,
    /// The file in which they were last found, unless that has the family's own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
}

impl Content {
    pub fn position(&self) -> Position {
        Position { records: self.records, offset: 0, fingerprint: self.fingerprint }
    }
}

pub(super) struct Ledger {
    /// Without a writer id nothing is stored, and `changed` keeps everything.
    state: Option<State>,
    pub header: LedgerHeader,
    /// It has learnt something without which a later run could lose or repeat records, so it is worth
    /// a commit even without any.
    pub has_news: bool,
    changed: BTreeMap<Vec<u8>, Vec<u8>>,
    /// What the state had when it was opened, sorted, and what was added since.
    stored_keys: Vec<u64>,
    new_keys: HashSet<u64>,
    stored_stamps: Vec<([u8; STAMP_BYTES], u64)>,
    new_stamps: HashMap<[u8; STAMP_BYTES], u64>,
}

impl Ledger {
    pub async fn open(run: &Run) -> Result<Self> {
        let name = run.writer_id().ok().map(|writer_id| format!("files#{writer_id}"));
        let state = match (name, run.log.known()) {
            (Some(name), Some(table)) => Some(State::open(&table, &name, None).await?),
            (Some(name), None) => Some(State::first(run.log.store(), &name)),
            (None, _) => None,
        };
        let mut header = None;
        let mut stored_keys = Vec::new();
        let mut stored_stamps = Vec::new();
        if let Some(state) = &state {
            header = serde_json::from_value(state.header().clone()).map_err(damaged)?;
            let mut entries = state.entries(&[]);
            while let Some((keys, values)) = entries.try_next().await? {
                for (key, value) in keys.iter().flatten().zip(values.iter().flatten()) {
                    stored_keys.push(XxHash3_64::oneshot(key));
                    if key.starts_with(b"f") {
                        stored_stamps.extend(stamp_in(value));
                    }
                }
            }
        }
        stored_keys.sort_unstable();
        stored_stamps.sort_unstable();
        Ok(Self {
            state,
            header: header.unwrap_or_default(),
            has_news: false,
            changed: BTreeMap::new(),
            stored_keys,
            new_keys: HashSet::new(),
            stored_stamps,
            new_stamps: HashMap::new(),
        })
    }

    /// The records of `file`, if it has been read to its end and has not changed since.
    pub fn records_in(&self, file: &InputFile) -> Option<u64> {
        let stamp = file.stamp().to_le_bytes();
        match self.stored_stamps.binary_search_by_key(&stamp, |(stamp, _)| *stamp) {
            Ok(at) => Some(self.stored_stamps[at].1),
            Err(_) => self.new_stamps.get(&stamp).copied(),
        }
    }

    /// Leaves `file` alone for the rest of this run, unless it changes.
    pub fn pass_over(&mut self, file: &InputFile) {
        self.new_stamps.insert(file.stamp().to_le_bytes(), 0);
    }

    pub async fn name(&self, id: &str) -> Result<Option<Name>> {
        let value = self.get(&name_key(id)).await?;
        value.map(|value| parse(value.get(PREFIX_BYTES..).unwrap_or_default())).transpose()
    }

    /// `whole` is the file and its records, once it has been read to its end.
    pub fn set_name(
        &mut self,
        id: &str,
        name: &Name,
        whole: Option<(&InputFile, u64)>,
    ) -> Result<()> {
        let (stamp, records) = whole.map_or((0, 0), |(file, records)| (file.stamp(), records));
        let value = [&stamp.to_le_bytes()[..], &records.to_le_bytes(), &json(name)?].concat();
        self.new_stamps.extend(stamp_in(&value));
        self.set(name_key(id), value);
        Ok(())
    }

    pub async fn contents(&self, family: &str, head: u64) -> Result<Vec<Content>> {
        let value = self.get(&content_key(family, head)).await?;
        value.map_or(Ok(Vec::new()), |value| parse(&value))
    }

    pub fn set_contents(&mut self, family: &str, head: u64, contents: &[Content]) -> Result<()> {
        self.set(content_key(family, head), json(&contents)?);
        Ok(())
    }

    pub async fn family_of_inode(&self, inode: u64, head: u64) -> Result<Option<String>> {
        let value = self.get(&inode_key(inode, head)).await?;
        value.map(|value| String::from_utf8(value).map_err(damaged)).transpose()
    }

    pub fn set_family_of_inode(&mut self, inode: u64, head: u64, family: &str) {
        self.set(inode_key(inode, head), family.into());
    }

    /// How many entries the next commit would store.
    pub fn changes(&self) -> usize {
        self.state.as_ref().map_or(0, |_| self.changed.len())
    }

    /// Stores what has changed. Returns the action that commits it, and the file that it names.
    pub async fn store(&mut self) -> Result<Option<(Txn, Vec<String>)>> {
        self.has_news = false;
        let Some(state) = &mut self.state else { return Ok(None) };
        let update = Update {
            keys: BinaryArray::from_iter_values(self.changed.keys()),
            values: BinaryArray::from_iter_values(self.changed.values()),
            header: serde_json::to_value(&self.header).map_err(damaged)?,
            forget_before_ms: None,
        };
        let mut files = NewFiles::default();
        let txn;
        (txn, *state) = state.update(update, &mut files).await?;
        self.changed.clear();
        Ok(Some((txn, files.keys().map(str::to_owned).collect())))
    }

    async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(value) = self.changed.get(key) {
            return Ok(Some(value.clone()));
        }
        let Some(state) = &self.state else { return Ok(None) };
        let hash = XxHash3_64::oneshot(key);
        if !self.new_keys.contains(&hash) && self.stored_keys.binary_search(&hash).is_err() {
            return Ok(None);
        }
        let values = state.get(&BinaryArray::from_iter_values([key]), None).await?;
        Ok(values.iter().next().flatten().map(<[u8]>::to_vec))
    }

    fn set(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.new_keys.insert(XxHash3_64::oneshot(&key));
        self.changed.insert(key, value);
    }
}

fn name_key(id: &str) -> Vec<u8> {
    [b"f", id.as_bytes()].concat()
}

fn content_key(family: &str, head: u64) -> Vec<u8> {
    [b"c", family.as_bytes(), &head.to_be_bytes()].concat()
}

fn inode_key(inode: u64, head: u64) -> Vec<u8> {
    [&b"i"[..], &inode.to_be_bytes(), &head.to_be_bytes()].concat()
}

fn stamp_in(value: &[u8]) -> Option<([u8; STAMP_BYTES], u64)> {
    let (stamp, rest) = value.split_first_chunk()?;
    let records = u64::from_le_bytes(*rest.first_chunk()?);
    (*stamp != [0; STAMP_BYTES]).then_some((*stamp, records))
}

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(damaged)
}

fn parse<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> deltaic_protocol::Error {
    err!(Corrupt, "the writer state that remembers files is damaged: {cause}")
}
