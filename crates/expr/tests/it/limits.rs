//! Deep and long expressions. Test threads have 2 MiB of stack, as tokio's workers do.

use arrow::array::{Int64Array, RecordBatch};
use deltaic_expr::{Expr, MAX_DEPTH, parse_type};
use deltaic_protocol::ErrorKind;

use crate::common::*;

fn ones() -> RecordBatch {
    batch([("a", array(Int64Array::from(vec![1, 1])))])
}

fn nestings(depth: usize) -> Vec<String> {
    let wrap = |before: &str, inner: &str, after: &str| {
        format!("{}{inner}{}", before.repeat(depth), after.repeat(depth))
    };
    vec![
        wrap("", "a", " + a"),
        wrap("a - (", "a", ")"),
        wrap("abs(", "a", ")"),
        wrap("NOT ", "a IS NULL", ""),
        wrap("- ", "a", ""),
        wrap("", "a", "::long"),
        wrap("CAST(", "a", " AS long)"),
        wrap("coalesce(NULL, ", "a", ")"),
        wrap("CASE WHEN a = 0 THEN 0 ELSE ", "a", " END"),
        wrap("TRUE IN (", "a = 1", ")"),
    ]
}

#[test]
fn the_deepest_expressions_allowed_fit_the_stack() {
    for sql in nestings(MAX_DEPTH - 2) {
        let printed = Expr::parse(&sql).unwrap().to_string();
        assert_eq!(evaluate(&printed, &ones()), evaluate(&sql, &ones()));
    }
}

#[test]
fn deeper_ones_are_refused() {
    let parentheses = format!("{}a{}", "(".repeat(20_000), ")".repeat(20_000));
    for sql in nestings(MAX_DEPTH + 1).into_iter().chain(nestings(5_000)).chain([parentheses]) {
        let error = Expr::parse(&sql).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
        assert!(error.to_string().len() < 300);
    }
    assert_eq!(parse_type(&"ARRAY<".repeat(5_000)).unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn long_chains_and_lists_are_not_deep() {
    let each = |item: &dyn Fn(i32) -> String, between| {
        (0..5_000).map(item).collect::<Vec<_>>().join(between)
    };
    assert_eq!(evaluate(&each(&|n| format!("a = {}", 4_999 - n), " OR "), &ones()), "true true");
    assert_eq!(
        evaluate(&format!("a IN ({})", each(&|n| n.to_string(), ", ")), &ones()),
        "true true"
    );
    assert_eq!(
        evaluate(
            &format!("CASE a {} END", each(&|n| format!("WHEN {n} THEN {}", -n), " ")),
            &ones()
        ),
        "-1 -1"
    );
}

#[test]
fn the_keys_of_a_long_map_are_not_compared_in_pairs() {
    let entries: String = (0..20_000).map(|n| format!("{n}, a, ")).collect();
    assert_eq!(evaluate(&format!("map({entries}-1, 7)[-1]"), &ones()), "7 7");
    let repeated = try_evaluate(&format!("map({entries}5, 7)[-1]"), &ones());
    assert_mentions(repeated.unwrap_err(), "the same key twice");
}

#[test]
fn an_expression_that_doubles_at_each_level_is_refused() {
    let sql = format!("{}a{}", "nullif(".repeat(60), ", 0)".repeat(60));
    assert_eq!(try_evaluate(&sql, &ones()).unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn text_too_long_to_hold_is_refused_before_it_is_made() {
    for sql in [
        "repeat('ab', 2147483647 * a)",
        "lpad('', 2147483647 * a)",
        "replace(repeat('a', 1000000 * a), 'a', repeat('b', 1000000))",
    ] {
        assert_eq!(try_evaluate(sql, &ones()).unwrap_err().kind(), ErrorKind::LimitExceeded);
    }
}
