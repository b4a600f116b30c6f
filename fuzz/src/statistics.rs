//! A file's statistics. Looking at more of them at once never skips a file that may match.

use std::sync::LazyLock;

use deltaic_expr::{Expr, parse_schema};
use deltaic_protocol::{Add, ConfigEditor, TableConfig};
use deltaic_stats::Pruner;

use crate::common::accepted;

static CONFIG: LazyLock<TableConfig> = LazyLock::new(|| {
    let schema = parse_schema(
        "a LONG, b DOUBLE, c STRING, d DATE, e TIMESTAMP, f DECIMAL(9,2), s STRUCT<x: INT>",
    );
    ConfigEditor::new_table(Default::default(), 0, schema.unwrap())
        .finish(&mut Default::default)
        .unwrap()
});

const PREDICATES: [&str; 7] = [
    "a > 5",
    "b <= 0.5",
    "c = 'm'",
    "d < '2024-01-31'",
    "e >= '2024-01-31 10:00:00'",
    "f IS NULL",
    "s.x IN (1, 2)",
];

/// Panics if the property does not hold for this input.
pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let file = Add { stats: Some(text.into()), ..Add::default() };
    let keeps = |sql: &str| {
        accepted(Pruner::new(&Expr::parse(sql).unwrap(), &CONFIG).unwrap().keep_file(&file))
    };
    let each: Option<Vec<bool>> = PREDICATES.into_iter().map(keeps).collect();
    if let (Some(each), Some(any)) = (each, keeps(&PREDICATES.join(" OR "))) {
        assert!(any || !each.contains(&true));
    }
}
