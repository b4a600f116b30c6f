//! What each shape of change says about the table's columns.

use std::sync::Arc;

use deltaic_protocol::{DataType, Field, Result, TableConfig, bail, same_name};

use crate::columns::{START_AT, is_computed};
use crate::header::StateHeader;
use crate::marks::set_bit;
use crate::read::{Changes, Kind, Shape};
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
        header: &mut StateHeader,
    ) -> Result<Self> {
        let schema = config.schema();
        let given = changes.given_names();
        let is_given = |field: &Field| given.iter().any(|name| same_name(name, &field.name));
        let holds_cells = |field: &&Field| {
            let is_key = changelog.key_number(&field.name).is_some();
            field.data_type != DataType::Void
                && !changelog.is_bookkeeping(&field.name)
                && (!is_computed(field) || is_key || is_given(field))
        };
        let columns: Vec<Field> = schema.fields.iter().filter(holds_cells).cloned().collect();
        let mut keys = Vec::new();
        for key in &changelog.keys {
            match columns.iter().find(|field| same_name(&field.name, key)) {
                Some(field) => keys.push(field.clone()),
                None if schema.fields.is_empty() => {}
                None => bail!(InvalidInput, "the table has no key column `{key}`"),
            }
        }
        let has_marks = header.order.is_some();
        if has_marks {
            header.note_key_types(&keys)?;
        }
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
        let start = if changelog.keep_history { schema.field(START_AT) } else { None };
        let bound = start.map(|field| field.data_type.clone());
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
        let cells = if shape.kind.sets() { columns.iter().map(says).collect() } else { Vec::new() };
        Self {
            kind: shape.kind,
            is_whole: cells.iter().all(|says| *says == Says::Value),
            needs_row: cells.iter().any(|says| matches!(says, Says::Unchanged | Says::TooLittle)),
            cells,
            bits: Vec::new(),
        }
    }
}
