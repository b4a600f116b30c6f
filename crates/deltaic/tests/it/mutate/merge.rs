//! The meaning of MERGE.

use deltaic::{Data, ErrorKind, Merge};

use crate::fixture::{BOTH_WAYS, FEED, Fixture, csv, refusal};

const COLUMNS: &str = "id BIGINT, v STRING";

#[tokio::test]
async fn an_upsert_updates_and_inserts() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows(COLUMNS, way, &["1,a 2,b", "3,c"]).await;
        let report = t.table.upsert(csv("id,v 2,B 4,D"), ["id"]).await.unwrap();
        assert_eq!(t.rows().await, "1,a 2,B 3,c 4,D");
        assert_eq!(
            (report.source_rows, report.rows_updated, report.rows_inserted, report.files_skipped),
            (2, 1, 1, 1)
        );
        let info = &t.actions(report.version, "commitInfo").await[0];
        assert_eq!(info["operation"], "MERGE");
        assert_eq!(info["operationMetrics"]["numTargetRowsUpdated"], "1");
        assert_eq!(
            info["operationMetrics"]["numTargetRowsCopied"],
            if way.is_empty() { "1" } else { "0" }
        );
    }
}

#[tokio::test]
async fn several_sources_for_one_row_are_refused_unless_it_makes_no_difference() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a 2,b"]).await;
    let twice = || csv("id,v 1,x 1,y 3,z 3,z");
    let (kind, message) = refusal(t.table.upsert(twice(), ["id"]).await);
    assert_eq!(kind, ErrorKind::InvalidData);
    assert!(
        message.contains("several source rows match one row of the table (key 1)"),
        "{message}"
    );
    refusal(
        t.table
            .merge(twice(), Merge::on_keys(["id"]).when("MATCHED AND s.v = 'x' THEN DELETE"))
            .await,
    );
    assert_eq!(t.rows().await, "1,a 2,b");

    t.table.merge(twice(), Merge::on_keys(["id"]).when("NOT MATCHED THEN INSERT *")).await.unwrap();
    assert_eq!(t.rows().await, "1,a 2,b 3,z 3,z");
    assert_eq!(t.table.delete_keys(twice(), ["id"]).await.unwrap().rows_deleted, 3);
    assert_eq!(t.rows().await, "2,b");
}

#[tokio::test]
async fn rows_outside_the_range_of_the_source_are_not_matched_by_it() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a", "100,b"]).await;
    let merge = Merge::on_keys(["id"]).when("NOT MATCHED BY SOURCE THEN DELETE");
    t.table.merge(csv("id 1"), merge.clone()).await.unwrap();
    assert_eq!(t.rows().await, "1,a");
    let nothing = Data::ndjson("").options(deltaic::DataOptions::new().allow_empty(true));
    t.table.merge(nothing, merge).await.unwrap();
    assert_eq!(t.rows().await, "");
}

#[tokio::test]
async fn the_first_clause_that_holds_wins_and_later_ones_are_not_evaluated() {
    let t = Fixture::with_rows("id BIGINT, n BIGINT", &[], &["1,0 2,5 3,50"]).await;
    let merge = Merge::on_keys(["id"])
        .when("MATCHED AND t.n = 0 THEN UPDATE SET n = -1")
        .when("MATCHED AND 10 / t.n > 1 THEN UPDATE SET n = 100 DIV t.n")
        .when("MATCHED THEN DELETE");
    t.table.merge(csv("id 1 2 3"), merge).await.unwrap();
    assert_eq!(t.rows().await, "1,-1 2,20");
}

#[tokio::test]
async fn null_keys_match_only_when_asked_to() {
    let t = Fixture::with_rows(COLUMNS, &[], &[",a", "1,b"]).await;
    t.table.merge(csv("id,v ,safe"), Merge::on("t.id <=> s.id")).await.unwrap();
    assert_eq!(t.rows().await, ",safe 1,b");
    t.table.upsert(csv("id,v ,plain"), ["id"]).await.unwrap();
    assert_eq!(t.rows().await, ",plain ,safe 1,b");
}

#[tokio::test]
async fn keys_may_be_expressions_of_other_types_and_any_case() {
    let t = Fixture::with_rows("id INT, v STRING", &[], &["1,a 2,b"]).await;
    let merge = Merge::on("S.wide = T.ID AND upper(t.v) = s.loud")
        .when("MATCHED THEN UPDATE SET t.V = loud");
    t.table.merge(csv("wide,loud 1,A 2,X 1099511627776,A"), merge).await.unwrap();
    assert_eq!(t.rows().await, "1,A 2,b");
}

#[tokio::test]
async fn floats_that_sql_holds_equal_match() {
    let t = Fixture::with_rows("x DOUBLE, v STRING", &[], &["NaN,a 0.0,b"]).await;
    let merge = Merge::on_keys(["x"]).when("MATCHED THEN UPDATE SET v = s.v");
    assert_eq!(t.table.merge(csv("x,v NaN,A -0.0,B"), merge).await.unwrap().rows_updated, 2);
}

#[tokio::test]
async fn a_star_keeps_what_the_source_lacks_but_suspects_a_misspelling() {
    let t = Fixture::with_rows("id BIGINT, v STRING, w STRING", &[], &["1,a,x"]).await;
    t.table.upsert(csv("id,v 1,A 2,B"), ["id"]).await.unwrap();
    assert_eq!(t.rows().await, "1,A,x 2,B,");
    t.table.upsert(csv("id,v,w,more 2,b,y,z"), ["id"]).await.unwrap();
    assert_eq!(t.rows().await, "1,A,x 2,b,y");
    let (_, message) = refusal(t.table.upsert(csv("id,v,ww 1,a,z"), ["id"]).await);
    assert!(message.contains("`ww`") && message.contains("`w`"), "{message}");
}

#[tokio::test]
async fn evolution_adds_the_columns_and_fields_that_are_assigned() {
    for properties in [&[][..], &[("delta.columnMapping.mode", "name"), FEED]] {
        let t = Fixture::new("id BIGINT NOT NULL, s STRUCT<a: BIGINT>", properties).await;
        t.table
            .write(Data::ndjson("{\"id\":1,\"s\":{\"a\":1}}\n{\"id\":2,\"s\":{\"a\":2}}"))
            .await
            .unwrap();
        let source = Data::ndjson(r#"{"id":2,"s":{"a":3,"b":"x"},"new":true}"#);
        t.table.merge(source, Merge::on_keys(["id"]).evolve(true)).await.unwrap();
        assert_eq!(t.rows().await, "1,{a: 1, b: }, 2,{a: 3, b: x},true");

        let merge =
            Merge::on_keys(["id"]).when("MATCHED THEN UPDATE SET twice = s.n * 2").evolve(true);
        t.table.merge(csv("id,n 1,4"), merge).await.unwrap();
        assert_eq!(t.rows().await, "1,{a: 1, b: },,8 2,{a: 3, b: x},true,");
        refusal(t.table.upsert(csv("id,new ,true"), ["id"]).await);
    }
}

#[tokio::test]
async fn mistakes_are_named_before_anything_is_written() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a"]).await;
    let by_id = |clause: &str| Merge::on_keys(["id"]).when(clause);
    for (merge, expected) in [
        (Merge::on("id = 1"), "write `t.id` or `s.id`"),
        (Merge::on_keys(["nope"]), "the table has no such column; it has `id`, `v`"),
        (Merge::on_keys(Vec::<String>::new()), "at least one key"),
        (by_id("NOT MATCHED AND t.v = 'a' THEN INSERT *"), "`t.v` cannot be used here"),
        (by_id("NOT MATCHED BY SOURCE THEN UPDATE SET v = s.v"), "`s.v` cannot be used here"),
        (by_id("MATCHED THEN UPDATE SET v = 'a', V = 'b'"), "assigned more than once"),
        (by_id("MATCHED THEN UPDATE SET nope = 1"), "cannot set `nope`"),
        (by_id("MATCHED THEN UPDATE SET v.x = 1"), "not a struct"),
        (
            by_id("MATCHED THEN DELETE").when("MATCHED THEN UPDATE SET *"),
            "WHEN clause 2: it is never reached",
        ),
    ] {
        t.store.reset();
        let (kind, message) = refusal(t.table.merge(csv("id,v 1,b"), merge).await);
        assert!(
            kind == ErrorKind::InvalidInput && message.contains(expected),
            "{kind:?}: {message}"
        );
        assert_eq!(t.store.counts().puts, 0);
    }
}

#[tokio::test]
async fn an_epoch_is_recorded_without_a_change_and_its_replay_is_skipped() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a"]).await;
    let idle = t.table.delete_keys(csv("id 9"), ["id"]).await.unwrap();
    assert!(!idle.committed && !idle.skipped);
    let marked = t.table.delete_keys(csv("id 9"), ["id"]).epoch("w", 2).await.unwrap();
    assert_eq!((marked.committed, marked.version), (true, idle.version + 1));

    for change in [
        t.table.upsert(csv("id,v 1,b"), ["id"]),
        t.table.delete("true"),
        t.table.update(["v = 'c'"], "true"),
    ] {
        let replay = change.epoch("w", 2).await.unwrap();
        assert_eq!((replay.skipped, replay.version), (true, marked.version));
    }
    assert_eq!(t.rows().await, "1,a");
}

#[tokio::test]
async fn a_rejected_record_does_not_pass_for_an_absent_one() {
    let t = Fixture::with_rows("id BIGINT, n BIGINT", &[], &["1,4 2,4"]).await;
    let directory = tempfile::tempdir().unwrap();
    let source = || {
        csv("id,n 1,bad 2,2")
            .options(deltaic::DataOptions::default().rejects(directory.path().join("rejects")))
    };
    let merge = Merge::on_keys(["id"]).when("MATCHED THEN UPDATE SET *");
    let mirror = merge.clone().when("NOT MATCHED BY SOURCE THEN DELETE");
    assert!(refusal(t.table.merge(source(), mirror).await).1.contains("needs the whole source"));
    assert_eq!(t.table.merge(source(), merge).await.unwrap().rows_rejected, 1);
    assert_eq!(t.rows().await, "1,4 2,2");
}
