//! The meaning of DELETE and UPDATE.

use deltaic::{Data, ErrorKind, Merge};

use crate::fixture::{BOTH_WAYS, FEED, Fixture, csv, refusal};

#[tokio::test]
async fn a_row_stays_unless_the_predicate_is_true() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows("a BIGINT, v STRING", way, &["1,x ,y 2,z"]).await;
        assert!(!t.table.delete("a NOT IN (1, NULL)").await.unwrap().committed);
        let report = t.table.delete("a = 1").await.unwrap();
        assert_eq!(t.rows().await, ",y 2,z");
        assert_eq!(
            t.actions(report.version, "commitInfo").await[0]["operationMetrics"]["numDeletedRows"],
            "1"
        );
    }
}

#[tokio::test]
async fn assignments_see_the_old_row_and_may_move_it_to_another_partition() {
    for way in BOTH_WAYS {
        let t = Fixture::partitioned("a BIGINT, b BIGINT, p STRING", "p", way).await;
        t.append("1,2,x 3,4,x").await;
        let report = t.table.update(["a = b, b = a", "p = 'y'"], "a = 1").await.unwrap();
        assert_eq!(t.rows().await, "2,1,y 3,4,x");
        let adds = t.actions(report.version, "add").await;
        assert!(adds.iter().any(|add| add["partitionValues"]["p"] == "y"));
    }
}

#[tokio::test]
async fn a_delete_that_partitions_decide_touches_no_data_file() {
    let t = Fixture::partitioned("id BIGINT, p STRING", "p", &[FEED]).await;
    t.append("1,ab 2,ab 3,c 4,").await;
    t.store.reset();
    let report = t.table.delete("length(P) = 2").await.unwrap();
    assert_eq!(t.data_requests().total(), 0);
    assert_eq!((report.rows_deleted, report.files_removed), (2, 1));
    assert_eq!(t.rows().await, "3,c 4,");
    assert_eq!(t.feed(report.version).await, "delete:1,ab delete:2,ab");
}

#[tokio::test]
async fn a_field_is_set_and_its_siblings_stay() {
    let t =
        Fixture::new("id BIGINT, t STRUCT<a: BIGINT, inner: STRUCT<b: STRING, c: STRING>>", &[])
            .await;
    t.table
        .write(Data::ndjson(
            "{\"id\":1,\"t\":{\"a\":1,\"inner\":{\"b\":\"b\",\"c\":\"c\"}}}\n{\"id\":2}",
        ))
        .await
        .unwrap();
    t.table.update(["t.inner.b = 'B'"], "t.a = 1 OR id = 2").await.unwrap();
    assert_eq!(t.rows().await, "1,{a: 1, inner: {b: B, c: c}} 2,{a: , inner: {b: B, c: }}");
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_refused_and_leaves_no_file() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows("id BIGINT, n INT", way, &["1,1 2,1", "1099511627776,1"]).await;
        let before = t.stored_files().await;
        let (kind, message) = refusal(t.table.update(["n = id"], "id <> 2").await);
        assert!(kind == ErrorKind::InvalidData && message.contains("cannot set `n`"), "{message}");
        let merge = Merge::on_keys(["id"])
            .when("MATCHED THEN UPDATE SET n = 5")
            .when("NOT MATCHED THEN INSERT (n) VALUES (s.id)");
        refusal(t.table.merge(csv("id 1 1099511627777"), merge).await);
        assert_eq!(t.stored_files().await, before);
    }
}
