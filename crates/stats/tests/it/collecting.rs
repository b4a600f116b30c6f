//! What the collector writes.

use deltaic_stats::{Chunk, Collector, Extreme, with_wide_bounds};
use serde_json::{Value, json};

use crate::common::*;

fn parsed(stats: &str) -> Value {
    serde_json::from_str(stats).unwrap()
}

#[test]
fn timestamps_are_cut_down_to_milliseconds() {
    let times: &[&str] = &["'1969-12-31 23:59:59.9999'", "'1970-01-01 00:00:00.000902'"];
    let stats = parsed(&collect(&table("ts TIMESTAMP, wall TIMESTAMP_NTZ", &[]), &[times, times]));
    assert_eq!(
        stats["minValues"],
        json!({"ts": "1969-12-31T23:59:59.999Z", "wall": "1969-12-31T23:59:59.999"})
    );
    assert_eq!(
        stats["maxValues"],
        json!({"ts": "1970-01-01T00:00:00.000Z", "wall": "1970-01-01T00:00:00.000"})
    );
}

#[test]
fn nan_and_far_years_log_no_bound_and_infinity_is_spelled_out() {
    let config = table("x DOUBLE, y FLOAT, d DATE", &[]);
    let stats = parsed(&collect(
        &config,
        &[&["1", "'NaN'"], &["1", "'inf'"], &["'2024-01-01'", "'+12345-01-01'"]],
    ));
    assert_eq!(
        (&stats["minValues"], &stats["maxValues"]),
        (&json!({"y": 1.0, "d": "2024-01-01"}), &json!({"y": "Infinity"}))
    );
}

#[test]
fn decimals_and_longs_are_logged_digit_for_digit() {
    let stats = collect(
        &table("d DECIMAL(38,2), n BIGINT", &[]),
        &[&["1234567890123456789.01"], &["9007199254740993"]],
    );
    assert!(
        stats.contains(r#""maxValues":{"d":1234567890123456789.01,"n":9007199254740993}"#),
        "{stats}"
    );
}

#[test]
fn a_cut_string_stays_a_bound() {
    let config = table("s STRING", &[]);
    let a = "a".repeat(32);
    for (value, max) in [
        ("a".repeat(40), Some(format!("{a}\u{7f}"))),
        (a.clone(), Some(a.clone())),
        ("é".repeat(33), Some("é".repeat(32) + "\u{10ffff}")),
        (format!("{a}\u{7f}z"), Some(format!("{a}\u{10ffff}"))),
        (format!("{a}\u{10ffff}z"), Some(format!("{a}\u{10ffff}\u{7f}"))),
        ("\u{10ffff}".repeat(100), None),
    ] {
        let stats = parsed(&collect(&config, &[&[&format!("'{value}'")]]));
        assert_eq!(stats["minValues"]["s"], value.chars().take(32).collect::<String>());
        assert_eq!(stats["maxValues"]["s"].as_str(), max.as_deref());
    }
}

#[test]
fn an_all_null_row_group_adds_no_bound_and_one_without_statistics_voids_it() {
    let group = |null_count, bound: Option<i128>| {
        let bound = bound.map(Extreme::Integer);
        Chunk { rows: 2, null_count, min: bound.clone(), max: bound, has_nan: false }
    };
    let fold = |groups: Vec<Chunk>| {
        let mut collector = Collector::new(&table("v INT", &[])).unwrap();
        for group in groups {
            collector.add_rows(group.rows);
            collector.fold(0, group);
        }
        let stats = parsed(&collector.finish());
        json!([stats["minValues"]["v"], stats["maxValues"]["v"], stats["nullCount"]["v"]])
    };
    let all_null = || group(Some(2), None);
    assert_eq!(
        fold(vec![all_null(), group(Some(0), Some(7)), all_null(), group(Some(1), Some(3))]),
        json!([3, 7, 5])
    );
    assert_eq!(fold(vec![group(Some(0), None), group(Some(0), Some(7))]), json!([null, null, 0]));
    assert_eq!(fold(vec![group(Some(0), Some(7)), group(None, None)]), json!([null, null, null]));
}

#[test]
fn the_chosen_leaves_are_covered_and_only_ordered_types_get_bounds() {
    let ddl = "s STRUCT<a: INT, b: BOOLEAN>, l ARRAY<INT>, `s.a` BINARY, z INT";
    let columns: &[&[&str]] = &[
        &["named_struct('a', 1)", "NULL"],
        &["array(NULL)", "NULL"],
        &["X'01'", "X'02'"],
        &["1", "2"],
    ];
    let stats =
        parsed(&collect(&table(ddl, &[("delta.dataSkippingNumIndexedCols", "4")]), columns));
    assert_eq!(stats["minValues"], json!({"s": {"a": 1}}));
    assert_eq!(stats["nullCount"], json!({"s": {"a": 1, "b": 2}, "l": 1, "s.a": 0}));
    let stats = parsed(&collect(&table(ddl, &[("delta.dataSkippingStatsColumns", "Z")]), columns));
    assert_eq!(stats["nullCount"], json!({"z": 0}));
    assert_eq!(
        collect(&table(ddl, &[("delta.dataSkippingNumIndexedCols", "0")]), columns),
        r#"{"numRecords":2}"#
    );
}

#[test]
fn fields_of_one_struct_share_an_object_in_whatever_order_they_are_listed() {
    let config = table("s STRUCT<a: INT, b: INT>, z INT", &[]);
    let mut columns = config.leaf_columns();
    columns.swap(1, 2);
    let stats = Collector::with_columns(&config, columns).unwrap().finish();
    assert!(stats.ends_with(r#""nullCount":{"s":{"a":0,"b":0},"z":0}}"#), "{stats}");
}

#[test]
fn wide_bounds_keep_every_digit_and_gain_a_row_count() {
    let stats = r#"{"tightBounds":true,"minValues":{"d":1234567890123456789.01}}"#;
    let wide = r#"{"numRecords":3,"minValues":{"d":1234567890123456789.01},"tightBounds":false}"#;
    assert_eq!(with_wide_bounds(Some(stats), 3), wide);
    assert_eq!(with_wide_bounds(None, 3), r#"{"numRecords":3,"tightBounds":false}"#);
}
