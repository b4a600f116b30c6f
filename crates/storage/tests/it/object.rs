//! The requests that an object store sees, and what becomes of its failures.

use deltaic_protocol::{ErrorKind, LogPath};
use deltaic_storage::{Context, TableStore};
use deltaic_testkit::store::{CountingStore, Fault, FaultyStore, Op};

use crate::pattern;

fn sizes(store: &CountingStore, op: Op) -> Vec<u64> {
    store.requests().iter().filter(|request| request.op == op).map(|r| r.bytes).collect()
}

#[tokio::test]
async fn a_small_upload_is_one_request_and_a_large_one_has_equal_parts() {
    let counting = CountingStore::in_memory();
    let store = TableStore::in_store(counting.clone(), &Context::default());
    for (key, pieces) in [("small", 2), ("large", 6)] {
        let mut upload = store.upload(key);
        for _ in 0..pieces {
            upload.write(pattern(3 << 20)).await.unwrap();
        }
        upload.finish().await.unwrap();
    }
    assert_eq!(sizes(&counting, Op::Put), [6 << 20]);
    assert_eq!(sizes(&counting, Op::Part), [8 << 20, 8 << 20, 2 << 20]);
}

#[tokio::test]
async fn a_failed_upload_is_aborted_and_cannot_be_finished() {
    for failing in [Op::Part, Op::CompleteUpload] {
        let faulty = FaultyStore::in_memory();
        faulty.fail_next(failing, "", 1, Fault::Fail);
        let counting = CountingStore::new(faulty);
        let store = TableStore::in_store(counting.clone(), &Context::default());
        let (mut upload, part) = (store.upload("f"), pattern(8 << 20));
        for _ in 0..if failing == Op::Part { 7 } else { 2 } {
            let _ = upload.write(part.clone()).await;
        }
        assert_eq!(upload.finish().await.unwrap_err().kind(), ErrorKind::Storage);
        assert_eq!(sizes(&counting, Op::AbortUpload).len(), 1);
        assert_eq!(store.head("f").await.unwrap(), None);
    }
}

#[tokio::test]
async fn near_ranges_share_a_request_and_a_known_size_needs_none() {
    let counting = CountingStore::in_memory();
    let store = TableStore::in_store(counting.clone(), &Context::default());
    store.put("f", pattern(4 << 20)).await.unwrap();
    counting.reset();
    let file = store.file_at("f", Some(4 << 20)).unwrap();
    let end = file.size().await.unwrap();
    file.get_ranges(&[0..10, end - 8..end, 90..100]).await.unwrap();
    assert_eq!((counting.counts().total(), sizes(&counting, Op::Get)), (2, vec![100, 8]));
}

#[tokio::test]
async fn a_store_proves_its_conditional_put_once_and_only_to_a_writer() {
    let counting = CountingStore::in_memory();
    let url = "s3://bucket/t".parse().unwrap();
    let store = TableStore::from_store(counting.clone(), url, &Context::default()).unwrap();
    store.head("log/0").await.unwrap();
    assert_eq!(counting.take().total(), 1);
    assert!(store.put_if_absent("log/0", "x".into()).await.unwrap());
    assert_eq!(counting.take().total(), 4);
    assert!(store.put_if_absent("log/1", "x".into()).await.unwrap());
    assert_eq!(counting.take().total(), 1);
}

#[tokio::test]
async fn a_denial_names_the_operation_and_the_permission() {
    let faulty = FaultyStore::in_memory();
    faulty.inject(|_| Some(Fault::Deny));
    let url = "gs://bucket/t".parse().unwrap();
    let store = TableStore::from_store(faulty, url, &Context::default()).unwrap();
    let errors = [
        (store.get("f").await.unwrap_err(), "cannot read gs://bucket/t/f", "objects.get"),
        (store.put("f", "x".into()).await.unwrap_err(), "cannot write", "objects.create"),
        (store.list_dir_after("d", "").await.unwrap_err(), "cannot list", "objects.list"),
        (store.delete(["f"]).await.unwrap_err(), "cannot delete", "objects.delete"),
    ];
    for (error, operation, permission) in errors {
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
        let message = error.to_string();
        assert!(message.starts_with(operation) && message.ends_with(permission), "{message}");
    }
}

#[test]
fn the_log_of_a_remote_table_cannot_name_a_local_file() {
    let store = TableStore::in_memory(&Context::default());
    let error = store.file(&LogPath::from_uri("file:///home/user/private"), None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

/// A handle on a file makes no request, and `trust.rs` has the rules themselves.
#[cfg(all(feature = "aws", feature = "azure"))]
#[test]
fn a_file_in_another_account_is_refused_until_its_host_is_trusted() {
    let files = [
        ("abfss://c@other.dfs.core.windows.net/f", "other.dfs.core.windows.net"),
        ("r2://b@other.r2.cloudflarestorage.com/f", "other.r2.cloudflarestorage.com"),
    ];
    for (url, host) in files {
        let file = |trusted| {
            let options = [
                ("azure_storage_token", "secret"),
                ("aws_access_key_id", "id"),
                ("aws_secret_access_key", "secret"),
                ("trusted_hosts", trusted),
            ];
            let home = "abfss://c@home.dfs.core.windows.net/t";
            let store = TableStore::open(home, &options.into_iter().collect(), &Context::default());
            store.unwrap().file(&LogPath::from_uri(url), None)
        };
        let error = file("").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
        assert!(error.to_string().ends_with(r#"`option("trusted_hosts", ..)`"#), "{error}");
        file(host).unwrap();
    }
}
