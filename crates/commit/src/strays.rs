//! Removes the log files of a replaced table, which other engines would take for the new one's.
//!
//! A delete has no condition. If two processes removed one stray, the slower could delete the commit
//! that had taken its name in between. So one at a time does it, under a lock.

use bytes::Bytes;
use deltaic_log::{LoadOptions, Snapshot, find_strays};
use deltaic_protocol::Result;
use deltaic_storage::{Resources, TableStore};

use crate::put::LONGEST_REQUEST;

/// Where deltaic keeps its own files, below the table's root. No engine reads or vacuums it.
pub const OWN_DIRECTORY: &str = "_deltaic";

/// A holder sends its delete within this time of asking for the lock, or not at all.
const WORKING_TIME_MS: i64 = 5 * 60_000;

/// After this time a lock counts as that of a process which died.
const LEASE_MS: i64 = WORKING_TIME_MS + LONGEST_REQUEST.as_millis() as i64;

/// Removes what a replaced table has left in the log of `table`, unless another process is at it.
/// A failure is only a warning: deltaic reads no stray, and the next writer tries again.
pub async fn remove_strays(table: &Snapshot) {
    if let Err(error) = Box::pin(remove_under_lock(table)).await {
        let store = table.store();
        tracing::warn!("the log of {store} keeps files of the table before its reset: {error}");
    }
}

async fn remove_under_lock(table: &Snapshot) -> Result<()> {
    let store = table.store();
    let asked_ms = store.context().now_ms();
    let Some(lock) = take_lock(store).await? else { return Ok(()) };
    let held_for_ms = || store.context().now_ms() - asked_ms;
    let remove = async {
        let strays = find_strays(store).await?;
        // During another reset, this table's own files would be among them.
        let standing = Snapshot::load(store.clone(), LoadOptions::default()).await?;
        if standing.table_id() == table.table_id() && held_for_ms() < WORKING_TIME_MS {
            store.delete(strays).await?;
        }
        Ok(())
    };
    let removed: Result<()> = remove.await;
    // An expired lock must stay: others have passed it for the next, and a newcomer would take it.
    if held_for_ms() < LEASE_MS {
        store.delete([lock]).await?;
    }
    removed
}

/// Takes the first lock that has not expired, and returns its key. `None` if it is held.
async fn take_lock(store: &TableStore) -> Result<Option<String>> {
    let holder = Bytes::from(store.context().random_uuid().to_string());
    let mut number = 0;
    loop {
        let key = format!("{OWN_DIRECTORY}/strays-{number}.lock");
        let answer = store.put_if_absent(&key, holder.clone()).await;
        if matches!(answer, Ok(true)) {
            return Ok(Some(key));
        }
        // As with a commit, only reading it back tells whose it is.
        let Some((content, file)) = store.get_with_meta(&key).await? else {
            return answer.map(|_| None);
        };
        if content == holder {
            return Ok(Some(key));
        }
        if store.context().now_ms() - file.modified_ms < LEASE_MS {
            return Ok(None);
        }
        number += 1;
    }
}
