//! The table of cases in `spark_cases.txt`.

use deltaic_expr::Expr;
use deltaic_protocol::{DataType, ErrorKind, Result, Schema};
use proptest::prelude::*;

use crate::common::texts;

fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("spark_cases.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(" ==> ").unwrap())
}

fn result(expr: &Expr) -> Result<String> {
    let bound = expr.bind(&Schema::default())?;
    let values = bound.evaluate_constant()?;
    assert_eq!(*values.data_type(), bound.data_type().to_arrow(), "{expr}");
    let name = match bound.data_type() {
        DataType::Byte => "tinyint".to_owned(),
        DataType::Short => "smallint".to_owned(),
        DataType::Integer => "int".to_owned(),
        DataType::Long => "bigint".to_owned(),
        other => other.to_string(),
    };
    Ok(format!("{name}: {}", texts(&values)?))
}

#[test]
fn each_case_gives_its_result() {
    let mut wrong = Vec::new();
    for (sql, expected) in cases() {
        match Expr::parse(sql).and_then(|expr| result(&expr)) {
            Ok(found) if found == expected => {}
            Err(error) if expected == "error" && error.kind() != ErrorKind::Internal => {}
            found => wrong.push(format!("{sql} gives {found:?}, not {expected}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_serialised_expression_means_the_same() {
    for expr in cases().filter_map(|(sql, _)| Expr::parse(sql).ok()) {
        let back: Expr = serde_json::from_str(&serde_json::to_string(&expr).unwrap()).unwrap();
        assert_eq!(result(&back).ok(), result(&expr).ok(), "{expr}");
        assert_eq!(back.to_string(), expr.to_string());
    }
}

#[test]
fn the_manual_lists_every_function() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/expressions.md"))
            .unwrap();
    let names = deltaic_expr::function_names().filter(|name| name.starts_with(char::is_alphabetic));
    let missing: Vec<_> = names.filter(|name| !manual.contains(&format!("`{name}`"))).collect();
    assert_eq!(missing, [""; 0]);
}

/// The ends of each type's range, where overflow hides.
const EXTREMES: &[&str] = &[
    "NULL",
    "TRUE",
    "0",
    "-1",
    "2",
    "-128Y",
    "2147483647",
    "-9223372036854775808L",
    "9223372036854775807L",
    "99999999999999999999999999999999999999",
    "-0.00000000000000000000000000000000000001",
    "1.5",
    "1e308",
    "double('NaN')",
    "float('-inf')",
    "''",
    "'é😀'",
    "'%'",
    "'year'",
    "'yyyy'",
    "'+18:00'",
    "'Asia/Tokyo'",
    "X'ff'",
    "date_from_unix_date(-2147483648)",
    "date_from_unix_date(2147483647)",
    "timestamp_micros(9223372036854775807)",
    "timestamp_micros(-9223372036854775808)",
    "array()",
    "array(1, NULL)",
    "map('a', 1)",
    "map()",
    "struct(1)",
];

#[test]
fn no_function_panics_on_extreme_arguments() {
    let extremes: Vec<_> = EXTREMES.iter().map(|sql| Expr::parse(sql).unwrap()).collect();
    let mut choice = 0_usize;
    // These would spend the test's time on gigabytes of text.
    let is_cheap = |name: &&str| !["repeat", "lpad", "rpad"].contains(name);
    for name in deltaic_expr::function_names().filter(is_cheap) {
        let rounds = std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap());
        for count in (1..=3).cycle().take(3 * rounds) {
            let mut pick = |_| {
                choice = choice.wrapping_mul(1_103_515_245).wrapping_add(12_345);
                extremes[(choice >> 16) % extremes.len()].clone()
            };
            let call =
                Expr::Call { name: name.to_owned(), args: (0..count).map(&mut pick).collect() };
            let outcome =
                std::panic::catch_unwind(|| result(&call).err().map(|error| error.kind()));
            assert!(outcome.is_ok_and(|kind| kind != Some(ErrorKind::Internal)), "{call}");
        }
    }
}

proptest! {
    #[test]
    fn spliced_sql_never_panics_and_prints_back(first in 0..10_000_usize, second in 0..10_000_usize, cut in 0..80_usize) {
        let all: Vec<_> = cases().map(|(sql, _)| sql).collect();
        let (first, second) = (all[first % all.len()], all[second % all.len()]);
        let sql: String = first.chars().take(cut).chain(second.chars().skip(cut / 2)).collect();
        if let Ok(expr) = Expr::parse(&sql) {
            let back = Expr::parse(&expr.to_string());
            prop_assert_eq!(back.and_then(|back| result(&back)).ok(), result(&expr).ok(), "{}", sql);
        }
    }
}
