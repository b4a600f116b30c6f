//! The rows that a commit changed.

use std::sync::Arc;

use arrow::array::StringArray;
use deltaic_protocol::{Action, Add, Cdc, CommitInfo, Remove, keys};
use deltaic_scan::{ScanOptions, change_tasks, check_changes_readable};

use crate::fixture::{Fixture, all, filtered, longs, only};

const FEED_ON: &[(&str, &str)] = &[(keys::ENABLE_CHANGE_DATA_FEED, "true")];

fn table(ddl: &str) -> Fixture {
    Fixture::new(ddl, &[], FEED_ON)
}

async fn changes_with(table: &Fixture, actions: &[Action], options: ScanOptions) -> Vec<String> {
    let tasks: Vec<_> =
        change_tasks(3, 1500, actions.to_vec().into(), &table.config).unwrap().collect();
    table.rows(tasks, ScanOptions { changes: true, ..options }).await
}

async fn changes(table: &Fixture, actions: &[Action]) -> Vec<String> {
    changes_with(table, actions, only(&["id", "_change_type"])).await
}

fn replace(old: &Add, new: &Add, data_change: bool) -> [Action; 2] {
    [Action::Add(Add { data_change, ..new.clone() }), Action::Remove(old.to_remove(0, data_change))]
}

#[tokio::test]
async fn removes_are_deletes_and_adds_inserts_unless_they_only_move_data() {
    let table = table("id BIGINT");
    let (old, new) =
        (table.file([("id", longs([1]))]).await, table.file([("id", longs([2]))]).await);
    let overwrite = replace(&old, &new, true);
    let expected = ["1,delete,3,1970-01-01T00:00:01.500Z", "2,insert,3,1970-01-01T00:00:01.500Z"];
    assert_eq!(changes_with(&table, &overwrite, all()).await, expected);
    let inserts = filtered("_change_type = 'insert' AND id > 0", only(&["id"]));
    assert_eq!(changes_with(&table, &overwrite, inserts).await, ["2"]);
    assert!(changes(&table, &replace(&old, &new, false)).await.is_empty());
}

#[tokio::test]
async fn a_merge_that_rewrote_files_but_changed_no_row_has_no_changes() {
    let table = table("id BIGINT");
    let (old, new) =
        (table.file([("id", longs([1]))]).await, table.file([("id", longs([1]))]).await);
    for (operation, updated, rows) in [
        ("MERGE", Some("0"), 0),
        ("MERGE", Some("1"), 2),
        ("MERGE", None, 2),
        ("WRITE", Some("0"), 2),
    ] {
        let info = CommitInfo(serde_json::json!({
            "operation": operation,
            "operationMetrics": {
                "numTargetRowsInserted": "0",
                "numTargetRowsUpdated": updated,
                "numTargetRowsDeleted": "0",
            },
        }));
        let mut actions = vec![Action::from(info)];
        actions.extend(replace(&old, &new, true));
        assert_eq!(changes(&table, &actions).await.len(), rows, "{operation} {updated:?}");
    }
}

#[tokio::test]
async fn a_commit_with_change_data_is_read_from_that_alone() {
    let table = table("id BIGINT");
    let kinds = Arc::new(StringArray::from(vec!["update_preimage", "update_postimage"]));
    let Add { path, size, .. } =
        table.file([("id", longs([1, 2])), ("_change_type", kinds as _)]).await;
    let rewritten = table.file([("id", longs([2, 9]))]).await;
    let actions = [Action::Add(rewritten), Action::Cdc(Cdc { path, size, ..Cdc::default() })];
    assert_eq!(changes(&table, &actions).await, ["1,update_preimage", "2,update_postimage"]);
}

#[tokio::test]
async fn a_new_deletion_vector_changes_only_the_rows_between_the_two() {
    let table = table("id BIGINT");
    let whole = table.file([("id", longs(0..5))]).await;
    let with = async |rows: &[u64]| Add {
        deletion_vector: table.vector(rows.to_vec()).await,
        ..whole.clone()
    };
    let (one, two, other) = (with(&[0]).await, with(&[0, 3]).await, with(&[3, 4]).await);
    assert_eq!(changes(&table, &replace(&whole, &one, true)).await, ["0,delete"]);
    assert_eq!(changes(&table, &replace(&one, &two, true)).await, ["3,delete"]);
    assert_eq!(changes(&table, &replace(&two, &other, true)).await, ["4,delete", "0,insert"]);
    assert_eq!(changes(&table, &replace(&two, &whole, true)).await, ["0,insert", "3,insert"]);
    let gone = Action::Remove(Remove { size: None, ..two.to_remove(0, true) });
    assert_eq!(changes(&table, &[gone]).await, ["1,delete", "2,delete", "4,delete"]);
}

#[test]
fn a_remove_without_its_partition_values_is_refused() {
    let table = Fixture::new("id BIGINT, p INT", &["p"], FEED_ON);
    let remove = Remove { partition_values: None, ..Add::default().to_remove(0, true) };
    let error =
        change_tasks(3, 0, vec![Action::Remove(remove)].into(), &table.config).err().unwrap();
    assert!(error.to_string().contains("version 3"), "{error}");
}

#[test]
fn a_range_may_add_and_widen_columns_but_not_lose_them() {
    let then = table("a INT, s STRUCT<x: INT>").config;
    let check = |end: Fixture| check_changes_readable(1, &then, &end.config);
    assert!(check(table("a BIGINT, s STRUCT<x: INT, y: INT>, b INT")).is_ok());
    for end in [
        "a STRING, s STRUCT<x: INT>",
        "a INT, s STRUCT<y: INT>",
        "a INT NOT NULL, s STRUCT<x: INT>",
    ] {
        assert!(check(table(end)).is_err(), "{end}");
    }
    assert!(check(Fixture::new("a INT, s STRUCT<x: INT>", &["a"], FEED_ON)).is_err());
}
