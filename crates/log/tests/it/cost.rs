//! What each operation costs in requests and bytes.

use deltaic_log::write_checkpoint;
use deltaic_protocol::{Action, Add};
use deltaic_storage::Resources;
use deltaic_testkit::store::{Counts, Op};

use crate::common::*;

fn reads(counts: Counts) -> (usize, usize, usize) {
    (counts.lists, counts.gets, counts.heads)
}

#[tokio::test]
async fn opening_takes_three_requests_whatever_the_length_of_the_history() {
    for last in [5, 250] {
        let (mut log, requests) = Log::counted();
        log.grow(&[], last).await;
        requests.reset();
        let snapshot = log.load().await.unwrap();
        assert_eq!(snapshot.count().await.unwrap().files, last);
        // The listing, the hint and the checksum.
        assert_eq!(reads(requests.take()), (1, 2, 0));

        assert_eq!(numbers(&snapshot, None).await.unwrap().len() as u64, last);
        assert_eq!(reads(requests.take()), (0, last as usize % 100 + 1, 0));
        numbers(&snapshot, Some("id = 15")).await.unwrap();
        assert_eq!(requests.take().total(), 0);
    }
}

#[tokio::test]
async fn opening_lists_the_log_from_the_last_checkpoint() {
    let (mut log, requests) = Log::counted();
    log.grow(&[("delta.checkpointInterval", "4")], 9).await;
    requests.reset();
    log.load().await.unwrap();
    let mut listings = requests.requests();
    listings.retain(|request| request.op == Op::List);
    assert!(
        matches!(&listings[..], [only] if only.path.ends_with(&format!("{:020}", 8))),
        "{listings:?}"
    );
}

#[tokio::test]
async fn without_checksums_each_file_since_the_checkpoint_is_read_once() {
    let (mut log, requests) = Log::counted();
    log.grow(&[], 203).await;
    log.delete(|name| name.ends_with(".crc")).await;
    requests.reset();
    assert_eq!(log.numbers().await.unwrap().len(), 203);
    // The hint, the checkpoint and three commits.
    assert_eq!(reads(requests.take()), (1, 5, 0));
}

#[tokio::test]
async fn a_refresh_reads_only_what_is_new() {
    let (mut log, requests) = Log::counted();
    log.grow(&[], 120).await;
    let old = log.load().await.unwrap();
    numbers(&old, None).await.unwrap();
    requests.reset();
    old.refresh().await.unwrap();
    assert_eq!(reads(requests.take()), (1, 0, 0));

    log.put(121, &[add(121).into()]).await;
    log.put(122, &[add(122).into()]).await;
    requests.reset();
    assert_eq!(numbers(&old.refresh().await.unwrap(), None).await.unwrap().len(), 122);
    assert_eq!(reads(requests.take()), (1, 2, 0));
}

#[tokio::test]
async fn a_long_running_writer_lists_nothing_and_its_commits_cost_the_same() {
    let (mut log, requests) = Log::counted();
    log.commit(create(&[])).await;
    let mut costs = Vec::new();
    for n in 1..=350 {
        log.commit(vec![add(1000 + n).into(), txn("writer", 1000 + n as i64)]).await;
        costs.push(requests.take());
    }
    assert!(costs.iter().all(|cost| cost.lists == 0));
    let (early, late) = (costs[149], costs[349]);
    assert_eq!((early.puts, early.total()), (2, 2));
    assert_eq!(early, late);
    assert_eq!(costs[199].total(), costs[299].total());
}

#[tokio::test]
async fn a_large_checkpoint_is_read_only_as_far_as_it_is_needed() {
    const FILES: u64 = 12_000;
    let (log, requests) = Log::counted();
    let noise = || (0..8).map(|_| log.store.context().random_uuid().to_string()).collect();
    let file = |n| Action::from(Add { tags: [("noise".into(), Some(noise()))].into(), ..add(n) });
    let mut actions = create(&[]);
    actions.extend((0..FILES).map(file));
    let commit = deltaic_log::Commit::new(0, 0, actions.into()).unwrap();
    log.store
        .put_chunks_if_absent(&deltaic_log::commit_key(0), commit.actions.lines().map(Into::into))
        .await
        .unwrap();
    let first = deltaic_log::Snapshot::first(log.store.clone(), &commit).unwrap();
    let size = write_checkpoint(&first).await.unwrap().bytes;
    log.put(1, &[add(FILES - 1).to_remove(0, true).into()]).await;
    log.delete(|name| name.ends_with(".crc")).await;

    requests.reset();
    let snapshot = log.load().await.unwrap();
    assert!(requests.take().bytes_read < size / 20);
    assert!(numbers(&snapshot, Some("id < 0")).await.unwrap().is_empty());
    assert!(requests.take().bytes_read < size / 4);
    let last = numbers(&snapshot, Some("id >= 119970")).await.unwrap();
    assert_eq!(last, [FILES - 3, FILES - 2]);
    assert_eq!(snapshot.count().await.unwrap().files, FILES - 1);
}
