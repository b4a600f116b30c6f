//! The SQL that a table holds, and the time zone that it is computed in.
//!
//! Spark computes generated columns, constraints and defaults in its session's zone, and does not
//! record which that was. The property `deltaic.timeZone` names it.

use deltaic_protocol::{ColumnPath, DataType, Result, Scalar, Schema, TableConfig, keys};

use crate::Expr;

/// `in_time_zone(value, 'zone')` computes `value` in that zone. It is how an expression carries its
/// zone when it is printed and parsed again.
pub(crate) const IN_TIME_ZONE: &str = "in_time_zone";

impl Expr {
    /// Parses a generation expression, constraint or default of the table, to be computed in the
    /// table's zone with the clock at `now_ms`.
    pub fn of_table(sql: &str, config: &TableConfig, now_ms: i64) -> Result<Self> {
        let expr = Self::parse_stored(sql)?.at_time(now_ms);
        let properties = config.properties();
        if properties.time_zone()?.is_utc() {
            return Ok(expr);
        }
        let name = properties.get(keys::TIME_ZONE).unwrap_or_default().trim();
        Ok(Self::call(IN_TIME_ZONE, vec![expr, Self::literal(Scalar::String(name.into()))]))
    }
}

/// A generated column, constraint or invariant whose result depends on the time zone.
#[derive(Clone, Debug)]
pub struct ZonedRule {
    /// What a message calls it.
    pub name: String,
    /// The place of the column that it computes, if it does not only check.
    pub generated: Option<usize>,
    /// What a row that breaks it satisfies.
    pub violation: Expr,
}

/// The rules of a table that names no zone, and so are only assumed to be in UTC.
///
/// SQL that we cannot compute is left out: whatever needs it is refused anyway.
pub fn rules_assuming_utc(config: &TableConfig) -> Vec<ZonedRule> {
    let schema = config.schema();
    let mut rules = Vec::new();
    if config.properties().get(keys::TIME_ZONE).is_some() {
        return rules;
    }
    let mut checks: Vec<_> = (config.properties().constraints())
        .map(|(name, sql)| (format!("the constraint `{name}` ({sql})"), sql.to_owned()))
        .collect();
    schema.any_field(&mut |field| {
        let invariant = field.invariant().ok().flatten();
        checks.extend(invariant.map(|sql| (format!("the invariant {sql}"), sql)));
        false
    });
    for (name, sql) in checks {
        if let Some(holds) = zoned(&sql, &DataType::Boolean, schema) {
            rules.push(ZonedRule { name, generated: None, violation: !holds });
        }
    }
    for (place, field) in schema.fields.iter().enumerate() {
        let Some(sql) = field.generation_expression() else { continue };
        if let Some(value) = zoned(sql, &field.data_type, schema) {
            let column = Expr::column(ColumnPath::new([field.name.clone()]));
            rules.push(ZonedRule {
                name: format!("`{}` GENERATED ALWAYS AS ({sql})", field.name),
                generated: Some(place),
                violation: !column.compare(crate::Comparison::NullSafeEq, value),
            });
        }
    }
    rules
}

/// The expression, if it depends on the zone and not on the clock.
fn zoned(sql: &str, data_type: &DataType, schema: &Schema) -> Option<Expr> {
    let expr = Expr::parse_stored(sql).ok()?;
    let bound = expr.bind(schema).ok()?.cast_to(data_type).ok()?;
    bound.root().reads_zone.then_some(expr)
}
