//! One suite for every store.
//!
//! `spec-tests/servers/run` starts the remote ones, and passes a root in `DELTAIC_TEST_URL` and
//! its options, as JSON, in `DELTAIC_TEST_OPTIONS`.

use std::collections::BTreeMap;

use bytes::Bytes;
use deltaic_protocol::{ErrorKind, LogPath};
use deltaic_storage::{Context, Resources, TableStore};
use futures::future::try_join_all;

use crate::{all_keys, pattern};

/// Opens tables side by side under one fresh root.
type Tables = Box<dyn Fn(&str) -> TableStore + Send + Sync>;

fn on_disk() -> Tables {
    let root = tempfile::tempdir().unwrap();
    Box::new(move |name| crate::open(root.path().join(name)))
}

fn in_memory() -> Tables {
    let store = std::sync::Arc::new(object_store::memory::InMemory::new());
    Box::new(move |name| {
        let url = format!("memory:///{name}").parse().unwrap();
        TableStore::from_store(store.clone(), url, &Context::default()).unwrap()
    })
}

fn on_a_server() -> Tables {
    let context = Context::default();
    let root = format!("{}/{}", std::env::var("DELTAIC_TEST_URL").unwrap(), context.random_uuid());
    let options: BTreeMap<String, String> =
        serde_json::from_str(&std::env::var("DELTAIC_TEST_OPTIONS").unwrap()).unwrap();
    let options = options.into_iter().collect();
    Box::new(move |name| TableStore::open(&format!("{root}/{name}"), &options, &context).unwrap())
}

macro_rules! suite {
    ($($case:ident),+ $(,)?) => {
        mod disk {
            $(#[tokio::test] async fn $case() { super::$case(&super::on_disk()).await })+
        }
        mod memory {
            $(#[tokio::test] async fn $case() { super::$case(&super::in_memory()).await })+
        }
        mod server {
            $(
                #[tokio::test]
                #[ignore = "needs a server: run spec-tests/servers/run"]
                async fn $case() { super::$case(&super::on_a_server()).await }
            )+
        }
    };
}

suite!(
    a_missing_table_is_empty,
    awkward_names_are_kept_as_they_are,
    one_of_many_racers_creates_a_file,
    a_replaced_file_is_another_object,
    a_listing_is_sorted_shallow_and_after_the_offset,
    a_neighbour_is_neither_listed_nor_deleted,
    ranges_are_exact_and_a_short_file_is_corrupt,
    an_upload_appears_whole_when_it_is_finished,
    an_abandoned_upload_leaves_nothing,
    an_absolute_path_is_read_where_it_points,
);

async fn put_all(store: &TableStore, keys: &[impl AsRef<str>]) {
    let put = |key: &str| {
        let key = key.to_owned();
        async move { store.put(&key, key.clone().into()).await }
    };
    try_join_all(keys.iter().map(|key| put(key.as_ref()))).await.unwrap();
}

async fn a_missing_table_is_empty(tables: &Tables) {
    let store = tables("t");
    assert_eq!(store.get("a").await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(store.get_with_meta("a").await.unwrap(), None);
    assert_eq!(store.head("a").await.unwrap(), None);
    assert_eq!(store.list_dir_after("_delta_log", "").await.unwrap(), []);
    assert_eq!(store.list_dir_after("_delta_log", "5").await.unwrap(), []);
    assert_eq!(all_keys(&store, "").await, [""; 0]);
    let error = store.file_at("a", Some(9)).unwrap().get_range(0..1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    store.delete(["a", "b/c"]).await.unwrap();
    store.remove_empty_dirs("").await.unwrap();
}

async fn awkward_names_are_kept_as_they_are(tables: &Tables) {
    let store = tables("my t~1");
    let mut keys =
        ["p=a%3Ab c/f", "p=%2520/f", "p=é日本/f", "p=a+b&c;d,e/f", "p=(x)'@$!~/f", "p=<&amp;>/f"];
    keys.sort();
    put_all(&store, &keys).await;
    assert_eq!(all_keys(&store, "").await, keys);
    for key in keys {
        let file = store.file(&LogPath::from_relative(key), None).unwrap();
        assert_eq!(file.get_all().await.unwrap(), key);
        assert!(!store.put_if_absent(key, Bytes::new()).await.unwrap());
        let listed = store.list_dir_after(key.trim_end_matches("/f"), "e").await.unwrap();
        assert_eq!(listed[0].key, key);
    }
    store.delete(keys).await.unwrap();
    assert_eq!(all_keys(&store, "").await, [""; 0]);
}

async fn one_of_many_racers_creates_a_file(tables: &Tables) {
    let racers: Vec<_> = (0..16).map(|_| tables("t")).collect();
    for round in 0..5 {
        let key = format!("_delta_log/{round}.json");
        let race = racers
            .iter()
            .zip(0u8..)
            .map(|(store, id)| store.put_if_absent(&key, vec![id; 999].into()));
        let won = try_join_all(race).await.unwrap();
        let winners: Vec<u8> = (0..16).filter(|id| won[*id as usize]).collect();
        assert_eq!(winners.len(), 1, "{winners:?}");
        assert_eq!(racers[0].get(&key).await.unwrap(), vec![winners[0]; 999]);
    }
    assert_eq!(all_keys(&racers[0], "").await.len(), 5, "losers and probes leave nothing");
}

async fn a_replaced_file_is_another_object(tables: &Tables) {
    let store = tables("t");
    store.put("d/a", "old".into()).await.unwrap();
    let listed = store.list_dir_after("d", "").await.unwrap().remove(0);
    assert!((listed.modified_ms - store.context().now_ms()).abs() < 600_000);
    assert!(listed.is_same_object(&store.head("d/a").await.unwrap().unwrap()));
    assert!(listed.is_same_object(&store.get_with_meta("d/a").await.unwrap().unwrap().1));
    store.put_hint("d/a", "new".into()).await.unwrap();
    let (bytes, meta) = store.get_with_meta("d/a").await.unwrap().unwrap();
    assert_eq!((&bytes[..], meta.key.as_str(), meta.size), (&b"new"[..], "d/a", 3));
    assert!(!listed.is_same_object(&meta));
    store.put("d/a", Bytes::new()).await.unwrap();
    assert_eq!(store.get("d/a").await.unwrap(), "");
}

async fn a_listing_is_sorted_shallow_and_after_the_offset(tables: &Tables) {
    let store = tables("t");
    let keys: Vec<_> = (0..25).map(|n| format!("log/{n:03}.json")).collect();
    put_all(&store, &keys).await;
    put_all(&store, &["log/_staged/030.json", "log2/030.json", "m"]).await;
    for (offset, first) in [("", 0), ("007", 7), ("007.json", 8), ("log/020.json", 21), ("9", 25)] {
        let listed = store.list_dir_after("log", offset).await.unwrap();
        assert_eq!(listed.iter().map(|f| &*f.key).collect::<Vec<_>>(), keys[first..], "{offset}");
        assert!(listed.iter().all(|file| file.size == 12));
    }
    assert_eq!(all_keys(&store, "log/").await.len(), 26);
    assert_eq!(store.list_dir_after("", "").await.unwrap()[0].key, "m");
}

async fn a_neighbour_is_neither_listed_nor_deleted(tables: &Tables) {
    let (sales, neighbour) = (tables("sales"), tables("sales2"));
    put_all(&sales, &["a/b/c", "d"]).await;
    put_all(&neighbour, &["d"]).await;
    assert_eq!(all_keys(&sales, "").await, ["a/b/c", "d"]);
    let error = sales.delete(["../sales2/d"]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    sales.delete(["d", "never"]).await.unwrap();
    sales.remove_empty_dirs("").await.unwrap();
    assert_eq!(all_keys(&sales, "").await, ["a/b/c"]);
    assert_eq!(all_keys(&neighbour, "").await, ["d"]);
}

async fn ranges_are_exact_and_a_short_file_is_corrupt(tables: &Tables) {
    let (store, bytes) = (tables("t"), pattern(3 << 20));
    store.put("f", bytes.clone()).await.unwrap();
    let (file, end) = (store.file_at("f", None).unwrap(), bytes.len() as u64);
    let ranges = [end - 8..end, 0..4, 2..9, 5..5, 1_500_000..1_500_100];
    for (range, got) in ranges.iter().zip(file.get_ranges(&ranges).await.unwrap()) {
        assert_eq!(got, bytes[range.start as usize..range.end as usize]);
    }
    assert_eq!(file.size().await.unwrap(), end);
    let overstated = store.file_at("f", Some(end + 100)).unwrap();
    for range in [end - 8..end + 100, end + 92..end + 100] {
        let error = overstated.get_range(range).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    }
}

async fn an_upload_appears_whole_when_it_is_finished(tables: &Tables) {
    let (store, bytes) = (tables("t"), pattern(17 << 20));
    let mut upload = store.upload("d/big");
    for piece in bytes.chunks(3_000_001) {
        upload.write(bytes.slice_ref(piece)).await.unwrap();
    }
    assert_eq!(store.list_dir_after("d", "").await.unwrap(), []);
    assert_eq!(upload.finish().await.unwrap(), bytes.len() as u64);
    assert!(store.get("d/big").await.unwrap() == bytes);
    assert_eq!(store.upload("d/empty").finish().await.unwrap(), 0);
    assert_eq!(all_keys(&store, "").await, ["d/big", "d/empty"]);
}

async fn an_abandoned_upload_leaves_nothing(tables: &Tables) {
    let store = tables("t");
    let mut upload = store.upload("big");
    upload.write(pattern(9 << 20)).await.unwrap();
    upload.abort().await;
    assert_eq!(all_keys(&store, "").await, [""; 0]);
}

async fn an_absolute_path_is_read_where_it_points(tables: &Tables) {
    let (source, clone) = (tables("source"), tables("clone"));
    source.put("p=a b/f", "rows".into()).await.unwrap();
    let url = source.url().join("p=a%20b/f").unwrap();
    for uri in [url.as_str(), url.path(), "../source/p=a%20b/f"] {
        let path = LogPath::from_uri(uri);
        assert_eq!(clone.file(&path, Some(4)).unwrap().get_all().await.unwrap(), "rows");
        assert_eq!(clone.key_of(&path).unwrap(), None);
        assert_eq!(source.key_of(&path).unwrap().unwrap(), "p=a b/f");
    }
}
