//! The columns that the table must have, and what each shape of change says about them.

use std::sync::Arc;

use deltaic_protocol::{
    DataType, Field, Result, Schema, TableConfig, bail, remedy, same_name, warn_with_remedy,
};

use crate::columns::{END_AT, START_AT, is_computed};
use crate::header::Header;
use crate::marks::set_bit;
use crate::read::{Changes, Kind, Producer, Shape, path_of};
use crate::spec::Changelog;

/// What a change says about one cell.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Says {
    Value,
    /// The cell keeps its value, or in a new row takes its default.
    Nothing,
    /// The cell keeps its value, and there must be one.
    Unchanged,
    /// The same, because the change lacks a NOT NULL column.
    TooLittle,
}

/// What the changes of one shape do.
pub(crate) struct Effect {
    pub kind: Kind,
    /// For each of the layout's columns.
    pub cells: Vec<Says>,
    pub is_whole: bool,
    /// Whether it is refused without a row to change.
    pub needs_row: bool,
    /// The columns that it gives, for its mark.
    pub bits: Vec<u8>,
}

pub(crate) struct Layout {
    pub changelog: Arc<Changelog>,
    pub config: Arc<TableConfig>,
    pub keys: Vec<Field>,
    /// The columns whose cells come from changes, keys included.
    pub columns: Vec<Field>,
    /// The bit of each in a mark.
    pub bits: Vec<usize>,
    /// By the number of the shape.
    pub effects: Vec<Effect>,
    /// With row history, the type of a version's start and end.
    pub bound: Option<DataType>,
}

impl Layout {
    pub fn new(
        changelog: &Arc<Changelog>,
        config: Arc<TableConfig>,
        changes: &Changes,
        header: &mut Header,
    ) -> Result<Self> {
        let schema = config.schema();
        let given = given_names(changes);
        let is_given = |field: &Field| given.iter().any(|name| same_name(name, &field.name));
        let holds_cells = |field: &&Field| {
            let is_key = changelog.key_number(&field.name).is_some();
            field.data_type != DataType::Void
                && !changelog.is_bookkeeping(&field.name)
                && (!is_computed(field) || is_key || is_given(field))
        };
        let columns: Vec<Field> = schema.fields.iter().filter(holds_cells).cloned().collect();
        let mut keys = Vec::new();
        for key in changelog.keys.iter().filter(|_| !schema.fields.is_empty()) {
            match columns.iter().find(|field| same_name(&field.name, key)) {
                Some(field) => keys.push(field.clone()),
                None => bail!(InvalidInput, "the table has no key column `{key}`"),
            }
        }
        let has_marks = header.order.is_some();
        let mut bit_of = |name: &str| if has_marks { header.bit_of(name) } else { 0 };
        let bits = columns.iter().map(|field| bit_of(&field.name)).collect();
        let mut effects = Vec::new();
        for shape in &changes.summary.shapes {
            let mut effect = Effect::new(shape, &columns, changes.rescue.as_deref());
            // A column that has only had nulls is not in the table yet, and may join it later.
            let values = shape.columns.iter().filter(|column| !column.is_unchanged);
            for name in values.map(|column| &column.name).chain(&changes.rescue) {
                set_bit(&mut effect.bits, bit_of(name));
            }
            effects.push(effect);
        }
        let bound = schema.field(START_AT).filter(|_| changelog.keep_history);
        let bound = bound.map(|field| field.data_type.clone());
        Ok(Self { changelog: changelog.clone(), config, keys, columns, bits, effects, bound })
    }

    pub fn is_key(&self, column: usize) -> bool {
        self.changelog.key_number(&self.columns[column].name).is_some()
    }

    pub fn has_partial_changes(&self) -> bool {
        self.effects.iter().any(|effect| !effect.is_whole)
    }

    /// The types of the ordering columns within a version's start or end.
    pub fn bound_parts(&self) -> Vec<&DataType> {
        match &self.bound {
            Some(DataType::Struct(parts)) => {
                parts.fields.iter().map(|own| &own.data_type).collect()
            }
            bound => bound.iter().collect(),
        }
    }
}

impl Effect {
    fn new(shape: &Shape, columns: &[Field], rescue: Option<&str>) -> Self {
        let says = |field: &Field| {
            let is_required =
                !field.nullable && field.default_expression().is_none() && !is_computed(field);
            match shape.columns.iter().find(|own| same_name(&own.name, &field.name)) {
                Some(mention) if mention.is_unchanged => Says::Unchanged,
                Some(_) => Says::Value,
                None if rescue.is_some_and(|name| same_name(name, &field.name)) => Says::Value,
                None if is_required => Says::TooLittle,
                None => Says::Nothing,
            }
        };
        let cells: Vec<_> = columns.iter().filter(|_| shape.kind.sets()).map(says).collect();
        Self {
            kind: shape.kind,
            is_whole: cells.iter().all(|says| *says == Says::Value),
            needs_row: cells.iter().any(|says| matches!(says, Says::Unchanged | Says::TooLittle)),
            cells,
            bits: Vec::new(),
        }
    }
}

/// The names of the columns that inserts and updates have, as first seen.
fn given_names(changes: &Changes) -> Vec<&str> {
    let shapes = changes.summary.shapes().filter(|shape| shape.kind.sets());
    let mut seen = hashbrown::HashSet::new();
    let names = shapes.flat_map(|shape| &shape.columns).map(|column| column.name.as_str());
    let mut names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    if !names.is_empty() {
        names.extend(changes.rescue.as_deref());
    }
    names
}

/// The schema that takes the changes. `table` has the columns so far, if there are any.
pub(crate) fn schema_for(
    changelog: &Changelog,
    table: Option<&Schema>,
    changes: &Changes,
) -> Result<Schema> {
    let mut given = given_names(changes);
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
    let bounds = [START_AT, END_AT].map(|name| schema.field(name).map(|own| own.data_type.clone()));
    let parts = changelog.order_by.len().max(1);
    let fits = |bound: &DataType| match bound {
        DataType::Struct(own) => own.fields.len() == parts,
        other => parts == 1 && !other.is_nested(),
    };
    match (changelog.keep_history, bounds) {
        (true, [None, None]) if !changes.order_types.is_empty() => {
            let bound = bound_type(&changelog.order_by, &changes.order_types);
            schema
                .fields
                .extend([START_AT, END_AT].map(|name| Field::new(name, bound.clone(), true)));
        }
        (true, [None, None]) => {}
        (true, [Some(start), Some(end)]) if start == end && fits(&start) => {}
        (true, _) => bail!(
            InvalidInput,
            "row history needs the columns `{START_AT}` and `{END_AT}` to have one type: that of \
             the ordering column, or a struct of several; give {} as before, or drop both columns",
            remedy!(order_by(..))
        ),
        (false, [Some(_), Some(_)])
            if !given.contains(&START_AT) && changelog.key_number(START_AT).is_none() =>
        {
            bail!(
                InvalidInput,
                "the table holds row history in `{START_AT}` and `{END_AT}`, which a plain change would \
             overwrite; pass {}",
                remedy!(keep_history(true))
            )
        }
        (false, _) => {}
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
