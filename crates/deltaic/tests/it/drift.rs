//! Failed exports, and records that do not fit: what each kind of commit makes of them.

use deltaic::{Data, DataOptions, Format, Merge, Table, WriteMode};
use tempfile::NamedTempFile;

use crate::common::new_table;
use crate::rows::{csv, rows};

async fn two_rows() -> Table {
    let table = new_table().await;
    table.write(csv("id,n 1,10 2,20")).await.unwrap();
    table
}

fn rejecting(file: &NamedTempFile) -> DataOptions {
    DataOptions::new().rejects(file.path())
}

async fn rejects_in_history(table: &Table) -> Option<String> {
    let version = table.snapshot().await.unwrap().version();
    let commit = table.commit_info(version).await.unwrap();
    let mut metrics = commit.metrics().into_iter();
    metrics.find(|(name, _)| *name == "numRejectedRecords").map(|(_, count)| count)
}

#[tokio::test]
async fn a_failed_export_replaces_nothing_unless_that_is_allowed() {
    let file = NamedTempFile::new().unwrap();
    let modes = [
        WriteMode::Overwrite,
        WriteMode::OverwriteSchema,
        WriteMode::ReplaceWhere("id > 0".into()),
        WriteMode::Reset,
    ];
    for mode in modes {
        for text in ["", "\n", "ERROR: connection refused\n", "id,n\nshort\n"] {
            let table = two_rows().await;
            let data = Data::csv(text).options(rejecting(&file));
            let error = table.write(data).mode(mode.clone()).epoch("w", 1).await.unwrap_err();
            assert_eq!(rows(&table).await, "1,10 2,20", "{mode:?} of {text:?}: {error}");
            assert_eq!(table.last_epoch("w").await.unwrap(), None);
        }
        let allowed = Data::csv("").options(DataOptions::new().allow_empty(true));
        for empty in [allowed, csv("id,n"), Data::empty()] {
            let table = two_rows().await;
            table.write(empty).mode(mode.clone()).epoch("w", 1).await.unwrap();
            assert_eq!(rows(&table).await, "", "{mode:?}");
        }
        // With no table there is nothing to lose.
        assert!(new_table().await.write(csv("id,n")).mode(mode).await.unwrap().committed);
    }
}

#[tokio::test]
async fn a_failed_export_is_no_source_that_lacks_every_row() {
    let table = two_rows().await;
    let prune = Merge::on("t.id = s.key").when("NOT MATCHED BY SOURCE THEN DELETE");
    let error = table.merge(Data::ndjson(""), prune.clone()).await.unwrap_err();
    assert!(error.to_string().contains("allow_empty(true)"), "{error}");
    assert!(table.stage_merge(Data::ndjson(""), &prune).await.is_err());
    assert_eq!(table.merge(csv("key"), prune).await.unwrap().rows_deleted, 2);
}

#[tokio::test]
async fn a_lone_line_that_is_no_header_is_not_dropped_in_silence() {
    let table = two_rows().await;
    let written = table.write(csv("Ann,Oslo")).evolve(true).await.unwrap_err();
    let ingested = table.ingest(csv("Ann,Oslo")).await.unwrap_err();
    let merged = table.upsert(csv("Ann,Oslo"), ["id"]).await.unwrap_err();
    for error in [written, ingested, merged] {
        assert!(error.to_string().contains("Ann"), "{error}");
    }
    assert_eq!(table.ingest(csv("id,n")).await.unwrap().commits, 0);
}

#[tokio::test]
async fn every_kind_of_commit_counts_its_rejects() {
    let (table, file) = (two_rows().await, NamedTempFile::new().unwrap());
    assert_eq!(rejects_in_history(&table).await, None);
    let data = |id: u32, bad: usize| {
        csv(&format!("id,n {id},0{}", " 9,x".repeat(bad))).options(rejecting(&file))
    };
    table.write(data(3, 1)).await.unwrap();
    assert_eq!(rejects_in_history(&table).await.unwrap(), "1");
    table.ingest(data(4, 2)).await.unwrap();
    assert_eq!(rejects_in_history(&table).await.unwrap(), "2");
    table.upsert(data(5, 3), ["id"]).await.unwrap();
    assert_eq!(rejects_in_history(&table).await.unwrap(), "3");

    let plan = table.write(csv("id,n")).plan(1).await.unwrap();
    let result = table.run_write_task(&plan, 0, data(6, 4)).await.unwrap();
    table.commit_write(&plan, &[result]).await.unwrap();
    assert_eq!(rejects_in_history(&table).await.unwrap(), "4");

    let upsert = Merge::on_keys(["id"]);
    let part = table.stage_merge(data(7, 5), &upsert).await.unwrap();
    let (plan, mut results) = (table.plan_merge(&[part], &upsert, 1).await.unwrap(), Vec::new());
    while let Some(task) = plan.next_tasks(&results).unwrap().pop() {
        results.push(table.run_merge_task(&task).await.unwrap());
    }
    assert_eq!(table.commit_merge(plan, results).await.unwrap().rows_rejected, 5);
    assert_eq!(rejects_in_history(&table).await.unwrap(), "5");
}

#[tokio::test]
async fn a_batch_of_only_rejects_moves_no_position_column() {
    let (table, file) = (new_table().await, NamedTempFile::new().unwrap());
    let ingest = async |lines: &str| {
        let data = Data::ndjson(lines.replace(' ', "\n") + "\n").options(rejecting(&file));
        let ingest = table.ingest(data).writer_id("w").position_column("o");
        let report = ingest.rows_per_commit(2).await.unwrap();
        (report.rows_written, report.rows_rejected, report.rows_skipped, report.position)
    };
    assert_eq!(ingest("bad bad bad").await, (0, 3, 0, None));
    assert_eq!(ingest(r#"bad bad {"o":0} {"o":1} bad bad"#).await, (2, 4, 0, Some(1)));
    assert_eq!(ingest(r#"{"o":0} bad {"o":1} {"o":2}"#).await, (1, 0, 3, Some(2)));
    assert_eq!(rows(&table).await, "0 1 2");
}

#[tokio::test]
async fn a_whole_record_needs_its_position_too() {
    let table = new_table().await;
    let data = Data::ndjson("{\"o\":1}\n[2]\n").options(DataOptions::new().record_column("raw"));
    let error = table.ingest(data).writer_id("w").position_column("o").await.unwrap_err();
    assert!(error.to_string().contains("line 2: the position column `o` has no"), "{error}");
    assert_eq!(rows(&table).await, r#"{"o":1}"#);
}

#[tokio::test]
async fn a_stream_and_a_merge_go_on_through_drift() {
    let table = new_table().await;
    let rescuing = |lines| csv(lines).options(DataOptions::new().rescue("extra"));
    table.ingest(rescuing("id,n 1,10 2,many")).rows_per_commit(1).await.unwrap();
    assert_eq!(rows(&table).await, r#"1,10, 2,,{"n":"many"}"#);
    table.upsert(rescuing("id,n,city 1,11,Oslo 2,20,"), ["id"]).await.unwrap();
    assert_eq!(rows(&table).await, r#"1,11,{"city":"Oslo"} 2,20,"#);
    let error = table.upsert(rescuing("id,n x,1"), ["id"]).await.unwrap_err();
    assert!(error.to_string().contains("column `id`"), "{error}");
}

#[tokio::test]
async fn a_growing_log_lands_each_line_once() {
    let table = new_table().await;
    for log in ["a, b\n", "a, b\na, b\n\"c\n"] {
        table.ingest(Data::bytes(log, Format::Lines)).writer_id("w").await.unwrap();
    }
    assert_eq!(rows(&table).await, "\"c a, b a, b");
}
