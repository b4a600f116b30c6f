//! Records that drift from their table: rescued, kept whole, or rejected within a bound.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, StructArray};
use deltaic_records::{Data, Format, Tail, TailOptions, Target};
use deltaic_storage::Context;
use serde_json::Value;

use crate::columnar::sample;
use crate::common::*;

fn rescuing(data: Data) -> Data {
    with(data, |options| options.rescue = Some("extra".into()))
}

fn whole(data: Data) -> Data {
    with(data, |options| options.record_column = Some("raw".into()))
}

/// How `rows` shows a variant column of these values.
fn variants(texts: &[&str]) -> Vec<String> {
    let array = deltaic_format::variant::from_json(&StringArray::from(texts.to_vec())).unwrap();
    rows(&RecordBatch::try_from_iter([("v", array)]).unwrap())
}

#[test]
fn a_value_that_does_not_fit_is_rescued_by_its_path_and_the_rest_lands() {
    let target = table(
        "id long, o struct<x: int, l: array<struct<n: int>>>, m map<int, date>, \
         strict struct<k: int NOT NULL, v: int>",
    );
    for (record, row) in [
        (r#"{"id":1}"#, "1|~"),
        (r#"{"id":2.5}"#, r#"~|{"id":2.5}"#),
        (r#"{"id":1,"a.b":{"c": [1]},"none":null}"#, r#"1|{"`a.b`":{"c": [1]}}"#),
        (r#"{"id":1,"extra":"own","inf":-Infinity}"#, r#"1|{"extra":"own","inf":"-Infinity"}"#),
        (r#"{"o":7}"#, r#"~|{"o":7}"#),
        (
            r#"{"o":{"x":1,"y":true,"l":[{"n":1},{"n":"two"},3]}}"#,
            r#"{x: 1, l: [{n: 1}, {n: ~}, ~]}|{"o.y":true,"o.l[2]":3,"o.l[1].n":"two"}"#,
        ),
        (r#"{"m":{"1":"soon","2":"2024-01-31"}}"#, r#"{1: ~, 2: 2024-01-31}|{"m.`1`":"soon"}"#),
        (r#"{"m":{"one":"2024-01-31"}}"#, r#"~|{"m":{"one":"2024-01-31"}}"#),
        (r#"{"strict":{"k":"x","v":"y"}}"#, r#"~|{"strict":{"k":"x","v":"y"}}"#),
    ] {
        let read = read(rescuing(json(format!("{{}}\n{record}"))), &target).unwrap();
        let parts = |row: &str| {
            let (columns, rescued) = row.rsplit_once('|').unwrap();
            (columns.to_owned(), serde_json::from_str::<Value>(rescued).ok())
        };
        assert_eq!(parts(&read.rows[1]), parts(row), "{record}");
        assert!(read.rows[0].ends_with("|~") && read.table_schema.ends_with(", extra string"));
    }
}

#[test]
fn csv_is_rescued_too_unless_its_header_is_another_tables() {
    let target = table("extra variant, id long, name string");
    let read = read(rescuing(csv("id,city,name\nx,Oslo,Ann\n")), &target).unwrap();
    assert_eq!(read.table_schema, "extra variant, id long, name string");
    assert_eq!(read.rows, [format!("~|Ann|{}", variants(&[r#"{"id":"x","city":"Oslo"}"#])[0])]);
    assert_has(&error(rescuing(csv("ERROR\nrefused\n")), &target), &["none of the table's"]);
}

#[test]
fn arrow_is_rescued_too() {
    let ids: ArrayRef = Arc::new(Float64Array::from(vec![1.0, 2.5]));
    let texts: ArrayRef = Arc::new(StringArray::from(vec![None, Some("new")]));
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![3, 4]));
    let object: ArrayRef =
        Arc::new(StructArray::try_from(vec![("x", numbers), ("y", texts.clone())]).unwrap());
    let columns = [("ID", ids), ("o", object.clone()), ("day", object), ("other", texts)];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let target = table("id long, o struct<x: int>, day date");
    assert_eq!(
        read(rescuing(Data::batches([batch])), &target).unwrap().rows,
        [
            r#"1|{x: 3}|~|{"day":{"x":3,"y":null}}"#,
            r#"~|{x: 4}|~|{"ID":2.5,"o.y":"new","day":{"x":4,"y":"new"},"other":"new"}"#
        ]
    );
}

#[test]
fn late_drift_needs_no_second_pass_and_no_type() {
    let keyed: String = (0..6000).map(|key| format!("{{\"m\":{{\"k{key}\":1}}}}\n")).collect();
    let data = rescuing(json(many("{\"pad\":\"_\"}") + &keyed));
    let read = read(data, &table("pad string").appending()).unwrap();
    assert_eq!((read.passes, &*read.rows[MANY + 5999]), (1, r#"~|{"m":{"k5999":1}}"#));
}

#[test]
fn with_evolution_only_misfits_are_rescued() {
    let read = read(rescuing(json(r#"{"id":"x","new":1}"#)), &evolving("id long")).unwrap();
    assert_eq!(read.table_schema, "id long, new long, extra string");
    assert_eq!(read.rows, [r#"~|1|{"id":"x"}"#]);
    assert_eq!(infer(rescuing(json(""))).table_schema, "");
}

#[test]
fn what_a_row_cannot_do_without_is_not_rescued() {
    let record = || rescuing(json(r#"{"id":"x","n":"y","op":"U","new":1}"#));
    let refusal = error(record(), &table("id long NOT NULL, n long").appending());
    assert_has(&refusal, &["column `id`", "\"x\" is not a valid long"]);

    let source = || table("id long, n long, extra string").with_extra_columns();
    assert_has(&error(record(), &source().reading(["id", "op"])), &["column `id`", "\"x\""]);
    let read = read(record(), &source().reading(["op"])).unwrap();
    assert_eq!(read.rows, [r#"~|~|U|{"id":"x","n":"y","new":1}"#]);
    assert_has(&error(record(), &source()), &["rescues no values"]);
    assert_has(&error(record(), &table("extra long")), &["`extra`", "string or a variant"]);
}

#[test]
fn a_record_of_any_format_can_land_whole() {
    let lines = "{\"a\": 1.50, \"A\": {}}\r\n\nnull\n[1]\n";
    let read = infer(whole(json(lines)));
    assert_eq!(read.table_schema, "raw string");
    assert_eq!(read.rows, ["{\"a\": 1.50, \"A\": {}}", "[1]"]);
    assert_eq!(infer(whole(json("[{\"a\":\n1}, 2]"))).rows, ["{\"a\":\n1}", "2"]);
    assert_eq!(infer(whole(csv("id,name\n007,\n"))).rows, [r#"{"id":"007","name":null}"#]);
    assert_eq!(infer(whole(Data::batches([sample(1..2)]))).rows, [r#"{"ID":1,"name":"n1"}"#]);
    assert_has(&error(whole(json("{}\n{\"a\":}\n")), &new_table()), &["line 2", "invalid JSON"]);
    assert_has(&error(whole(json("{}")), &table("other string")), &["`raw`", "evolve(true)"]);

    let target = table("at timestamp, raw variant").appending();
    let objects = [r#"{"a":1}"#, r#"{"a":"x","b":[]}"#];
    assert_eq!(
        crate::common::read(whole(json(objects.join("\n"))), &target).unwrap().rows,
        variants(&objects)
    );
}

#[test]
fn a_log_is_a_line_a_row() {
    let log = || Data::bytes("2024-01-31\r\n\n  at \"a\",b \rNULL\n{}".into(), Format::Lines);
    let expected = ["2024-01-31", "  at \"a\",b ", "NULL", "{}"];
    assert_eq!(infer(log()).rows, expected);
    let named = infer(whole(log()));
    assert_eq!((&*named.schema, named.rows), ("raw string", expected.map(String::from).into()));
}

#[tokio::test]
async fn rejects_are_bounded_over_all_the_chunks_of_an_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let data = |most| {
        with(csv("n\n1\nx\n2\ny\n3\nz\n"), |options| {
            (options.rejects, options.max_rejects) = (Some(file.path().into()), Some(most));
        })
    };
    let target = table("n long");
    assert_eq!(read_async(data(3), &target).await.unwrap().rejected, 3);

    let options = TailOptions { max_records: 2, ..Default::default() };
    let mut tail = Tail::new(data(2), &Context::default(), options).unwrap();
    let mut next = async || read_async(tail.next().await.unwrap().unwrap().data, &target).await;
    assert_eq!((next().await.unwrap().rejected, next().await.unwrap().rejected), (1, 1));
    assert_has(&next().await.unwrap_err().to_string(), &["line 7", "\"z\"", "max_rejects(..)"]);
}

#[tokio::test]
async fn under_a_url_each_reading_with_rejects_makes_one_object() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file://{}/bad", folder.path().display());
    let twice = format!("pad,n\nshort\n{}x,0.5\n", many("_,1"));
    for (text, passes) in [(&*twice, 2), ("a,b\nshort\n", 1), ("a,b\nx,y\n", 1)] {
        let data = with(csv(text), |options| {
            (options.rejects, options.max_rejects) = (Some(url.clone().into()), Some(1));
        });
        assert_eq!(read_async(data, &Target::new(None, false)).await.unwrap().passes, passes);
    }
    let record = |file: std::io::Result<std::fs::DirEntry>| {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["record"].clone()
    };
    let records: Vec<_> =
        std::fs::read_dir(folder.path().join("bad")).unwrap().map(record).collect();
    assert_eq!(records, ["short", "short"]);
}
