//! Values meet an established type, and those that do not fit are errors or rejects.

use arrow::datatypes::TimeUnit;
use deltaic_records::Data;
use serde_json::{Value, json};

use crate::common::*;

fn coerce(value: &str, data_type: &str) -> Result<String, String> {
    let read = read(json(format!("{{\"a\":{value}}}")), &table(&format!("a {data_type}")));
    read.map(|read| read.rows[0].clone()).map_err(|error| error.to_string())
}

#[test]
fn values_are_coerced_when_nothing_is_lost() {
    for (value, data_type, expected) in [
        ("3.0", "long", "3"),
        ("\"42\"", "long", "42"),
        ("1.2e3", "short", "1200"),
        ("5", "double", "5.0"),
        ("\"NaN\"", "float", "NaN"),
        ("0.1", "float", "0.1"),
        ("5.10", "string", "5.10"),
        ("[1, {}]", "string", "[1, {}]"),
        ("-0.5", "decimal(3,2)", "-0.50"),
        ("\"12345678901234567890.123456789\"", "decimal(38,9)", "12345678901234567890.123456789"),
        ("\"True\"", "boolean", "true"),
        ("0", "boolean", "false"),
        ("\"2024-01-31T00:00:00Z\"", "date", "2024-01-31"),
        ("\"2024-01-31\"", "timestamp", "2024-01-31T00:00:00Z"),
        ("\"9999-12-31T23:59:59.999999000\"", "timestamp_ntz", "9999-12-31T23:59:59.999999"),
        ("\"AP8=\"", "binary", "00ff"),
        ("[0,255]", "binary", "00ff"),
        ("{\"1\":[\"2\"],\"3\":null}", "map<integer, array<integer>>", "{1: [2], 3: ~}"),
        ("{\"Y\":\"1\"}", "struct<x: integer, y: integer>", "{x: ~, y: 1}"),
    ] {
        assert_eq!(coerce(value, data_type).as_deref(), Ok(expected), "{value} to {data_type}");
    }
}

#[test]
fn anything_else_is_an_error_that_shows_the_value() {
    for (value, data_type, shown) in [
        ("2.7", "long", "2.7"),
        ("\"007\"", "long", "leading zeros"),
        ("\"N/A\"", "long", "N/A"),
        ("\"\"", "long", "\"\""),
        ("\"1,000\"", "long", "1,000"),
        ("true", "long", "true"),
        ("1099511627776", "integer", "out of range"),
        ("9223372036854775808", "long", "out of range"),
        ("9007199254740993", "double", "9007199254740993"),
        ("1e999", "double", "1e999"),
        ("16777217", "float", "16777217"),
        ("1.005", "decimal(9,2)", "1.005"),
        ("10", "decimal(3,2)", "10"),
        ("2", "boolean", "2"),
        ("\"2024-01-31T10:00:00Z\"", "date", "time of day"),
        ("1700000000", "timestamp", "1700000000"),
        ("\"2024-01-31T10:00:00.000000001Z\"", "timestamp", "truncate_nanos(true)"),
        ("\"2024-01-31T10:00:00+01:00\"", "timestamp_ntz", "time zone"),
        ("\"?\"", "binary", "base64"),
        ("1", "array<integer>", "not an array"),
        ("[[1],[2,\"x\"]]", "array<array<integer>>", "\"x\""),
        ("{\"k\":1,\"k\":2}", "map<string, integer>", "twice"),
        ("{}", "struct<x: integer NOT NULL>", "NOT NULL"),
    ] {
        assert_has(&coerce(value, data_type).unwrap_err(), &["line 1", "column `a", shown]);
    }
}

#[test]
fn json_goes_into_variants() {
    let text = "{\"v\":{\"a\":[1,\"x\"]}}\n{\"v\":\"s\\n\"}\n{\"v\":1.5}\n{\"v\":null}";
    let as_json = read(json(text), &table("v variant")).unwrap();
    let as_csv = read(
        csv("n,v\n1,\"{\"\"a\"\":[1,\"\"x\"\"]}\"\n2,\"s\n\"\n3,1.5\n4,"),
        &table("n integer, v variant"),
    )
    .unwrap();
    let expected = arrow::array::StringArray::from(vec![
        Some("{\"a\":[1,\"x\"]}"),
        Some("\"s\\n\""),
        Some("1.5"),
        None,
    ]);
    let expected = deltaic_format::variant::from_json(&expected).unwrap();
    let expected = rows(&arrow::array::RecordBatch::try_from_iter([("v", expected)]).unwrap());
    assert_eq!(as_json.rows, expected);
    assert_eq!(as_csv.rows.iter().map(|row| &row[2..]).collect::<Vec<_>>(), expected);
}

#[test]
fn an_error_names_the_first_bad_record_by_file_line_and_column() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("orders.csv");
    let text = format!("Orders\n\npad,n\n\"two\nlines\",1\n{}x,abc\nx,def\n", many("_,1"));
    std::fs::write(&path, text).unwrap();
    let message = error(Data::file(path), &table("pad string, n integer"));
    assert_has(
        &message,
        &[&format!("orders.csv, line {}, column `n`", MANY + 6), "\"abc\"", "rejects(..)"],
    );
}

fn with_rejects(data: Data, target: &deltaic_records::Target) -> (Read, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rejects.ndjson");
    std::fs::write(&path, "\"earlier\"\n").unwrap();
    let read = read(with(data, |options| options.rejects = Some(path.clone())), target).unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.strip_prefix("\"earlier\"\n").unwrap().lines();
    (read, lines.map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn rejects_take_the_bad_records_and_the_rest_land() {
    let text: &[u8] = b"{\"id\":1,\"o\":{\"n\":[1]},\"s\":\"\xc3\xa9\"}\n\
        {\"id\":2,\"o\":{\"n\":[1,\"x\"]}}\n\
        {\"id\":3,\"junk\":1,\n\
        {\"id\":null}\n\
        {\"id\":5,\"new\":1}\n\
        {\"id\":6,\"s\":\"\xf0\x9f\x98\xf0\xf0\"}\n\
        [7]\n\
        {\"id\":8}";
    let target = table("id integer NOT NULL, o struct<n: array<integer>>, s string").appending();
    let (read, rejects) = with_rejects(json(text), &target);
    assert_eq!(read.rows, ["1|{n: [1]}|é", "8|~|~"]);
    assert_eq!(read.rejected, 6);
    let places: Vec<Value> =
        rejects.iter().map(|reject| json!([reject["line"], reject["column"]])).collect();
    assert_eq!(
        json!(places),
        json!([[2, "o.n"], [3, null], [4, "id"], [5, "new"], [6, null], [7, null]])
    );
    assert_eq!(rejects[0]["record"], r#"{"id":2,"o":{"n":[1,"x"]}}"#);
    assert_has(rejects[4]["reason"].as_str().unwrap(), &["UTF-8"]);
    assert_eq!(rejects[4]["base64"], "eyJpZCI6NiwicyI6IvCfmPDwIn0=");
}

#[test]
fn a_second_pass_does_not_double_the_rejects() {
    let text = format!("pad,n\nshort\n{}x,0.5\n", many("_,1"));
    let (read, rejects) = with_rejects(csv(text), &new_table());
    assert_eq!((read.passes, read.rejected, rejects.len()), (2, 1, 1));
    assert_has(rejects[0]["reason"].as_str().unwrap(), &["1 field", "header has 2"]);
}

#[test]
fn the_rejects_file_cannot_be_an_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let data =
        with(Data::file(file.path().into()), |options| options.rejects = Some(file.path().into()));
    assert_has(&error(data, &new_table()), &["both an input and the rejects file"]);
}

#[test]
fn numbers_are_times_only_in_a_given_unit() {
    let target = table("at timestamp, day date");
    let data = |text: &str, unit| with(json(text), |options| options.epoch_unit = Some(unit));
    let seconds = read(data(r#"{"at":1706697000.5,"day":19753}"#, TimeUnit::Second), &target);
    assert_eq!(seconds.unwrap().rows, ["2024-01-31T10:30:00.500Z|2024-01-31"]);
    let millis = read(data(r#"{"at":-1}"#, TimeUnit::Millisecond), &target);
    assert_eq!(millis.unwrap().rows, ["1969-12-31T23:59:59.999Z"]);
    assert_has(
        &error(data(r#"{"at":1706697000000}"#, TimeUnit::Second), &target),
        &["out of range"],
    );
    let by_column = with(json(r#"{"a":1,"b":1}"#), |options| {
        options.epoch_unit = Some(TimeUnit::Second);
        options.epoch_units = vec![("B".into(), TimeUnit::Millisecond)];
    });
    assert_eq!(
        read(by_column, &table("a timestamp, b timestamp")).unwrap().rows,
        ["1970-01-01T00:00:01Z|1970-01-01T00:00:00.001Z"]
    );
    assert_has(&error(json(r#"{"day":45306}"#), &target), &["epoch_unit(..)"]);
}
