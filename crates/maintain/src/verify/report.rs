//! What a verification finds.

use std::fmt;

use deltaic_protocol::{Error, ErrorKind, Result, Version};
use serde::Serialize;

/// Findings past this many are counted but not kept.
const MAX_FINDINGS: usize = 1000;

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident = $name:literal,)+) => {
        /// The rule that a finding breaks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[$doc])* #[serde(rename = $name)] $rule,)+
        }

        impl Rule {
            /// Its name in reports, such as `missing-commit`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)+
                }
            }
        }
    };
}

rules! {
    /// Versions follow each other without a gap.
    MissingCommit = "missing-commit",
    /// A file of the log or of data can be decoded.
    Unreadable = "unreadable",
    /// The protocol is present and well formed.
    Protocol = "protocol",
    /// The metadata is present and well formed.
    Metadata = "metadata",
    /// What the table uses is among its protocol's features.
    Feature = "feature",
    /// A commit or checkpoint says one thing about each subject, with the actions allowed in it.
    Actions = "actions",
    /// A file has a value of the right type for each partition column.
    PartitionValues = "partition-values",
    /// No data leaves an append-only table.
    AppendOnly = "append-only",
    /// In-commit timestamps come first in their commits, and increase.
    CommitTimestamp = "commit-timestamp",
    /// Row ids are assigned, unique and below the high-water mark.
    RowTracking = "row-tracking",
    /// A checkpoint is whole and equals the replay that it replaces.
    Checkpoint = "checkpoint",
    /// `_last_checkpoint` names a checkpoint that exists.
    LastCheckpoint = "last-checkpoint",
    /// A version checksum agrees with its version.
    Checksum = "checksum",
    /// A log compaction file equals the commits that it replaces.
    Compaction = "compaction",
    /// A live file exists.
    MissingFile = "missing-file",
    /// A live file has the size that the log gives.
    FileSize = "file-size",
    /// Statistics are well formed and true of the rows.
    Statistics = "statistics",
    /// A deletion vector is intact and fits its file.
    DeletionVector = "deletion-vector",
}

/// One place where a table breaks the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The version at fault; for a data file, the one that added it, as far as the log goes back.
    pub version: Version,
    /// The file at fault.
    pub file: String,
    /// The rule that it breaks.
    pub rule: Rule,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, file, rule, message } = self;
        write!(f, "version {version}, {file}: [{}] {message}", rule.name())
    }
}

/// What was checked, and what was found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The newest version.
    pub version: Version,
    /// Commits read.
    pub commits: u64,
    /// Checkpoints read.
    pub checkpoints: u64,
    /// Version checksums read.
    pub checksums: u64,
    /// Live files looked at.
    pub files: u64,
    /// Rows read.
    pub rows: u64,
    /// How many findings there are.
    pub num_findings: u64,
    /// The first thousand of them.
    pub findings: Vec<Finding>,
}

/// A file, and the version that it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub version: Version,
    pub file: &'a str,
}

impl Verification {
    /// Whether nothing was found.
    pub fn is_sound(&self) -> bool {
        self.num_findings == 0
    }

    pub(super) fn add(&mut self, at: Place, rule: Rule, message: impl fmt::Display) {
        self.num_findings += 1;
        if self.findings.len() < MAX_FINDINGS {
            let version = at.version;
            let file = at.file.to_owned();
            let message = message.to_string();
            self.findings.push(Finding { version, file, rule, message });
        }
    }

    /// Records an error that is the table's fault, and returns any other.
    pub(super) fn damage(&mut self, at: Place, rule: Rule, error: Error) -> Result<()> {
        use ErrorKind::{Corrupt, InvalidData, InvalidInput, NotFound};
        match error.kind() {
            Corrupt | InvalidData | InvalidInput | NotFound => self.add(at, rule, error),
            _ => return Err(error),
        }
        Ok(())
    }

    /// The value, or `None` once its error is recorded as [`damage`](Self::damage).
    pub(super) fn read<T>(&mut self, at: Place, rule: Rule, read: Result<T>) -> Result<Option<T>> {
        match read {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.damage(at, rule, error).map(|()| None),
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.files += other.files;
        self.rows += other.rows;
        self.num_findings += other.num_findings;
        self.findings.extend(other.findings.into_iter().take(MAX_FINDINGS - self.findings.len()));
    }
}
