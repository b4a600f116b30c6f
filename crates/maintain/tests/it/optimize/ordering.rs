use deltaic_land::Landing;
use deltaic_maintain::optimize::{Options, optimize};
use deltaic_protocol::{Add, ColumnPath, DomainMetadata, domains};
use deltaic_storage::{Context, TableStore};

use crate::fixture::*;

/// A grid of 128 by 128 in scattered order, with very different units on its two axes.
const GRID: &[Column] =
    &[("x", |id| id * 7919 % 16384 % 128), ("y", |id| (id * 7919 % 16384 / 128).pow(5))];
const DDL: &str = "id BIGINT, x BIGINT, y BIGINT";

fn z_order(columns: &str) -> Options {
    Options {
        z_order_by: ColumnPath::parse_list(columns).unwrap(),
        target_size: Some(5_000),
        ..Default::default()
    }
}

/// The share of files that a filter on one value of each axis must read, at worst.
async fn worst_share_read(table: &Table) -> f64 {
    let files = table.files().await;
    let read = |column, value| {
        files
            .iter()
            .filter(|file| {
                bounds(file, column).is_some_and(|(min, max)| (min..=max).contains(&value))
            })
            .count()
    };
    let counts =
        [5, 40, 70, 120].into_iter().flat_map(|at: i64| [read("x", at), read("y", at.pow(5))]);
    counts.max().unwrap() as f64 / files.len() as f64
}

#[tokio::test]
async fn z_order_lets_a_filter_on_either_column_skip_most_files() {
    let mut layouts = Vec::new();
    for memory in [512 << 20, 400_000] {
        let store = TableStore::in_memory(&Context::builder().memory_budget(memory).build());
        let table = Table::create(store, deltaic_expr::parse_schema(DDL).unwrap(), &[], &[]).await;
        table.append(rows(0..16384, GRID), 2048).await;
        let before = table.rows(["id", "x", "y"]).await;
        assert_eq!(worst_share_read(&table).await, 1.0);
        assert!(table.optimize_with(&z_order("X, y")).await.files_added > 16);
        let share = worst_share_read(&table).await;
        assert!(share < 0.55, "{share}");
        assert!(table.rows(["id", "x", "y"]).await == before);
        layouts.push(table.files().await.iter().map(|file| bounds(file, "x")).collect::<Vec<_>>());
    }
    assert_eq!(layouts[0], layouts[1], "sorting through a temporary file gives the same order");
}

#[tokio::test]
async fn z_order_has_work_only_after_new_data_or_with_other_columns() {
    let table = Table::new(DDL, &[], &[]).await;
    table.append(rows(0..2000, GRID), 2000).await;
    assert!(table.optimize_with(&z_order("x,y")).await.committed);
    assert!(!table.optimize_with(&z_order("x,y")).await.committed);
    assert!(
        !table.optimize_with(&z_order("")).await.committed,
        "compaction leaves the order alone"
    );
    table.append(rows(2000..2001, GRID), 1).await;
    assert_eq!(table.optimize_with(&z_order("x,y")).await.rows, 2001);
    assert_eq!(table.optimize_with(&z_order("y")).await.rows, 2001);
}

#[tokio::test]
async fn a_clustered_table_is_ordered_by_its_own_columns() {
    let properties =
        [("delta.feature.clustering", "supported"), ("delta.dataSkippingNumIndexedCols", "1")];
    let table = Table::new(DDL, &[], &properties).await;
    let configuration = r#"{"clusteringColumns":[["x"],"y"]}"#.into();
    table
        .commit(vec![
            DomainMetadata { domain: domains::CLUSTERING.into(), configuration, removed: false }
                .into(),
        ])
        .await;
    table.append(rows(0..16384, GRID), 2048).await;
    table.optimize_with(&z_order("")).await;
    let share = worst_share_read(&table).await;
    assert!(share > 0.0 && share < 0.4, "{share}");
    assert!(
        table
            .files()
            .await
            .iter()
            .all(|file| file.clustering_provider.as_deref() == Some("liquid"))
    );
    assert!(!table.optimize().await.committed);
    assert!(
        optimize(&table.log, &z_order("x"), Landing::default())
            .await
            .unwrap_err()
            .to_string()
            .contains("clustered")
    );

    let file = table.files().await.remove(0);
    table.commit(vec![file.to_remove(0, true).into()]).await;
    table
        .commit(vec![
            Add { clustering_provider: Some("other".into()), tags: Default::default(), ..file }
                .into(),
        ])
        .await;
    assert!(!table.optimize().await.committed, "another implementation's files stay");
}

#[tokio::test]
async fn columns_that_cannot_order_are_refused_by_name() {
    let ddl = "id BIGINT, p BIGINT, s STRUCT<a: BIGINT>, late BIGINT";
    let table = Table::new(ddl, &["p"], &[("delta.dataSkippingNumIndexedCols", "2")]).await;
    for (column, cause) in
        [("p", "partition"), ("s", "no order"), ("late", "statistics"), ("absent", "absent")]
    {
        let message = optimize(&table.log, &z_order(column), Landing::default())
            .await
            .unwrap_err()
            .to_string();
        assert!(message.contains(column) && message.contains(cause), "{message}");
    }
    table.append(rows(0..4, &[("p", |_| 1)]), 2).await;
    assert_eq!(table.optimize_with(&z_order("S.A, id")).await.rows, 4);
}
