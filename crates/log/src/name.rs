//! The names of the files in `_delta_log`.

use deltaic_protocol::Version;

/// The log's directory, below the table's root.
pub const LOG_DIRECTORY: &str = "_delta_log";
/// Where writers of a catalog-managed table put commits for the catalog to ratify.
pub const STAGED_DIRECTORY: &str = "_delta_log/_staged_commits";
/// The file that points to a recent checkpoint.
pub const HINT_KEY: &str = "_delta_log/_last_checkpoint";
pub(crate) const SIDECAR_DIRECTORY: &str = "_delta_log/_sidecars";

/// The store key of a published commit.
pub fn commit_key(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.json")
}

pub(crate) fn checksum_key(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.crc")
}

pub(crate) fn checkpoint_key(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.checkpoint.parquet")
}

pub(crate) fn compaction_key(first: Version, last: Version) -> String {
    format!("{LOG_DIRECTORY}/{first:020}.{last:020}.compacted.json")
}

/// A key that sorts just before every file of `version`.
pub(crate) fn listing_offset(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}")
}

/// What a log file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogFileKind {
    Commit,
    Checksum,
    Compaction {
        last: Version,
    },
    /// A classic or UUID-named checkpoint.
    Checkpoint,
    CheckpointPart {
        parts: u64,
    },
}

/// The version and kind that a key's file name gives; `None` for any file that is not the log's.
pub(crate) fn parse(key: &str) -> Option<(Version, LogFileKind)> {
    let (version, rest) = versioned(key)?;
    let kind = match rest {
        "json" => LogFileKind::Commit,
        "crc" => LogFileKind::Checksum,
        _ => match rest.split('.').collect::<Vec<_>>()[..] {
            ["checkpoint", "parquet"] => LogFileKind::Checkpoint,
            ["checkpoint", unique, "json" | "parquet"] if !unique.is_empty() => {
                LogFileKind::Checkpoint
            }
            ["checkpoint", part, parts, "parquet"] => {
                let (part, parts) = (number(part, 10)?, number(parts, 10)?);
                if !(1..=parts).contains(&part) {
                    return None;
                }
                LogFileKind::CheckpointPart { parts }
            }
            [last, "compacted", "json"] => {
                LogFileKind::Compaction { last: number(last, 20).filter(|&last| last >= version)? }
            }
            _ => return None,
        },
    };
    Some((version, kind))
}

/// Splits a key's file name into its leading version and what follows the dot.
pub(crate) fn versioned(key: &str) -> Option<(Version, &str)> {
    let (version, rest) = file_name(key).split_once('.')?;
    Some((number(version, 20)?, rest))
}

/// The last part of a key or a path.
pub fn file_name(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(_, name)| name)
}

/// Versions are signed in the protocol, which also leaves room to count past the last one.
fn number(text: &str, digits: usize) -> Option<u64> {
    if text.len() != digits || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse::<i64>().ok().map(i64::cast_unsigned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_recognised() {
        let kind = |rest: &str| parse(&format!("_delta_log/{:020}.{rest}", 5));
        assert_eq!(parse(&commit_key(5)), Some((5, LogFileKind::Commit)));
        assert_eq!(parse(&checksum_key(5)), Some((5, LogFileKind::Checksum)));
        assert_eq!(parse(&checkpoint_key(5)), Some((5, LogFileKind::Checkpoint)));
        assert_eq!(parse(&compaction_key(5, 9)), Some((5, LogFileKind::Compaction { last: 9 })));
        assert_eq!(kind("checkpoint.80a083e8-7026.json"), Some((5, LogFileKind::Checkpoint)));
        assert_eq!(
            kind("checkpoint.0000000002.0000000003.parquet"),
            Some((5, LogFileKind::CheckpointPart { parts: 3 }))
        );
    }

    #[test]
    fn look_alikes_are_not_log_files() {
        for rest in ["json.tmp", "json#1", "a-b.json", "checkpoint.0000000004.0000000003.parquet"] {
            assert_eq!(parse(&format!("{:020}.{rest}", 5)), None, "{rest}");
        }
        for name in ["5.json", ".00000000000000000005.json.crc", "99999999999999999999.json"] {
            assert_eq!(parse(name), None, "{name}");
        }
        assert_eq!(parse(&compaction_key(9, 5)), None);
    }
}
