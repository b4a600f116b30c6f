//! Which pairs of racing transactions both commit.

use std::time::Duration;

use async_trait::async_trait;
use deltaic_expr::Expr;
use deltaic_land::{Epoch, Landing, NewFiles, Operation, Outcome, ReadSet, Transaction};
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, DomainMetadata, ErrorKind, Result, keys};

use crate::common::{Commits, Fixture, append, at_epoch, file, transaction};

#[track_caller]
fn assert_conflict(result: Result<Outcome>, reason: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
    assert!(error.to_string().contains(reason), "{error}");
}

/// Adds a file after looking for rows that match `predicate`, as a merge does.
fn insert_unless(predicate: &str, add: Add) -> Transaction {
    let reads = ReadSet { predicates: vec![Expr::parse(predicate).unwrap()], ..ReadSet::default() };
    Transaction { reads, ..transaction([add.into()]) }
}

fn delete_a() -> Transaction {
    transaction([file("a", 1, 0).to_remove(0, true).into()])
}

fn compact_a() -> Transaction {
    let moved = Add { data_change: false, ..file("a2", 1, 0) };
    let reads = ReadSet { predicates: vec![Expr::parse("true").unwrap()], ..ReadSet::default() };
    Transaction { reads, ..transaction([file("a", 1, 0).to_remove(0, false).into(), moved.into()]) }
}

#[tokio::test(start_paused = true)]
async fn sixteen_writers_land_all_their_blind_appends() {
    let table = Fixture::new(&[]).await;
    table.faults.delay_randomly(7, Duration::from_millis(20));
    let writers = (0..16).map(|writer| {
        let log = table.log();
        async move {
            for batch in 0..10 {
                let base = log.latest().await.unwrap();
                log.commit(Some(&base), append(&format!("{writer}-{batch}"))).await.unwrap();
            }
        }
    });
    futures::future::join_all(writers).await;
    assert_eq!((table.latest().await.version(), table.files().await.len()), (160, 162));
}

#[tokio::test(start_paused = true)]
async fn two_merges_that_insert_the_same_key_conflict() {
    let table = Fixture::new(&[]).await;
    let insert = |name| insert_unless("id = 55", file(name, 1, 50));
    assert_conflict(table.race(insert("c"), insert("d")).await, "version 1 (TEST)");
    assert_eq!(table.names().await, ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn merges_commit_side_by_side_when_partitions_or_statistics_keep_them_apart() {
    let table = Fixture::new(&[]).await;
    let by_partition = insert_unless("p = 2", file("d", 2, 50));
    assert_eq!(table.race(append("c"), by_partition).await.unwrap().version(), 2);
    let by_statistics = insert_unless("id < 100", file("f", 1, 60));
    assert_eq!(table.race(append("e"), by_statistics).await.unwrap().version(), 4);
}

#[tokio::test(start_paused = true)]
async fn an_operation_on_the_whole_table_conflicts_with_any_new_or_removed_file() {
    let table = Fixture::new(&[]).await;
    let overwrite = || Transaction { reads: ReadSet::whole_table(), ..append("new") };
    assert_conflict(table.race(append("c"), overwrite()).await, "added the file c");
    assert_conflict(table.race(delete_a(), overwrite()).await, "removed the file a");
}

#[tokio::test(start_paused = true)]
async fn removing_a_file_that_was_only_read_is_a_conflict() {
    let table = Fixture::new(&[]).await;
    let reads = ReadSet { files: [file("a", 1, 0).key()].into(), ..ReadSet::default() };
    assert_conflict(
        table.race(delete_a(), Transaction { reads, ..append("c") }).await,
        "after it was read",
    );
}

#[tokio::test(start_paused = true)]
async fn compaction_commits_beside_an_append_and_conflicts_with_a_delete() {
    let table = Fixture::new(&[]).await;
    table.race(append("c"), compact_a()).await.unwrap();
    assert_eq!(table.names().await, ["a2", "b", "c"]);
    for (winner, loser) in [(delete_a(), compact_a()), (compact_a(), delete_a())] {
        assert_conflict(
            Fixture::new(&[]).await.race(winner, loser).await,
            "also removed the file a",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_metadata_or_protocol_fails_even_a_blind_append() {
    let table = Fixture::new(&[]).await;
    let change = table.set_property("owner", "me").await;
    assert_conflict(table.race(change, append("c")).await, "changed the schema or the properties");
    let change = table.set_property("delta.feature.v2Checkpoint", "supported").await;
    assert_conflict(table.race(change, append("c")).await, "changed the protocol");
}

#[tokio::test(start_paused = true)]
async fn of_two_racing_creators_one_wins() {
    let table = Fixture::empty();
    table.faults.delay_randomly(3, Duration::from_millis(20));
    let create = || async { table.log().commit(None, table.creation(&[])).await };
    let results = <[_; 2]>::from(futures::join!(create(), create()));
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_conflict(results.into_iter().find(Result::is_err).unwrap(), "created the table");
    assert_eq!(table.latest().await.version(), 0);
}

#[tokio::test(start_paused = true)]
async fn only_writers_of_the_same_domain_conflict() {
    let table = Fixture::new(&[("delta.feature.domainMetadata", "supported")]).await;
    let set = |domain: &str, value: &str| {
        transaction([DomainMetadata {
            domain: domain.into(),
            configuration: value.into(),
            removed: false,
        }
        .into()])
    };
    table.race(set("one", "1"), set("two", "1")).await.unwrap();
    assert_conflict(table.race(set("one", "2"), set("one", "3")).await, "domain `one`");
}

#[tokio::test(start_paused = true)]
async fn an_epoch_that_a_racing_writer_committed_is_skipped_inside_the_retry() {
    let table = Fixture::new(&[]).await;
    let outcome = table.race(at_epoch(1, append("c")), at_epoch(1, append("d"))).await.unwrap();
    assert!(matches!(outcome, Outcome::Skipped(_)), "{outcome:?}");
    assert!(table.commit(at_epoch(0, append("e"))).await.unwrap().is_skipped());
    assert_conflict(
        table.race(at_epoch(2, append("f")), at_epoch(3, append("g"))).await,
        "same writer id",
    );
    assert_eq!(table.names().await, ["a", "b", "c", "f"]);
}

#[tokio::test(start_paused = true)]
async fn an_append_only_table_allows_compaction_and_refuses_deletes() {
    let table = Fixture::new(&[(keys::APPEND_ONLY, "true")]).await;
    assert!(table.commit(delete_a()).await.unwrap_err().to_string().contains("append-only"));
    assert!(table.commit(compact_a()).await.unwrap().is_committed());
}

/// Depends on every row, and is overtaken whenever it has read an even version.
struct Overtakable<'a> {
    table: &'a Fixture,
    read: Vec<u64>,
}

#[async_trait]
impl Operation for Overtakable<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        let version = base.unwrap().version();
        self.read.push(version);
        if version.is_multiple_of(2) {
            self.table.commit(append(&format!("rival{version}"))).await?;
        }
        Ok(Transaction { reads: ReadSet::whole_table(), ..append("ours") })
    }
}

#[tokio::test(start_paused = true)]
async fn an_operation_is_run_again_on_the_winner_s_snapshot_unless_reruns_are_off() {
    let table = &Fixture::new(&[]).await;
    let mut operation = Overtakable { table, read: Vec::new() };
    let outcome = Landing::default().run(&table.log(), &mut operation).await.unwrap();
    assert_eq!((outcome.version(), &operation.read[..]), (2, &[0, 1][..]));
    let impatient = table.log().with_conflict_timeout(Duration::ZERO);
    assert_conflict(Landing::default().run(&impatient, &mut operation).await, "rival2");
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_found_among_harmless_commits_before_and_after_it() {
    let table = Fixture::new(&[]).await;
    let log = table.log();
    let base = log.latest().await.unwrap();
    for winner in [append("c"), transaction([file("d", 1, 50).into()]), append("e")] {
        table.commit(winner).await.unwrap();
    }
    let loser = insert_unless("id = 55", file("f", 1, 50));
    assert_conflict(log.commit(Some(&base), loser).await, "version 2 (TEST)");
}

#[tokio::test(start_paused = true)]
async fn under_write_serializable_only_a_change_of_metadata_minds_a_blind_append() {
    let table = Fixture::new(&[(keys::ISOLATION_LEVEL, "WriteSerializable")]).await;
    let insert = |name| insert_unless("id = 105", file(name, 1, 100));
    assert!(table.race(append("c"), insert("d")).await.unwrap().is_committed());
    assert_eq!(table.read(2).await.info().unwrap().0["isolationLevel"], "WriteSerializable");
    assert_conflict(table.race(insert("e"), insert("f")).await, "added the file e");
    let rule = Transaction { reads: ReadSet::whole_table(), ..table.set_property("a", "b").await };
    assert_conflict(table.race(append("g"), rule).await, "added the file g");
}

#[tokio::test(start_paused = true)]
async fn a_commit_carries_several_positions_and_is_refused_if_the_table_has_only_some() {
    let table = Fixture::new(&[]).await;
    let at = |first, second, name| Transaction {
        epochs: vec![Epoch::new("p0", first), Epoch::new("p1", second)],
        ..append(name)
    };
    table.commit(at(5, 7, "c")).await.unwrap();
    assert!(table.commit(at(5, 7, "d")).await.unwrap().is_skipped());
    assert_conflict(table.commit(at(5, 8, "e")).await, "part of this work");
    let latest = table.latest().await;
    assert_eq!(["p0", "p1"].map(|id| latest.txn(id).unwrap().version), [5, 7]);
    assert_eq!(table.names().await, ["a", "b", "c"]);
}
