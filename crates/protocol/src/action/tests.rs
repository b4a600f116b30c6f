use proptest::collection::btree_map;
use proptest::option::of;
use proptest::prelude::*;
use serde_json::{Value, json};
use uuid::Uuid;

use super::*;
use crate::{ErrorKind, LogPath};

fn parse(line: &str) -> Option<Action> {
    Action::parse_line(line.as_bytes()).unwrap()
}

fn written(action: impl Into<Action>) -> Value {
    let mut line = Vec::new();
    action.into().write_line(&mut line);
    serde_json::from_slice(&line).unwrap()
}

#[test]
fn unknown_actions_are_skipped_and_unknown_fields_kept() {
    assert_eq!(parse(r#"{"future":{"a":1}}"#), None);
    let add = parse(r#"{"remove":null,"add":{"path":"f","size":1,"tags":null,"new":[1]}}"#);
    assert_eq!(written(add.unwrap())["add"]["new"], json!([1]));
}

#[test]
fn a_line_that_is_not_an_action_is_corrupt() {
    for line in ["[]", "{", r#"{"add":{"size":1}}"#, r#"{"txn":{"appId":"a"}}"#] {
        assert_eq!(Action::parse_line(line.as_bytes()).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_legacy_protocol_has_no_feature_lists() {
    let expected = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}});
    assert_eq!(written(Protocol::default()), expected);
}

#[test]
fn a_null_partition_value_is_logged_as_null() {
    let add = Add { partition_values: [("p".into(), None)].into(), ..Add::default() };
    let add = &written(add)["add"];
    assert_eq!((&add["partitionValues"], add.get("deletionVector")), (&json!({"p": null}), None));
}

#[test]
fn the_row_count_is_found_wherever_it_stands() {
    let rows = |stats: &str| Add { stats: Some(stats.into()), ..Add::default() }.num_records();
    assert_eq!(rows(r#"{"numRecords":7}"#), Some(7));
    assert_eq!(rows(r#"{"minValues":{"numRecords":1}, "numRecords": 7}"#), Some(7));
    assert_eq!(rows(r#"{"minValues":{"numRecords":1}}"#), None);
}

#[test]
fn a_relative_deletion_vector_names_its_file() {
    let id = Uuid::parse_str("d2c639aa-8816-431a-aaf6-d3fe2512ff61").unwrap();
    let vector = DeletionVector::relative("ab", id, 4, 40, 6);
    assert_eq!(vector.unique_id(), "uab^-aqEH.-t@S}K{vb[*k^@4");
    assert_eq!(vector.path().unwrap().unwrap().as_uri(), format!("ab/deletion_vector_{id}.bin"));
}

fn action() -> impl Strategy<Value = Action> {
    let map = || btree_map("\\PC{0,4}", of(".{0,4}"), 0..3);
    let vector = any::<Vec<u8>>().prop_map(|bytes| DeletionVector::inline(&bytes, 3));
    let add =
        (".{1,9}", map(), any::<(u32, i64, bool)>(), of(".*"), map(), of(vector), of(0..9i64))
            .prop_map(|(path, partition_values, numbers, stats, tags, deletion_vector, row)| Add {
                path: LogPath::from_relative(&path),
                partition_values,
                size: numbers.0.into(),
                modification_time: numbers.1,
                data_change: numbers.2,
                stats,
                tags,
                deletion_vector,
                base_row_id: row,
                default_row_commit_version: row,
                ..Add::default()
            });
    (add, ".*", 0..10).prop_map(|(add, text, kind)| match kind {
        0 => add.into(),
        1 => add.to_remove(5, true).into(),
        2 => {
            Cdc { path: add.path, partition_values: add.partition_values, ..Cdc::default() }.into()
        }
        3 => Sidecar { path: add.path, tags: add.tags, ..Sidecar::default() }.into(),
        4 => Txn { app_id: text, version: add.modification_time, last_updated: None }.into(),
        5 => Metadata { id: text, name: add.stats, ..Metadata::default() }.into(),
        6 => Protocol { writer_features: Some(vec![text]), ..Protocol::default() }.into(),
        7 => DomainMetadata { domain: text, configuration: "{}".into(), removed: true }.into(),
        8 => CheckpointMetadata { version: add.size, tags: add.tags }.into(),
        _ => CommitInfo(json!({"operation": text, "tags": add.tags})).into(),
    })
}

proptest! {
    #[test]
    fn actions_round_trip_on_one_line(action in action()) {
        let mut line = Vec::new();
        action.write_line(&mut line);
        prop_assert_eq!(line.iter().filter(|byte| **byte == b'\n').count(), 1);
        prop_assert_eq!(Action::parse_line(&line).unwrap(), Some(action));
    }

    #[test]
    fn inline_vectors_round_trip(bytes: Vec<u8>) {
        prop_assert_eq!(DeletionVector::inline(&bytes, 0).inline_bytes().unwrap(), Some(bytes));
    }

    #[test]
    fn any_descriptor_is_decoded_or_refused(kind in "[ui]", text in "([!-~]{5}){4,5}") {
        let vector =
            DeletionVector { storage_type: kind, path_or_inline_dv: text, ..Default::default() };
        let failure = vector.path().and(vector.inline_bytes()).err();
        prop_assert!(failure.is_none_or(|error| error.kind() == ErrorKind::Corrupt));
    }
}
