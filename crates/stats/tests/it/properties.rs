//! Random files and predicates over a few awkward values of each type, which therefore often meet.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{concat_batches, filter, sort, take};
use deltaic_expr::{Comparison, Expr, compare, struct_field};
use deltaic_protocol::{Add, DataType, Scalar, TableConfig};
use deltaic_stats::{Bounds, Collector, ColumnBounds, Pruner, StatsColumn, to_struct};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::common::*;

const NUMBERS: &[&str] = &["NULL", "-128", "-1", "0", "1", "2", "127"];
const FLOATS: &[&str] = &[
    "NULL",
    "double('-inf')",
    "-0.0D",
    "0.0D",
    "0.1D",
    "0.1F",
    "1",
    "double('inf')",
    "double('NaN')",
];
const DECIMALS: &[&str] =
    &["NULL", "-0.01", "0", "1", "1.5", "1234567890123456789.01", "1234567890123456789.02"];
const TEXTS: &[&str] = &[
    "NULL",
    "''",
    "'a'",
    "'ab'",
    "'abc'",
    "'ab\\u007fz'",
    "'ab😀'",
    "'\"}\\\\'",
    "'é'",
    "repeat('\\U0010ffff', 9)",
];
const TIMES: &[&str] = &[
    "NULL",
    "TIMESTAMP '1969-12-31 23:59:59.9995'",
    "TIMESTAMP '1970-01-01'",
    "TIMESTAMP '1970-01-01 00:00:00.000902'",
    "TIMESTAMP '2024-01-31 12:00:00'",
    "TIMESTAMP '+12345-01-01'",
];

/// Each column with its values, and the forms in which predicates name it.
const COLUMNS: &[(&str, &[&str], &[&str])] = &[
    ("b TINYINT", NUMBERS, &["b", "double(b)", "b + 1", "string(b)"]),
    ("n BIGINT", NUMBERS, &["n", "part", "n", "part * 2", "b", "m"]),
    ("f FLOAT", FLOATS, &["f", "x"]),
    ("x DOUBLE", FLOATS, &["x", "float(x)"]),
    ("m DECIMAL(38,2)", DECIMALS, &["m", "bigint(m)", "double(m)"]),
    ("s STRING", TEXTS, &["s", "s", "upper(s)"]),
    ("d DATE", TIMES, &["d", "trunc(d, 'month')", "d + INTERVAL 1 DAY"]),
    ("t TIMESTAMP", TIMES, &["t", "t", "date(t)", "date_trunc('hour', t)", "t + INTERVAL 1 MONTH"]),
    ("w TIMESTAMP_NTZ", TIMES, &["w", "t"]),
    ("flag BOOLEAN", &["NULL", "TRUE", "FALSE"], &["flag"]),
    ("part INT", NUMBERS, &["part"]),
];

static CONFIG: LazyLock<TableConfig> = LazyLock::new(|| {
    let ddl: Vec<_> = COLUMNS.iter().map(|(definition, ..)| *definition).collect();
    table(&ddl.join(", "), &[("delta.dataSkippingStringPrefixLength", "2")])
});

static POOLS: LazyLock<Vec<ArrayRef>> = LazyLock::new(|| {
    COLUMNS
        .iter()
        .zip(&CONFIG.schema().fields)
        .map(|((_, pool, _), field)| values(pool, &field.data_type))
        .collect()
});

/// A file of a few rows, all in one partition.
fn rows() -> impl Strategy<Value = RecordBatch> {
    prop::collection::vec(prop::collection::vec(any::<Index>(), COLUMNS.len()), 1..4).prop_map(
        |rows| {
            let column = |(column, pool): (usize, &ArrayRef)| {
                let pick = |row: &Vec<Index>| {
                    if column + 1 == COLUMNS.len() { rows[0][column] } else { row[column] }
                        .index(pool.len())
                };
                take(pool, &rows.iter().map(|row| pick(row) as u32).collect::<UInt32Array>(), None)
                    .unwrap()
            };
            RecordBatch::try_new(
                CONFIG.arrow_schema().clone(),
                POOLS.iter().enumerate().map(column).collect(),
            )
            .unwrap()
        },
    )
}

fn predicate() -> impl Strategy<Value = String> {
    let leaf = select(COLUMNS).prop_flat_map(|(_, pool, forms)| {
        let operators = select(&["=", "<>", "<", "<=", ">", ">=", "<=>"][..]);
        (0..8, select(forms), select(forms), operators, select(pool), select(pool)).prop_map(
            |(shape, a, b, op, x, y)| match shape {
                0 => format!("{a} IS NULL"),
                1 => format!("{a} IN ({x}, {y})"),
                2 => format!("{a} BETWEEN {x} AND {y}"),
                3 => format!("{a} {op} {b}"),
                4 if a == "s" => format!("startswith(s, {x})"),
                4 if a == "flag" => a.to_owned(),
                4 => format!("{x} {op} {a}"),
                _ => format!("{a} {op} {x}"),
            },
        )
    });
    leaf.prop_recursive(3, 6, 2, |inner| {
        (
            select(&["AND", "OR", "AND NOT", "OR NOT"][..]),
            select(&["", "", "IS NULL", "IS NOT NULL", "IS TRUE"][..]),
            any::<bool>(),
            inner.clone(),
            inner,
        )
            .prop_map(|(op, test, negated, a, b)| {
                format!("{}(({a}) {op} ({b})) {test}", if negated { "NOT " } else { "" })
            })
    })
}

/// Folds the file as row groups of one row.
fn add(batch: &RecordBatch) -> Add {
    let mut collector = Collector::new(&CONFIG).unwrap();
    (0..batch.num_rows()).for_each(|row| collector.update(&batch.slice(row, 1)).unwrap());
    let partition = Scalar::from_array(&batch["part"], 0).unwrap().to_partition_text().unwrap();
    Add { partition_values: [("part".to_owned(), partition)].into(), ..file(&collector.finish()) }
}

/// One row group as Parquet describes it: exact bounds that leave NaN out.
struct RowGroup<'a>(&'a RecordBatch);

impl Bounds for RowGroup<'_> {
    fn count(&self) -> usize {
        1
    }

    fn column(&self, column: &StatsColumn) -> ColumnBounds {
        let all = &self.0[column.logical.parts()[0].as_str()];
        let is_float = matches!(column.data_type, DataType::Float | DataType::Double);
        let ordinary = match is_float {
            true => {
                compare(Comparison::NotEq, all, &values(&["'NaN'"], &column.data_type)).unwrap()
            }
            false => arrow::compute::is_not_null(all).unwrap(),
        };
        let sorted = sort(&filter(all, &ordinary).unwrap(), None).unwrap();
        let last = sorted.len().checked_sub(1);
        ColumnBounds {
            min: last.map(|_| sorted.slice(0, 1)),
            max: last.map(|last| sorted.slice(last, 1)),
            null_counts: Some(Int64Array::from(vec![all.null_count() as i64])),
            row_counts: Some(Int64Array::from(vec![all.len() as i64])),
            may_hide_nan: is_float,
            nan_counts: None,
        }
    }
}

proptest! {
    #[test]
    fn pruning_never_drops_a_matching_row(sql in predicate(), files in prop::collection::vec(rows(), 1..5)) {
        let predicate = Expr::parse(&sql).unwrap();
        // Some pairs of a form and a constant have no common type, or fail for some rows.
        let Ok(bound) = predicate.bind(CONFIG.schema()) else { return Ok(()) };
        if bound.matches(&concat_batches(CONFIG.arrow_schema(), &files).unwrap()).is_err() {
            return Ok(());
        }
        let pruner = Pruner::new(&predicate, &CONFIG).unwrap();
        for (batch, kept) in files.iter().zip(kept(&CONFIG, &sql, &files.iter().map(add).collect::<Vec<_>>())) {
            let matches = bound.matches(batch).unwrap().true_count();
            prop_assert!(matches == 0 || kept, "{:?}", add(batch).stats);
            prop_assert!(matches == 0 || pruner.keep(&RowGroup(batch)).unwrap().value(0));
            prop_assert!(!(pruner.partition_only() && kept) || matches == batch.num_rows());
        }
    }

    #[test]
    fn statistics_bound_every_value(batch in rows()) {
        let parsed: ArrayRef = std::sync::Arc::new(to_struct(&StringArray::from(vec![add(&batch).stats]), &CONFIG).unwrap());
        for column in CONFIG.leaf_columns() {
            let name = column.logical.parts()[0].as_str();
            let logged = |section| struct_field(&struct_field(&parsed, section)?.unwrap(), name).map(Result::unwrap);
            let nulls = logged("nullCount").unwrap();
            prop_assert_eq!(nulls.as_primitive::<arrow::datatypes::Int64Type>().value(0), batch[name].null_count() as i64);
            // The protocol cuts timestamps down to milliseconds.
            let is_time = matches!(column.data_type, DataType::Timestamp | DataType::TimestampNtz);
            let sql = if is_time { format!("date_trunc('millisecond', {name})") } else { name.to_owned() };
            let values = Expr::parse(&sql).unwrap().bind(CONFIG.schema()).unwrap().cast_to(&column.data_type).unwrap().evaluate(&batch).unwrap();
            for (section, beyond) in [("minValues", Comparison::Lt), ("maxValues", Comparison::Gt)] {
                if let Some(bound) = logged(section) {
                    prop_assert_eq!(compare(beyond, &values, &bound).unwrap().true_count(), 0, "{} of {}", section, name);
                }
            }
        }
    }

    #[test]
    fn damaged_statistics_never_panic(batch in rows(), at in any::<Index>(), damage in "[\"{}\\[\\\\,: ]{0,3}", cut in any::<bool>()) {
        let mut stats = add(&batch).stats.unwrap();
        let at = stats.floor_char_boundary(at.index(stats.len()));
        stats.replace_range(at..if cut { stats.len() } else { at }, &damage);
        let pruner = Pruner::new(&Expr::parse("s > 'a' OR t IS NULL OR m = 1 OR d = '2024-01-31'").unwrap(), &CONFIG).unwrap();
        prop_assert!(pruner.keep_file(&file(&stats)).is_ok());
    }
}
