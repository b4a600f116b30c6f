//! Random conditions give the same rows from the table as from its rows in memory.

use std::sync::Arc;

use deltaic_datafusion::DeltaTable;
use deltaic_datafusion::datafusion::datasource::MemTable;
use deltaic_datafusion::datafusion::prelude::SessionContext;
use rand::prelude::*;

use super::*;

/// Each column, with values that serve as JSON and, with other quotes, as SQL.
const COLUMNS: &[(&str, &[&str])] = &[
    ("n", &["-1", "0", "7", "2147483647"]),
    ("p", &[r#""a""#, r#""A""#, r#""é""#]),
    ("s", &[r#""""#, r#""a""#, r#""a ""#, r#""b%""#, r#""😀""#, r#""ａ""#]),
    ("x", &["-0.0", "0.0", "1.5", "1e300"]),
    ("d", &["-0.01", "1.50", "2"]),
    ("day", &[r#""1969-12-31""#, r#""2025-02-28""#]),
    ("at", &[r#""2025-01-01T00:00:00.000001Z""#, r#""2025-01-01T00:00:00.000999Z""#]),
    ("flag", &["true", "false"]),
    ("inner_.k", &["1", "2"]),
];

fn record(random: &mut StdRng, id: usize) -> String {
    let mut members = vec![format!(r#""id":{id}"#)];
    for (name, values) in COLUMNS {
        let value = values.choose(random).unwrap();
        members.extend(random.random_bool(0.8).then(|| match name.split_once('.') {
            Some((outer, inner)) => format!(r#""{outer}":{{"{inner}":{value}}}"#),
            None => format!(r#""{name}":{value}"#),
        }));
    }
    format!("{{{}}}\n", members.join(","))
}

fn condition(random: &mut StdRng, depth: usize) -> String {
    let (name, values) = COLUMNS.choose(random).unwrap();
    let name = if name.contains('.') { name.to_string() } else { format!("\"{name}\"") };
    let choice = random.random_range(0..if depth == 0 { 5 } else { 8 });
    let operator =
        ["=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"].choose(random).unwrap();
    let mut value = || match random.random_bool(0.05) {
        true => "NULL".to_owned(),
        false => values.choose(random).unwrap().replace('"', "'"),
    };
    match choice {
        0 => format!("({name} {operator} {})", value()),
        1 => format!("({} {operator} {name})", value()),
        2 => format!("({name} IN ({}, {}, {}, {}))", value(), value(), value(), value()),
        3 => format!("({name} BETWEEN {} AND {})", value(), value()),
        4 => format!("({name} IS NULL)"),
        5 => format!("(NOT {})", condition(random, depth - 1)),
        6 => format!("({} AND {})", condition(random, depth - 1), condition(random, depth - 1)),
        _ => format!("({} OR {})", condition(random, depth - 1), condition(random, depth - 1)),
    }
}

#[tokio::test]
async fn pushdown_never_changes_a_result() {
    let random = &mut StdRng::seed_from_u64(1);
    let folder = tempfile::tempdir().unwrap();
    let table = Table::connect(folder.path().to_string_lossy()).await.unwrap();
    let ddl = "id INT, n INT, p STRING, s STRING, x DOUBLE, d DECIMAL(5,2), day DATE, at TIMESTAMP, \
               flag BOOLEAN, inner_ STRUCT<k: INT>";
    let create =
        table.create(ddl).partition_by(["p"]).property("delta.enableDeletionVectors", "true");
    create.await.unwrap();
    let records: String = (0..120).map(|id| record(random, id)).collect();
    table.write(Data::ndjson(records)).max_rows_per_file(4).await.unwrap();
    table.delete("id % 9 = 0").await.unwrap();

    let session = SessionContext::new();
    let rows = table.scan().string_views(true).await.unwrap();
    let in_memory = MemTable::try_new(rows.schema(), vec![rows.into_vec().await.unwrap()]).unwrap();
    session.register_table("in_memory", Arc::new(in_memory)).unwrap();
    session.register_table("stored", DeltaTable::new(table).await.unwrap().into()).unwrap();
    let answer = async |query: String| {
        let rows = session.sql(&query).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        text(&rows.collect().await.unwrap_or_else(|error| panic!("{query}: {error}")))
    };
    for _ in 0..300 {
        let condition = condition(random, 2);
        let of = |table| format!("SELECT id FROM {table} WHERE {condition}");
        assert_eq!(answer(of("stored")).await, answer(of("in_memory")).await, "{condition}");
        let limited = |table| format!("SELECT count(*) FROM ({} LIMIT 7)", of(table));
        assert_eq!(
            answer(limited("stored")).await,
            answer(limited("in_memory")).await,
            "{condition}"
        );
    }
}
