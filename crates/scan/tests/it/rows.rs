//! Which rows a scan returns, and what it skips.

use std::sync::Arc;

use arrow::array::{Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};
use deltaic_expr::Expr;
use deltaic_protocol::columns::{ROW_COMMIT_VERSION, ROW_ID, ROW_INDEX};
use deltaic_protocol::{Add, ErrorKind, keys};
use deltaic_scan::{FileTask, ScanOptions};

use crate::fixture::{Fixture, all, filtered, longs, only};

async fn three_hundred_ids() -> (Fixture, Add) {
    let table = Fixture::new("id BIGINT", &[], &[]);
    let file = table.file([("id", longs(0..300))]).await;
    (table, file)
}

#[tokio::test]
async fn deleted_positions_stay_physical_when_row_groups_and_pages_are_skipped() {
    let (table, mut file) = three_hundred_ids().await;
    file.deletion_vector = table.vector([0, 1, 151]).await;
    let options = filtered("id BETWEEN 150 AND 152", only(&["id", ROW_INDEX]));
    assert_eq!(table.rows([&file], options.clone()).await, ["150,150", "152,152"]);
    let (_, metrics) = table.scan([&file], options).await.unwrap();
    assert_eq!((metrics.row_groups_read, metrics.row_groups_skipped), (1, 2));
    assert_eq!(
        (metrics.rows_skipped_by_pages, metrics.rows_deleted, metrics.rows_returned),
        (90, 3, 2)
    );
}

#[tokio::test]
async fn a_deletion_vector_applies_although_the_table_writes_none() {
    let (table, mut file) = three_hundred_ids().await;
    assert!(!table.config.properties().is_true(keys::ENABLE_DELETION_VECTORS));
    file.deletion_vector = table.vector(1..299).await;
    assert_eq!(table.rows([&file], all()).await, ["0", "299"]);
    assert_eq!(table.scan([&file], only(&[])).await.unwrap().0.num_rows(), 2);
}

#[tokio::test]
async fn a_deletion_vector_past_the_end_of_its_file_is_an_error() {
    let (table, mut file) = three_hundred_ids().await;
    file.deletion_vector = table.vector([300]).await;
    assert_eq!(table.scan([file], all()).await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_task_selects_positions_and_survives_json() {
    let (table, mut file) = three_hundred_ids().await;
    file.deletion_vector = table.vector([7]).await;
    let task = FileTask::from(file).with_rows([5, 7, 250].into());
    let sent: FileTask = serde_json::from_str(&serde_json::to_string(&task).unwrap()).unwrap();
    assert_eq!(table.rows([sent], all()).await, ["5", "250"]);
}

#[tokio::test]
async fn a_condition_for_skipping_tests_no_row() {
    let (table, file) = three_hundred_ids().await;
    let options = ScanOptions { skip: Some(Expr::parse("id = 15").unwrap()), ..all() };
    assert_eq!(
        table.rows([file], options).await,
        Vec::from_iter((10..20).map(|id| id.to_string()))
    );
}

#[tokio::test]
async fn a_limit_opens_no_more_files_than_it_needs() {
    let (table, file) = three_hundred_ids().await;
    table.counting.reset();
    let options = ScanOptions { limit: Some(302), ..all() };
    assert_eq!(table.rows(vec![file; 50], options).await[299..], ["299", "0", "1"]);
    assert_eq!(table.counting.counts().total(), 2);
}

#[tokio::test]
async fn a_nan_is_found_although_the_footer_leaves_it_out_of_the_bounds() {
    let table = Fixture::new("x DOUBLE", &[], &[]);
    let file =
        table.file([("x", Arc::new(Float64Array::from(vec![1.0, f64::NAN, -0.0])) as _)]).await;
    assert_eq!(table.rows([&file], filtered("x > 5", all())).await, ["NaN"]);
    assert_eq!(table.rows([&file], filtered("x <> 1 AND x <> 0", all())).await, ["NaN"]);
    assert_eq!(table.rows([&file], filtered("x = 0", all())).await, ["-0.0"]);
}

#[tokio::test]
async fn equal_bounds_do_not_replace_the_row_filter() {
    let table = Fixture::new("v BIGINT", &[], &[]);
    let file = table.file([("v", Arc::new(Int64Array::from(vec![Some(12), None])) as _)]).await;
    assert_eq!(table.rows([&file], filtered("v = 12", all())).await, ["12"]);
    assert_eq!(table.rows([&file], filtered("v IS NULL", all())).await, ["null"]);
    assert!(table.rows([&file], filtered("v NOT IN (1, null)", all())).await.is_empty());
}

#[tokio::test]
async fn long_strings_and_microseconds_are_matched_exactly() {
    let table = Fixture::new("s STRING, ts TIMESTAMP", &[], &[]);
    let text = Arc::new(StringArray::from(vec!["a".repeat(100)]));
    let time = Arc::new(TimestampMicrosecondArray::from(vec![902]).with_timezone("UTC"));
    let file = table.file([("s", text as _), ("ts", time as _)]).await;
    for (sql, rows) in [
        (format!("s = '{}'", "a".repeat(100)), 1),
        ("ts > '1970-01-01 00:00:00.0005'".into(), 1),
        ("ts <= '1970-01-01 00:00:00.000'".into(), 0),
    ] {
        assert_eq!(table.rows([&file], filtered(&sql, all())).await.len(), rows, "{sql}");
    }
}

#[tokio::test]
async fn a_deleted_value_cannot_fail_the_predicate() {
    let table = Fixture::new("s STRING", &[], &[]);
    let mut file = table.file([("s", Arc::new(StringArray::from(vec!["1", "x", "2"])) as _)]).await;
    let options = filtered("CAST(s AS INT) = 2", only(&[ROW_INDEX]));
    assert!(table.scan([&file], options.clone()).await.is_err());
    file.deletion_vector = table.vector([1]).await;
    assert_eq!(table.rows([&file], options).await, ["2"]);
}

#[tokio::test]
async fn row_ids_are_the_stored_ones_or_else_count_from_the_base() {
    let table = Fixture::new("id BIGINT", &[], &[(keys::ENABLE_ROW_TRACKING, "true")]);
    let stored = |key| table.config.properties().get(key).unwrap();
    let kept = |value| Arc::new(Int64Array::from(vec![None, Some(value), None])) as _;
    let columns = [
        ("id", longs(0..3)),
        (stored(keys::ROW_ID_COLUMN), kept(7)),
        (stored(keys::ROW_COMMIT_VERSION_COLUMN), kept(1)),
    ];
    let mut file = table.file(columns).await;
    (file.base_row_id, file.default_row_commit_version) = (Some(100), Some(4));
    file.deletion_vector = table.vector([0]).await;
    assert_eq!(table.rows([&file], only(&[ROW_ID, ROW_COMMIT_VERSION])).await, ["7,1", "102,4"]);
    assert_eq!(table.rows([&file], all()).await, ["1", "2"]);

    let (untracked, file) = three_hundred_ids().await;
    assert_eq!(
        untracked.scan([file], only(&[ROW_ID])).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[tokio::test]
async fn a_missing_file_fails_the_scan_and_is_named() {
    let (table, file) = three_hundred_ids().await;
    let missing =
        Add { path: deltaic_protocol::LogPath::from_relative("gone.parquet"), ..file.clone() };
    let error = table.scan([file, missing], all()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::NotFound && error.to_string().contains("gone.parquet"),
        "{error}"
    );
}
