//! What the pruner keeps and skips, given what real writers log.

use deltaic_expr::Expr;
use deltaic_protocol::{Add, ConfigEditor, DataType, ErrorKind, Scalar};
use deltaic_stats::Pruner;

use crate::common::*;

/// The statistics of two rows of the column `v`.
fn bounds(min: &str, max: &str, nulls: u64) -> String {
    format!(
        r#"{{"numRecords":2,"minValues":{{"v":{min}}},"maxValues":{{"v":{max}}},"nullCount":{{"v":{nulls}}}}}"#
    )
}

#[test]
fn comparisons_lists_and_logic_skip_by_bounds() {
    assert_skipping(
        &table("v INT, w INT", &[]),
        &bounds("10", "20", 0),
        &[
            "v = 10",
            "20 <= v",
            "v <> 10",
            "v IN (1, 15)",
            "v NOT IN (10, 20)",
            "v = 1 OR w = 1",
            "v + 1 = 0",
            "v > 19.5",
        ],
        &[
            "v = 9",
            "v < 10",
            "20 < v",
            "v > 20.0",
            "v = '21'",
            "v >= 1099511627776",
            "v IS NULL",
            "v <=> NULL",
            "v = NULL",
            "v IN (1, 21, NULL)",
            "v NOT IN (1, NULL)",
            "v BETWEEN 21 AND 30",
            "NOT (v >= 10 AND v <= 20)",
            "v = 1 AND w + 1 = 1",
            "v = 1 OR v = 2",
            "FALSE",
            "(v > 0 AND v < 30) IS NULL",
        ],
    );
}

#[test]
fn a_timestamp_maximum_covers_its_whole_millisecond() {
    let time = r#""2024-01-01T01:00:00.000+01:00""#;
    assert_skipping(
        &table("v TIMESTAMP", &[]),
        &bounds(time, time, 0),
        &[
            "v > '2024-01-01 00:00:00.0005'",
            "v = '2024-01-01 00:00:00.000999'",
            "date(v) = '2024-01-01'",
        ],
        &[
            "v >= '2024-01-01 00:00:00.001'",
            "v < DATE '2024-01-01'",
            "date(v) > '2024-01-01'",
            "year(v) <> 2024",
        ],
    );
}

#[test]
fn nan_is_above_every_number() {
    let config = table("v DOUBLE", &[]);
    assert_skipping(
        &config,
        &bounds("1.0", r#""NaN""#, 0),
        &["v > 5", "v <> 1", "v = 'NaN'"],
        &["v < 1"],
    );
    assert_skipping(
        &config,
        &bounds(r#""-Infinity""#, "-0.0", 0),
        &["v >= 0", "v < -1e300"],
        &["v = 1"],
    );
}

/// delta-rs logs the maximum of {1.0, NaN} as 1.0.
#[test]
fn a_maximum_rules_out_nan_only_beside_a_count_of_none() {
    let (config, upwards) =
        (table("v DOUBLE", &[]), ["v > 5", "v <> 1", "v = 'NaN'", "NOT v <= 1"]);
    assert_skipping(
        &config,
        &bounds("1.0", "1.0", 0),
        &upwards,
        &["v < 1", "v = 5", "v IN (5, 6)"],
    );
    let counted = r#"{"minValues":{"v":1.0},"maxValues":{"v":1.0},"nanCount":{"v":0}}"#;
    assert_skipping(&config, counted, &["v = 1"], &upwards);
}

/// Spark logged noon of that day in Monrovia, whose offset was -00:44:30, like this.
#[test]
fn an_old_timestamp_bound_may_lack_the_seconds_of_its_offset() {
    let noon = r#""1971-06-01T12:00:00.000-00:44""#;
    assert_skipping(
        &table("v TIMESTAMP", &[]),
        &bounds(noon, noon, 0),
        &["v = '1971-06-01 12:44:30'", "v = '1971-06-01 12:43:30'"],
        &["v = '1971-06-01 12:46:00'"],
    );
}

#[test]
fn decimal_bounds_are_exact_in_any_notation() {
    let (config, exact) = (table("v DECIMAL(38,2)", &[]), "1234567890123456789.01");
    assert_skipping(
        &config,
        &bounds("0E-16", exact, 0),
        &["v = 1234567890123456789.01", "v = 0"],
        &["v > 1234567890123456789.01", "v < 0"],
    );
    // This writer went through a double, which cannot tell these values apart.
    assert_skipping(
        &config,
        &bounds("1e+18", "1e+18", 0),
        &["v = 1000000000000000000.01", "v < 1000000000000000000"],
        &["v > 1.1e18"],
    );
}

#[test]
fn a_string_maximum_may_be_a_bare_prefix() {
    let prefix = format!("\"{}\"", "a".repeat(32));
    let keeping = [
        "v = repeat('a', 40)",
        "v > repeat('a', 32) || '\\U0010ffff'",
        "v <> repeat('a', 32)",
        "v LIKE repeat('a', 40) || '%'",
    ];
    assert_skipping(
        &table("v STRING", &[]),
        &bounds(&prefix, &prefix, 0),
        &keeping,
        &["v >= 'ab'", "v = 'a'", "v LIKE 'b%'", "v NOT LIKE 'a%'"],
    );
}

#[test]
fn missing_or_unreadable_statistics_keep_the_file() {
    let config = table("v INT", &[]);
    let odd = [
        bounds("null", "null", 1),
        bounds("\"x\"", "{}", 1),
        bounds("[1]", "true", 1),
        bounds("1e99", "1e99", 1),
    ];
    for stats in
        ["", "null", "{}", r#"{"numRecords":2}"#, r#"{"minValues":null}"#, r#"{"minValues":{"v":7"#]
            .into_iter()
            .chain(odd.iter().map(String::as_str))
    {
        assert_skipping(&config, stats, &["v = 1", "v IS NULL", "v IS NOT NULL"], &[]);
    }
    assert_eq!(
        kept(&config, "v = 1", &[Add::default(), file(&bounds("2", "3", 0))]),
        [true, false]
    );
}

#[test]
fn null_counts_decide_only_at_none_and_at_all() {
    let config = table("v INT", &[]);
    assert_skipping(
        &config,
        &bounds("12", "12", 1),
        &["v IS NULL", "v = 12", "NOT v <=> 12"],
        &["v <> 12", "v NOT IN (12)"],
    );
    let all_null =
        r#"{"numRecords":2,"minValues":{},"maxValues":{},"nullCount":{"v":2},"tightBounds":false}"#;
    assert_skipping(
        &config,
        all_null,
        &["v IS NULL", "v <=> NULL"],
        &["v IS NOT NULL", "v = 1", "v <> 1"],
    );
}

#[test]
fn booleans_are_skipped_by_bounds_and_binary_and_nested_columns_never() {
    assert_skipping(
        &table("v BOOLEAN", &[]),
        &bounds("false", "false", 0),
        &["NOT v"],
        &["v", "v IS NULL"],
    );
    assert_skipping(
        &table("v BINARY", &[]),
        &bounds("\"a\"", "\"a\"", 0),
        &["v = X'ff'"],
        &["v IS NULL"],
    );
    assert_skipping(
        &table("v ARRAY<INT>", &[]),
        &bounds("1", "1", 2),
        &["v IS NOT NULL", "v[0] = 5"],
        &[],
    );
}

#[test]
fn values_are_found_past_tricky_text_in_any_layout() {
    let stats = r#" { "maxValues" : { "x": {"a": "}\"{\\"}, "a.b": 9, "a": {"b" : 2 }, "\u00e9": 4, "t": "}" },
        "other": [1, {"a": "]"}], "minValues": {"t": "\\\"}", "a": {"c": "{{", "b": 1}, "é": 3, "a.b": 8}, "numRecords": 2 } "#;
    assert_skipping(
        &table("a STRUCT<b: INT>, `a.b` INT, `é` INT, t STRING", &[]),
        stats,
        &["A.b = 2", "`a.b` = 8", "`É` = 4", r#"t = '\\"}'"#],
        &["a.b = 8", "a.b = 0", "`a.b` = 2", "`é` = 5", "`é` = 2", r#"t < '\\"}'"#],
    );
}

#[test]
fn bounds_from_before_a_widening_still_hold() {
    let narrow = table("v DOUBLE, d TIMESTAMP_NTZ", &[("delta.enableTypeWidening", "true")]);
    let mut editor = ConfigEditor::edit(&narrow);
    editor.schema_mut().fields[0].record_type_change(&DataType::Float, &DataType::Double, &[]);
    let stats =
        r#"{"minValues":{"v":0.1,"d":"2024-01-01"},"maxValues":{"v":0.1,"d":"2024-01-01"}}"#;
    assert_skipping(
        &editor.finish(&mut Default::default).unwrap(),
        stats,
        &["v = 0.1F", "d = '2024-01-01'"],
        &["v = 0.11", "d > '2024-01-02'"],
    );
}

#[test]
fn partition_values_decide_any_expression_under_their_physical_names() {
    let config = table("v INT, part STRING, part_n INT", &[("delta.columnMapping.mode", "name")]);
    let names: Vec<_> =
        config.schema().fields.iter().map(|field| field.physical_name().to_owned()).collect();
    let file = |text: Option<&str>, number: &str| Add {
        partition_values: [
            (names[1].clone(), text.map(str::to_owned)),
            (names[2].clone(), Some(number.to_owned())),
        ]
        .into(),
        ..file(&bounds("1", "5", 0).replace("\"v\"", &format!("\"{}\"", names[0])))
    };
    let files = [file(Some("a%20"), "0"), file(Some(""), "3"), file(None, "10")];
    assert_eq!(kept(&config, "part IS NULL", &files), [false, true, true]);
    assert_eq!(
        kept(&config, "upper(PART) = 'A%20' OR part_n % 2 = 1", &files),
        [true, true, false]
    );
    assert_eq!(kept(&config, "v = part_n", &files), [false, true, false]);
    assert_eq!(kept(&config, "v > 9 AND 1 / part_n > 0", &files), [false; 3]);

    let pruner = |sql| Pruner::new(&Expr::parse(sql).unwrap(), &config).unwrap();
    assert!(pruner("part_n > 1").partition_only() && !pruner("part_n > 1").needs_stats());
    assert!(
        !pruner("part_n > 1 AND v = 1").partition_only()
            && !pruner("v = 1").needs_partition_values()
    );
    assert_eq!(
        pruner("1 / part_n > 0").keep_files(&files).unwrap_err().kind(),
        ErrorKind::InvalidData
    );
    assert_eq!(
        pruner("part_n = 1").keep_file(&file(None, "x")).unwrap_err().kind(),
        ErrorKind::Corrupt
    );
}

#[test]
fn a_long_list_skips_the_files_between_its_values() {
    let keys = (0..20_000).rev().map(|key| Expr::literal(Scalar::Long(key * 10))).collect();
    let pruner =
        Pruner::new(&Expr::column("v".into()).is_in(keys), &table("v BIGINT", &[])).unwrap();
    let files: Vec<_> = (0..1_000)
        .map(|n| file(&bounds(&(n * 205).to_string(), &(n * 205 + 4).to_string(), 0)))
        .collect();
    let expected: Vec<_> = (0..1_000).step_by(2).filter(|n| n * 205 < 200_000).collect();
    assert_eq!(
        pruner.keep_files(&files).unwrap().values().set_indices().collect::<Vec<_>>(),
        expected
    );
}
