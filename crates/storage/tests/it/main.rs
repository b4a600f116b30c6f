//! Tests of the stores and the context through their public interface.

mod context;
mod files;
mod local;
mod object;
mod suite;

use deltaic_storage::{Context, StorageOptions, TableStore};

fn open(location: impl AsRef<std::path::Path>) -> TableStore {
    let location = location.as_ref().to_str().unwrap();
    TableStore::open(location, &StorageOptions::new(), &Context::default()).unwrap()
}

/// Bytes in which a misplaced piece shows.
fn pattern(length: usize) -> bytes::Bytes {
    let period: Vec<u8> = (0..=250).collect();
    bytes::Bytes::from(period.repeat(length / period.len() + 1)).slice(..length)
}

async fn all_keys(store: &TableStore, dir: &str) -> Vec<String> {
    use futures::TryStreamExt;
    let mut keys: Vec<_> = store.list_all(dir).map_ok(|file| file.key).try_collect().await.unwrap();
    keys.sort();
    keys
}
