//! Which change wins, within a batch and across commits.

use std::time::Duration;

use deltaic::{Changelog, Data, DataOptions};
use serde_json::json;

use crate::fixture::{Fixture, csv, refusal};

const COLUMNS: &str = "id BIGINT, v STRING";

fn by_seq() -> Changelog {
    Changelog::new(["id"]).op_column("op").order_by("seq")
}

#[tokio::test]
async fn a_cell_that_is_absent_stays_and_a_null_is_stored() {
    let changes =
        [json!({"id": 1, "a": "A"}), json!({"id": 2, "b": "B"}), json!({"id": 3, "a": null})];
    for size in [1, 3] {
        let t =
            Fixture::with_rows("id BIGINT, a STRING, b STRING", &[], &["1,a,b 2,a,b 3,a,b"]).await;
        for batch in changes.chunks(size) {
            t.table.apply(Data::values(batch), Changelog::new(["id"])).await.unwrap();
        }
        assert_eq!(t.rows().await, "1,A,b 2,a,B 3,,b");
    }
}

#[tokio::test]
async fn an_old_change_does_not_bring_back_what_a_delete_or_a_truncate_took() {
    let t = Fixture::new(COLUMNS, &[]).await;
    t.table.apply(csv("op,seq,id,v I,1,1,a I,2,2,b D,5,1, truncate,7,,"), by_seq()).await.unwrap();
    t.tidy().await;
    let late = t.table.apply(csv("op,seq,id,v U,4,1,x I,6,3,y I,8,4,z"), by_seq()).await.unwrap();
    assert_eq!((t.rows().await.as_str(), late.changes_ignored), ("4,z", 2));
}

#[tokio::test]
async fn quoted_positions_are_numbers_and_several_columns_count_in_turn() {
    let change = |file: &str, offset: &str, v: &str| json!({"op": "u", "after": {"id": 1, "v": v}, "source": {"file": file, "pos": offset}});
    let changelog = Changelog::new(["id"]).order_by("source.file").order_by("source.pos");
    let changes = [
        change("bin.1000000", "1000", "last"),
        change("bin.1000000", "999", "before"),
        change("bin.999999", "5000", "first"),
    ];
    for size in [1, 3] {
        let t = Fixture::new(COLUMNS, &[]).await;
        for batch in changes.chunks(size) {
            t.table.apply(Data::values(batch), changelog.clone()).await.unwrap();
        }
        assert_eq!(t.rows().await, "1,last");
    }
}

#[tokio::test]
async fn a_delete_with_a_filler_for_its_position_is_refused() {
    let t = Fixture::with_rows("id BIGINT, at BIGINT", &[], &["1,5"]).await;
    let delete = Data::values([json!({"op": "d", "before": {"id": 1, "at": 0}, "after": null})]);
    let (_, message) = refusal(t.table.apply(delete, Changelog::new(["id"]).order_by("at")).await);
    assert!(message.contains("filler") && message.contains("source.lsn"), "{message}");
}

#[tokio::test]
async fn a_change_older_than_what_is_remembered_is_refused() {
    let t = Fixture::new(COLUMNS, &[]).await;
    let changelog = by_seq().order_retention(Duration::ZERO);
    for seq in 10..40 {
        t.table
            .apply(csv(&format!("op,seq,id,v D,{seq},{seq},")), changelog.clone())
            .await
            .unwrap();
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let late = || csv("op,seq,id,v I,9,10,back");
    let (_, message) = refusal(t.table.apply(late(), changelog.clone()).await);
    assert!(message.contains("line 2") && message.contains("order_retention"), "{message}");
    t.table.apply(late(), changelog.stream("anew")).await.unwrap();
    assert_eq!(t.rows().await, "10,back");
}

#[tokio::test]
async fn positions_of_another_kind_need_another_stream() {
    let t = Fixture::new(COLUMNS, &[]).await;
    t.table.apply(csv("op,seq,id,v I,900,1,a"), by_seq()).await.unwrap();
    let by_time = Changelog::new(["id"]).op_column("op").order_by("at");
    let (_, message) = refusal(t.table.apply(csv("op,at,id,v U,1,1,b"), by_time).await);
    assert!(message.contains("cannot be compared") && message.contains("stream("), "{message}");
}

#[tokio::test]
async fn an_unchanged_value_that_the_table_lacks_is_a_reject() {
    let directory = tempfile::tempdir().unwrap();
    let rejects = directory.path().join("rejects.ndjson");
    let update = |id, v| json!({"op": "u", "after": {"id": id, "v": v}});
    let changes = || Data::values([update(1, "__debezium_unavailable_value"), update(2, "b")]);
    let t = Fixture::new(COLUMNS, &[]).await;
    let (_, message) = refusal(t.table.apply(changes(), Changelog::new(["id"])).await);
    assert!(message.contains("REPLICA IDENTITY"), "{message}");

    let changes = changes().options(DataOptions::new().rejects(&rejects));
    let report = t.table.apply(changes, Changelog::new(["id"])).await.unwrap();
    assert_eq!((t.rows().await.as_str(), report.rows_rejected), ("2,b", 1));
    assert_eq!(std::fs::read_to_string(rejects).unwrap().lines().count(), 1);
}

#[tokio::test]
async fn a_late_change_takes_its_place_in_the_history() {
    let t = Fixture::missing().await;
    for changes in ["I,1,7,a U,5,7,c D,9,7,", "U,3,7,b", "U,3,7,b"] {
        let changes = csv(&format!("op,seq,id,v {changes}"));
        t.table.apply(changes, by_seq().keep_history(true)).await.unwrap();
    }
    assert_eq!(t.columns(&["v", "__START_AT", "__END_AT"]).await, "a,1,3 b,3,5 c,5,9");
    let (_, message) = refusal(t.table.apply(csv("id,v 7,x"), Changelog::new(["id"])).await);
    assert!(message.contains("keep_history"), "{message}");
}

#[tokio::test]
async fn soft_deletes_can_begin_in_a_table_that_has_rows() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a 2,b"]).await;
    t.table.apply(csv("op,seq,id,v D,1,1,"), by_seq().soft_delete("gone")).await.unwrap();
    assert_eq!(t.rows().await, "1,a,true 2,b,false");
}

#[tokio::test]
async fn a_row_that_outlasts_a_truncate_is_flagged_as_live_when_soft_deletes_begin() {
    let t = Fixture::new(COLUMNS, &[]).await;
    t.table.apply(csv("op,seq,id,v I,1,1,a I,9,2,b"), by_seq()).await.unwrap();
    t.table.apply(csv("op,seq,id,v truncate,5,,"), by_seq().soft_delete("gone")).await.unwrap();
    assert_eq!(t.rows().await, "1,a,true 2,b,false");
}

#[tokio::test]
async fn an_old_change_never_wins_because_its_key_was_widened() {
    for (narrow, wide, key, is_refused) in [
        ("INT", "BIGINT", "1", false),
        ("INT", "DOUBLE", "1", true),
        ("DATE", "TIMESTAMP_NTZ", "2026-01-01", true),
    ] {
        let columns = format!("id {narrow}, v STRING");
        let t = Fixture::new(&columns, &[("delta.enableTypeWidening", "true")]).await;
        t.table.apply(csv(&format!("op,seq,id,v I,9,{key},new")), by_seq()).await.unwrap();
        t.alter(&format!("ALTER COLUMN id TYPE {wide}")).await;
        let late = t.table.apply(csv(&format!("op,seq,id,v U,1,{key},old")), by_seq()).await;
        assert_eq!(late.is_err_and(|error| error.to_string().contains("new stream")), is_refused);
        assert_eq!(t.columns(&["v"]).await, "new");
    }
}

#[tokio::test]
async fn a_key_that_names_a_column_twice_is_refused() {
    let t = Fixture::new(COLUMNS, &[]).await;
    let (_, message) = refusal(t.table.apply(csv("id,v 1,a"), Changelog::new(["id", "ID"])).await);
    assert!(message.contains("`ID` twice"), "{message}");
}

#[tokio::test]
async fn a_change_that_names_no_table_is_not_taken_for_the_chosen_one() {
    let t = Fixture::new(COLUMNS, &[]).await;
    let changes = csv("id,v,__op,__table 1,a,c,orders 2,b,c,");
    let changelog = Changelog::new(["id"]).source_table("orders");
    let (_, message) = refusal(t.table.apply(changes, changelog).await);
    assert!(message.contains("do not name their source table"), "{message}");
}
