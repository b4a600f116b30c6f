//! A partition column stores the empty string as null, so a source's empty key must find that null.

use deltaic_expr::{Comparison, Expr};
use deltaic_protocol::{DataType, Result, Scalar, TableConfig};

use super::scope::{Scope, Uses, flat_column};
use crate::statement::TARGET;

/// The resolved condition `on`, with each equality between such a column and the source made to
/// compare the value that the source's would be stored as.
pub(super) fn as_stored(scope: &Scope, config: &TableConfig, on: &Expr) -> Result<Expr> {
    let mut conjuncts = Vec::new();
    for conjunct in on.conjuncts() {
        let mut rewritten = None;
        if let Expr::Compare { op: op @ (Comparison::Eq | Comparison::NullSafeEq), left, right } =
            conjunct
        {
            rewritten = equality(scope, config, *op, left, right)?
                .or(equality(scope, config, *op, right, left)?);
        }
        conjuncts.push(rewritten.unwrap_or_else(|| conjunct.clone()));
    }
    Ok(Expr::all(conjuncts))
}

fn equality(
    scope: &Scope,
    config: &TableConfig,
    op: Comparison,
    target: &Expr,
    source: &Expr,
) -> Result<Option<Expr>> {
    let partitions = config.partition_fields();
    let is_target = |name: &str| *target == Expr::column(flat_column(TARGET, name));
    let Some(field) = partitions.iter().find(|field| is_target(&field.name)) else {
        return Ok(None);
    };
    let empty = match field.data_type {
        DataType::String => Scalar::String(String::new()),
        DataType::Binary => Scalar::Binary(Vec::new()),
        _ => return Ok(None),
    };
    let uses = Uses::of(source);
    let is_of_source = uses.target().is_empty() && !uses.source().is_empty();
    if !is_of_source || *scope.value(source, None)?.data_type() != field.data_type {
        return Ok(None);
    }
    let stored =
        Expr::Call { name: "nullif".into(), args: vec![source.clone(), Expr::literal(empty)] };
    let equal = target.clone().compare(Comparison::NullSafeEq, stored);
    Ok(Some(match op {
        Comparison::NullSafeEq => equal,
        _ => equal.and(!source.clone().is_null()),
    }))
}
