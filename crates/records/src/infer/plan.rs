//! Decides, from the table and the evidence, which columns the batches have and how each is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use deltaic_protocol::{
    ColumnPath, DataType, Error, Field, Result, Schema, bail, err, remedy, same_name,
};

use super::batches::{self, Untyped};
use super::catch_all::{self, Rescue};
use super::scalar;
use super::shape::{Guide, Shape};
use super::walk::{Node, TypeWalk};
use super::{Evidence, is_computed, nullable};
use crate::Target;
use crate::folders::{Folder, Folders};
use crate::options::Settings;
use crate::split::{by_name, folded};
use crate::target::Purpose;

/// How an input becomes batches.
#[derive(Debug)]
pub(crate) struct Plan {
    pub schema: Schema,
    pub arrow: SchemaRef,
    pub table_schema: Schema,
    /// One for each column but the rescue column, which comes last.
    pub nodes: Vec<Node>,
    pub rescue: Option<Rescue>,
    /// The columns in which a null is a fault of its record.
    pub required: Vec<usize>,
    pub warnings: Vec<String>,
    /// Only the rest of the input can say how to read what has been seen.
    pub undecided: bool,
}

impl Plan {
    /// The plan for one of the columns alone.
    pub fn only(&self, index: usize) -> Self {
        let schema = Schema::new([self.schema.fields[index].clone()]);
        Self {
            arrow: schema.to_arrow(),
            table_schema: schema.clone(),
            schema,
            nodes: vec![self.nodes[index].clone()],
            rescue: None,
            required: Vec::new(),
            warnings: Vec::new(),
            undecided: false,
        }
    }

    fn with_rescue(mut self, rescue: &Rescue) -> Self {
        if self.table_schema.field(&rescue.field.name).is_none() {
            self.table_schema.fields.push(rescue.field.clone());
        }
        self.schema.fields.push(rescue.field.clone());
        Self { arrow: self.schema.to_arrow(), rescue: Some(rescue.clone()), ..self }
    }

    /// Whether the two make the same batches of the same input.
    pub fn same_as(&self, other: &Self) -> bool {
        fn same(one: &Node, other: &Node) -> bool {
            match (one, other) {
                (Node::Leaf(one), Node::Leaf(other)) => {
                    (one.mark, one.order) == (other.mark, other.order)
                }
                (Node::Struct(one), Node::Struct(other)) => all_same(one, other),
                (Node::Array(one), Node::Array(other)) => same(one, other),
                (Node::Map(one), Node::Map(other)) => all_same(&**one, &**other),
                _ => false,
            }
        }
        fn all_same(one: &[Node], other: &[Node]) -> bool {
            one.iter().zip(other).all(|(one, other)| same(one, other))
        }
        self.schema == other.schema
            && self.table_schema == other.table_schema
            && all_same(&self.nodes, &other.nodes)
    }
}

/// Makes plans for one target.
pub(crate) struct Planner {
    pub settings: Arc<Settings>,
    target: Target,
    /// The table's columns and the declared ones.
    settled: Schema,
    rescue: Option<Rescue>,
    /// Takes the place of all evidence when records land whole.
    whole_records: Option<Evidence>,
}

impl Planner {
    pub fn new(target: &Target, settings: Arc<Settings>) -> Result<Self> {
        let declared = settings.options.schema.as_ref();
        let mut settled = match (&target.table, declared) {
            (Some(table), Some(declared)) => with_declared(table, declared, target)?,
            (table, declared) => table.as_deref().or(declared).cloned().unwrap_or_default(),
        };
        let whole_records = catch_all::of_whole_records(target, &settings.options)?;
        let rescue = Rescue::new(target, &settled, &settings.options)?;
        if let Some(rescue) = &rescue {
            settled.fields.retain(|field| !same_name(&field.name, &rescue.field.name));
        }
        if target.purpose == Purpose::Source {
            settled.fields.iter_mut().for_each(|field| field.nullable = true);
        }
        Ok(Self { settings, target: target.clone(), settled, rescue, whole_records })
    }

    /// What is known before the input is seen.
    pub fn guide(&self) -> Guide<'_> {
        Guide {
            schema: &self.settled,
            rescues_others: self.fixed().is_some()
                && self.rescue.as_ref().is_some_and(|rescue| rescue.read.is_empty()),
        }
    }

    /// The table's columns, unless it may gain more.
    fn fixed(&self) -> Option<&Schema> {
        (self.target.table.is_some() && !self.target.evolve).then_some(&self.settled)
    }

    /// Refuses a file whose folders give it a column that can land nowhere.
    pub fn check_folders(&self, folders: &Folders, file: Option<&str>) -> Result<()> {
        let only_fills_table = self.target.purpose != Purpose::Source && self.rescue.is_none();
        for Folder { name, .. } in folders.iter() {
            let has_no_place =
                only_fills_table && self.fixed().is_some_and(|table| table.field(name).is_none());
            if has_no_place && self.settings.options.file_column.as_ref() == Some(name) {
                bail!(
                    InvalidInput,
                    "the table has no column `{name}` for the files' names; pass {} to add it",
                    remedy!(evolve(true))
                );
            }
            let obstacle = if self.whole_records.is_some() {
                concat!("for which ", remedy!(record_column(..)), " has no room. Pass")
            } else if has_no_place {
                concat!("which the table lacks. Pass ", remedy!(evolve(true)), " to add it, or")
            } else {
                continue;
            };
            bail!(
                InvalidInput,
                "{}: its folder gives it the column `{name}`, {obstacle} {} to leave it out",
                file.unwrap_or("the input"),
                remedy!(folder_columns(false))
            );
        }
        Ok(())
    }

    /// The plan for an input of which `evidence` has been seen; `whole` if that is all of it.
    pub fn plan(&self, evidence: &Evidence, whole: bool) -> Result<Plan> {
        // The rescue column alone makes no table.
        let is_blank = evidence.text.fields().is_empty() && evidence.arrow.is_empty();
        match &self.rescue {
            Some(rescue) if !is_blank || self.target.table.is_some() => {
                let narrowed = rescue.narrow(evidence, self.fixed())?;
                Ok(self.plan_columns(&narrowed, whole)?.with_rescue(rescue))
            }
            _ => self.plan_columns(self.whole_records.as_ref().unwrap_or(evidence), whole),
        }
    }

    fn plan_columns(&self, evidence: &Evidence, whole: bool) -> Result<Plan> {
        let Target { table, evolve, purpose, .. } = &self.target;
        let text = &evidence.text;
        // Whether the input may have top-level columns that are not settled.
        let open = *evolve || table.is_none() || *purpose == Purpose::Source;
        let untyped = if open && !*evolve { Untyped::String } else { Untyped::LeftOut };
        let (arrow, warnings) = batches::schema(evidence, &self.settled, untyped)?;
        let known = self.with_arrow(&arrow, open)?;
        let known = known.as_ref().unwrap_or(&self.settled);
        let all_facts = text.fields().iter().map(|(_, shape)| shape.facts);
        let of_numbers = all_facts.filter(|facts| facts & scalar::CLASSES == scalar::NUMBER);
        let mut walk = TypeWalk {
            options: &self.settings.options,
            evolve: *evolve,
            quiet: table.is_some() && !*evolve,
            input: of_numbers.fold(0, |all, facts| all | facts),
            warnings: if table.is_none() || *evolve { warnings } else { Vec::new() },
            undecided: false,
        };

        // A column that comes late needs no second pass if it was expected all along.
        let pad =
            *purpose == Purpose::Append && !whole && table.is_some() && !text.fields().is_empty();
        let in_arrow = by_name(arrow.fields.iter().map(|field| &*field.name));
        let wanted = |field: &Field| {
            in_arrow.contains_key(&*folded(&field.name)) || (pad && is_plain(field))
        };
        let (mut schema, nodes) = walk.row(text, known, open, &wanted, &ColumnPath::default())?;
        // A column of CSV that has no place fails the input. In JSON it fails only its records.
        for (name, shape) in text.fields() {
            let has_csv_values =
                shape.facts & scalar::DELIMITED != 0 && scalar::has_value(shape.facts);
            if !open && has_csv_values && known.field(name).is_none() {
                return Err(unknown_column(&ColumnPath::from(name.as_str())));
            }
        }

        let table_schema = match table {
            Some(table) if !*evolve => Schema::clone(table),
            Some(table) => table.merge(&schema).merge(&self.settled),
            None => self.new_table(&schema, text, &arrow, &mut walk.warnings),
        };
        let required =
            |field: &Field| *purpose == Purpose::Append && !field.nullable && !is_computed(field);
        let required = (0..nodes.len()).filter(|&index| required(&schema.fields[index])).collect();
        schema.fields.iter_mut().for_each(|field| field.nullable = true);
        let TypeWalk { warnings, undecided, .. } = walk;
        Ok(Plan {
            arrow: schema.to_arrow(),
            schema,
            table_schema,
            nodes,
            rescue: None,
            required,
            warnings,
            undecided,
        })
    }

    /// The settled columns and what Arrow batches add to them, if there are any.
    fn with_arrow(&self, arrow: &Schema, open: bool) -> Result<Option<Schema>> {
        if arrow.fields.is_empty() {
            return Ok(None);
        }
        let is_settled = by_name(self.settled.fields.iter().map(|field| &*field.name));
        let is_settled = |name: &str| is_settled.contains_key(&*folded(name));
        if !self.target.evolve {
            let mut added = self.settled.new_columns(arrow).into_iter();
            if let Some(path) = added.find(|path| !open || is_settled(&path.parts()[0])) {
                return Err(unknown_column(&path));
            }
        }
        if self.target.table.is_some() {
            return Ok(Some(self.settled.merge(arrow)));
        }
        // A new table keeps Arrow's NOT NULL.
        let (declared, rest) =
            arrow.fields.iter().cloned().partition::<Vec<_>, _>(|field| is_settled(&field.name));
        let settled = self.settled.merge(&Schema::new(declared));
        Ok(Some(Schema::new(settled.fields.into_iter().chain(rest))))
    }

    /// A new table has the input's order of columns, unless all of them were declared.
    fn new_table(
        &self,
        present: &Schema,
        text: &Shape,
        arrow: &Schema,
        warnings: &mut Vec<String>,
    ) -> Schema {
        let absent = |field: &&Field| present.field(&field.name).is_none();
        let absent: Vec<Field> = self.settled.fields.iter().filter(absent).cloned().collect();
        for field in absent.iter().filter(|field| is_plain(field) && !present.fields.is_empty()) {
            warnings.push(format!(
                "the declared column `{}` is not in the input, so it is null",
                field.name
            ));
        }
        let mut fields: Vec<Field> = present.fields.iter().cloned().chain(absent).collect();
        if fields.len() > self.settled.fields.len() {
            let in_text = text.fields().iter().map(|(name, _)| name.as_str());
            let order = by_name(arrow.fields.iter().map(|field| &*field.name).chain(in_text));
            fields.sort_by_key(|field| {
                order.get(&*folded(&field.name)).copied().unwrap_or(usize::MAX)
            });
        } else {
            fields.sort_by_key(|field| self.settled.index_of(&field.name));
        }
        Schema { fields }
    }
}

/// The table's columns, and the declared ones that may join them.
fn with_declared(table: &Schema, declared: &Schema, target: &Target) -> Result<Schema> {
    let mut settled = table.clone();
    for field in &declared.fields {
        let bare = |field: &Field| field.data_type.to_nullable().to_string().to_lowercase();
        match table.field(&field.name) {
            Some(own) if own.data_type == DataType::Void => {}
            Some(own) if bare(own) != bare(field) => bail!(
                InvalidInput,
                "the column `{}` is declared as {}, but the table has it as {}, and an established \
                 type stays: leave it out of {}",
                field.name,
                field.data_type,
                own.data_type,
                remedy!(schema(..))
            ),
            None if target.purpose == Purpose::Source => settled.fields.push(field.clone()),
            _ => {}
        }
    }
    Ok(if target.evolve { settled.merge(&nullable(declared)) } else { settled })
}

/// Whether leaving the column out is the same as filling it with nulls.
fn is_plain(field: &Field) -> bool {
    field.nullable && !is_computed(field) && field.default_expression().is_none()
}

pub(crate) const UNKNOWN_COLUMN: &str = concat!(
    "is not in the table: pass ",
    remedy!(evolve(true)),
    " to add new columns, or keep their values with ",
    remedy!(rescue(..))
);

fn unknown_column(path: &ColumnPath) -> Error {
    err!(InvalidInput, "the column `{}` {UNKNOWN_COLUMN}", path.parts().join("."))
}
