//! What a state file says of itself and of the files before it. It is stored data.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

/// The format that this release writes, and the newest that it reads.
pub(super) const FORMAT: u32 = 1;

/// This many files of like size become one, so that an entry is written only a few times in all.
const FILES_PER_MERGE: usize = 8;

/// Files of up to this many entries count as being of one size.
const SMALL_FILE_ENTRIES: u64 = 512;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest {
    pub format: u32,
    /// The writer's own.
    pub header: serde_json::Value,
    pub greatest_forgotten: Option<Binary>,
    /// Oldest first. The file that holds this manifest is the last, if it has any entry.
    pub parts: Vec<ListedFile>,
}

/// A file that has entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedFile {
    /// Left out for the file itself, which can so be copied to another name.
    pub number: Option<i64>,
    /// The file's size, which saves a request. Left out for the file itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    pub entries: u64,
    pub least_key: Binary,
    pub greatest_key: Binary,
    pub greatest_value: Binary,
    pub newest_ms: i64,
}

/// Bytes, stored as Base64.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Binary(pub Vec<u8>);

impl Manifest {
    pub fn empty() -> Self {
        let header = serde_json::Value::Null;
        Self { format: FORMAT, header, greatest_forgotten: None, parts: Vec::new() }
    }

    /// Gives the manifest's own file its number and size.
    pub fn name_own_part(&mut self, number: i64, size: u64) {
        if let Some(own) = self.parts.last_mut().filter(|last| last.number.is_none()) {
            (own.number, own.size) = (Some(number), Some(size));
        }
    }

    /// Drops the files that have nothing newer than `time_ms`. Only the oldest can go, since any
    /// other may hide an older entry of its keys.
    pub fn forget_before(&mut self, time_ms: i64) {
        let expired = self.parts.iter().take_while(|part| part.newest_ms < time_ms).count();
        let greatest = self.parts.drain(..expired).map(|part| part.greatest_value).max();
        self.note_forgotten(greatest);
    }

    pub fn note_forgotten(&mut self, value: Option<Binary>) {
        self.greatest_forgotten = self.greatest_forgotten.take().max(value);
    }

    /// Takes out the last files, if there are enough that are no larger than a new one of so many
    /// `entries`. The file that they all make together may then take in more.
    pub fn take_parts_to_merge(&mut self, mut entries: u64) -> Vec<ListedFile> {
        let size_class =
            |entries: u64| entries.max(SMALL_FILE_ENTRIES).ilog(FILES_PER_MERGE as u64);
        let mut kept = self.parts.len();
        loop {
            let is_no_larger = |part: &&ListedFile| size_class(part.entries) <= size_class(entries);
            let alike = self.parts[..kept].iter().rev().take_while(is_no_larger).count();
            if alike + 1 < FILES_PER_MERGE {
                return self.parts.split_off(kept);
            }
            entries += self.parts[kept - alike..kept].iter().map(|part| part.entries).sum::<u64>();
            kept -= alike;
        }
    }
}

impl From<Binary> for String {
    fn from(Binary(bytes): Binary) -> Self {
        STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Binary {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        STANDARD.decode(text).map(Self)
    }
}
