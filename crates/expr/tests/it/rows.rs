//! Expressions over columns: names, laziness and assignment.

use arrow::array::*;
use arrow::datatypes::{DataType as Arrow, Field, Int32Type};
use deltaic_expr::{Comparison, Expr, cast, parse_schema, parse_type};
use deltaic_protocol::{ColumnPath, DataType, ErrorKind, Scalar, Schema};
use proptest::prelude::*;

use crate::common::*;

fn numbers() -> RecordBatch {
    batch([
        ("a", array(Int64Array::from(vec![Some(6), Some(5), None, Some(8)]))),
        ("b", array(Int32Array::from(vec![Some(2), Some(0), Some(0), None]))),
        ("sentAt", array(StringArray::from(vec![Some("1"), Some("x"), None, Some("40")]))),
    ])
}

#[test]
fn a_guarded_operand_sees_only_the_rows_that_reach_it() {
    for (sql, expected) in [
        ("CASE WHEN b = 0 THEN -1 ELSE a div b END", "3 -1 -1 NULL"),
        (
            "CASE WHEN b <> 0 THEN CASE WHEN a > 0 THEN a div b END WHEN a = 5 THEN 9 END",
            "3 9 NULL NULL",
        ),
        ("b <> 0 AND a / b > 1", "true false false NULL"),
        ("b = 0 OR a / b > 5", "false true true NULL"),
        ("coalesce(a, 7, a div 0)", "6 5 7 8"),
        ("if(sentAt RLIKE '^[0-9]+$', int(sentAt), 0)", "1 0 0 40"),
        ("CASE WHEN a > 100 THEN 1 div 0 ELSE 0 END", "0 0 0 0"),
    ] {
        assert_eq!(evaluate(sql, &numbers()), expected, "{sql}");
    }
    assert_mentions(try_evaluate("a / b", &numbers()).unwrap_err(), "in a / b: division by zero");
}

#[test]
fn names_are_found_in_any_case_and_a_missing_one_lists_the_columns() {
    assert_eq!(evaluate("SENTAT = '1' AND `A` = 6", &numbers()), "true false NULL false");
    assert_mentions(
        try_evaluate("sent = 1", &numbers()).unwrap_err(),
        "no column `sent`; the columns are a, b, sentAt",
    );
}

#[test]
fn a_column_in_double_quotes_is_not_taken_for_text() {
    for sql in [
        r#""sentAt" <> 'x'"#,
        r#"a > 0 AND ("sentAt" IS NOT NULL)"#,
        r#"NOT "sentAt" IN ('x')"#,
        "sent at = 1",
    ] {
        assert_mentions(Expr::parse(sql).unwrap_err(), "`backticks`");
    }
    assert_eq!(evaluate(r#""x" = sentAt OR sentAt = "1""#, &numbers()), "true true NULL false");
}

#[test]
fn a_dotted_name_in_backticks_is_not_a_nested_field() {
    let inner = vec![Field::new("b", Arrow::Int32, false)].into();
    let nested = StructArray::new(
        inner,
        vec![array(Int32Array::from(vec![1, 1]))],
        Some(vec![true, false].into()),
    );
    let rows = batch([("a", array(nested)), ("a.b", array(Int32Array::from(vec![7, 8])))]);
    assert_eq!(evaluate("`a.b`", &rows), "7 8");
    assert_eq!(evaluate("A.B", &rows), "1 NULL");
    assert_mentions(try_evaluate("a.c", &rows).unwrap_err(), "no field `c`");
}

#[test]
fn null_is_no_match_and_a_batch_may_hold_only_the_columns_named() {
    let schema = Schema::from_arrow(numbers().schema_ref()).unwrap();
    let bound = Expr::parse("b NOT IN (2)").unwrap().bind_predicate(&schema).unwrap();
    let only_b = numbers().project(&[1]).unwrap();
    assert_eq!(bound.matches(&only_b).unwrap(), BooleanArray::from(vec![false, true, true, false]));
    assert_eq!(bound.matches(&only_b.slice(0, 0)).unwrap().len(), 0);
    assert_mentions(
        Expr::parse("a + 1").unwrap().bind_predicate(&schema).unwrap_err(),
        "true or false",
    );
}

#[test]
fn a_char_column_is_padded_in_every_comparison() {
    let schema = parse_schema("c CHAR(3), s STRING").unwrap();
    let rows = batch([
        ("c", array(StringArray::from(vec!["a", "a  "]))),
        ("s", array(StringArray::from(vec!["a", "a"]))),
    ]);
    for sql in ["c = 'a'", "CASE c WHEN 'a' THEN TRUE END", "c BETWEEN s AND 'a'"] {
        let bound = Expr::parse(sql).unwrap().bind(&schema).unwrap();
        assert_eq!(bound.matches(&rows).unwrap().true_count(), 2, "{sql}");
    }
}

#[test]
fn an_unknown_function_is_refused_by_name() {
    let error = try_evaluate("a > 0 OR Soundex(sentAt) = 'x'", &numbers()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_mentions(error, "no function soundex()");
    assert_mentions(
        Expr::parse("size(filter(l, x -> x > 0)) = 0").unwrap_err(),
        "no function filter()",
    );
}

#[test]
fn a_bad_constant_is_refused_before_any_row_is_read() {
    let error = Expr::parse("day = '2024-13-01'")
        .unwrap()
        .bind(&parse_schema("day DATE").unwrap())
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_mentions(error, "'2024-13-01' to date");
}

#[test]
fn the_clock_is_the_callers() {
    let expr = Expr::parse("current_date - 1 || ' ' || now()").unwrap();
    assert_mentions(expr.bind(&Schema::default()).unwrap_err(), "current_date()");
    assert_eq!(
        evaluate(&expr.at_time(86_400_001).to_string(), &numbers().slice(0, 1)),
        "1970-01-01 1970-01-02 00:00:00.001"
    );
}

#[test]
fn assigning_a_value_that_does_not_fit_is_an_error() {
    let big = array(Int64Array::from(vec![1, 1 << 40]));
    let error = cast(&big, &DataType::Integer).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert_mentions(error, "'1099511627776' to integer");
    assert_mentions(cast(&big, &DataType::Timestamp).unwrap_err(), "cannot cast long to timestamp");
}

#[test]
fn any_arrow_flavour_can_be_assigned() {
    let dictionary: DictionaryArray<Int32Type> = ["7", "8", "7"].into_iter().collect();
    assert_eq!(texts(&cast(&array(dictionary), &DataType::Long).unwrap()).unwrap(), "7 8 7");
    assert_eq!(texts(&array(UInt64Array::from(vec![u64::MAX]))).unwrap(), "18446744073709551615");
    let millis = TimestampMillisecondArray::from(vec![1]).with_timezone("Asia/Tokyo");
    assert_eq!(texts(&array(millis)).unwrap(), "1970-01-01 00:00:00.001");
}

#[test]
fn structs_are_assigned_by_name() {
    let value = |sql: &str| {
        Expr::parse(sql).unwrap().bind(&Schema::default()).unwrap().evaluate_constant().unwrap()
    };
    let target = parse_type("STRUCT<x: BIGINT, y: STRING, z: INT>").unwrap();
    let assigned = cast(&value("named_struct('Y', 'b', 'x', 1)"), &target).unwrap();
    assert_eq!(evaluate("concat_ws(',', s.x, s.y, s.z)", &batch([("s", assigned)])), "1,b");
    assert_mentions(cast(&value("named_struct('w', 1)"), &target).unwrap_err(), "field `w`");
}

#[test]
fn elements_that_no_row_holds_cannot_fail_a_cast() {
    let lists =
        ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(999)]), Some([Some(1)])]);
    let lists = cast(&array(lists), &parse_type("ARRAY<INT>").unwrap()).unwrap();
    assert_eq!(evaluate("CAST(l AS ARRAY<TINYINT>)[0]", &batch([("l", lists.slice(1, 1))])), "1");
}

proptest! {
    #[test]
    fn any_name_and_any_text_survive_printing(name in "\\PC+|not|Interval", text in any::<String>()) {
        let expr = Expr::column(ColumnPath::new([name])).compare(Comparison::Eq, Expr::literal(Scalar::String(text)));
        prop_assert_eq!(Expr::parse(&expr.to_string()).unwrap(), expr);
    }

    #[test]
    fn a_list_matches_as_its_comparisons_do(list in prop::collection::vec(prop::option::weighted(0.95, 0..12_i32), 1..30)) {
        let items: Vec<_> = list.iter().map(|item| item.map_or("NULL".to_owned(), |n| n.to_string())).collect();
        let comparisons: Vec<_> = items.iter().map(|item| format!("a = {item}")).collect();
        prop_assert_eq!(evaluate(&format!("a IN ({})", items.join(", ")), &numbers()), evaluate(&comparisons.join(" OR "), &numbers()));
    }
}
