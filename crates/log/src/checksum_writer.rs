//! Stores the checksum of a snapshot. A failure is only a warning: the log can do without it.

use bytes::Bytes;
use deltaic_protocol::{Action, CommitInfo, ErrorKind, Result, err};
use futures::future::BoxFuture;

use crate::checksum::{Checksum, same_metadata, same_protocol};
use crate::commit::Commit;
use crate::name::checksum_key;
use crate::snapshot::Snapshot;

/// A checksum lists application ids only up to this many, so that its size stays bounded.
const MAX_LISTED_TXNS: usize = 1000;

/// Writes the checksum of a commit that we won, if its totals are known. `snapshot` is the commit's own.
pub fn write_checksum_of<'a>(snapshot: &'a Snapshot, commit: &'a Commit) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        if let Err(error) =
            write_checksum(snapshot, commit.info().and_then(CommitInfo::txn_id)).await
        {
            tracing::warn!(
                "version {} is committed, but has no checksum: {error}",
                snapshot.version()
            );
        }
    })
}

/// One that a reader has stored meanwhile stays. A file that tells of another state has outlived
/// some other commit of this number, and is removed.
async fn write_checksum(snapshot: &Snapshot, txn_id: Option<&str>) -> Result<()> {
    let Some(bytes) = encode(snapshot, txn_id)? else { return Ok(()) };
    let store = snapshot.store();
    let key = checksum_key(snapshot.version());
    if store.put_hint_if_absent(&key, bytes.clone()).await? {
        return Ok(());
    }
    match Checksum::read(store, snapshot.version()).await {
        Ok(Some(found)) if describes(&found, snapshot, txn_id) => return Ok(()),
        Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
        _ => store.delete([key.clone()]).await?,
    }
    store.put_hint_if_absent(&key, bytes).await.map(drop)
}

/// Whether `checksum` is that of `snapshot`, whose commit has `txn_id`.
fn describes(checksum: &Checksum, snapshot: &Snapshot, txn_id: Option<&str>) -> bool {
    if checksum.txn_id.is_some() {
        return checksum.txn_id.as_deref() == txn_id;
    }
    let config = snapshot.config();
    snapshot.totals() == Some(checksum.totals())
        && checksum.metadata.as_ref().is_some_and(|found| same_metadata(found, config.metadata()))
        && checksum.protocol.as_ref().is_some_and(|found| same_protocol(found, config.protocol()))
}

/// Stores the checksum of a version whose files were just counted, so that later ones can follow.
pub(crate) async fn write_missing_checksum(snapshot: &Snapshot) {
    let write = async {
        let Some(bytes) = encode(snapshot, None)? else { return Ok(false) };
        snapshot.store().put_if_absent(&checksum_key(snapshot.version()), bytes).await
    };
    if let Err(error) = write.await {
        tracing::warn!("version {} has no checksum: {error}", snapshot.version());
    }
}

fn encode(snapshot: &Snapshot, txn_id: Option<&str>) -> Result<Option<Bytes>> {
    let (header, config) = (snapshot.header(), snapshot.config());
    let Some(totals) = header.totals else { return Ok(None) };
    // Which ids have expired depends on when one asks, so no list could be checked later.
    let list_txns = header.txns.len() <= MAX_LISTED_TXNS
        && matches!(config.properties().transaction_retention(), Ok(None));
    let checksum = Checksum {
        txn_id: txn_id.map(str::to_owned),
        table_size_bytes: totals.bytes,
        num_files: totals.files,
        num_metadata: 1,
        num_protocol: 1,
        in_commit_timestamp: header.in_commit_timestamp,
        set_transactions: list_txns.then(|| header.txns.values().cloned().collect()),
        domain_metadata: Some(header.domains.values().cloned().collect()),
        metadata: Some(config.metadata().clone()),
        protocol: Some(config.protocol().clone()),
    };
    let mut bytes = serde_json::to_vec(&checksum).map_err(|cause| err!(Internal, "{cause}"))?;
    bytes.push(b'\n');
    // Actions that each fit on a line may together be too large to be read back.
    Ok(Action::check_size(&bytes).is_ok().then(|| bytes.into()))
}
