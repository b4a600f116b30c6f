//! RESTORE, alone and under each writer feature.

use super::*;

const WITH_IDS: [&str; 3] = ["a", "_metadata.row_id", "_metadata.row_commit_version"];

#[tokio::test]
async fn it_brings_back_the_schema_and_each_files_deletion_vector() {
    let t = Fixture::new("a INT", &[VECTORS]).await;
    t.append("a 1 2 3").await;
    t.table.delete("a = 1").await.unwrap();
    t.table.delete("a = 2").await.unwrap();
    t.table
        .alter(["ADD COLUMN b TIMESTAMP_NTZ", "SET TBLPROPERTIES (owner = 'me')"])
        .await
        .unwrap();
    t.append("a 4").await;
    let protocol = t.table.snapshot().await.unwrap().protocol();

    let report = t.table.restore(2).await.unwrap();
    assert_eq!(
        (report.version, report.restored_version, report.files_restored, report.files_removed),
        (6, 2, 1, 2)
    );
    assert_eq!((&*t.rows().await, t.property("owner").await), ("2 3", None));
    assert_eq!(t.table.snapshot().await.unwrap().protocol(), protocol);
    t.table.restore(5).await.unwrap();
    assert_eq!(t.rows().await, "3, 4,");
    t.assert_sound().await;
}

#[tokio::test]
async fn a_vacuumed_data_file_or_deletion_vector_fails_it() {
    let t = Fixture::new("a INT", &[VECTORS]).await;
    t.append("a 9").await;
    t.table.delete("true").await.unwrap();
    t.append("a 1 2 3").await;
    t.table.delete("a = 1").await.unwrap();
    t.table.delete("a = 2").await.unwrap();
    t.wait(8 * DAY);
    t.table.vacuum().await.unwrap();
    assert_fails(t.table.restore(1).await, ErrorKind::NotFound, ".parquet is gone");
    assert_fails(t.table.restore(4).await, ErrorKind::NotFound, ".bin is gone");
    assert!(t.table.restore(6).await.is_err());
    assert_eq!(t.table.restore(3).await.unwrap().version, 6);
}

#[tokio::test]
async fn a_file_that_vacuum_may_take_comes_back_only_by_force() {
    for (waited, checkpointed) in [(8 * DAY, false), (8 * DAY, true), (7 * DAY - DAY / 48, false)] {
        let t = Fixture::new("a INT", &[VECTORS]).await;
        t.append("a 1 2 3").await;
        t.table.delete("a = 1").await.unwrap();
        t.table.delete("a = 2").await.unwrap();
        t.wait(waited);
        if checkpointed {
            t.table.checkpoint().await.unwrap();
        }
        assert_fails(t.table.restore(2).await, ErrorKind::InvalidInput, "force(true)");
        // This one needs only the data file, which has never left the table.
        t.table.restore(1).await.unwrap();
        t.table.restore(2).force(true).await.unwrap();
        assert_eq!(t.rows().await, "2 3");
    }
}

#[tokio::test]
async fn a_file_counts_from_its_removal_however_old_it_is() {
    let t = Fixture::new("a INT", &[]).await;
    t.append("a 1").await;
    t.wait(20 * DAY);
    t.table.delete("true").await.unwrap();
    t.wait(6 * DAY);
    t.table.restore(1).await.unwrap();
    assert_eq!(t.rows().await, "1");
}

#[tokio::test]
async fn it_cannot_remove_rows_from_an_append_only_table() {
    let t = Fixture::new("a INT", &[]).await;
    t.append("a 1").await;
    t.table.set_properties([("delta.appendOnly", "true")]).await.unwrap();
    assert_fails(t.table.restore(0).await, ErrorKind::InvalidInput, "append-only");
}

#[tokio::test]
async fn identity_values_are_not_given_out_twice() {
    for (step, expected) in [(1, "1,1 3,3"), (-1, "-1,3 1,1")] {
        let t = Fixture::new(
            &format!("id BIGINT GENERATED ALWAYS AS IDENTITY (INCREMENT BY {step}), a INT"),
            &[],
        )
        .await;
        t.append("a 1").await;
        t.append("a 2").await;
        t.table.restore(1).await.unwrap();
        t.append("a 3").await;
        assert_eq!(t.rows().await, expected);
    }
}

#[tokio::test]
async fn column_ids_are_not_given_out_twice() {
    let t = Fixture::new("a INT, b INT", &[(MAPPING.0, "id")]).await;
    t.append("a,b 1,2").await;
    t.table.alter(["DROP COLUMN b", "ADD COLUMN c INT", "RENAME COLUMN a TO z"]).await.unwrap();
    t.table.restore(1).await.unwrap();
    t.alter("ADD COLUMN d INT").await;
    assert_eq!((&*t.columns().await, &*t.rows().await), ("a,b,d", "1,2,"));
    assert_eq!(t.property("delta.columnMapping.maxColumnId").await.unwrap(), "4");
}

#[tokio::test]
async fn it_goes_back_past_column_mapping_and_widening() {
    let t = Fixture::new("a INT, p INT", &[]).await;
    t.append("a,p 1,2").await;
    t.table.set_properties([MAPPING, ("delta.enableTypeWidening", "true")]).await.unwrap();
    t.table.alter(["RENAME COLUMN p TO q", "ALTER COLUMN a TYPE BIGINT"]).await.unwrap();
    t.append("a,q 1099511627776,3").await;
    t.table.restore(1).await.unwrap();
    t.append("a,p 4,5").await;
    assert_eq!((&*t.columns().await, &*t.rows().await), ("a,p", "1,2 4,5"));
    t.assert_sound().await;
}

#[tokio::test]
async fn rows_come_back_with_their_ids_and_new_rows_get_unused_ones() {
    let t = Fixture::new("a INT", &[ROW_TRACKING]).await;
    t.append("a 1 2").await;
    t.table.update(["a = 7"], "a = 2").await.unwrap();
    t.table.restore(1).await.unwrap();
    t.append("a 3").await;
    assert_eq!(rows(t.table.scan().columns(WITH_IDS)).await.unwrap(), "1,0,1 2,1,1 3,4,4");
    t.assert_sound().await;
}

#[tokio::test]
async fn a_file_from_before_row_tracking_keeps_the_ids_that_it_got_since() {
    let t = Fixture::new("a INT", &[]).await;
    t.append("a 1 2").await;
    t.table.set_properties([ROW_TRACKING]).await.unwrap();
    t.table.delete("true").await.unwrap();
    t.table.restore(1).await.unwrap();
    assert_eq!(t.property(ROW_TRACKING.0).await, None);
    t.table.set_properties([ROW_TRACKING]).await.unwrap();
    assert_eq!(rows(t.table.scan().columns(WITH_IDS)).await.unwrap(), "1,0,2 2,1,2");
    t.assert_sound().await;
}

#[tokio::test]
async fn the_change_feed_shows_it_and_epochs_and_domains_stay() {
    let t = Fixture::new("a INT", &[("delta.enableChangeDataFeed", "true")]).await;
    t.append("a 1").await;
    t.table.delete("true").await.unwrap();
    t.table.write(Data::csv("a\n2")).epoch("loader", 7).await.unwrap();
    t.table.set_domain("app", "kept").await.unwrap();
    let version = t.table.restore(1).await.unwrap().version;
    assert_eq!(
        rows(t.table.changes(version..).columns(["a", "_change_type"])).await.unwrap(),
        "1,insert 2,delete"
    );
    let snapshot = t.table.snapshot().await.unwrap();
    assert_eq!((snapshot.last_epoch("loader"), snapshot.domain("app")), (Some(7), Some("kept")));
}

#[tokio::test]
async fn it_finds_a_version_by_time_and_restores_its_clustering() {
    let t = Fixture::new("a INT", &[("delta.enableInCommitTimestamps", "true")]).await;
    t.append("a 1").await;
    let then = t.table.snapshot().await.unwrap().timestamp_ms();
    t.alter("CLUSTER BY (a)").await;
    assert_eq!(t.table.restore_as_of(then).await.unwrap().restored_version, 1);
    assert!(t.logged("domainMetadata").await[0]["configuration"].as_str().unwrap().contains("[]"));
    t.assert_sound().await;
}
