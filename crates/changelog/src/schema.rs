//! The columns that the table must have to take the changes.

use deltaic_protocol::{
    DataType, Field, Result, Schema, bail, remedy, same_name, warn_with_remedy,
};

use crate::columns::{END_AT, START_AT};
use crate::read::{Changes, Producer, path_of};
use crate::spec::Changelog;

/// The schema that takes the changes. `table` has the columns so far, if there are any.
pub(crate) fn schema_for(
    changelog: &Changelog,
    table: Option<&Schema>,
    changes: &Changes,
) -> Result<Schema> {
    let mut given = changes.given_names();
    given.retain(|name| !changelog.is_bookkeeping(name));
    let mut schema = match table {
        Some(table) if changelog.evolve => {
            widened(table, &changes.declared).merge(&new_columns(changes, &given, false))
        }
        Some(table) => {
            check_unknown_columns(changelog, table, changes, &given)?;
            table.clone()
        }
        // Deletes alone do not tell a table's columns.
        None if given.is_empty() => changes.by_user.merge(&changes.declared),
        None => {
            // A null in Debezium's messages may be of any type, so its column waits for a value.
            let waits = changelog.evolve || changes.summary.has(Producer::UntypedDebezium);
            new_columns(changes, &given, !waits)
        }
    };
    if let Some(key) = changelog.keys.iter().find(|key| schema.field(key).is_none())
        && table.is_none()
    {
        if !given.is_empty() {
            bail!(InvalidInput, "the changes have no value in the key column `{key}`");
        }
        return Ok(Schema::default());
    }
    add_bookkeeping(&mut schema, changelog, changes, &given)?;
    Ok(schema)
}

fn new_columns(changes: &Changes, given: &[&str], nulls_are_text: bool) -> Schema {
    let Changes { by_user, declared, schema: inferred, .. } = changes;
    let field = |name: &&str| {
        let known = [by_user, declared, inferred].into_iter().find_map(|own| own.field(name));
        let text = || nulls_are_text.then(|| Field::new(*name, DataType::String, true));
        known.cloned().or_else(text)
    };
    let mut schema = Schema::default();
    let others = by_user.fields.iter().chain(&declared.fields).cloned();
    for field in given.iter().filter_map(field).chain(others) {
        if schema.field(&field.name).is_none() {
            schema.fields.push(field);
        }
    }
    if schema.fields.len() == by_user.fields.len() { by_user.clone() } else { schema }
}

fn widened(table: &Schema, declared: &Schema) -> Schema {
    let mut schema = table.clone();
    for field in &mut schema.fields {
        let wider = declared.field(&field.name).map(|own| &own.data_type);
        if let Some(wider) = wider.filter(|wider| field.data_type.widens_to(wider)) {
            let narrow = std::mem::replace(&mut field.data_type, wider.clone());
            field.record_type_change(&narrow, wider, &[]);
        }
    }
    schema
}

/// A file of changes may have columns that are not meant for the table. But where the table also
/// has one that they lack, a name is probably misspelt, and its values would be lost.
fn check_unknown_columns(
    changelog: &Changelog,
    table: &Schema,
    changes: &Changes,
    given: &[&str],
) -> Result<()> {
    let is_unknown = |name: &&&str| {
        table.field(name).is_none()
            && changes.schema.field(name).is_some()
            && !changelog.orders_by(name)
    };
    let Some(unknown) = given.iter().find(is_unknown) else { return Ok(()) };
    let evolve = remedy!(evolve(true));
    if changes.summary.has(Producer::Debezium) {
        bail!(InvalidInput, "the column `{unknown}` is not in the table: pass {evolve} to add it");
    }
    let is_lacking = |field: &&Field| {
        changelog.is_plain(field) && !given.iter().any(|name| same_name(name, &field.name))
    };
    if let Some(lacking) = table.fields.iter().find(is_lacking) {
        bail!(
            InvalidInput,
            "the changes have a column `{unknown}` that the table lacks, and lack the table's \
             `{}`; rename or drop the column, or pass {evolve}",
            lacking.name
        );
    }
    warn_with_remedy(format!(
        "the table has no column `{unknown}`, so it is ignored; pass {evolve} to add it"
    ));
    Ok(())
}

fn add_bookkeeping(
    schema: &mut Schema,
    changelog: &Changelog,
    changes: &Changes,
    given: &[&str],
) -> Result<()> {
    if let Some(flag) = &changelog.soft_delete {
        *schema = schema.merge(&Schema::new([Field::new(flag, DataType::Boolean, true)]));
        if let Some(own) = schema.field(flag).filter(|own| own.data_type != DataType::Boolean) {
            bail!(
                InvalidInput,
                "the column `{flag}` is a {}, so it cannot mark deletes; give {} a boolean column, \
                 or a new name",
                own.data_type,
                remedy!(soft_delete(..))
            );
        }
    }
    if changelog.keep_history {
        return add_bounds(schema, changelog, changes);
    }
    let holds_history = schema.field(START_AT).is_some() && schema.field(END_AT).is_some();
    let copies_history = given.contains(&START_AT) || changelog.key_number(START_AT).is_some();
    if holds_history && !copies_history {
        bail!(
            InvalidInput,
            "the table holds row history in `{START_AT}` and `{END_AT}`, which a plain change would \
             overwrite; pass {}",
            remedy!(keep_history(true))
        );
    }
    Ok(())
}

fn add_bounds(schema: &mut Schema, changelog: &Changelog, changes: &Changes) -> Result<()> {
    let parts = changelog.order_by.len().max(1);
    let fits = |bound: &DataType| match bound {
        DataType::Struct(own) => own.fields.len() == parts,
        other => parts == 1 && !other.is_nested(),
    };
    match [START_AT, END_AT].map(|name| schema.field(name).map(|own| own.data_type.clone())) {
        [None, None] if changes.order_types.is_empty() => {}
        [None, None] => {
            let bound = bound_type(&changelog.order_by, &changes.order_types);
            let fields = [START_AT, END_AT].map(|name| Field::new(name, bound.clone(), true));
            schema.fields.extend(fields);
        }
        [Some(start), Some(end)] if start == end && fits(&start) => {}
        _ => bail!(
            InvalidInput,
            "row history needs the columns `{START_AT}` and `{END_AT}` to have one type: that of \
             the ordering column, or a struct of several; give {} as before, or drop both columns",
            remedy!(order_by(..))
        ),
    }
    Ok(())
}

fn bound_type(order_by: &[String], types: &[DataType]) -> DataType {
    if let [only] = types {
        return only.clone();
    }
    let mut parts = Schema::default();
    for (column, data_type) in order_by.iter().zip(types) {
        let mut name = path_of(column).pop().unwrap_or_default();
        while parts.field(&name).is_some() {
            name.push('_');
        }
        parts.fields.push(Field::new(name, data_type.clone(), true));
    }
    DataType::Struct(parts)
}
