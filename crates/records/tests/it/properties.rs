//! The tokenizers against serde_json and the csv crate, and inference against its own cuts.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use deltaic_records::Data;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::common::*;

fn values() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-9i64..9).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "[a\"\\\\é😀\n{}\\[\\], ]{0,40}|2024-01-0[1-9](T00:00:00Z)?".prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[xy]", inner, 0..3).prop_map(|map| json!(map)),
        ]
    })
}

/// Two inputs, of which only the first is seen at first: looking stops at a batch.
fn seen_apart(first: Data, rest: Data) -> Data {
    let nothing = RecordBatch::new_empty(Arc::new(Schema::empty()));
    first.chain(Data::batches([nothing])).chain(rest)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(deltaic_testkit::generate::cases(64) as u32))]

    #[test]
    fn json_is_valid_exactly_when_serde_says_so(value in values(), at: prop::sample::Index, with in "[{}\\[\\],:\"\\\\ 0.eu-]?") {
        let mut text = value.to_string();
        let at = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(at..text.ceil_char_boundary(at + 1), &with);
        let line = format!("{{\"a\":{text}}}");
        let ours = read(json(format!("{{}}\n{line}")), &table("a string").with_extra_columns());
        match serde_json::from_str::<Value>(&line) {
            Ok(parsed) => {
                let row = ours.unwrap().rows.remove(1);
                prop_assert!(parsed["a"].as_str().is_none_or(|text| text == row));
            }
            Err(refusal) => prop_assert!(ours.is_err() || refusal.to_string().contains("out of range")),
        }
    }

    #[test]
    fn csv_gives_back_what_the_csv_crate_wrote(
        records in prop::collection::vec(prop::array::uniform3("[a,;\"\n\r é]{0,70}"), 1..20),
        end in 0..3,
        unquoted: bool,
    ) {
        let plain = |field: String| if unquoted { field.replace([',', '"', '\n', '\r'], "") } else { field };
        let records: Vec<_> = records.into_iter().map(|record| record.map(plain)).collect();
        let end = if end == 2 { ::csv::Terminator::CRLF } else { ::csv::Terminator::Any(b"\n\r"[end as usize]) };
        let mut writer = ::csv::WriterBuilder::new().terminator(end).from_writer(Vec::new());
        records.iter().for_each(|[a, b, c]| writer.write_record([a, "k", b, c]).unwrap());
        let data = with(csv(writer.into_inner().unwrap()), |options| {
            (options.delimiter, options.header) = (Some(','), Some(["a", "k", "b", "c"].map(Into::into).into()));
        });
        let shown = |text: &str| if text.is_empty() { "~".to_owned() } else { text.to_owned() };
        let expected: Vec<_> = records.iter().map(|[a, b, c]| format!("{}|k|{}|{}", shown(a), shown(b), shown(c))).collect();
        prop_assert_eq!(read(data, &table("a string, k string, b string, c string")).unwrap().rows, expected);
    }

    #[test]
    fn the_schema_does_not_depend_on_what_is_seen_first(values in prop::collection::vec(values(), 2..5), evolve: bool) {
        let lines: Vec<String> = values.iter().map(|value| json!({"id": 1, "a": value}).to_string()).collect();
        let target = deltaic_records::Target::new(None, evolve);
        let whole = read(json(lines.join("\n")), &target).unwrap();
        let late = read(seen_apart(json(&*lines[0]), json(lines[1..].join("\n"))), &target).unwrap();
        prop_assert_eq!((late.schema, late.rows), (whole.schema, whole.rows));
    }

    #[test]
    fn nor_does_that_of_csv(
        fields in prop::collection::vec("1|1\\.5|1,5|1\\.234|1,234|yes|no|true|NA||x|01/02/2024|13/02/2024|02/13/2024|2024-01-31", 2..4),
        delimiter in "[;\t]",
    ) {
        let file = |fields: &[String]| fields.iter().fold(format!("key{delimiter}a\n"), |text, field| format!("{text}k{delimiter}{field}\n"));
        let outcome = |data| read(data, &new_table()).ok().map(|read| (read.schema, read.rows));
        let late = seen_apart(csv(file(&fields[..1])), csv(file(&fields[1..])));
        prop_assert_eq!(outcome(late), outcome(csv(file(&fields))));
    }
}

#[test]
fn quoted_line_ends_survive_the_cuts_between_blocks() {
    let read = infer(piped(format!("n,size,note\n{}", many("1,5\" disk,\"\n\"\"_\n,\n\""))));
    assert_eq!(read.rows.len(), MANY);
    assert!(
        read.rows.iter().all(|row| *row == format!("1|5\" disk|\n\"{}\n,\n", "x".repeat(2000)))
    );
}
