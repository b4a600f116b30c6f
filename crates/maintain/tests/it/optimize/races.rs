use deltaic_land::{Fixed, Landing, ReadSet, Start, Transaction};
use deltaic_protocol::{DataType, ErrorKind, Field};

use crate::fixture::*;

const DELETABLE: &[(&str, &str)] = &[("delta.enableDeletionVectors", "true")];

/// Two partitions of two files of two rows.
async fn fragmented(ddl: &str) -> Table {
    let table = Table::new(ddl, &["p"], DELETABLE).await;
    table.append(rows(0..8, &[("p", |id| id / 4)]), 2).await;
    table
}

async fn ids(table: &Table) -> Vec<i64> {
    table.rows(["id"]).await.into_iter().filter_map(|[id]| id).collect()
}

#[tokio::test]
async fn an_append_and_optimize_both_commit_even_with_an_identity_column() {
    for ddl in ["id BIGINT, p BIGINT", "id BIGINT, p BIGINT, n BIGINT GENERATED ALWAYS AS IDENTITY"]
    {
        let table = fragmented(ddl).await;
        let (plan, outputs) = table.rewrite().await;
        table.append(rows(8..9, &[("p", |_| 0)]), 1).await;
        let report = plan.commit(&table.log, outputs, Landing::default()).await.unwrap();
        assert_eq!((report.version, report.files_removed, report.tasks_lost), (3, 4, 0));
        assert_eq!(ids(&table).await, Vec::from_iter(0..9));
    }
}

#[tokio::test]
async fn a_row_deleted_meanwhile_does_not_return() {
    let table = fragmented("id BIGINT, p BIGINT").await;
    let (plan, outputs) = table.rewrite().await;
    table.delete(&table.files().await[0], &[1]).await;
    let error =
        plan.commit(&table.log, outputs[..1].to_vec(), Landing::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    let report = plan.commit(&table.log, outputs, Landing::default()).await.unwrap();
    assert_eq!((report.files_removed, report.tasks_lost), (2, 1));
    assert_eq!(ids(&table).await, [0, 2, 3, 4, 5, 6, 7]);
}

#[tokio::test]
async fn a_delete_that_optimize_overtakes_conflicts() {
    let table = fragmented("id BIGINT, p BIGINT").await;
    let (read, file) = (table.snapshot().await, table.files().await.remove(0));
    table.optimize().await;
    let reads = ReadSet { files: [file.key()].into(), ..Default::default() };
    let delete = Transaction {
        actions: [file.to_remove(0, true)].into_iter().collect(),
        reads,
        ..Transaction::new("DELETE")
    };
    let start = Start::At { table_id: read.table_id().to_owned(), version: read.version() };
    let landing = Landing { start, ..Landing::default() };
    assert_eq!(
        landing.run(&table.log, &mut Fixed(delete)).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
}

#[tokio::test]
async fn repeated_tasks_and_commits_double_no_row() {
    let table = fragmented("id BIGINT, p BIGINT").await;
    let (plan, mut outputs) = table.rewrite().await;
    let (_, foreign) = table.rewrite().await;
    assert_eq!(
        plan.commit(&table.log, foreign, Landing::default()).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    outputs.push(plan.tasks().next().unwrap().run(table.store()).await.unwrap());
    assert_eq!(
        plan.commit(&table.log, outputs.clone(), Landing::default()).await.unwrap().files_added,
        2
    );
    assert!(plan.commit(&table.log, outputs, Landing::default()).await.unwrap().skipped);
    assert_eq!(ids(&table).await, Vec::from_iter(0..8));
}

#[tokio::test]
async fn a_change_of_schema_voids_the_plan() {
    let table = fragmented("id BIGINT, p BIGINT").await;
    let (plan, outputs) = table.rewrite().await;
    table
        .alter(|editor| editor.schema_mut().fields.push(Field::new("later", DataType::Long, true)))
        .await;
    assert_eq!(
        plan.commit(&table.log, outputs, Landing::default()).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
}

#[tokio::test]
async fn of_racing_optimizers_one_does_the_work_and_the_others_clean_up() {
    let table = fragmented("id BIGINT, p BIGINT").await;
    let reports = futures::future::join_all([(); 3].map(|()| table.optimize())).await;
    assert_eq!(reports.iter().map(|report| report.files_removed).sum::<u64>(), 4);
    assert_eq!((table.stored_files().await, ids(&table).await), (4 + 2, Vec::from_iter(0..8)));
}
