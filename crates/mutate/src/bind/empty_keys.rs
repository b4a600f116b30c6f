//! A partition column stores the empty string as null, so a source's empty key must find that null.

use deltaic_expr::{Comparison, Expr};
use deltaic_protocol::{DataType, Result, Scalar, TableConfig};

use super::scope::{Scope, as_join_equality, flat_column};
use crate::statement::TARGET;

/// The resolved condition `on`, with each equality between such a column and the source made to
/// compare the value that the source's would be stored as.
pub(super) fn as_stored(scope: &Scope, config: &TableConfig, on: &Expr) -> Result<Expr> {
    let mut conjuncts = Vec::new();
    for conjunct in on.conjuncts() {
        conjuncts.push(rewritten(scope, config, conjunct)?.unwrap_or_else(|| conjunct.clone()));
    }
    Ok(Expr::all(conjuncts))
}

fn rewritten(scope: &Scope, config: &TableConfig, conjunct: &Expr) -> Result<Option<Expr>> {
    let Some((op, target, source)) = as_join_equality(conjunct) else { return Ok(None) };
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
    if *scope.value(source, None)?.data_type() != field.data_type {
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
