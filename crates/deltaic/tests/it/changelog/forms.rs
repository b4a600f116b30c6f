//! Changelogs in each of their forms.

use deltaic::{Changelog, Data, DataOptions, ErrorKind};
use serde_json::{Value, json};

use crate::fixture::{BOTH_WAYS, FEED, Fixture, csv, refusal};

const COLUMNS: &str = "id BIGINT NOT NULL, v STRING";

fn by_op() -> Changelog {
    Changelog::new(["id"]).op_column("op")
}

#[tokio::test]
async fn the_last_change_of_a_key_counts() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows(COLUMNS, way, &["1,a 2,b 3,c"]).await;
        let changes = csv(
            "op,id,v U,1,x update,1,y D,2, I,2,back delete,3, insert,4,d d,4, c,5,e r,6,f u,6,g D,7,",
        );
        let report = t.table.apply(changes, by_op().evolve(true)).await.unwrap();
        assert_eq!(t.rows().await, "1,y 2,back 5,e 6,g");
        assert_eq!((report.rows_inserted, report.rows_updated, report.rows_deleted), (2, 2, 1));
    }
}

#[tokio::test]
async fn an_older_change_never_beats_a_newer_row() {
    let t = Fixture::with_rows("id BIGINT, v STRING, at BIGINT", &[], &["1,a,5 2,b,5 3,c,5 4,d,"])
        .await;
    let changes = csv("op,id,v,at U,1,old,4 D,2,,4 U,3,newest,9 U,3,newer,7 U,4,any,1");
    t.table.apply(changes, by_op().order_by("at")).await.unwrap();
    assert_eq!(t.rows().await, "1,a,5 2,b,5 3,newest,9 4,any,1");
}

#[tokio::test]
async fn an_ordering_column_need_not_be_stored_and_deletes_need_only_keys() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a 2,b"]).await;
    t.table
        .apply(csv("op,id,v,seq U,1,late,10 U,1,early,9"), by_op().order_by("seq"))
        .await
        .unwrap();
    t.table.apply(csv("op,id,seq,note D,2,11,bye"), by_op().order_by("seq")).await.unwrap();
    assert_eq!(t.rows().await, "1,late");
}

#[tokio::test]
async fn debezium_envelopes_are_opened() {
    let event = |op: &str, before: Value, after: Value, lsn: i64| json!({"op": op, "before": before, "after": after, "source": {"lsn": lsn}, "ts_ms": 0});
    let events = [
        event("u", json!(null), json!({"id": 1, "v": "late"}), 9),
        event("u", json!(null), json!({"id": 1, "v": "early"}), 8),
        event("d", json!({"id": 2}), json!(null), 10),
        event("c", json!(null), json!({"id": 3, "v": "c"}), 11),
    ];
    let wrapped =
        events.iter().map(|event| json!({"payload": event})).chain([json!({"payload": null})]);
    for changes in [Data::values(events.clone()), Data::values(wrapped)] {
        let t = Fixture::with_rows(COLUMNS, &[], &["1,a 2,b"]).await;
        t.table.apply(changes, Changelog::new(["id"]).order_by("source.lsn")).await.unwrap();
        assert_eq!(t.rows().await, "1,late 3,c");

        t.table
            .apply(Data::values([event("d", json!({"id": 3}), json!(null), 12)]), by_op())
            .await
            .unwrap();
        let nameless = [events[0].clone(), event("d", json!(null), json!(null), 13)];
        assert!(
            refusal(t.table.apply(Data::values(nameless), by_op()).await)
                .1
                .contains("record 2: the change has no `before`")
        );
        assert_eq!(t.rows().await, "1,late");
    }
}

#[tokio::test]
async fn the_feed_of_one_table_rebuilds_it_in_another() {
    let origin = Fixture::with_rows(COLUMNS, &[FEED], &["1,a 2,b 3,c"]).await;
    origin.table.update(["id = 3 - id"], "id < 3").await.unwrap();
    origin.table.update(["id = 30"], "id = 3").await.unwrap();
    let last = origin.table.upsert(csv("id,v 1,B 4,d"), ["id"]).await.unwrap().version;

    let copy = Fixture::new(COLUMNS, &[FEED]).await;
    for versions in [0..=1, 2..=last] {
        let mut changes = origin.feed_batches(versions).await;
        changes.reverse();
        copy.table.apply(changes, Changelog::new(["id"]).evolve(true)).await.unwrap();
    }
    assert_eq!(copy.rows().await, "1,B 2,a 30,c 4,d");
}

#[tokio::test]
async fn a_change_that_cannot_be_understood_is_named() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a"]).await;
    for (changes, changelog, kind, expected) in [
        (
            "op,id,v I,2,b t,1,",
            by_op(),
            ErrorKind::InvalidData,
            "line 3: the change has \"t\" in the op column `op`",
        ),
        (
            "op,id,v I,2,b ,1,",
            by_op(),
            ErrorKind::InvalidData,
            "line 3: the change has no value in the op column",
        ),
        (
            "op,id,at I,2,1 D,1,",
            by_op().order_by("at"),
            ErrorKind::InvalidData,
            "line 3: the change has no value in the ordering",
        ),
        ("id,v 2,b", by_op(), ErrorKind::InvalidInput, "no op column `op`; they have `id`, `v`"),
        ("op,v I,b", by_op(), ErrorKind::InvalidInput, "no key column `id`"),
        ("op,id I,2", by_op().order_by("at"), ErrorKind::InvalidInput, "no ordering column `at`"),
        (
            "op,id,v I,2,b D,1,",
            Changelog::new(["id"]),
            ErrorKind::InvalidInput,
            "name the op column",
        ),
    ] {
        let (found, message) = refusal(t.table.apply(csv(changes), changelog).await);
        assert!(found == kind && message.contains(expected), "{found:?}: {message}");
    }
    assert_eq!(t.rows().await, "1,a");
}

#[tokio::test]
async fn an_empty_changelog_records_its_epoch() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a"]).await;
    let report =
        t.table.apply(Data::ndjson(""), by_op().order_by("at")).epoch("w", 3).await.unwrap();
    assert_eq!(t.actions(report.version, "txn").await[0]["version"], 3);
}

#[tokio::test]
async fn a_debezium_update_of_the_key_moves_the_row() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a 2,b"]).await;
    let update = |old: i64, new: i64, v: &str| json!({"op": "u", "before": {"id": old}, "after": {"id": new, "v": v}});
    let changes = [update(1, 3, "moved"), update(2, 1, "too"), update(3, 3, "stays")];
    t.table.apply(Data::values(changes), by_op()).await.unwrap();
    assert_eq!(t.rows().await, "1,too 3,stays");
}

#[tokio::test]
async fn an_update_moves_a_row_whose_key_has_a_null_in_it() {
    let row = |part: Option<i64>, v: &str| json!({"id": 1, "part": part, "v": v});
    let update = |before, after| json!({"op": "u", "before": before, "after": after});
    let steps = [
        (json!({"op": "c", "before": null, "after": row(None, "a")}), "1,,a"),
        (update(row(None, "a"), row(Some(2), "b")), "1,2,b"),
        (update(row(Some(2), "b"), row(None, "c")), "1,,c"),
        (update(Value::Null, row(None, "d")), "1,,d"),
    ];
    let image = "STRUCT<id: BIGINT, part: BIGINT, v: STRING>";
    let envelope = DataOptions::new().schema(format!("op STRING, before {image}, after {image}"));
    for as_arrow in [false, true] {
        let t = Fixture::with_rows("id BIGINT, part BIGINT, v STRING", &[], &[]).await;
        for (change, expected) in &steps {
            let mut change = Data::values([change]);
            if as_arrow {
                change =
                    change.options(envelope.clone()).read(t.table.context()).await.unwrap().into();
            }
            t.table.apply(change, Changelog::new(["id", "part"])).await.unwrap();
            assert_eq!(t.rows().await, *expected, "as Arrow: {as_arrow}");
        }
    }
    // A new table has no type for the part yet.
    for count in 2..=steps.len() {
        let t = Fixture::missing().await;
        let changes = Data::values(steps[..count].iter().map(|(change, _)| change));
        t.table.apply(changes, Changelog::new(["id", "part"])).await.unwrap();
        assert_eq!(t.columns(&["id", "part", "v"]).await, steps[count - 1].1);
    }
}

#[tokio::test]
async fn an_old_row_that_lacks_a_part_of_the_key_moves_nothing() {
    let t = Fixture::with_rows("id BIGINT, part BIGINT, v STRING", &[], &["1,,a 1,2,b"]).await;
    let update = json!({"op": "u", "before": {"id": 1}, "after": {"id": 1, "part": 2, "v": "c"}});
    t.table.apply(Data::values([update]), Changelog::new(["id", "part"])).await.unwrap();
    assert_eq!(t.rows().await, "1,,a 1,2,c");
}

#[tokio::test]
async fn an_empty_partition_value_in_a_key_finds_its_row_again() {
    let t = Fixture::partitioned("id BIGINT, p STRING, v STRING", "p", &[]).await;
    for (op, v, expected) in [("I", "a", "1,,a"), ("U", "b", "1,,b"), ("D", "b", "")] {
        let change = Data::values([json!({"op": op, "id": 1, "p": "", "v": v})]);
        t.table.apply(change, Changelog::new(["id", "p"]).op_column("op")).await.unwrap();
        assert_eq!(t.rows().await, expected);
    }
}
