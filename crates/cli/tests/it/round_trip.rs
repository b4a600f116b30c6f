//! Random tables, printed in each format and written back.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use deltaic_protocol::{DataType, Field, Schema};
use deltaic_testkit::generate::{Generator, cases, every_type};

use crate::common::Sandbox;

const FORMATS: [&str; 4] = ["ndjson", "csv", "parquet", "arrow"];

fn stream(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn printed(sandbox: &Sandbox, table: &str, options: &[&str]) -> Vec<u8> {
    let output = sandbox.run(&[&["read", table], options].concat());
    assert!(output.status.success(), "{options:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A table's rows, with each variant as JSON, since one value has many encodings.
fn rows(sandbox: &Sandbox, table: &str) -> RecordBatch {
    let bytes = printed(sandbox, table, &["--format", "arrow", "--variant", "json"]);
    let reader = StreamReader::try_new(bytes.as_slice(), None).unwrap();
    let schema = reader.schema();
    concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>().unwrap()).unwrap()
}

/// Text is written back with the table's schema; Parquet and Arrow must carry their own.
fn assert_round_trips(case: &str, batch: &RecordBatch) {
    let sandbox = Sandbox::new();
    let ddl = Schema::from_arrow(&batch.schema()).unwrap().to_string();
    sandbox.ok(&["write", "t", sandbox.file("in.arrows", stream(batch))]);
    let expected = rows(&sandbox, "t");
    assert_eq!(expected.num_rows(), batch.num_rows(), "{case}");
    assert!(!printed(&sandbox, "t", &["--format", "table"]).is_empty());
    for format in FORMATS {
        let name = format!("out.{format}");
        sandbox.file(&name, printed(&sandbox, "t", &["--format", format]));
        let schema: &[&str] =
            if matches!(format, "ndjson" | "csv") { &["--schema", &ddl] } else { &[] };
        sandbox.ok(&[&["write", format, &name], schema].concat());
        let found = rows(&sandbox, format);
        assert_eq!(found.schema(), expected.schema(), "{case}, {format}");
        for (index, (found, expected)) in found.columns().iter().zip(expected.columns()).enumerate()
        {
            assert_eq!(found, expected, "{case}, {format}, column {index} of {ddl}");
        }
    }
}

#[test]
fn random_tables_come_back_from_every_format() {
    for seed in 0..cases(12) {
        let mut generator = Generator::new(seed);
        let mut schema =
            if seed < 2 { every_type() } else { generator.schema(1 + seed as usize % 5, 3) };
        // CSV has no spelling for a row of nulls in which every column is text.
        schema.fields.push(Field::new("n", DataType::Long, true));
        assert_round_trips(&format!("seed {seed}"), &generator.batch(&schema, 40));
    }
}

#[test]
fn variants_at_any_depth_come_back_from_every_format() {
    let sandbox = Sandbox::new();
    let ddl = "v VARIANT, s STRUCT<s: VARIANT>, l ARRAY<ARRAY<VARIANT>>, m MAP<DATE, VARIANT>";
    let ndjson = r#"{"v":{"a":[1,"x",null]},"s":{"s":"1"},"l":[[2.5,"two"]],"m":{"2024-01-31":true}}
{"v":"text","s":null,"l":[null,[]],"m":{}}
"#;
    sandbox.ok(&["write", "t", sandbox.file("in.ndjson", ndjson), "--schema", ddl]);
    assert_eq!(sandbox.ok(&["read", "t", "--json"]), ndjson);
    let bytes = printed(&sandbox, "t", &["--format", "arrow"]);
    let batch = StreamReader::try_new(bytes.as_slice(), None).unwrap().next().unwrap().unwrap();
    assert_round_trips("variants", &batch);
}

#[test]
fn the_first_and_last_of_all_dates_and_times_come_back_from_every_format() {
    let days = Date32Array::from(vec![i32::MIN, -719_528, 2_932_897, i32::MAX]);
    let micros = TimestampMicrosecondArray::from(vec![i64::MIN, -1, 1 << 58, i64::MAX]);
    let columns: [(&str, ArrayRef); 3] = [
        ("day", Arc::new(days)),
        ("local", Arc::new(micros.clone())),
        ("instant", Arc::new(micros.with_timezone("UTC"))),
    ];
    assert_round_trips("edges", &RecordBatch::try_from_iter(columns).unwrap());
}
