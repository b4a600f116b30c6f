//! A commit is reported as won, lost or unknown, and the report is true.

use deltaic_land::TableLog;
use deltaic_log::commit_key;
use deltaic_protocol::{ErrorKind, keys};
use deltaic_storage::TableStore;
use deltaic_testkit::store::{CountingStore, Fault, Op};

use crate::common::{Commits, Fixture, append, at_epoch};

#[tokio::test(start_paused = true)]
async fn a_put_that_fails_or_lies_still_commits_once() {
    for fault in [Fault::Fail, Fault::LoseReply, Fault::StoreThenExists, Fault::FalseExists] {
        let table = Fixture::new(&[]).await;
        table.faults.fail_next(Op::PutIfAbsent, ".json", 1, fault);
        let outcome = table.commit(append("c")).await.unwrap();
        assert_eq!((outcome.version(), table.faults.injected()), (1, 1), "{fault:?}");
        assert_eq!(table.latest().await.version(), 1, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_cannot_be_read_back_is_unknown_and_its_replay_is_skipped() {
    let table = Fixture::new(&[]).await;
    table.faults.fail_next(Op::PutIfAbsent, ".json", 1, Fault::LoseReply);
    table.faults.fail_next(Op::Get, "01.json", usize::MAX, Fault::Fail);
    let error = table.commit(at_epoch(1, append("c"))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CommitUnknown, "{error}");
    table.faults.heal();
    assert!(table.commit(at_epoch(1, append("d"))).await.unwrap().is_skipped());
}

#[tokio::test(start_paused = true)]
async fn a_put_that_never_gets_an_answer_is_unknown_since_it_may_yet_land() {
    let table = Fixture::new(&[]).await;
    table.faults.fail_next(Op::PutIfAbsent, ".json", usize::MAX, Fault::Fail);
    assert_eq!(table.commit(append("c")).await.unwrap_err().kind(), ErrorKind::CommitUnknown);
}

#[tokio::test(start_paused = true)]
async fn a_denied_put_is_a_plain_failure_and_is_not_sent_again() {
    let table = Fixture::new(&[]).await;
    table.faults.fail_next(Op::PutIfAbsent, ".json", usize::MAX, Fault::Deny);
    assert_eq!(table.commit(append("c")).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(table.faults.injected(), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_that_fails_after_the_put_fails_the_commit() {
    let table = Fixture::new(&[(keys::CHECKPOINT_INTERVAL, "1")]).await;
    let mut put = false;
    table.faults.inject(move |request| {
        let fault = put.then_some(Fault::Fail);
        put |= request.op == Op::PutIfAbsent;
        fault
    });
    assert_eq!(table.commit(append("c")).await.unwrap().version(), 1);
    assert!(table.faults.injected() > 0);
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_slept_through_a_clean_up_does_not_take_a_freed_version() {
    let table = Fixture::new(&[(keys::CHECKPOINT_INTERVAL, "3")]).await;
    let sleeper = table.log();
    let base = sleeper.latest().await.unwrap();
    for name in ["c", "d", "e"] {
        table.commit(append(name)).await.unwrap();
    }
    sleeper.store().delete((0..3).map(commit_key)).await.unwrap();
    tokio::time::advance(std::time::Duration::from_millis(1)).await;
    assert_eq!(sleeper.commit(Some(&base), append("late")).await.unwrap().version(), 4);
    assert_eq!(table.names().await, ["a", "b", "c", "d", "e", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_writer_whose_version_outlived_the_next_in_a_clean_up_does_not_take_that_one() {
    let table = Fixture::new(&[(keys::CHECKPOINT_INTERVAL, "3")]).await;
    let sleeper = table.log();
    sleeper.commit(Some(&table.latest().await), append("c")).await.unwrap();
    for name in ["d", "e"] {
        table.commit(append(name)).await.unwrap();
    }
    tokio::time::advance(std::time::Duration::from_hours(31 * 24)).await;
    sleeper.store().delete([commit_key(2)]).await.unwrap();
    let base = sleeper.known().unwrap();
    assert_eq!(sleeper.commit(Some(&base), append("late")).await.unwrap().version(), 4);
}

#[tokio::test(start_paused = true)]
async fn in_the_steady_state_a_commit_lists_nothing_and_its_cost_does_not_grow() {
    let table = Fixture::new(&[(keys::CHECKPOINT_INTERVAL, "1000")]).await;
    let counter = CountingStore::new(table.faults.inner());
    let log = TableLog::new(TableStore::in_store(counter.clone(), &table.context));
    let mut costs = Vec::new();
    for version in 1..=5_001 {
        let base = log.latest().await.unwrap();
        log.commit(Some(&base), at_epoch(version, append(&format!("{version:04}")))).await.unwrap();
        let counts = counter.take();
        costs.push((counts.lists, counts.total(), counts.bytes_read));
    }
    let (early, late) = (costs[49], costs[4_998]);
    assert_eq!((early.0, early.1), (0, 6));
    assert_eq!((late.0, late.1), (0, 6));
    assert!(late.2 < early.2 + 50, "only the numbers get longer: {early:?}, {late:?}");
    assert_eq!(
        costs[1..].iter().map(|cost| cost.0).sum::<usize>(),
        0,
        "checkpoints list nothing either"
    );
}
