//! The table features that decide what goes into data files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::nullif;
use deltaic_expr::{Expr, parse_schema, parse_type};
use deltaic_protocol::{Action, DataType, Field, Schema, TableConfig, columns, field_keys, keys};
use deltaic_testkit::generate::Generator;
use deltaic_write::{Origin, WriteOptions, Written};
use serde_json::json;

use crate::fixture::*;

fn from(origin: Origin) -> WriteOptions {
    WriteOptions { origin, ..Default::default() }
}

#[tokio::test]
async fn a_check_constraint_must_be_true_and_not_merely_not_false() {
    let table = Table::with("x BIGINT", &[], &[("delta.constraints.big", "x > 3")]);
    assert_eq!(table.round_trip(batch([("x", longs([4]))])).await, ["4"]);
    assert_mentions(
        &table.refusal(batch([("x", longs([4, 2]))])).await,
        &["`big`", "x > 3", "x = 2"],
    );
    assert_mentions(&table.refusal(batch([("x", longs([None]))])).await, &["`big`", "x = NULL"]);
    let moved = WriteOptions { data_change: false, ..Default::default() };
    assert!(
        !table.write_with(vec![batch([("x", longs([2]))])], moved).await.unwrap().adds[0]
            .data_change
    );
}

#[tokio::test]
async fn a_rule_that_cannot_be_evaluated_refuses_the_write_by_name() {
    let table = Table::with("x BIGINT", &[], &[("delta.constraints.odd", "mystery(x)")]);
    assert_mentions(&table.refusal(batch([("x", longs([1]))])).await, &["`odd`", "mystery"]);
}

#[tokio::test]
async fn invariants_and_text_lengths_are_enforced() {
    let invariant = json!({"expression": {"expression": "x < 10"}}).to_string();
    let fields = [
        Field::new("x", DataType::Long, true).with_metadata(field_keys::INVARIANTS, invariant),
        Field::new("a code", DataType::String, true)
            .with_metadata(field_keys::CHAR_VARCHAR, "varchar(2)"),
    ];
    let table = Table::of(Schema::new(fields), &[], &[]);
    let row = |x, code| batch([("x", longs([x])), ("a code", texts([code]))]);
    assert_eq!(table.round_trip(row(9, "éé")).await, ["9|éé"]);
    assert_mentions(&table.refusal(row(10, "ab")).await, &["x < 10", "x = 10"]);
    assert_mentions(&table.refusal(row(9, "abc")).await, &["varchar(2)", "abc"]);
}

#[tokio::test]
async fn text_lengths_are_enforced_inside_structs_arrays_and_maps() {
    let cases = [
        ("array<varchar(2)>", "array('a', NULL, '?')", "c.element"),
        ("map<char(2),string>", "map('a', 'long', '?', 'long')", "c.key"),
        ("map<string,varchar(2)>", "map('long', '?')", "c.value"),
        ("struct<a:string,b:varchar(2)>", "named_struct('a', 'long', 'b', '?')", "c.b"),
        (
            "array<struct<b:array<char(2)>>>",
            "array(NULL, named_struct('b', array('?')))",
            "b.element",
        ),
    ];
    for (declared, value, place) in cases {
        let field = Field::new("c", parse_type(declared).unwrap(), true);
        let field = field.with_metadata(field_keys::CHAR_VARCHAR, declared);
        let table = Table::of(Schema::new([field]), &[], &[]);
        let sql = format!("if(n = 0, {}, {})", value.replace('?', "éé"), value.replace('?', "abc"));
        let bound = Expr::parse(&sql).unwrap().bind(&parse_schema("n BIGINT").unwrap()).unwrap();
        let rows = batch([("c", bound.evaluate(&batch([("n", longs([0, 1]))])).unwrap())]);
        assert_mentions(&table.refusal(rows.clone()).await, &[place, declared, "abc"]);
        assert_eq!(table.write(rows.slice(0, 1)).await.unwrap().rows, 1, "{declared}");
        let hidden = nullif(rows.column(0), &vec![false, true].into()).unwrap();
        assert_eq!(table.write(batch([("c", hidden)])).await.unwrap().rows, 2, "{declared}");
    }
}

#[tokio::test]
async fn generated_columns_are_computed_or_checked() {
    let table = Table::with("a BIGINT, g BIGINT GENERATED ALWAYS AS (a * 2)", &["g"], &[]);
    assert_eq!(
        table.round_trip(batch([("a", longs([Some(5), None]))])).await,
        ["5|10", "NULL|NULL"]
    );
    assert_eq!(
        table
            .round_trip(batch([("a", longs([Some(5), None])), ("g", longs([Some(10), None]))]))
            .await
            .len(),
        2
    );
    assert_mentions(
        &table.refusal(batch([("a", longs([5])), ("g", longs([11]))])).await,
        &["a * 2", "g = 11"],
    );
    assert_mentions(&table.refusal(batch([("a", longs([i64::MAX]))])).await, &["`g`"]);
}

#[tokio::test]
async fn a_default_fills_an_absent_column_but_not_a_null() {
    let table =
        Table::new("id BIGINT, n BIGINT DEFAULT 40 + 2, twice BIGINT GENERATED ALWAYS AS (n * 2)");
    assert_eq!(table.round_trip(batch([("id", longs([1, 2]))])).await, ["1|42|84", "2|42|84"]);
    assert_eq!(
        table.round_trip(batch([("id", longs([1])), ("n", longs([None]))])).await,
        ["1|NULL|NULL"]
    );
    let copied =
        table.write_with(vec![batch([("id", longs([1]))])], from(Origin::Table)).await.unwrap();
    assert_eq!(lines(&table.read(&copied.adds).await), ["1|NULL|NULL"]);
}

/// Writes, takes on the metadata that the commit would have, and returns the rows.
async fn commit(table: &mut Table, writes: Vec<(RecordBatch, WriteOptions)>) -> Vec<String> {
    let mut written = Written::default();
    for (rows, options) in writes {
        written.merge(table.write_with(vec![rows], options).await.unwrap());
    }
    let rows = lines(&table.read(&written.adds).await);
    if let Some(Action::Metadata(metadata)) =
        written.into_actions(&table.config).unwrap().header.pop()
    {
        table.config =
            Arc::new(TableConfig::new(table.config.protocol().clone(), metadata).unwrap());
    }
    rows
}

#[tokio::test]
async fn identity_values_never_repeat() {
    let mut table = Table::new(
        "id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH -1 INCREMENT BY -10), x BIGINT",
    );
    let rows = |count| batch([("x", longs(0..count))]);
    assert_eq!(commit(&mut table, vec![(rows(2), from(Origin::New))]).await, ["-1|0", "-11|1"]);

    let lane = |lane| WriteOptions { identity_lane: (lane, 2), ..Default::default() };
    assert_eq!(
        commit(&mut table, vec![(rows(2), lane(0)), (rows(1), lane(1))]).await,
        ["-21|0", "-41|1", "-31|0"]
    );

    let merged = batch([("id", longs([Some(-1), None])), ("x", longs([7, 8]))]);
    assert_eq!(
        commit(&mut table, vec![(merged.clone(), from(Origin::Updated))]).await,
        ["-1|7", "NULL|8"]
    );
    assert_eq!(table.config.schema().fields[0].identity().unwrap().high_water_mark, Some(-41));
    assert_mentions(&table.refusal(merged).await, &["`id`", "IDENTITY"]);
}

#[tokio::test]
async fn identity_values_may_be_given_when_allowed_and_do_not_overflow() {
    let table = Table::new(
        "id BIGINT GENERATED BY DEFAULT AS IDENTITY (START WITH 9223372036854775807), x BIGINT",
    );
    assert!(table.write(batch([("id", longs([5]))])).await.unwrap().identity.is_empty());
    assert_eq!(table.round_trip(batch([("x", longs([0]))])).await, ["9223372036854775807|0"]);
    assert_mentions(&table.refusal(batch([("x", longs([0, 1]))])).await, &["`id`", "BIGINT"]);
}

#[tokio::test]
async fn a_row_without_an_identity_gets_one_beside_rows_that_bring_theirs() {
    let mut table = Table::new("id BIGINT GENERATED BY DEFAULT AS IDENTITY, x BIGINT");
    let rows = batch([("id", longs([None, Some(50), None])), ("x", longs([7, 8, 9]))]);
    assert_eq!(commit(&mut table, vec![(rows, from(Origin::New))]).await, ["1|7", "50|8", "2|9"]);
    assert_eq!(table.config.schema().fields[0].identity().unwrap().high_water_mark, Some(2));
}

#[tokio::test]
async fn mapped_files_have_physical_names_and_field_ids() {
    for mode in ["name", "id"] {
        let table = Table::with(
            "p BIGINT, s STRUCT<x: BIGINT>",
            &["p"],
            &[("delta.columnMapping.mode", mode)],
        );
        let rows = Generator::new(3).table_batch(&table.config, 1);
        let add = table.write(rows).await.unwrap().adds.remove(0);
        let [p, s, x] = ["p", "s", "s.x"].map(|name| {
            table.config.resolve(&deltaic_protocol::ColumnPath::parse(name).unwrap()).unwrap().field
        });
        assert_eq!(add.partition_values.keys().collect::<Vec<_>>(), [p.physical_name()]);
        assert!(stats(&add)["nullCount"][s.physical_name()][x.physical_name()].is_number());
        let file = table.parquet(&add.path).await;
        let outer = &file.parquet_schema().root_schema().get_fields()[0];
        for (stored, field) in [(outer, s), (&outer.get_fields()[0], x)] {
            assert_eq!(
                (stored.name(), Some(stored.get_basic_info().id())),
                (field.physical_name(), field.column_id())
            );
        }
    }
}

#[tokio::test]
async fn partition_columns_are_stored_last_when_a_feature_asks() {
    for property in [
        "delta.enableIcebergCompatV1",
        "delta.enableIcebergCompatV2",
        keys::ENABLE_MATERIALIZE_PARTITION_COLUMNS,
    ] {
        let table = Table::with(
            "p STRING, x BIGINT",
            &["p"],
            &[(property, "true"), ("delta.columnMapping.mode", "name")],
        );
        let rows = batch([("p", texts(["a"])), ("x", longs([1]))]);
        let adds = table
            .write_with(vec![rows], WriteOptions { stats: false, ..Default::default() })
            .await
            .unwrap()
            .adds;
        assert_eq!(table.stored_rows(&adds[0].path).await, ["1|a"], "{property}");
        assert_eq!(adds[0].num_records(), Some(1));
    }
}

#[tokio::test]
async fn iceberg_v2_files_have_ids_inside_arrays_and_maps() {
    let properties =
        [("delta.enableIcebergCompatV2", "true"), ("delta.columnMapping.mode", "name")];
    let table = Table::with("a ARRAY<ARRAY<INT>>, m MAP<STRING, INT>", &[], &properties);
    let rows = Generator::new(1).table_batch(&table.config, 20);
    let adds = table.write(rows.clone()).await.unwrap().adds;
    assert_eq!(table.read(&adds).await, rows);
    let file = table.parquet(&adds[0].path).await;
    let ids: std::collections::HashSet<_> = file
        .parquet_schema()
        .columns()
        .iter()
        .map(|leaf| leaf.self_type().get_basic_info().id())
        .collect();
    assert!(ids.len() == 3 && ids.iter().all(|id| *id > 2), "{ids:?}");
}

#[tokio::test]
async fn row_ids_are_stored_under_the_names_that_the_table_gives() {
    let table = Table::with("x BIGINT", &[], &[("delta.enableRowTracking", "true")]);
    let fresh = batch([("x", longs([1]))]);
    let kept = batch([
        ("x", longs([2])),
        (columns::ROW_ID, longs([70])),
        (columns::ROW_COMMIT_VERSION, longs([3])),
    ]);
    let adds = table
        .write_with(vec![fresh.clone(), kept.clone(), fresh], from(Origin::Table))
        .await
        .unwrap()
        .adds;
    let name = |key| table.config.properties().get(key).unwrap();
    assert_eq!(table.stored_columns(&adds[0].path).await, ["x"]);
    assert_eq!(
        table.stored_columns(&adds[1].path).await,
        ["x", name(keys::ROW_ID_COLUMN), name(keys::ROW_COMMIT_VERSION_COLUMN)]
    );
    assert_eq!(table.stored_rows(&adds[1].path).await, ["2|70|3", "1|NULL|NULL"]);
    assert_mentions(&table.refusal(kept).await, &[columns::ROW_ID]);
}

#[tokio::test]
async fn change_data_has_its_own_directory_and_column() {
    let table =
        Table::with("x BIGINT, p STRING", &["p"], &[("delta.enableChangeDataFeed", "true")]);
    let rows =
        batch([("x", longs([1])), ("p", texts(["a"])), (columns::CHANGE_TYPE, texts(["delete"]))]);
    let written = table
        .write_with(vec![rows], WriteOptions { change_data: true, ..Default::default() })
        .await
        .unwrap();
    let cdc = &written.cdcs[0];
    assert!(
        written.adds.is_empty()
            && !cdc.data_change
            && cdc.path.as_uri().starts_with("_change_data/p=a/cdc-")
    );
    assert_eq!(table.stored_rows(&cdc.path).await, ["1|delete"]);
}

#[tokio::test]
async fn variants_are_written_from_json_text() {
    let table = Table::new("v VARIANT");
    let adds =
        table.write(batch([("v", texts([Some(r#"{"a": [1, "x"]}"#), None]))])).await.unwrap().adds;
    assert_eq!(stats(&adds[0])["nullCount"], json!({"v": 1}));
    let read = table.read(&adds).await;
    let json = deltaic_format::variant::to_json(read.column(0)).unwrap();
    assert_eq!(json.iter().collect::<Vec<_>>(), [Some(r#"{"a":[1,"x"]}"#), None]);
    assert_eq!(table.read(&table.write(read.clone()).await.unwrap().adds).await, read);
    assert_mentions(&table.refusal(batch([("v", texts(["{oops"]))])).await, &["`v`"]);
}
