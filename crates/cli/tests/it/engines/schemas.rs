//! What Spark puts in a schema, and what it cannot bear to find there.

use serde_json::Value;

use super::Table;

const STORED: &str = r#"{"fields":[{"metadata":{},"name":"size","nullable":true,"type":"integer"}],"type":"struct"}"#;
const VECTOR: &str = r#"{"class":"x.VectorUDT","sqlType":{"fields":[{"metadata":{},"name":"size","nullable":false,"type":"integer"}],"type":"struct"},"type":"udt"}"#;

#[test]
fn a_change_of_schema_keeps_the_json_that_it_does_not_touch() {
    let table =
        Table::create("id INT, v STRUCT<size: INT>, all ARRAY<STRUCT<size: INT>>, s STRING", &[]);
    table.forge_schema(STORED, VECTOR);
    table.forge_schema(r#""type":"string""#, r#""type":"varchar(9)","unknown":1"#);
    let schema = || table.logged("metaData")[0]["schemaString"].as_str().unwrap().to_owned();
    let rows =
        table.0.file("rows.ndjson", "{\"id\":1,\"v\":{\"size\":3},\"more\":1}\n{\"id\":2}\n");
    let changes: [(&str, &[&str]); 4] = [
        ("write", &[rows, "--evolve"]),
        ("alter", &["ALTER COLUMN v COMMENT 'features'"]),
        ("alter", &["SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"]),
        ("alter", &["RENAME COLUMN v TO w"]),
    ];
    for (verb, arguments) in changes {
        table.ok(verb, arguments);
        assert_eq!(schema().matches(VECTOR).count(), 2, "{arguments:?}: {}", schema());
        assert!(schema().contains(r#""type":"varchar(9)","unknown":1"#));
    }
    table.refuses("alter", &["ADD COLUMNS (w.extra INT)"], "x.VectorUDT");

    table.ok("update", &["--set", "more = 2", "--where", "true"]);
    assert_eq!(table.ids("w.size = 3"), "1");
    let stats: Value =
        serde_json::from_str(table.logged("add")[0]["stats"].as_str().unwrap()).unwrap();
    assert_eq!((&stats["nullCount"]["v"], &stats["minValues"]["v"]), (&1.into(), &Value::Null));
    table.ok("verify", &["--data"]);
}

#[test]
fn text_with_a_collation_is_copied_but_never_compared() {
    let table = Table::create("id INT, name STRING COMMENT 'c'", &[]);
    table.append("id,name;1,Ann;2,ANN;3,");
    table.forge_schema(r#""comment":"c""#, r#""__COLLATIONS":{"name":"spark.UTF8_LCASE"}"#);
    for condition in [
        "name = 'ann'",
        "name IN ('a')",
        "concat(name, '') LIKE 'a%'",
        "greatest(name, 'b') IS NULL",
    ] {
        table.refuses("read", &["--where", condition], "spark.UTF8_LCASE");
        table.refuses("delete", &["--where", condition], "spark.UTF8_LCASE");
    }
    table.refuses("merge", &[table.csv("id,name;4,ann"), "--on", "name"], "spark.UTF8_LCASE");
    assert_eq!(table.ids("name IS NULL OR CAST(name AS BINARY) = CAST('ANN' AS BINARY)"), "2,3");

    table.ok("update", &["--set", "id = id + 10", "--where", "length(name) = 3"]);
    assert_eq!(table.rows(), "11,Ann;12,ANN;3,");
    assert!(!table.last_commit().contains("Ann"), "bounds by bytes would mislead Spark");
    table.ok("verify", &["--data"]);
}

#[test]
fn a_char_column_compares_alike_with_and_without_its_padding() {
    let table = Table::create("id INT, code CHAR(3)", &[]);
    table.append("id,code;1,\"a  \"");
    table.append("id,code;2,a;3,ab");
    for condition in
        ["code = 'a'", "'a    ' = code", "code IN ('a', NULL)", "code BETWEEN 'a' AND 'a'"]
    {
        assert_eq!(table.ids(condition), "1,2", "{condition}");
    }
    table.ok("delete", &["--where", "code = 'a'"]);
    assert_eq!(table.rows(), "3,ab");
}

#[test]
fn a_new_table_has_nothing_that_spark_could_not_alter() {
    let table = Table::create("ts TIMESTAMP, y BIGINT GENERATED ALWAYS AS (year(ts))", &[]);
    assert!(table.last_commit().contains("CAST(year(ts) AS long)"));
    for nested in ["ARRAY<STRUCT<a: INT NOT NULL>>", "MAP<INT, STRUCT<a: INT NOT NULL>>"] {
        let columns = format!("x {nested}");
        let message = table.0.fails(1, &["create", "u", "--schema", &columns]);
        assert!(message.contains("NOT NULL inside an array or a map"), "{message}");
    }
}
