//! What is special about a file system.

use std::fs;

use deltaic_protocol::ErrorKind;
use deltaic_storage::{Context, StorageOptions, TableStore};

use crate::{all_keys, open, pattern};

#[test]
fn every_spelling_of_a_root_is_one_table() {
    let here = std::env::current_dir().unwrap().join("my t~1");
    let url = url::Url::from_directory_path(&here).unwrap();
    for location in ["./my t~1", "my t~1/", "my t~1//", "src/../my t~1", url.as_str()] {
        let store = open(location);
        assert_eq!((store.url(), store.to_string()), (&url, here.display().to_string()));
    }
}

#[tokio::test]
async fn a_path_is_taken_literally() {
    let root = tempfile::tempdir().unwrap();
    let table = root.path().join("a%20b#c?d");
    open(&table).put("f", "x".into()).await.unwrap();
    assert_eq!(fs::read(table.join("f")).unwrap(), b"x");
}

#[tokio::test]
async fn reading_creates_no_directory() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path().join("a/b"));
    assert!(store.get("_delta_log/x").await.is_err());
    assert_eq!(store.list_dir_after("_delta_log", "").await.unwrap(), []);
    assert_eq!(all_keys(&store, "").await, [""; 0]);
    store.upload("data/f").abort().await;
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}

#[test]
fn a_bad_location_or_option_is_refused_without_repeating_a_secret() {
    let cases = [
        ("", None, "is empty"),
        ("ftp://host/t", None, "`ftp` URLs are not supported"),
        ("dbfs:/mnt/t", None, "only Databricks can read"),
        ("s3:/bucket/t", None, "a URL begins with `s3://`"),
        ("s3://key:hidden@bucket/t", None, "takes no password"),
        ("az://container/t?sig=hidden", None, "takes no password"),
        ("file://host/t", None, "not a local path"),
        ("t", Some("aws_regoin"), "`aws_regoin` is not a storage option"),
        ("s3://bucket/t", Some("account_key"), "`account_key` is not a storage option for `s3`"),
        ("t", Some("AWS_S3_LOCKING_PROVIDER"), "cannot see a lock in DynamoDB"),
        ("t", Some("DELTA_DYNAMO_TABLE_NAME"), "cannot see a lock in DynamoDB"),
        ("t", Some("backoff_config.base"), "one policy for retries"),
    ];
    for (location, option, expected) in cases {
        let options: StorageOptions = option.map(|name| (name, "hidden")).into_iter().collect();
        let error = TableStore::open(location, &options, &Context::default()).unwrap_err();
        let shown = format!("{error} {options:?}");
        assert!(shown.contains(expected) && !shown.contains("hidden"), "{shown}");
    }
}

#[tokio::test]
async fn a_file_in_place_of_the_table_is_named_in_the_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = open(file.path()).put("_delta_log/0.json", "x".into()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
}

#[tokio::test]
async fn hadoops_side_checksum_goes_with_the_file_that_it_describes() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path());
    for name in ["a", ".a.crc", "b", ".b.crc", "c", ".c.crc"] {
        fs::write(root.path().join(name), "spark").unwrap();
    }
    store.put_hint("a", "ours".into()).await.unwrap();
    store.delete(["b"]).await.unwrap();
    assert!(!store.put_if_absent("c", "ours".into()).await.unwrap());
    assert_eq!(all_keys(&store, "").await, [".c.crc", "a", "c"]);
}

#[tokio::test]
async fn only_empty_directories_are_removed_and_a_writer_makes_them_again() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path());
    fs::create_dir_all(root.path().join("a/b/c")).unwrap();
    store.put("kept/f", "x".into()).await.unwrap();
    store.remove_empty_dirs("").await.unwrap();
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert!(store.put_if_absent("a/b/f", "x".into()).await.unwrap());
}

#[cfg(unix)]
#[tokio::test]
async fn a_listing_does_not_leave_the_table_through_a_link() {
    let root = tempfile::tempdir().unwrap();
    let (store, outside) = (open(root.path().join("t")), open(root.path().join("outside")));
    store.put("f", "x".into()).await.unwrap();
    outside.put("precious", "x".into()).await.unwrap();
    std::os::unix::fs::symlink(root.path().join("outside"), root.path().join("t/link")).unwrap();
    assert_eq!(all_keys(&store, "").await, ["f"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn unfinished_uploads_hold_no_file_open_and_vanish_when_dropped() {
    let root = tempfile::tempdir().unwrap();
    let context = Context::simulated(1);
    let store =
        TableStore::open(root.path().to_str().unwrap(), &StorageOptions::new(), &context).unwrap();
    let (mut uploads, bytes) = (Vec::new(), pattern((1 << 20) + 1));
    for partition in 0..20 {
        let mut upload = store.upload(&format!("p={partition}/f"));
        upload.write(bytes.clone()).await.unwrap();
        uploads.push(upload);
    }
    let targets =
        fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fs::read_link(fd.unwrap().path()));
    assert_eq!(targets.filter(|target| target.starts_with(root.path())).count(), 0);
    assert_eq!(all_keys(&store, "").await.len(), 20);
    drop(uploads);
    tokio::task::yield_now().await;
    assert_eq!(all_keys(&store, "").await, [""; 0]);
}
