//! The columns that take whatever comes: the one for whole records, and the one for rescued values.

use std::sync::Arc;

use deltaic_protocol::{DataType, Field, Result, Schema, bail, remedy, same_name};

use super::{Evidence, is_computed};
use crate::target::Purpose;
use crate::{Options, Target};

/// The rescue column, and what may not go there.
#[derive(Clone, Debug)]
pub(crate) struct Rescue {
    pub field: Field,
    /// The columns that cannot be null in a value's place.
    pub required: Vec<String>,
    /// The columns by which a statement decides, so that nothing within them may be missing either.
    pub read: Vec<String>,
}

impl Rescue {
    /// `None` if the options name no such column. `settled` has the table's and the declared ones.
    pub(super) fn new(
        target: &Target,
        settled: &Schema,
        options: &Options,
    ) -> Result<Option<Self>> {
        let Some(name) = &options.rescue else { return Ok(None) };
        let field = json_field(name, target, options)?;
        if !field.nullable || field.generation_expression().is_some() {
            bail!(InvalidInput, "the rescue column `{name}` cannot be NOT NULL or generated");
        }
        if target.purpose == Purpose::Source {
            if target.read.is_none() {
                bail!(
                    InvalidInput,
                    "this operation rescues no values: leave out {}",
                    remedy!(rescue(..))
                );
            }
            if !target.evolve && target.table.iter().any(|table| table.field(name).is_none()) {
                bail!(
                    InvalidInput,
                    "the rescue column `{name}` is not in the table: pass {} to add it",
                    remedy!(evolve(true))
                );
            }
        }
        let is_required = |field: &&Field| !field.nullable || is_computed(field);
        let required = settled.fields.iter().filter(is_required).map(|field| field.name.clone());
        let read = target.read.clone().unwrap_or_default();
        Ok(Some(Self { field, required: required.collect(), read }))
    }

    /// The evidence without what is going to be rescued. `fixed` has the table's columns, unless it
    /// may gain more.
    pub(super) fn narrow(&self, evidence: &Evidence, fixed: Option<&Schema>) -> Result<Evidence> {
        let has_place = |name: &str| {
            let is_read = self.read.iter().any(|read| same_name(read, name));
            !same_name(name, &self.field.name)
                && (is_read || fixed.is_none_or(|fixed| fixed.field(name).is_some()))
        };
        let mut narrowed = Evidence { text: evidence.text.only(has_place)?, arrow: Vec::new() };
        for schema in &evidence.arrow {
            let placed = schema.fields().iter().filter(|field| has_place(field.name()));
            let typed =
                placed.map(|field| match fixed.and_then(|fixed| fixed.field(field.name())) {
                    Some(own) => Arc::new(own.to_arrow()),
                    None => field.clone(),
                });
            narrowed.add_schema(Arc::new(arrow::datatypes::Schema::new(typed.collect::<Vec<_>>())));
        }
        Ok(narrowed)
    }
}

/// If each record goes whole into one column: evidence of just that column.
pub(super) fn of_whole_records(target: &Target, options: &Options) -> Result<Option<Evidence>> {
    let Some(name) = &options.record_column else { return Ok(None) };
    let field = Field::new(name, json_field(name, target, options)?.data_type, true);
    Ok(Some(Evidence { arrow: vec![Schema::new([field]).to_arrow()], ..Evidence::default() }))
}

/// The column of this name that holds JSON: the table's, a declared one, or a new one of strings.
fn json_field(name: &str, target: &Target, options: &Options) -> Result<Field> {
    let mut schemas = target.table.as_deref().into_iter().chain(&options.schema);
    let field = schemas.find_map(|schema| schema.field(name).cloned());
    let field = field.unwrap_or_else(|| Field::new(name, DataType::String, true));
    if !matches!(field.data_type, DataType::String | DataType::Variant) {
        bail!(
            InvalidInput,
            "the column `{name}` is a {}, but must be a string or a variant to hold any JSON: \
             name another",
            field.data_type
        );
    }
    Ok(field)
}
