//! Changes that keep coming: by an ingest, and through a sink.

use deltaic::{Changelog, DataOptions, ErrorKind};
use serde_json::json;

use crate::fixture::{Fixture, VECTORS, csv, shipped};

fn by_seq() -> Changelog {
    Changelog::new(["id"]).op_column("op").order_by("seq")
}

#[tokio::test]
async fn an_ingest_applies_each_batch_once() {
    let t = Fixture::missing().await;
    let ingest = |changes: &str| {
        let changes = csv(&format!("op,seq,id,v I,1,1,a I,2,2,b U,3,1,c {changes}"));
        t.table.ingest(changes).changelog(by_seq()).writer_id("w").rows_per_commit(2)
    };
    assert_eq!(ingest("D,4,2,").await.unwrap().commits, 2);
    let grown = ingest("D,4,2, U,3,2,late I,5,3,d").await.unwrap();
    assert_eq!((grown.rows_skipped, grown.rows_written, grown.changes_ignored), (4, 1, 1));
    assert_eq!(t.columns(&["id", "v"]).await, "1,c 3,d");
}

#[tokio::test]
async fn changes_in_order_read_no_state() {
    let t = Fixture::new("id BIGINT, v STRING", &[VECTORS]).await;
    let sink = t.table.sink("w").changelog(by_seq()).open().await.unwrap();
    for seq in 1..=3 {
        sink.push(&json!({"op": "U", "seq": seq, "id": seq % 2, "v": "v"})).await.unwrap();
        sink.commit(seq).await.unwrap();
    }
    let state = t.store.counts_for("_deltaic");
    assert_eq!((state.puts, state.gets), (3, 0));
}

#[tokio::test]
async fn a_sink_sets_a_bad_change_aside() {
    let directory = tempfile::tempdir().unwrap();
    let options =
        DataOptions::new().schema("id BIGINT, n INT").rejects(directory.path().join("bad"));
    let t = Fixture::missing().await;
    let sink = t.table.sink("w").changelog(by_seq()).options(options).open().await.unwrap();
    for (seq, op, n) in [(1, "I", json!(1)), (2, "I", json!("many")), (3, "what", json!(3))] {
        sink.push(&json!({"op": op, "seq": seq, "id": seq, "n": n})).await.unwrap();
        sink.flush().await.unwrap();
    }
    assert_eq!(sink.commit(1).await.unwrap().rows_rejected, 2);
    assert_eq!(t.columns(&["id", "n"]).await, "1,1");
}

#[tokio::test]
async fn a_prepared_epoch_keeps_its_positions_and_replaces_no_other_table() {
    for is_overtaken in [false, true] {
        let t = Fixture::missing().await;
        let sink = t.table.sink("w").changelog(by_seq()).open().await.unwrap();
        sink.push(&json!({"op": "I", "seq": 5, "id": 1, "v": "new"})).await.unwrap();
        let prepared = shipped(&sink.prepare(1).await.unwrap());
        if is_overtaken {
            t.reopen().await.write(csv("other 1")).await.unwrap();
            let error = sink.commit_prepared(&prepared).await.unwrap_err();
            assert_eq!((error.kind(), t.rows().await.as_str()), (ErrorKind::Conflict, "1"));
            continue;
        }
        assert!(sink.commit_prepared(&prepared).await.unwrap().committed);
        assert!(sink.commit_prepared(&prepared).await.unwrap().skipped);
        t.table.apply(csv("op,seq,id,v U,4,1,old"), by_seq()).await.unwrap();
        assert_eq!(t.columns(&["id", "v"]).await, "1,new");
    }
}

#[tokio::test]
async fn an_ingest_of_changes_reports_the_columns_that_it_adds() {
    let t = Fixture::new("id BIGINT, seq BIGINT", &[]).await;
    let changes = csv("op,seq,id,v I,1,1,a I,2,2,b");
    let ingest = t.table.ingest(changes).changelog(by_seq()).evolve(true).rows_per_commit(1);
    let report = ingest.await.unwrap();
    assert_eq!((report.commits, report.new_columns), (2, vec!["v".to_owned()]));
}
