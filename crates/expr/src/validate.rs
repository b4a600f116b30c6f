//! Checks the SQL that a table's definition holds, before it goes into the log.

use std::collections::HashMap;

use deltaic_protocol::{
    DataType, ErrorKind, Feature, Field, Result, ResultExt, Schema, TableConfig, bail,
};

use crate::Expr;

/// Refuses a new table whose generated columns, defaults, identity columns or constraints could not
/// be computed, by deltaic or by Spark.
pub fn validate_table(config: &TableConfig) -> Result<()> {
    validate_changes(None, config)
}

/// [`validate_table`] for what differs from `previous`, so that SQL which another engine wrote and
/// deltaic cannot evaluate does not stand in the way of unrelated changes.
pub fn validate_changes(previous: Option<&TableConfig>, config: &TableConfig) -> Result<()> {
    let schema = config.schema();
    let old_fields = previous.iter().flat_map(|previous| &previous.schema().fields);
    let old_definitions: HashMap<_, _> =
        old_fields.map(|old| (old.physical_name(), ColumnDefinition::of(old))).collect();
    for field in &schema.fields {
        if old_definitions.get(field.physical_name()) != Some(&ColumnDefinition::of(field)) {
            validate_column(field, config).context(|| format!("column `{}`", field.name))?;
        }
    }
    if config.is_active(Feature::IcebergCompatV3) {
        schema.fields.iter().try_for_each(check_default_is_literal)?;
    }
    for (name, sql) in config.properties().constraints() {
        let is_old = |old: &TableConfig| old.properties().constraints().any(|it| it == (name, sql));
        if !previous.is_some_and(is_old) {
            Expr::parse(sql)
                .and_then(|check| check.at_time(0).bind_predicate(schema))
                .context(|| format!("constraint {name}"))?;
        }
    }
    Ok(())
}

fn check_default_is_literal(field: &Field) -> Result<()> {
    let Some(sql) = field.default_expression() else { return Ok(()) };
    if !matches!(Expr::parse(sql)?, Expr::Literal(_) | Expr::DoubleQuoted(_)) {
        let name = &field.name;
        bail!(
            InvalidInput,
            "icebergCompatV3 allows only a literal as the default of `{name}`, not {sql}"
        );
    }
    Ok(())
}

/// What a column must keep to need no new check.
#[derive(PartialEq)]
struct ColumnDefinition<'a> {
    data_type: &'a DataType,
    generated: Option<&'a str>,
    default: Option<&'a str>,
    is_identity: bool,
}

impl<'a> ColumnDefinition<'a> {
    fn of(field: &'a Field) -> Self {
        Self {
            data_type: &field.data_type,
            generated: field.generation_expression(),
            default: field.default_expression(),
            is_identity: field.identity().is_some(),
        }
    }
}

fn validate_column(field: &Field, config: &TableConfig) -> Result<()> {
    let ColumnDefinition { data_type, generated, default, is_identity } =
        ColumnDefinition::of(field);
    if u8::from(generated.is_some()) + u8::from(default.is_some()) + u8::from(is_identity) > 1 {
        bail!(InvalidInput, "it can have only one of DEFAULT, GENERATED and IDENTITY");
    }
    if let Some(sql) = generated {
        validate_generated(sql, data_type, config.schema())?;
    }
    if let Some(sql) = default {
        let default = Expr::parse(sql)?;
        default.refuse_quoted_names(config.schema())?;
        let value = default.at_time(0).bind(&Schema::default())?.cast_to(data_type)?;
        value.evaluate_constant().map_err(|error| error.with_kind(ErrorKind::InvalidInput))?;
    }
    if let Some(identity) = field.identity() {
        if *data_type != DataType::Long || identity.step == 0 {
            bail!(InvalidInput, "an identity column must be a BIGINT, with a step that is not 0");
        }
        if config.partition_columns().contains(&field.name) {
            bail!(InvalidInput, "a table cannot be partitioned by an identity column");
        }
    }
    if let Some(sql) = field.invariant()? {
        Expr::parse_stored(&sql)?.bind_predicate(config.schema())?;
    }
    Ok(())
}

fn validate_generated(sql: &str, data_type: &DataType, schema: &Schema) -> Result<()> {
    let bound = Expr::parse(sql)?.bind(schema)?;
    for column in bound.columns() {
        let input = schema.walk(column)?[0];
        if input.generation_expression().is_some() || input.identity().is_some() {
            bail!(
                InvalidInput,
                "it is generated from `{}`, which is generated too; repeat that expression instead",
                input.name
            );
        }
    }
    // Spark cannot alter a table in which the two types differ.
    let found = bound.data_type();
    if !found.to_string().eq_ignore_ascii_case(&data_type.to_string()) {
        bail!(
            InvalidInput,
            "its type is {data_type} but {sql} gives {found}; write CAST({sql} AS {data_type})"
        );
    }
    Ok(())
}
