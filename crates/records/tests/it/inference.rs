//! The types of new columns.

use deltaic_protocol::ErrorKind;
use deltaic_records::{Buffer, DateOrder, Target};
use serde_json::json;

use crate::common::*;

/// The type and the values of a JSON column with these values.
fn column(values: &[&str]) -> (String, Vec<String>) {
    let read =
        infer(json(values.iter().map(|value| format!("{{\"a\":{value}}}\n")).collect::<String>()));
    (read.schema.strip_prefix("a ").unwrap().to_owned(), read.rows)
}

#[test]
fn json_values_give_their_types() {
    let cases: &[(&[&str], &str, &[&str])] = &[
        (&["1", "-2", "null"], "long", &["1", "-2", "~"]),
        (
            &["1", "2.5", "1e3", "NaN", "-Infinity"],
            "double",
            &["1.0", "2.5", "1000.0", "NaN", "-inf"],
        ),
        (&["3.0"], "double", &["3.0"]),
        (&["true", "false"], "boolean", &["true", "false"]),
        (&["\"007\"", "\"42\""], "string", &["007", "42"]),
        (&["\"2024-01-31\""], "date", &["2024-01-31"]),
        (
            &["\"2024-01-31\"", "\"2024-01-31T10:30:00.5+05:30\"", "\"2024-01-31 10:30\""],
            "timestamp",
            &["2024-01-31T00:00:00Z", "2024-01-31T05:00:00.500Z", "2024-01-31T10:30:00Z"],
        ),
        (&["\"2024-02-30\"", "\"31/01/2024\""], "string", &["2024-02-30", "31/01/2024"]),
        (&["\"2024-01-31T10:30:00.123456789Z\""], "string", &["2024-01-31T10:30:00.123456789Z"]),
        (
            &["1.50", "\"x\"", "true", "{\"b\": [1]}"],
            "string",
            &["1.50", "x", "true", "{\"b\": [1]}"],
        ),
        (&["[1,2.5]", "[]", "[null]"], "array<double>", &["[1.0, 2.5]", "[]", "[~]"]),
        (&["\"\\u00e9\\ud83d\\ude00\\n\\\"\""], "string", &["é😀\n\""]),
    ];
    for (values, data_type, rows) in cases {
        let (found, found_rows) = column(values);
        assert_eq!(
            (found.as_str(), &found_rows),
            (*data_type, &rows.iter().map(|row| row.to_string()).collect())
        );
    }
}

#[test]
fn no_integer_is_rounded() {
    assert_eq!(column(&["9223372036854775807", "-9223372036854775808"]).0, "long");
    let wide = column(&["1", "18446744073709551615"]);
    assert_eq!((wide.0.as_str(), wide.1[1].as_str()), ("decimal(38,0)", "18446744073709551615"));
    let mixed = column(&["9007199254740993", "0.5"]);
    assert_eq!((mixed.0.as_str(), mixed.1[0].as_str()), ("decimal(38,1)", "9007199254740993.0"));
    assert_eq!(column(&[&"9".repeat(39)]).0, "string");
}

#[test]
fn no_digit_is_lost_to_a_double() {
    for kept in ["0.30000000000000004", "0.10000000000000001", "0.1000000000000000000000", "5e-324"]
    {
        assert_eq!(column(&[kept]).0, "double", "{kept}");
    }
    let money = column(&["1234567890123456.78", "-1", "1e-3"]);
    assert_eq!(money.0, "decimal(38,3)");
    assert_eq!(money.1, ["1234567890123456.780", "-1.000", "0.001"]);
    for other in ["Infinity", "1e-30"] {
        assert_eq!(column(&["1234567890123456.78", other]).1, ["1234567890123456.78", other]);
    }
    for text in ["a;b\nx;1.234.567.890.123.456,78", "a,b\nx,\"1,234,567,890,123,456.78\""] {
        assert_eq!(infer(csv(text)).rows, ["x|1234567890123456.78"]);
    }
}

#[test]
fn a_bare_nan_is_a_missing_value_of_anything_but_numbers() {
    for (value, data_type) in [
        ("\"x\"", "string"),
        ("true", "boolean"),
        ("\"2024-01-31\"", "date"),
        ("[1]", "array<long>"),
        ("{\"b\":1}", "struct<b: long>"),
    ] {
        let (found, rows) = column(&[value, "NaN"]);
        assert_eq!((&*found, &*rows[1]), (data_type, "~"));
    }
    assert_eq!(column(&["NaN"]), ("double".into(), vec!["NaN".into()]));
    assert_eq!(column(&["\"x\"", "\"NaN\""]).1[1], "NaN");
    assert_eq!(read(json("{\"a\":NaN}"), &table("a long")).unwrap().rows, ["~"]);
}

#[test]
fn csv_fields_give_their_types() {
    let read = infer(csv("n,zip,phone,x,ok,day,none,word,ip\n\
        1,007,+4912,1.5,TRUE,2024-01-31,NA,NA,10.100.100.100\n\
        NULL,10,+4913,2,no,2024/02/01,,b,192.168.100.200\n\
        ,11,+4914,nan,Yes,1 Feb 2024,,c,192.168.100.201\n"));
    assert_eq!(
        read.schema,
        "n long, zip string, phone string, x double, ok boolean, day date, none string, word string, ip string"
    );
    assert_eq!(read.rows[0], "1|007|+4912|1.5|true|2024-01-31|NA|NA|10.100.100.100");
    assert_eq!(read.rows[1], "~|10|+4913|2.0|false|2024-02-01|~|b|192.168.100.200");
}

#[test]
fn a_declared_null_holds_in_every_column_unless_it_is_quoted() {
    let data = csv("a,b,c\nNA,NA,NULL\n1,\"NA\",2\n2,\"\",3\n");
    let read = infer(with(data, |options| options.nulls = vec!["NA".into()]));
    assert_eq!(read.schema, "a long, b string, c string");
    assert_eq!(read.rows, ["~|~|NULL", "1|NA|2", "2||3"]);
}

#[test]
fn names_match_whatever_their_case_or_order() {
    let read = infer(json("{\"Id\":1,\"o\":{\"É\":1}}\n{\"O\":{\"é\":2,\"y\":true},\"ID\":2}\n{}"));
    assert_eq!(read.rows, ["1|{É: 1, y: ~}", "2|{É: 2, y: true}", "~|~"]);
    assert_has(&error(json("{\"a\":1,\"A\":2}"), &new_table()), &["line 1", "\"a\" occurs twice"]);
    assert_has(&error(csv("a,A\n1,2"), &new_table()), &["`A` twice"]);
}

#[test]
fn a_regular_input_is_read_once() {
    let read = infer(json(
        many(r#"{"id":1,"pad":"_","x":0.5,"o":{"at":"2024-01-31T10:30:00Z"}}"#) + "{\"x\":7}",
    ));
    assert_eq!((read.passes, read.rows.len()), (1, MANY + 1));
}

#[test]
fn the_last_row_can_change_a_type() {
    let cases = [
        ("1", "2.5", "double"),
        ("1", "3.0", "double"),
        ("1", "\"2\"", "string"),
        ("null", "2", "long"),
        ("0.5", "9007199254740993", "decimal(38,1)"),
        ("0.5", "1234567890123456.78", "decimal(38,2)"),
        ("1234567890123456.78", "0.125", "decimal(38,3)"),
        ("1", "NaN", "double"),
        ("true", "1", "string"),
        ("[]", "[1]", "array<long>"),
        ("\"2024-01-31\"", "\"2024-01-31T00:00:00Z\"", "timestamp"),
    ];
    for (early, late, data_type) in cases {
        let text = many(&format!("{{\"pad\":\"_\",\"a\":{early}}}")) + &format!("{{\"a\":{late}}}");
        let read = infer(piped(text));
        assert_eq!(read.schema, format!("pad string, a {data_type}"));
        assert_eq!((read.passes, read.rows.len()), (2, MANY + 1));
    }
}

#[test]
fn a_late_value_can_prove_the_order_of_day_and_month() {
    let text = format!("pad,day\n{}x,13/02/2024\n", many("_,01/02/2024"));
    let read = infer(csv(text));
    assert!(read.rows[0].ends_with("|2024-02-01"));
}

#[test]
fn day_and_month_are_never_guessed() {
    let text = "day\n01/02/2024\n03/04/2024\n";
    assert_has(&error(csv(text), &new_table()), &["line 2", "`day`", "01/02/2024", "date_order("]);
    let read = infer(with(csv(text), |options| options.date_order = Some(DateOrder::MonthFirst)));
    assert_eq!(read.rows, ["2024-01-02", "2024-03-04"]);
    assert_has(&error(csv("day\n13/01/2024\n01/13/2024\n01/02/2024"), &new_table()), &["line 4"]);
}

#[test]
fn zoneless_timestamps_are_in_the_given_zone() {
    let berlin =
        |text: &str| with(csv(text), |options| options.timezone = Some("Europe/Berlin".into()));
    let read = infer(berlin("at\n2024-01-31 10:00:00\n2024-07-31T10:00\n2024-07-31T10:00:00Z"));
    assert_eq!(read.rows, ["2024-01-31T09:00:00Z", "2024-07-31T08:00:00Z", "2024-07-31T10:00:00Z"]);
    assert_has(&error(berlin("at\n2024-10-27 02:30:00"), &new_table()), &["occurs twice"]);
    assert_has(&error(berlin("at\n2024-03-31 02:30:00"), &new_table()), &["never occurs"]);
    let unknown = with(csv("a\n1"), |options| options.timezone = Some("Mars/Base".into()));
    assert_has(&error(unknown, &new_table()), &["unknown time zone"]);
}

#[test]
fn a_column_without_values_waits_or_becomes_a_string() {
    let text = r#"{"id":1,"a":null,"b":[],"c":{},"d":{"x":null,"y":1}}"#;
    let waiting = read(json(text), &Target::new(None, true)).unwrap();
    assert_eq!(waiting.schema, "id long, d struct<y: long>");
    let read = infer(json(text));
    assert_eq!(
        read.schema,
        "id long, a string, b array<string>, c string, d struct<x: string, y: long>"
    );
}

#[test]
fn a_schema_overrides_some_columns_or_all() {
    let declared = |schema: &str| {
        infer(with(csv("a,b,c\n1,2,3"), |options| options.schema = Some(ddl(schema))))
    };
    let some = declared("B string NOT NULL, d date");
    assert_eq!(some.table_schema, "a long, B string NOT NULL, c long, d date");
    assert_eq!(some.schema, "B string, a long, c long");
    assert_eq!(
        declared("c integer, b integer, a float").table_schema,
        "c integer, b integer, a float"
    );
    let against = with(csv("a\n1"), |options| options.schema = Some(ddl("a string")));
    assert_has(&error(against, &table("a long")), &["`a`", "established"]);
}

#[test]
fn files_of_a_chain_share_one_schema() {
    let read = infer(csv("a,b\n1,x").chain(json("{\"c\":true,\"A\":0.5}")));
    assert_eq!(read.schema, "a double, b string, c boolean");
    assert_eq!(read.rows, ["1.0|x|~", "0.5|~|true"]);
}

#[test]
fn pushed_values_keep_their_order_and_are_counted_in_errors() {
    let mut buffer = Buffer::default();
    buffer.push(&json!({"a": 1})).unwrap();
    assert!(buffer.push(&5).is_err());
    buffer.push_json(b"{\"a\":2}\r\n\n{\"a\":\"x\"}").unwrap();
    assert_eq!(buffer.rows(), 3);
    assert_eq!(infer(buffer.clone().into()).rows, ["1", "2", "x"]);
    assert_has(&error(buffer.into(), &table("a long")), &["record 3", "\"x\""]);
}

#[tokio::test]
async fn a_spilled_buffer_gives_the_same_records() {
    let mut buffer = Buffer::default();
    buffer.push(&json!({"id": 1, "x": 0.5})).unwrap();
    buffer.push_batch(crate::columnar::sample(2..4));
    buffer.push(&json!({"name": "last"})).unwrap();
    let spilled = buffer.clone().spill(&Default::default()).await.unwrap();
    let read = read_async(spilled, &new_table()).await.unwrap();
    assert_eq!(read.rows, ["1|~|0.5", "2|n2|~", "3|n3|~", "~|last|~"]);
    assert_eq!(read, read_async(buffer.into(), &new_table()).await.unwrap());
}

#[test]
fn limits_are_errors_with_a_way_out() {
    let nested = |depth| format!("{{\"a\":{}1{}}}", "[".repeat(depth), "]".repeat(depth));
    assert_has(&error(json(nested(60)), &new_table()), &["VARIANT"]);
    assert_eq!(read(json(nested(60)), &table("a variant")).unwrap().rows.len(), 1);
    assert_has(&error(json(nested(100_000)), &table("a variant")), &["line 1", "nested"]);

    let keyed: String = (0..6000).map(|key| format!("{{\"m\":{{\"k{key}\":1}}}}\n")).collect();
    let refusal = read(json(keyed.clone()), &new_table()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::LimitExceeded);
    assert_has(&refusal.to_string(), &["`m`", "MAP"]);
    assert_eq!(
        read(json(keyed), &table("m map<string, integer>")).unwrap().rows[5999],
        "{k5999: 1}"
    );
}

#[test]
fn pushed_floats_keep_nan_and_the_infinities() {
    #[derive(serde::Serialize)]
    struct Reading {
        low: f32,
        none: Option<f64>,
        all: Vec<Option<f64>>,
        raw: Box<serde_json::value::RawValue>,
    }
    let all = vec![Some(f64::NAN), None, Some(f64::INFINITY), Some(0.5)];
    let raw = serde_json::from_str("[1,\n2]").unwrap();
    let mut buffer = Buffer::default();
    buffer.push(&Reading { low: f32::NEG_INFINITY, none: None, all, raw }).unwrap();
    assert_eq!(infer(buffer.into()).rows, ["-inf|~|[NaN, ~, inf, 0.5]|[1, 2]"]);
}
