//! SQL. An expression prints as SQL that reads the same, and evaluates to the type it declares.

use arrow::array::{RecordBatch, new_null_array};
use deltaic_expr::{Assignment, Expr, MergeClause, parse_schema};

use crate::common::accepted;

/// Panics if the property does not hold for this input.
pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    accepted(parse_schema(text));
    accepted(MergeClause::parse(text));
    accepted(Assignment::parse_list(text));
    let Some(expr) = accepted(Expr::parse(text)) else { return };
    let printed = expr.to_string();
    // Printing may add the brackets that take an expression past the limit on nesting.
    match Expr::parse(&printed) {
        Ok(again) => assert_eq!(again.to_string(), printed),
        Err(error) => assert_eq!(
            error.kind(),
            deltaic_protocol::ErrorKind::LimitExceeded,
            "{printed}: {error}"
        ),
    }

    let schema = parse_schema(
        "a LONG, b DOUBLE, c STRING, d DATE, e TIMESTAMP, f DECIMAL(9,2), s STRUCT<x: INT>",
    )
    .unwrap();
    let Some(bound) = accepted(expr.at_time(0).bind(&schema)) else { return };
    let columns = schema.fields.iter().map(|field| new_null_array(&field.data_type.to_arrow(), 2));
    let batch = RecordBatch::try_new(schema.to_arrow(), columns.collect()).unwrap();
    if let Some(values) = accepted(bound.evaluate(&batch)) {
        assert_eq!((values.len(), values.data_type()), (2, &bound.data_type().to_arrow()));
    }
}
