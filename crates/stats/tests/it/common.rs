//! Tables, values and files to test on.

use std::sync::Arc;

use arrow::array::{ArrayRef, MapBuilder, RecordBatch, StringArray, StringBuilder};
use arrow::compute::concat;
use deltaic_expr::{Expr, parse_schema};
use deltaic_protocol::{Add, ConfigEditor, DataType, Schema, TableConfig};
use deltaic_stats::{Collector, FileColumns, Pruner, to_json, to_struct};

/// A table that is partitioned by its columns whose names start with `part`.
pub fn table(ddl: &str, properties: &[(&str, &str)]) -> TableConfig {
    let schema = parse_schema(ddl).unwrap();
    let partitions = schema
        .fields
        .iter()
        .map(|field| field.name.clone())
        .filter(|name| name.starts_with("part"))
        .collect();
    let mut editor = ConfigEditor::new_table(Default::default(), 0, schema);
    editor.set_partition_columns(partitions);
    for (key, value) in properties {
        editor.set_property(key, value).unwrap();
    }
    let mut ids = 0..;
    editor.finish(&mut || format!("{:032x}", ids.next().unwrap()).parse().unwrap()).unwrap()
}

pub fn values(constants: &[&str], data_type: &DataType) -> ArrayRef {
    let value = |sql: &&str| {
        Expr::parse(sql)?.bind(&Schema::default())?.cast_to(data_type)?.evaluate_constant()
    };
    let values: Vec<_> = constants.iter().map(|sql| value(sql).unwrap()).collect();
    concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

/// The statistics of a file with these constants in each column.
pub fn collect(config: &TableConfig, columns: &[&[&str]]) -> String {
    let columns = columns
        .iter()
        .zip(&config.schema().fields)
        .map(|(column, field)| values(column, &field.data_type));
    let mut collector = Collector::new(config).unwrap();
    collector
        .update(&RecordBatch::try_new(config.arrow_schema().clone(), columns.collect()).unwrap())
        .unwrap();
    collector.finish()
}

pub fn file(stats: &str) -> Add {
    Add { stats: Some(stats.to_owned()), ..Add::default() }
}

/// Which files are kept, which must be the same in every form that the log can have them in.
#[track_caller]
pub fn kept(config: &TableConfig, predicate: &str, files: &[Add]) -> Vec<bool> {
    let pruner = Pruner::new(&Expr::parse(predicate).unwrap(), config).unwrap();
    let mut map = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for file in files {
        for (key, value) in &file.partition_values {
            map.keys().append_value(key);
            map.values().append_option(value.as_deref());
        }
        map.append(true).unwrap();
    }
    let (map, json) =
        (map.finish(), files.iter().map(|file| file.stats.as_deref()).collect::<StringArray>());
    let parsed = to_struct(&json, config).unwrap();
    let rewritten: ArrayRef = Arc::new(to_json(&parsed, config).unwrap());
    let plain =
        FileColumns { len: files.len(), partition_values: Some(&map), ..FileColumns::default() };
    let expected = pruner.keep_files(files).unwrap();
    for columns in [
        FileColumns { stats: Some(&json), ..plain },
        FileColumns { stats_parsed: Some(&parsed), ..plain },
        FileColumns { stats: Some(&rewritten), stats_parsed: Some(&parsed), ..plain },
    ] {
        assert_eq!(pruner.keep_columns(&columns).unwrap(), expected, "{predicate} on {json:?}");
    }
    expected.values().iter().collect()
}

/// Asserts which predicates keep a file with these statistics, and which skip it.
#[track_caller]
pub fn assert_skipping(config: &TableConfig, stats: &str, keeping: &[&str], skipping: &[&str]) {
    for (predicates, expected) in [(keeping, true), (skipping, false)] {
        for predicate in predicates {
            assert_eq!(
                kept(config, predicate, &[file(stats)]),
                [expected],
                "{predicate} on {stats}"
            );
        }
    }
}
