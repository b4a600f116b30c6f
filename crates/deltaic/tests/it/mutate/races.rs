//! Merges that race, and merges in tasks.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use deltaic::{Changelog, Data, ErrorKind, Merge, WriteMode};
use deltaic_testkit::store::{Fault, Op};
use futures::future::try_join_all;

use crate::fixture::{BOTH_WAYS, FEED, Fixture, csv, refusal, run_tasks, shipped};

const COLUMNS: &str = "id BIGINT, v STRING";

#[tokio::test(start_paused = true)]
async fn racing_merges_run_again_until_all_count_and_leave_no_unused_file() {
    for way in BOTH_WAYS {
        let t = Fixture::with_rows("id BIGINT, n BIGINT", way, &["0,0 9,9"]).await;
        t.faults.delay_randomly(1, std::time::Duration::from_millis(20));
        let add = Merge::on_keys(["id"])
            .when("MATCHED THEN UPDATE SET n = t.n + s.n")
            .when("NOT MATCHED THEN INSERT *");
        let writer = || async { t.reopen().await.merge(csv("id,n 0,1 5,1"), add.clone()).await };
        let reports = try_join_all((0..5).map(|_| writer())).await.unwrap();
        assert_eq!(t.rows().await, "0,5 5,5 9,9");
        let committed = 1 + reports.iter().map(|report| report.files_added).sum::<u64>();
        assert_eq!(
            t.stored_files().await.iter().filter(|name| name.ends_with(".parquet")).count() as u64,
            committed
        );
    }
}

#[tokio::test(start_paused = true)]
async fn of_racing_writers_with_one_epoch_one_commits() {
    let t = Fixture::with_rows("id BIGINT, n BIGINT", &[], &["0,0"]).await;
    t.faults.delay_randomly(2, std::time::Duration::from_millis(20));
    let writer = || async { t.reopen().await.update(["n = n + 1"], "true").epoch("w", 1).await };
    let reports = try_join_all((0..4).map(|_| writer())).await.unwrap();
    assert_eq!(
        reports
            .iter()
            .map(|report| (report.committed, report.rows_updated))
            .filter(|done| *done != (false, 0))
            .count(),
        1
    );
    assert_eq!(t.rows().await, "0,1");
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_reply_is_lost_keeps_its_files() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a 2,b"]).await;
    t.faults.fail_next(Op::PutIfAbsent, ".json", 1, Fault::LoseReply);
    assert!(t.table.upsert(csv("id,v 1,A 3,C"), ["id"]).await.unwrap().committed);
    assert_eq!((t.rows().await.as_str(), t.faults.injected()), ("1,A 2,b 3,C", 1));
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_request_and_a_replay_apply_the_changes_once() {
    for way in BOTH_WAYS {
        for requests in 0.. {
            let t = Fixture::with_rows(COLUMNS, &[way, &[FEED]].concat(), &["1,a 2,b 3,c"]).await;
            let (changes, changelog) =
                ("op,id,v U,1,A D,2, I,4,D", Changelog::new(["id"]).op_column("op"));
            t.faults.crash_after(requests);
            let first = t.table.apply(csv(changes), changelog.clone()).epoch("w", 1).await;
            t.faults.heal();
            assert_eq!(
                t.reopen()
                    .await
                    .apply(csv(changes), changelog)
                    .epoch("w", 1)
                    .await
                    .unwrap()
                    .version,
                2
            );
            assert_eq!(t.rows().await, "1,A 3,c 4,D");
            if first.is_ok() {
                break;
            }
        }
    }
}

#[tokio::test]
async fn two_merges_that_insert_one_key_conflict_and_the_loser_plans_again() {
    let t = Fixture::with_rows(COLUMNS, &[], &["1,a"]).await;
    let merge = Merge::on_keys(["id"]);
    let parts = [t.table.stage_merge(csv("id,v 5,second"), &merge).await.unwrap()];
    let plan = t.table.plan_merge(&parts, &merge, 2).await.unwrap();
    let results = run_tasks(&t.table, &plan).await.unwrap();
    let winner = t.table.upsert(csv("id,v 5,first"), ["id"]).await.unwrap();

    let (kind, message) = refusal(t.table.commit_merge(plan, results.clone()).await);
    assert!(
        kind == ErrorKind::Conflict && message.contains(&format!("version {}", winner.version)),
        "{message}"
    );
    let plan = t.table.plan_merge(&parts, &merge, 2).await.unwrap();
    assert!(refusal(t.table.commit_merge(plan.clone(), results).await).1.contains("another plan"));
    t.table.commit_merge(plan.clone(), run_tasks(&t.table, &plan).await.unwrap()).await.unwrap();
    assert_eq!(t.rows().await, "1,a 5,second");
    assert!(!t.stored_files().await.iter().any(|name| name.contains("staging")));
}

#[tokio::test]
async fn merges_into_other_partitions_or_key_ranges_both_commit() {
    let t = Fixture::partitioned("id BIGINT, p STRING, v STRING", "p", &[]).await;
    t.append("1,x,a 1,y,a").await;
    for (on, ours, theirs) in [
        ("t.id = s.id AND t.p = s.p", "1,x,X 2,x,X", "1,y,Y 2,y,Y"),
        ("t.id = s.id", "10,x,X 30,x,X", "20,x,Y"),
    ] {
        let (merge, source) = (Merge::on(on), |rows: &str| csv(&format!("id,p,v {rows}")));
        let part = t.table.stage_merge(source(ours), &merge).await.unwrap();
        let plan = t.table.plan_merge(&[part], &merge, 1).await.unwrap();
        let results = run_tasks(&t.table, &plan).await.unwrap();
        t.table.merge(source(theirs), merge).await.unwrap();
        t.table.commit_merge(plan, results).await.unwrap();
    }
    assert_eq!(t.rows().await, "1,x,X 1,y,Y 10,x,X 2,x,X 2,y,Y 20,x,Y 30,x,X");
}

#[tokio::test]
async fn a_task_that_ran_twice_counts_once_and_a_lost_one_is_missed() {
    let t = Fixture::with_rows(
        "n BIGINT GENERATED ALWAYS AS IDENTITY, id BIGINT, v STRING",
        &[FEED],
        &[],
    )
    .await;
    for rows in ["id,v 1,a", "id,v 2,b"] {
        t.table.write(csv(rows)).await.unwrap();
    }
    let merge = Merge::on_keys(["id"]);
    let mut parts = Vec::new();
    for rows in ["id,v 1,secret 3,secret", "id,v", "v,id secret,2 secret,4"] {
        parts.push(shipped(&t.table.stage_merge(csv(rows), &merge).await.unwrap()));
    }
    t.store.reset();
    let plan = shipped(&t.table.plan_merge(&parts, &merge, 4).await.unwrap());
    assert_eq!(t.data_requests().total(), 0, "planning reads no rows");
    assert!(!serde_json::to_string(&parts).unwrap().contains("secret"));

    let mut results = run_tasks(&t.table, &plan).await.unwrap();
    assert!(
        refusal(t.table.commit_merge(plan.clone(), results[1..].to_vec()).await)
            .1
            .contains("no result")
    );
    results.extend(run_tasks(&t.table, &plan).await.unwrap());
    let report = t.table.commit_merge(plan.clone(), results.clone()).epoch("w", 1).await.unwrap();
    assert_eq!((report.rows_updated, report.rows_inserted), (2, 2));
    assert!(t.table.commit_merge(plan, results).await.unwrap().skipped);
    assert_eq!(t.rows().await, "1,1,secret 2,2,secret 3,3,secret 4,4,secret");
    assert_eq!(t.feed(report.version).await.split(' ').count(), 6);
}

#[tokio::test]
async fn work_in_another_format_is_refused() {
    let t = Fixture::with_rows(COLUMNS, &[], &[]).await;
    let mut part = serde_json::to_value(
        t.table.stage_merge(csv("id 1"), &Merge::on_keys(["id"])).await.unwrap(),
    )
    .unwrap();
    part["format"] = 99.into();
    assert!(
        serde_json::from_value::<deltaic::distributed::MergePart>(part)
            .unwrap_err()
            .to_string()
            .contains("one version of deltaic")
    );
}

#[tokio::test(start_paused = true)]
async fn of_racing_overwrites_only_the_rows_of_the_last_remain() {
    let t = &Fixture::with_rows("id BIGINT", &[], &["9"]).await;
    t.faults.delay_randomly(3, std::time::Duration::from_millis(20));
    let writer = |id: u64| async move {
        let write = t.reopen().await.write(csv(&format!("id {id}"))).mode(WriteMode::Overwrite);
        write.await.map(|report| (report.version, id))
    };
    let (version, id) = try_join_all((0..4).map(writer)).await.unwrap().into_iter().max().unwrap();
    assert_eq!((version, t.rows().await), (5, id.to_string()));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_can_be_read_only_once_serves_every_rerun_of_its_merge() {
    let t = Fixture::with_rows("id BIGINT, n BIGINT", &[], &["1,0"]).await;
    t.faults.delay_randomly(4, std::time::Duration::from_millis(20));
    let one: ArrayRef = Arc::new(Int64Array::from(vec![1]));
    let row = RecordBatch::try_from_iter([("id", one.clone()), ("n", one)]).unwrap();
    let add = Merge::on_keys(["id"]).when("MATCHED THEN UPDATE SET n = t.n + s.n");
    let writer = || async {
        let source = Data::stream(row.schema(), futures::stream::iter([Ok(row.clone())]));
        t.reopen().await.merge(source, add.clone()).await
    };
    try_join_all((0..5).map(|_| writer())).await.unwrap();
    assert_eq!(t.rows().await, "1,5");
}
