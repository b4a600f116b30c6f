//! Partition values, their directories, and many partitions in little memory.

use arrow::array::{AsArray, BinaryArray, TimestampMicrosecondArray};
use arrow::datatypes::Int64Type;
use deltaic_protocol::{Add, DataType, Field, Schema};
use deltaic_storage::{StorageOptions, TableStore};
use deltaic_testkit::generate::{AWKWARD_STRINGS, Generator, cases, primitive_types};
use deltaic_write::WriteOptions;

use crate::fixture::*;

fn value(add: &Add) -> Option<&str> {
    add.partition_values["p"].as_deref()
}

#[tokio::test]
async fn a_directory_is_escaped_once_and_its_log_path_twice() {
    let table = Table::with("id BIGINT, p STRING", &["p"], &[]);
    let written = table.write(batch([("id", longs([1])), ("p", texts(["a:b c"]))])).await.unwrap();
    assert!(table.keys().await[0].starts_with("data/p=a%3Ab c/part-"));
    assert!(written.adds[0].path.as_uri().starts_with("data/p=a%253Ab%20c/part-"));
    assert_eq!(value(&written.adds[0]), Some("a:b c"));
    assert_eq!(table.stored_columns(&written.adds[0].path).await, ["id"]);
}

#[tokio::test]
async fn awkward_and_long_values_survive_a_real_file_system() {
    let directory = tempfile::tempdir().unwrap();
    let mut table = Table::with("id BIGINT, p STRING", &["p"], &[]);
    let location = directory.path().to_str().unwrap();
    table.store =
        TableStore::open(location, &StorageOptions::default(), table.store.context()).unwrap();
    let long = "x".repeat(3000);
    let values: Vec<_> =
        AWKWARD_STRINGS.iter().copied().chain([long.as_str(), "\0", "\u{85}", "a#1"]).collect();
    let rows = batch([("id", longs(0..values.len() as i64)), ("p", texts(values))]);
    assert_eq!(sorted(table.round_trip(rows.clone()).await), sorted(lines(&rows)));
}

#[tokio::test]
async fn the_empty_string_is_the_null_partition() {
    let rows = batch([("id", longs([1, 2])), ("p", texts([Some(""), None]))]);
    let written =
        Table::with("id BIGINT, p STRING", &["p"], &[]).write(rows.clone()).await.unwrap();
    assert_eq!(written.adds.iter().map(value).collect::<Vec<_>>(), [None]);
    assert!(written.adds[0].path.as_uri().starts_with("data/p=__HIVE_DEFAULT_PARTITION__/"));
    let strict = Table::with("id BIGINT, p STRING NOT NULL", &["p"], &[]);
    assert_mentions(&strict.refusal(rows.slice(0, 1)).await, &["`p`", "NOT NULL"]);
}

#[tokio::test]
async fn timestamps_and_binaries_are_logged_as_the_protocol_spells_them() {
    let time = TimestampMicrosecondArray::from(vec![1_704_103_200_123_456]);
    for (data_type, column, logged) in [
        ("TIMESTAMP", array(time.clone().with_timezone("+02:00")), "2024-01-01T10:00:00.123456Z"),
        ("TIMESTAMP_NTZ", array(time), "2024-01-01 10:00:00.123456"),
        ("BINARY", array(BinaryArray::from_iter_values([b"\x01a"])), "\u{1}a"),
    ] {
        let table = Table::with(&format!("id BIGINT, p {data_type}"), &["p"], &[]);
        let written = table.write(batch([("id", longs([1])), ("p", column)])).await.unwrap();
        assert_eq!(value(&written.adds[0]), Some(logged));
    }
    let not_text =
        batch([("id", longs([1])), ("p", array(BinaryArray::from_iter_values([[0xff]])))]);
    assert_mentions(
        &Table::with("id BIGINT, p BINARY", &["p"], &[]).refusal(not_text).await,
        &["`p`"],
    );
}

#[tokio::test]
async fn every_type_can_partition() {
    let types = primitive_types();
    for seed in 0..cases(32) as usize {
        let partition =
            |name, index: usize| Field::new(name, types[index % types.len()].clone(), true);
        let fields = [
            partition("q", seed),
            Field::new("id", DataType::Long, true),
            partition("p", seed / 2),
        ];
        let table = Table::of(Schema::new(fields), &["p", "q"][..1 + seed % 2], &[]);
        let rows = Generator::new(seed as u64).table_batch(&table.config, 60);
        assert_eq!(
            sorted(table.round_trip(rows.clone()).await),
            sorted(lines(&rows)),
            "seed {seed}"
        );
    }
}

/// Writes rows `0..rows` to the partitions that `partition` names, and checks that each comes back in order.
async fn write_in_little_memory(rows: i64, partition: fn(i64) -> i64) -> Vec<Add> {
    let table = Table::with("id BIGINT, p BIGINT", &["p"], &[]);
    let part = |start| {
        batch([
            ("id", longs(start..start + 1000)),
            ("p", longs((start..start + 1000).map(partition))),
        ])
    };
    let options =
        WriteOptions { memory: Some(deltaic_storage::Memory::new(200_000)), ..Default::default() };
    let adds =
        table.write_with((0..rows).step_by(1000).map(part).collect(), options).await.unwrap().adds;
    let read = table.read(&adds).await;
    let [ids, partitions] =
        [0, 1].map(|column| read.column(column).as_primitive::<Int64Type>().values());
    let mut got: Vec<_> = partitions.iter().copied().zip(ids.iter().copied()).collect();
    got.sort_by_key(|(partition, _)| *partition);
    let mut expected: Vec<_> = (0..rows).map(|row| (partition(row), row)).collect();
    expected.sort();
    assert!(got == expected);
    adds
}

#[tokio::test]
async fn many_partitions_in_little_memory_get_one_file_each() {
    assert_eq!(write_in_little_memory(40_000, |row| row % 300).await.len(), 300);
}

#[tokio::test]
async fn sorted_and_skewed_input_gets_one_file_a_partition() {
    assert_eq!(write_in_little_memory(40_000, |row| row / 8_000).await.len(), 5);
    assert_eq!(
        write_in_little_memory(40_000, |row| if row % 10 > 0 { -1 } else { row % 500 }).await.len(),
        51
    );
}

#[tokio::test]
async fn a_partition_that_grows_after_it_was_spilled_keeps_its_order() {
    write_in_little_memory(60_000, |row| if row < 30_000 { row % 100 } else { row / 5_000 % 4 })
        .await;
}
