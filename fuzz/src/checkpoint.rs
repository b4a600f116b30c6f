//! `_last_checkpoint` up to the first NUL, then a checkpoint. The hint never changes the answer.

use deltaic_log::HINT_KEY;
use deltaic_storage::TableStore;

use crate::common::{files, run};

/// Panics if the property does not hold for this input.
pub fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let (Some(hint), Some(checkpoint)) = (parts.next(), parts.next()) else { return };
    run(async |ctx| {
        let store = TableStore::in_memory(&ctx);
        let key = "_delta_log/00000000000000000002.checkpoint.parquet";
        store.put(key, checkpoint.to_vec().into()).await.unwrap();
        let found = async || Some(files(&store).await?.1);
        let without_hint = found().await;
        store.put(HINT_KEY, hint.to_vec().into()).await.unwrap();
        if let Some(with_hint) = found().await {
            assert_eq!(Some(with_hint), without_hint);
        }
    });
}
