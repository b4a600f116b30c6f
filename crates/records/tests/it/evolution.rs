//! Columns that the table or the input lacks.

use crate::common::*;

#[test]
fn a_new_column_is_an_error_that_names_it_and_the_flag() {
    let target = table("id integer, o struct<x: integer>");
    assert_has(&error(json("{\"id\":1}\n{\"b\":2}"), &target), &["line 2", "`b`", "evolve(true)"]);
    assert_has(&error(json("{\"o\":{\"y\":2}}"), &target), &["`o.y`", "evolve(true)"]);
    assert_has(&error(csv("id,b\n1,2"), &target), &["`b`", "evolve(true)"]);
    assert_eq!(read(json("{\"id\":1,\"b\":null,\"c\":[]}"), &target).unwrap().rows, ["1"]);
}

#[test]
fn new_columns_are_appended_as_nullable_at_any_depth() {
    let target = evolving(
        "id integer NOT NULL, l array<struct<x: integer>>, m map<string, struct<x: integer>>, gone date",
    );
    let text = r#"{"new":{"n":1},"L":[{"y":"a"}],"m":{"k":{"z":true}},"ID":1,"waits":null}"#;
    let read = read(json(text), &target).unwrap();
    assert_eq!(
        read.table_schema,
        "id integer NOT NULL, l array<struct<x: integer, y: string>>, m map<string, struct<x: integer, z: boolean>>, gone date, new struct<n: long>"
    );
    assert_eq!(read.rows, ["1|[{x: ~, y: a}]|{k: {x: ~, z: true}}|{n: 1}"]);
}

#[test]
fn a_void_column_may_take_any_type() {
    assert_eq!(read(json("{\"v\":1}"), &evolving("v void")).unwrap().table_schema, "v long");
    assert_eq!(read(json("{\"v\":null}"), &table("v void")).unwrap().rows, ["~"]);
    assert_has(&error(json("{\"v\":1}"), &table("v void")), &["`v`", "evolve(true)"]);
}

#[test]
fn absent_columns_are_left_for_the_writer_to_fill() {
    let target = table("pad string, late integer, d integer DEFAULT 7").appending();
    assert_eq!(read(json("{\"pad\":\"x\"}"), &target).unwrap().schema, "pad string");

    let plain = read(json(many("{\"pad\":\"_\"}") + "{\"late\":1}"), &target).unwrap();
    assert_eq!((plain.schema.as_str(), plain.passes), ("pad string, late integer", 1));
    let with_default = read(json(many("{\"pad\":\"_\"}") + "{\"d\":1}"), &target).unwrap();
    assert_eq!((with_default.schema.as_str(), with_default.passes), ("pad string, d integer", 2));
}

#[test]
fn a_source_keeps_its_extra_columns() {
    let target = table("id integer NOT NULL, v date NOT NULL").with_extra_columns();
    let read = read(csv("op,ID,seq\nD,1,5"), &target).unwrap();
    assert_eq!(read.schema, "id integer, op string, seq long");
    assert_eq!(read.table_schema, "id integer NOT NULL, v date NOT NULL");
}
