//! VACUUM.

use std::time::SystemTime;

use deltaic_testkit::store::{CountingStore, FaultyStore, Op};
use futures::TryStreamExt;

use super::*;
use crate::common::table_in;

impl Fixture {
    fn plant(&self, key: &str) -> std::fs::File {
        std::fs::create_dir_all(self.path(key).parent().unwrap()).unwrap();
        std::fs::write(self.path(key), "stray").unwrap();
        let file = std::fs::File::options().write(true).open(self.path(key)).unwrap();
        // The file system's own clock is coarse, and could make it older than the table.
        file.set_modified(SystemTime::now()).unwrap();
        file
    }

    /// Commits one action as another writer might have.
    async fn commit(&self, action: Value) {
        let key = format!("_delta_log/{:020}.json", self.table.version().await.unwrap() + 1);
        std::fs::write(self.path(&key), action.to_string()).unwrap();
    }

    async fn vacuumed(&self) -> Vec<String> {
        self.table.vacuum().await.unwrap().paths
    }
}

#[tokio::test]
async fn a_removed_file_ages_from_its_removal_and_takes_its_vectors_with_it() {
    let t = Fixture::new("a INT", &[VECTORS]).await;
    t.append("a 1 2 3").await;
    t.table.delete("a = 1").await.unwrap();
    t.wait(365 * DAY);
    t.table.delete("a = 2").await.unwrap();
    assert_eq!(t.vacuumed().await, [""; 0]);
    t.wait(5 * DAY);
    t.table.delete("true").await.unwrap();
    t.wait(5 * DAY);
    assert!(matches!(&t.vacuumed().await[..], [first_vector] if first_vector.ends_with(".bin")));
    assert_eq!(rows(t.table.snapshot_at(3).await.unwrap().scan()).await.unwrap(), "3");
    t.wait(5 * DAY);
    assert_eq!(t.vacuumed().await.len(), 2);
    assert_eq!(t.table.version().await.unwrap(), 4);
}

#[tokio::test]
async fn an_unlogged_file_goes_only_when_it_is_old() {
    let t = Fixture::new("a INT", &[]).await;
    t.plant("data/in flight.parquet").set_modified(SystemTime::now() + 3 * DAY).unwrap();
    t.plant("xy/old.parquet").set_modified(SystemTime::now() + DAY).unwrap();
    t.wait(9 * DAY);
    let dry = t.table.vacuum().dry_run(true).await.unwrap();
    assert_eq!(
        (dry.files_deleted, dry.bytes_deleted, t.path("xy/old.parquet").exists()),
        (1, 5, true)
    );
    assert_eq!(t.vacuumed().await, dry.paths);
    assert!(!t.path("xy").exists() && t.path("data/in flight.parquet").exists());
}

#[tokio::test]
async fn what_was_in_the_folder_before_the_table_or_is_no_writer_s_stays() {
    let t = Fixture::empty().await;
    let id = "0b8f1a52-6f0c-4d6b-9c3e-0f6f1c2d3e4f";
    let foreign = [
        "2024.parquet".to_owned(),
        "notes.txt".to_owned(),
        format!("data/part-00000-{id}-c000.snappy.parquet"),
    ];
    let of_a_dead_write = [
        format!("data/part-{id}.snappy.parquet"),
        format!("data/part-{id}.zstd.parquet#7"),
        format!("deletion_vector_{id}.bin"),
    ];
    for key in foreign.iter().chain(&of_a_dead_write) {
        t.plant(key).set_modified(SystemTime::now() - 30 * DAY).unwrap();
    }
    t.append("a 1").await;
    t.plant("later notes.txt");
    t.wait(8 * DAY);
    assert_eq!(t.vacuumed().await, of_a_dead_write);
    assert!(foreign.iter().all(|key| t.path(key).exists()) && t.path("later notes.txt").exists());
}

#[tokio::test]
async fn a_file_from_before_the_table_goes_once_the_log_has_removed_it() {
    for checkpoint_drops_tombstone in [false, true] {
        let t = Fixture::new("a INT", &[]).await;
        t.plant("adopted.parquet").set_modified(SystemTime::now() - 30 * DAY).unwrap();
        t.commit(serde_json::json!({"add": {"path": "adopted.parquet", "size": 5, "partitionValues": {}, "dataChange": true}})).await;
        let now_ms = t.table.context().now_ms();
        t.commit(serde_json::json!({"remove": {"path": "adopted.parquet", "deletionTimestamp": now_ms, "dataChange": true}})).await;
        t.wait(8 * DAY);
        if checkpoint_drops_tombstone {
            t.table.checkpoint().await.unwrap();
        }
        assert_eq!(t.vacuumed().await, ["adopted.parquet"]);
    }
}

#[tokio::test]
async fn a_file_whose_tombstone_a_checkpoint_dropped_goes_unless_the_retention_is_longer() {
    let t = Fixture::new("a INT", &[("delta.enableExpiredLogCleanup", "false")]).await;
    t.table.set_properties([("delta.enableInCommitTimestamps", "true")]).await.unwrap();
    t.append("a 1").await;
    t.wait(100 * DAY);
    t.table.delete("true").await.unwrap();
    t.wait(10 * DAY);
    t.table.checkpoint().await.unwrap();
    let reopened =
        Table::at(t.table.url()).context(t.table.context().clone()).open().await.unwrap();
    assert_eq!(reopened.vacuum().retain(30 * DAY).await.unwrap().files_deleted, 0);
    assert_eq!(reopened.vacuum().await.unwrap().files_deleted, 1);
}

#[tokio::test]
async fn hidden_names_and_other_tables_stay_but_change_files_and_hidden_partitions_go() {
    let t = Fixture::empty().await;
    t.table.create("a INT, _p INT").partition_by(["_p"]).await.unwrap();
    let spared = [
        "_SUCCESS",
        ".x.crc",
        "_checkpoints/0",
        "data/_x/y",
        "_q=1/x",
        "inner/_delta_log/0.json",
        "inner/data/x",
    ];
    let doomed = ["_change_data/_p=1/x", "_change_data/x", "_p=1/x", "inner2/x"];
    let [spared, doomed] = [&spared[..], &doomed]
        .map(|keys| keys.iter().map(|key| format!("{key}.parquet")).collect::<Vec<_>>());
    spared.iter().chain(&doomed).for_each(|key| drop(t.plant(key)));
    t.wait(8 * DAY);
    assert_eq!(t.vacuumed().await, doomed);
    assert!(spared.iter().all(|key| t.path(key).exists()));
}

#[tokio::test]
async fn paths_that_need_escaping_are_kept_while_live_and_deleted_afterwards() {
    let t = Fixture::new("a INT, p STRING", &[("delta.enableChangeDataFeed", "true")]).await;
    t.table.write(Data::csv("a,p\n1,a:b c\n2,%20\n3,é/#?\n4,é/#?")).await.unwrap();
    t.wait(8 * DAY);
    assert_eq!(t.vacuumed().await, [""; 0]);
    t.table.delete("a < 4").await.unwrap();
    t.wait(8 * DAY);
    let (changes, data): (Vec<_>, Vec<_>) =
        t.vacuumed().await.into_iter().partition(|path| path.starts_with("_change_data/"));
    assert_eq!((changes.is_empty(), data.len(), &*t.rows().await), (false, 3, "4,é/#?"));
}

#[tokio::test]
async fn files_outside_the_root_and_files_logged_under_another_spelling_stay() {
    let (t, other) = (Fixture::new("a INT", &[]).await, Fixture::empty().await);
    other.plant("outside.parquet");
    t.plant("by url.parquet");
    t.plant("by-mount.parquet");
    let outside = format!("{}outside.parquet", other.table.url());
    t.commit(serde_json::json!({"remove": {"path": outside, "deletionTimestamp": 1, "dataChange": true}})).await;
    for path in [
        format!("{}by%20url.parquet", t.table.url()),
        "dbfs:/mnt/table/by-mount.parquet".to_owned(),
    ] {
        t.commit(serde_json::json!({"add": {"path": path, "size": 5, "partitionValues": {}, "dataChange": true}})).await;
    }
    t.wait(8 * DAY);
    assert_eq!(t.vacuumed().await, [""; 0]);
    assert!(other.path("outside.parquet").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn a_data_directory_that_is_a_link_stays() {
    let (t, other) = (Fixture::new("a INT", &[]).await, Fixture::empty().await);
    std::os::unix::fs::symlink(other.path(""), t.path("data")).unwrap();
    other.plant("not ours");
    t.append("a 1").await;
    t.wait(8 * DAY);
    assert_eq!((t.vacuumed().await, &*t.rows().await), (Vec::new(), "1"));
}

#[tokio::test]
async fn the_retention_is_the_tables_and_a_shorter_one_must_be_forced() {
    for retention in ["30 days", "INTERVAL 30 DAYS"] {
        let t = Fixture::new("a INT", &[("delta.deletedFileRetentionDuration", retention)]).await;
        t.plant("stray.parquet");
        t.wait(29 * DAY);
        assert_eq!(t.vacuumed().await, [""; 0]);
        assert_fails(
            t.table.vacuum().retain(7 * DAY).await,
            ErrorKind::InvalidInput,
            "168 hours is below the table's 720",
        );
        assert_eq!(
            t.table.vacuum().retain(7 * DAY).force(true).await.unwrap().paths,
            ["stray.parquet"]
        );
    }
}

#[tokio::test]
async fn a_retention_that_does_not_parse_or_an_unknown_feature_deletes_nothing() {
    for words in ["30 dais", "futureFeature"] {
        let t = Fixture::new("a INT", &[]).await;
        let mut metadata = t.logged("metaData").await.remove(0);
        metadata["configuration"]["delta.deletedFileRetentionDuration"] = words.into();
        let protocol = serde_json::json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [words]});
        t.commit(if words == "30 dais" {
            serde_json::json!({"metaData": metadata})
        } else {
            serde_json::json!({"protocol": protocol})
        })
        .await;
        t.plant("stray.parquet");
        t.wait(365 * DAY);
        assert!(t.table.vacuum().force(true).await.unwrap_err().to_string().contains(words));
        assert!(t.path("stray.parquet").exists());
    }
}

#[tokio::test]
async fn a_failed_read_of_the_log_deletes_no_live_file() {
    let store = FaultyStore::in_memory();
    let table = table_in(store.clone()).await;
    for row in 1..=3 {
        table.write(Data::csv(format!("a\n{row}"))).await.unwrap();
        if row == 2 {
            table.checkpoint().await.unwrap();
        }
    }
    for seed in 0..30 {
        store.fail_randomly(seed, 0.15);
        let vacuumed =
            table_in(store.clone()).await.vacuum().retain(Duration::ZERO).force(true).await;
        store.heal();
        assert!(!vacuumed.is_ok_and(|report| report.files_deleted > 0));
        assert_eq!(rows(table.scan()).await.unwrap(), "1 2 3");
    }
}

#[tokio::test]
async fn it_reads_no_data_file_and_asks_about_none() {
    let store = CountingStore::in_memory();
    let table = table_in(store.clone()).await;
    let csv: String = (0..20).map(|n| format!("\n{n},{n}")).collect();
    table.write(Data::csv(format!("a,p{csv}"))).partition_by(["p"]).await.unwrap();
    table.delete("p > 0").await.unwrap();
    store.reset();
    assert_eq!(table.vacuum().retain(Duration::ZERO).force(true).await.unwrap().files_deleted, 19);
    assert!(
        store
            .requests()
            .iter()
            .all(|request| request.op == Op::Delete || !request.path.contains(".parquet"))
    );
    assert_eq!(
        table.snapshot().await.unwrap().files().try_collect::<Vec<_>>().await.unwrap().len(),
        1
    );
}
