//! Writes log compaction files, which readers take in place of a range of commits.

use std::ops::RangeInclusive;

use deltaic_protocol::{Result, Version, bail};
use futures::TryStreamExt;

use crate::name::compaction_key;
use crate::net_effect::NetEffect;
use crate::snapshot::Snapshot;

/// Writes the compaction file of `versions`, and returns its size in bytes.
pub async fn write_compaction(
    snapshot: &Snapshot,
    versions: RangeInclusive<Version>,
) -> Result<u64> {
    snapshot.config().check_writable()?;
    let (first, last) = (*versions.start(), *versions.end());
    if first >= last {
        bail!(InvalidInput, "cannot compact versions {first} to {last}: it takes at least two");
    }
    snapshot.check_published(last).await?;
    let mut commits = snapshot.commits(versions);
    let mut net = NetEffect::default();
    while let Some(commit) = commits.try_next().await? {
        net.apply(commit.actions);
    }
    let encode = move || {
        let mut bytes = Vec::new();
        net.actions().for_each(|action| action.write_line(&mut bytes));
        bytes
    };
    let bytes = snapshot.store().context().cpu(encode).await?;
    if bytes.is_empty() {
        bail!(
            InvalidInput,
            "versions {first} to {last} change nothing, so they need no compaction"
        );
    }
    if !snapshot.is_anchored().await? {
        bail!(Conflict, "the table was reset while versions {first} to {last} were read");
    }
    let size = bytes.len() as u64;
    snapshot.store().put(&compaction_key(first, last), bytes.into()).await?;
    Ok(size)
}
