//! The arguments of every call that commits.

use std::collections::BTreeMap;

use deltaic::Version;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    pub if_version: Option<Version>,
    pub note: Option<String>,
    pub meta: BTreeMap<String, String>,
    pub conflict_timeout_ms: Option<u64>,
}

/// Applies a [`Commit`] to any of the library's builders, which have these setters in common.
macro_rules! with_commit {
    ($builder:expr, $commit:expr) => {{
        let commit: $crate::commit::Commit = $commit;
        let timeout = commit.conflict_timeout_ms.map(std::time::Duration::from_millis);
        let mut builder = $builder
            .set(commit.if_version, |builder, version| builder.if_version(version))
            .set(commit.note, |builder, note| builder.note(note))
            .set(timeout, |builder, timeout| builder.conflict_timeout(timeout));
        for (key, value) in commit.meta {
            builder = builder.meta(key, value);
        }
        builder
    }};
}
pub(crate) use with_commit;
