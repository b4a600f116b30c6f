//! A whole log, its commits set apart by NUL. A checkpoint has the files of the replay it replaces.

use deltaic_log::{commit_key, write_checkpoint};
use deltaic_storage::TableStore;

use crate::common::{accepted, files, run};

/// Panics if the property does not hold for this input.
pub fn check(log: &[u8]) {
    run(async |ctx| {
        let store = TableStore::in_memory(&ctx);
        for (version, commit) in log.split(|&byte| byte == 0).enumerate().take(8) {
            store.put(&commit_key(version as u64), commit.to_vec().into()).await.unwrap();
        }
        let Some((snapshot, replayed)) = files(&store).await else { return };
        if accepted(write_checkpoint(&snapshot).await).is_some() {
            store
                .delete((0..snapshot.version()).map(commit_key).collect::<Vec<_>>())
                .await
                .unwrap();
            assert_eq!(files(&store).await.expect("a checkpoint of ours is readable").1, replayed);
        }
    });
}
