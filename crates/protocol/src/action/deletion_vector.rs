//! The log's description of a deletion vector: where its bytes are, and how many rows it hides.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{LogPath, Result, bail, err};

/// The length of a UUID in Z85.
const ENCODED_UUID: usize = 20;

/// Says where to find the positions of a file's deleted rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    /// `u` for a file named by a UUID, `p` for an absolute path, `i` for inline bytes.
    pub storage_type: String,
    /// The prefix and UUID, the path, or the bytes.
    pub path_or_inline_dv: String,
    /// Where the vector starts in its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    /// The length of the serialised vector.
    pub size_in_bytes: u32,
    /// How many rows it deletes.
    pub cardinality: u64,
}

impl DeletionVector {
    /// Describes a vector in the file that [`file_key`](Self::file_key) names.
    pub fn relative(
        prefix: &str,
        id: Uuid,
        offset: u32,
        size_in_bytes: u32,
        cardinality: u64,
    ) -> Self {
        Self {
            storage_type: "u".into(),
            path_or_inline_dv: format!("{prefix}{}", z85::encode(id.as_bytes())),
            offset: Some(offset),
            size_in_bytes,
            cardinality,
        }
    }

    /// Describes a vector that is kept in the log itself.
    pub fn inline(bytes: &[u8], cardinality: u64) -> Self {
        let mut padded = bytes.to_vec();
        padded.resize(bytes.len().next_multiple_of(4), 0);
        Self {
            storage_type: "i".into(),
            path_or_inline_dv: z85::encode(padded),
            offset: None,
            size_in_bytes: bytes.len() as u32,
            cardinality,
        }
    }

    /// The store key of the file of vectors with this prefix and id.
    pub fn file_key(prefix: &str, id: Uuid) -> String {
        let separator = if prefix.is_empty() { "" } else { "/" };
        format!("{prefix}{separator}deletion_vector_{id}.bin")
    }

    /// Tells this vector from the others that the same data file has had.
    pub fn unique_id(&self) -> String {
        match self.offset {
            Some(offset) => format!("{}{}@{offset}", self.storage_type, self.path_or_inline_dv),
            None => format!("{}{}", self.storage_type, self.path_or_inline_dv),
        }
    }

    /// The same vector as `other`, in the file at the absolute `path`.
    pub fn absolute(path: &LogPath, other: &Self) -> Self {
        Self { storage_type: "p".into(), path_or_inline_dv: path.as_uri().into(), ..other.clone() }
    }

    /// The file that holds the vector, or `None` if it is inline.
    pub fn path(&self) -> Result<Option<LogPath>> {
        let text = &self.path_or_inline_dv;
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "p" => Ok(Some(LogPath::from_uri(text))),
            "u" => {
                let key = text.len().checked_sub(ENCODED_UUID).and_then(|start| {
                    let (prefix, id) = text.split_at_checked(start)?;
                    Some(Self::file_key(prefix, Uuid::from_slice(&decode(id)?).ok()?))
                });
                let key = key.ok_or_else(|| {
                    err!(Corrupt, "the deletion vector `{text}` does not end in a Z85 UUID")
                })?;
                Ok(Some(LogPath::from_relative(&key)))
            }
            other => bail!(Unsupported, "deletion vectors of storage type `{other}` are unknown"),
        }
    }

    /// The serialised vector, or `None` if it is in a file.
    pub fn inline_bytes(&self) -> Result<Option<Vec<u8>>> {
        if self.storage_type != "i" {
            return Ok(None);
        }
        let size = self.size_in_bytes as usize;
        let Some(mut bytes) = decode(&self.path_or_inline_dv).filter(|bytes| bytes.len() >= size)
        else {
            bail!(Corrupt, "an inline deletion vector is not {size} bytes of Z85");
        };
        bytes.truncate(size);
        Ok(Some(bytes))
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    if !text.len().is_multiple_of(5) || !text.is_ascii() {
        return None;
    }
    // The z85 crate takes a last group that starts with `#` for a short one; Delta has none.
    if text[text.len().saturating_sub(5)..].starts_with('#') {
        return None;
    }
    z85::decode(text).ok()
}
