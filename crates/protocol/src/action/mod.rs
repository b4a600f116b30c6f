//! The actions of the log, and their form as lines of JSON.
//!
//! Reading is as tolerant as Spark's: unknown actions are skipped, and a null stands for a missing
//! field. Unknown fields are kept in `extra`, so that an action we write again loses nothing.

mod deletion_vector;
mod file;
mod lenient;
mod list;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::deletion_vector::DeletionVector;
pub use self::file::{Add, Cdc, FileId, FileKey, Remove, Sidecar};
pub use self::list::{Actions, FileCounts, Pack};
pub use self::table::{
    CheckpointMetadata, CommitInfo, DomainMetadata, Format, Metadata, Protocol, Txn,
};
use crate::{Result, bail, err};

/// The longest line of a log. The schema of a very wide table is the longest there is.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The most JSON values on a line. In memory, a small one takes hundreds of bytes.
const MAX_LINE_VALUES: usize = 500_000;

/// A file's partition values as text, by physical column name.
pub type PartitionValues = BTreeMap<String, Option<String>>;

/// Free-form labels on a file or checkpoint.
pub type Tags = BTreeMap<String, Option<String>>;

/// The fields of an action that deltaic does not know.
pub type Extra = serde_json::Map<String, serde_json::Value>;

macro_rules! actions {
    ($($(#[$doc:meta])* $name:ident = $field:ident as $key:literal,)+) => {
        /// One line of a commit, or one row of a checkpoint.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "the largest variants are the common ones")]
        pub enum Action {
            $($(#[$doc])* #[serde(rename = $key)] $name($name),)+
        }

        /// Some writers spell out every kind of action on each line, all but one as null.
        #[derive(Deserialize)]
        struct Line {
            $(#[serde(rename = $key)] $field: Option<Box<$name>>,)+
        }

        impl Line {
            fn into_action(self) -> Option<Action> {
                None$(.or(self.$field.map(|action| Action::$name(*action))))+
            }
        }

        $(impl From<$name> for Action {
            fn from(action: $name) -> Self {
                Self::$name(action)
            }
        })+
    };
}

actions! {
    /// Adds a file.
    Add = add as "add",
    /// Removes a file.
    Remove = remove as "remove",
    /// Replaces the schema, partitioning and properties.
    Metadata = metadata as "metaData",
    /// Records an application's progress.
    Txn = txn as "txn",
    /// Replaces what readers and writers must support.
    Protocol = protocol as "protocol",
    /// Adds a change data file.
    Cdc = cdc as "cdc",
    /// Sets or removes a metadata domain.
    DomainMetadata = domain_metadata as "domainMetadata",
    /// Names a file that holds part of a V2 checkpoint.
    Sidecar = sidecar as "sidecar",
    /// Describes a V2 checkpoint.
    CheckpointMetadata = checkpoint_metadata as "checkpointMetadata",
    /// Says who made the commit, when and why.
    CommitInfo = commit_info as "commitInfo",
}

impl Action {
    /// Parses one line of a commit. A blank line or an unknown action gives `None`.
    pub fn parse_line(line: &[u8]) -> Result<Option<Action>> {
        let line = line.trim_ascii();
        if line.is_empty() {
            return Ok(None);
        }
        Self::check_size(line)?;
        if !line.starts_with(b"{") {
            return Err(err!(Corrupt, "not a valid log action: expected a JSON object"));
        }
        // Checking the whole line once is faster than checking each string in it.
        let parsed = str::from_utf8(line)
            .map_or_else(|_| serde_json::from_slice(line), serde_json::from_str);
        parsed
            .map(Line::into_action)
            .map_err(|cause| err!(Corrupt, "not a valid log action: {cause}"))
    }

    /// Refuses a line that is too large to be read.
    pub fn check_size(line: &[u8]) -> Result<()> {
        let bytes = line.len();
        if bytes > MAX_LINE_BYTES {
            bail!(
                LimitExceeded,
                "a log action of {bytes} bytes is over the limit of {} MiB; keep large values in \
                 files of their own, not in the schema, properties or notes",
                MAX_LINE_BYTES >> 20
            );
        }
        if bytes > MAX_LINE_VALUES && inner_values(line) > MAX_LINE_VALUES {
            bail!(
                LimitExceeded,
                "a log action is over the limit of {MAX_LINE_VALUES} JSON values; keep large \
                 values in files of their own, not in the properties or notes"
            );
        }
        Ok(())
    }

    /// Whether it is about a data file or a change file.
    pub fn names_file(&self) -> bool {
        matches!(self, Self::Add(_) | Self::Remove(_) | Self::Cdc(_))
    }

    /// Appends the action to `out` as a line of a commit.
    pub fn write_line(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("actions have only string keys");
        out.push(b'\n');
    }
}

/// About how many values a line holds: each follows a comma or an opening bracket.
fn inner_values(line: &[u8]) -> usize {
    let mut bytes = line.iter();
    let mut in_string = false;
    let mut values = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}
