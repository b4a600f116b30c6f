//! The table's features hold in every change.

use deltaic::object_store::ObjectStoreExt;
use deltaic::{Changelog, Data, Merge, WriteMode};
use serde_json::{Value, json};

use crate::fixture::{BOTH_WAYS, FEED, Fixture, VECTORS, csv, refusal};
use crate::scan::sorted;

const COLUMNS: &str = "id BIGINT, v STRING";

#[tokio::test]
async fn a_second_deletion_vector_replaces_the_first_and_holds_both() {
    let t = Fixture::with_rows(COLUMNS, &[VECTORS], &["0,a 1,a 2,a 3,a"]).await;
    let first = t.table.delete("id = 0").await.unwrap();
    let second = t.table.delete("id = 3").await.unwrap();
    assert_eq!(t.rows().await, "1,a 2,a");
    let (before, after) =
        (&t.actions(first.version, "add").await[0], &t.actions(second.version, "add").await[0]);
    assert_eq!(
        t.actions(second.version, "remove").await[0]["deletionVector"],
        before["deletionVector"]
    );
    assert_eq!(
        (&after["path"], &after["deletionVector"]["cardinality"]),
        (&before["path"], &json!(2))
    );
    let stats: Value = serde_json::from_str(after["stats"].as_str().unwrap()).unwrap();
    assert_eq!((&stats["numRecords"], &stats["tightBounds"]), (&json!(4), &json!(false)));

    let last = t.table.delete("v = 'a'").await.unwrap();
    assert_eq!((last.rows_deleted, last.files_removed, last.deletion_vectors_added), (2, 1, 0));
    assert_eq!(
        t.actions(last.version, "remove").await[0]["deletionVector"],
        after["deletionVector"]
    );
}

#[tokio::test]
async fn old_deletion_vectors_apply_when_no_new_ones_are_written() {
    let t = Fixture::with_rows(COLUMNS, &[VECTORS], &["0,a 1,a 2,a 3,a"]).await;
    t.table.delete("id = 0").await.unwrap();
    t.alter("SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'false')").await;
    let report = t.table.upsert(csv("id,v 0,new 2,B"), ["id"]).await.unwrap();
    assert_eq!(
        (report.deletion_vectors_added, report.rows_copied, report.rows_inserted),
        (0, 2, 1)
    );
    assert_eq!(t.rows().await, "0,new 1,a 2,B 3,a");
}

#[tokio::test]
async fn the_feed_has_every_change_of_a_merge_and_no_copied_row() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows(COLUMNS, &[way, &[FEED]].concat(), &["1,a 2,b 3,c"]).await;
        let merge = Merge::on_keys(["id"])
            .when("MATCHED AND s.v = 'gone' THEN DELETE")
            .when("MATCHED AND s.v <> t.v THEN UPDATE SET *")
            .when("NOT MATCHED THEN INSERT *");
        let mixed = t.table.merge(csv("id,v 1,gone 2,B 4,d"), merge.clone()).await.unwrap();
        assert_eq!(
            t.feed(mixed.version).await,
            "delete:1,a insert:4,d update_postimage:2,B update_preimage:2,b"
        );

        let inserts = t.table.merge(csv("id,v 3,c 5,e"), merge.clone()).await.unwrap();
        assert_eq!(t.feed(inserts.version).await, "insert:5,e");
        assert_eq!(t.actions(inserts.version, "cdc").await.len(), 0);

        let nothing = t.table.merge(csv("id,v 3,c"), merge).epoch("w", 1).await.unwrap();
        assert_eq!((t.feed(nothing.version).await.as_str(), nothing.files_removed), ("", 0));
    }
}

#[tokio::test]
async fn an_append_only_table_takes_inserts_and_nothing_else() {
    let t = Fixture::with_rows(COLUMNS, &[("delta.appendOnly", "true")], &["1,a"]).await;
    for change in [
        t.table.delete("id = 9"),
        t.table.update(["v = 'b'"], "true"),
        t.table.upsert(csv("id,v 1,b"), ["id"]),
    ] {
        assert!(refusal(change.await).1.contains("append-only"));
    }
    t.table.apply(csv("id,v 2,b"), Changelog::new(["id"])).await.unwrap();
    assert_eq!(t.rows().await, "1,a 2,b");
}

#[tokio::test]
async fn generated_columns_are_computed_again_and_checked() {
    for way in BOTH_WAYS {
        let t = Fixture::new(
            "id BIGINT, a BIGINT, g BIGINT GENERATED ALWAYS AS (a * 2)",
            &[way, &[FEED]].concat(),
        )
        .await;
        t.table.write(csv("id,a 1,1 2,2")).await.unwrap();
        let report = t.table.update(["a = 5"], "id = 1").await.unwrap();
        assert_eq!(t.feed(report.version).await, "update_postimage:1,5,10 update_preimage:1,1,2");
        t.table.upsert(csv("id,a 2,3 3,4"), ["id"]).await.unwrap();
        t.table.upsert(csv("id,a,g 3,6,12"), ["id"]).await.unwrap();
        refusal(t.table.update(["a = 5, g = 11"], "true").await);
        refusal(t.table.upsert(csv("id,a,g 9,1,3"), ["id"]).await);
        assert_eq!(t.rows().await, "1,5,10 2,3,6 3,6,12");
    }
}

#[tokio::test]
async fn constraints_hold_for_updated_and_inserted_rows() {
    let t = Fixture::with_rows("id BIGINT NOT NULL, x BIGINT", &[], &["1,4"]).await;
    t.alter("ADD CONSTRAINT big CHECK (x > 3)").await;
    for change in [
        t.table.update(["x = 3"], "true"),
        t.table.update(["x = NULL"], "true"),
        t.table.upsert(csv("id,x 1,0"), ["id"]),
        t.table.upsert(csv("id 2"), ["id"]),
    ] {
        assert!(refusal(change.await).1.contains("big"));
    }
    assert!(refusal(t.table.update(["id = NULL"], "true").await).1.contains("id"));
    assert_eq!(t.rows().await, "1,4");
}

#[tokio::test]
async fn defaults_fill_inserts_and_can_be_assigned() {
    let t = Fixture::with_rows("id BIGINT, v STRING DEFAULT 'usual'", &[], &["1,a 2,b"]).await;
    t.table.upsert(csv("id 2 3"), ["id"]).await.unwrap();
    t.table.update(["v = DEFAULT"], "id = 1").await.unwrap();
    assert_eq!(t.rows().await, "1,usual 2,b 3,usual");
}

#[tokio::test]
async fn identities_are_given_to_inserts_once_and_never_change() {
    for way in BOTH_WAYS {
        let t = Fixture::new(
            "n BIGINT GENERATED ALWAYS AS IDENTITY, k STRING, v STRING",
            &[way, &[FEED]].concat(),
        )
        .await;
        t.table.write(csv("k,v a,old")).await.unwrap();
        let report = t
            .table
            .merge(csv("k,v,more a,new,x b,new,y"), Merge::on_keys(["k"]).evolve(true))
            .await
            .unwrap();
        assert_eq!(
            t.feed(report.version).await,
            "insert:2,b,new,y update_postimage:1,a,new,x update_preimage:1,a,old,"
        );
        t.table.upsert(csv("k c"), ["k"]).await.unwrap();
        assert!(refusal(t.table.update(["n = 7"], "true").await).1.contains("identity"));
        refusal(t.table.upsert(csv("n,k 9,d"), ["k"]).await);
        assert_eq!(t.rows().await, "1,a,new,x 2,b,new,y 3,c,,");
    }
}

#[tokio::test]
async fn rows_keep_their_ids_and_only_changed_ones_take_the_new_version() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows(
            COLUMNS,
            &[way, &[("delta.enableRowTracking", "true")]].concat(),
            &["10,a 11,b 12,c 13,d"],
        )
        .await;
        t.table.delete("id = 10").await.unwrap();
        t.table.update(["v = 'C'"], "id = 12").await.unwrap();
        let report = t.table.upsert(csv("id,v 13,D 14,E"), ["id"]).await.unwrap();
        let tracked = t.columns(&["id", "_metadata.row_id", "_metadata.row_commit_version"]).await;
        let (kept, inserted) = tracked.rsplit_once(" 14,").unwrap();
        assert_eq!(kept, "11,1,1 12,2,3 13,3,4");
        let (id, version) = inserted.split_once(',').unwrap();
        assert!(id.parse::<i64>().unwrap() > 3 && version == "4", "{tracked}");
        assert_eq!(
            t.actions(report.version, "commitInfo").await[0]["tags"]["delta.rowTracking.preserved"],
            "true"
        );
    }
}

#[tokio::test]
async fn variants_and_collections_are_copied_and_replaced() {
    for way in BOTH_WAYS {
        let t = Fixture::new(
            "id BIGINT, j VARIANT, l ARRAY<STRING>, m MAP<STRING, INT>",
            &[way, &[FEED]].concat(),
        )
        .await;
        let row =
            |id: i64, n: i64| json!({"id": id, "j": {"n": n}, "l": [n.to_string()], "m": {"k": n}});
        t.table.write(Data::values([row(1, 1), row(2, 2), row(3, 3)])).await.unwrap();
        t.table.upsert(Data::values([row(2, 20), row(4, 40)]), ["id"]).await.unwrap();
        t.table.update(["id = 30"], "id = 3").await.unwrap();
        assert_eq!(
            t.rows().await,
            r#"1,{"n":1},[1],{k: 1} 2,{"n":20},[20],{k: 20} 30,{"n":3},[3],{k: 3} 4,{"n":40},[40],{k: 40}"#
        );
    }
}

#[tokio::test]
async fn renamed_widened_and_added_columns_are_merged_into() {
    for mode in ["name", "id"] {
        let properties = [("delta.columnMapping.mode", mode), ("delta.enableTypeWidening", "true")];
        let t = Fixture::partitioned("id INT, p STRING", "p", &properties).await;
        t.append("1,x 2,x 3,y").await;
        for clause in [
            "RENAME COLUMN p TO `the part`",
            "ALTER COLUMN id TYPE BIGINT",
            "ADD COLUMN `a.b` STRING",
        ] {
            t.alter(clause).await;
        }
        let source = Data::csv("id,the part,a.b\n1,x,new\n1099511627776,x,big\n");
        assert_eq!(t.table.upsert(source, ["id", "the part"]).await.unwrap().files_skipped, 1);
        t.table.delete("`the part` = 'y'").await.unwrap();
        assert_eq!(t.rows().await, "1,x,new 1099511627776,x,big 2,x,");
    }
}

#[tokio::test]
async fn a_missing_or_wrong_row_count_in_the_log_loses_no_row() {
    for (way, stats) in BOTH_WAYS
        .into_iter()
        .flat_map(|way| [Value::Null, json!(r#"{"numRecords":1}"#)].map(|stats| (way, stats)))
    {
        let t = Fixture::with_rows(COLUMNS, way, &["1,a 2,b 3,c"]).await;
        let mut add = t.actions(1, "add").await.remove(0);
        add["stats"] = stats;
        let commit = json!({"add": add}).to_string();
        t.store
            .put(&"table/_delta_log/00000000000000000002.json".into(), commit.into())
            .await
            .unwrap();

        let report = t.reopen().await.delete("id = 2").await.unwrap();
        assert_eq!(t.rows().await, "1,a 3,c");
        let stats = t.actions(report.version, "add").await[0]["stats"].as_str().unwrap().to_owned();
        assert_eq!(
            serde_json::from_str::<Value>(&stats).unwrap()["numRecords"],
            if way.is_empty() { 2 } else { 3 }
        );
    }
}

#[tokio::test]
async fn statistics_that_still_count_deleted_rows_hide_no_row_and_invent_none() {
    let t = Fixture::with_rows(COLUMNS, &[VECTORS], &["1,a 2, 3,"]).await;
    t.table.delete("id = 3").await.unwrap();
    // The log now counts as many nulls as the file has live rows.
    assert_eq!(sorted(t.table.scan().filter("v IS NOT NULL")).await, ["1,a"]);
    assert_eq!(sorted(t.table.scan().filter("v IS NULL")).await, ["2,null"]);
    assert!(sorted(t.table.scan().filter("id = 3")).await.is_empty());
    assert_eq!(t.table.snapshot().await.unwrap().describe().await.unwrap().num_rows, Some(2));
}

#[tokio::test]
async fn an_unknown_writer_feature_is_named_by_every_kind_of_write_and_stops_no_read() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a", "2,b"]).await;
    let protocol =
        json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["teleportation"]});
    let commit = json!({"protocol": protocol}).to_string();
    t.store.put(&"table/_delta_log/00000000000000000003.json".into(), commit.into()).await.unwrap();
    let (table, before) = (t.reopen().await, t.stored_files().await);
    for error in [
        table.write(csv("id,v 3,c")).await.unwrap_err(),
        table.write(csv("id,v 3,c")).mode(WriteMode::Overwrite).await.unwrap_err(),
        table.write(csv("id,v 3,c")).mode(WriteMode::Reset).await.unwrap_err(),
        table.upsert(csv("id,v 1,c"), ["id"]).await.unwrap_err(),
        table.update(["v = 'c'"], "true").await.unwrap_err(),
        table.delete("true").await.unwrap_err(),
        table.alter(["ADD COLUMN w INT"]).await.unwrap_err(),
        table.set_domain("app", "").await.unwrap_err(),
        table.optimize().await.unwrap_err(),
        table.restore(1).await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("teleportation"), "{error}");
    }
    assert_eq!(t.stored_files().await, before);
    assert_eq!(t.rows().await, "1,a 2,b");
}
