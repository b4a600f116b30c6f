//! Decides, from the table and the evidence, which columns the batches have and how each is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use deltaic_protocol::{ColumnPath, DataType, Error, Field, Result, Schema, bail, err, same_name};

use super::scalar::{self, Facts};
use super::shape::Shape;
use super::{Evidence, nullable};
use crate::options::Settings;
use crate::split::{by_name, folded};
use crate::target::Purpose;
use crate::{DateOrder, DecimalMark, Options, Target};

/// The fields of Debezium's envelope that hold a row, and the one that may wrap them.
const IMAGES: [&str; 2] = ["before", "after"];
const PAYLOAD: &str = "payload";

/// How the values of one type are read.
#[derive(Debug, PartialEq)]
pub(crate) enum Node {
    Leaf(Leaf),
    Struct(Vec<Node>),
    /// The elements of an array.
    Array(Box<Node>),
    /// The keys and the values of a map.
    Map(Box<[Node; 2]>),
}

/// How scalars are read.
#[derive(Debug, PartialEq)]
pub(crate) struct Leaf {
    pub data_type: DataType,
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    /// The type was chosen for want of values, so any value may change it.
    pub provisional: bool,
}

/// How an input becomes batches.
#[derive(Debug)]
pub(crate) struct Plan {
    pub schema: Schema,
    pub arrow: SchemaRef,
    pub table_schema: Schema,
    /// One for each column.
    pub nodes: Vec<Node>,
    /// The columns in which a null is a fault of its record.
    pub required: Vec<usize>,
    pub warnings: Vec<String>,
    /// Only the rest of the input can say how to read what has been seen.
    pub undecided: bool,
}

impl Plan {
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
    /// The same, with the fields of an envelope.
    enveloped: Option<Schema>,
}

impl Planner {
    pub fn new(target: &Target, settings: Arc<Settings>) -> Result<Self> {
        let declared = settings.options.schema.as_ref();
        let mut settled = match (&target.table, declared) {
            (Some(table), Some(declared)) => with_declared(table, declared, target)?,
            (table, declared) => table.as_deref().or(declared).cloned().unwrap_or_default(),
        };
        let changes = matches!(target.purpose, Purpose::Source | Purpose::Envelope);
        if changes {
            settled.fields.iter_mut().for_each(|field| field.nullable = true);
        }
        let enveloped =
            (target.purpose == Purpose::Envelope && target.table.is_some()).then(|| {
                let wrap = |name, schema| Field::new(name, DataType::Struct(schema), true);
                let images = Schema::new(IMAGES.map(|name| wrap(name, settled.clone())));
                let payload = wrap(PAYLOAD, images.clone());
                let added = images.fields.into_iter().chain([payload]);
                let added = added.filter(|field| settled.field(&field.name).is_none());
                Schema::new(settled.fields.iter().cloned().chain(added))
            });
        Ok(Self { settings, target: target.clone(), settled, enveloped })
    }

    /// The columns whose types are settled before the input is seen.
    pub fn guide(&self) -> &Schema {
        self.enveloped.as_ref().unwrap_or(&self.settled)
    }

    /// The plan for an input of which `evidence` has been seen; `whole` if that is all of it.
    pub fn plan(&self, evidence: &Evidence, whole: bool) -> Result<Plan> {
        let Target { table, evolve, purpose } = &self.target;
        let (text, arrow) = (&evidence.text, evidence.arrow_schema()?);
        let open =
            *evolve || table.is_none() || matches!(purpose, Purpose::Source | Purpose::Envelope);
        let known = self.with_arrow(&arrow, open)?;
        let known = known.as_ref().unwrap_or(&self.settled);
        let numbers = text
            .fields()
            .iter()
            .filter(|(_, shape)| shape.facts & scalar::CLASSES == scalar::NUMBER);
        let mut walk = Walk {
            options: &self.settings.options,
            evolve: *evolve,
            quiet: table.is_some() && !*evolve,
            input: numbers.fold(0, |facts, (_, shape)| facts | shape.facts),
            image: self.enveloped.as_ref().map(|_| &self.settled),
            warnings: Vec::new(),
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
        let unknown =
            text.fields().iter().filter(|(_, shape)| shape.facts & scalar::DELIMITED != 0);
        let mut unknown = unknown.filter(|(_, shape)| !open && scalar::has_value(shape.facts));
        if let Some((name, _)) = unknown.find(|(name, _)| known.field(name).is_none()) {
            return Err(unknown_column(&ColumnPath::from(name.as_str())));
        }

        let table_schema = match table {
            Some(table) if !*evolve || *purpose == Purpose::Envelope => Schema::clone(table),
            Some(table) => table.merge(&schema).merge(&self.settled),
            None => self.new_table(&schema, text, &arrow, &mut walk.warnings),
        };
        let required =
            |field: &Field| *purpose == Purpose::Append && !field.nullable && !is_computed(field);
        let required = (0..nodes.len()).filter(|&index| required(&schema.fields[index])).collect();
        schema.fields.iter_mut().for_each(|field| field.nullable = true);
        let Walk { warnings, undecided, .. } = walk;
        Ok(Plan {
            arrow: schema.to_arrow(),
            schema,
            table_schema,
            nodes,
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
        Ok(Some(Schema::new(
            self.settled.merge(&Schema::new(declared)).fields.into_iter().chain(rest),
        )))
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
                 type stays: leave it out of --schema",
                field.name,
                field.data_type,
                own.data_type
            ),
            None if matches!(target.purpose, Purpose::Source | Purpose::Envelope) => {
                settled.fields.push(field.clone());
            }
            _ => {}
        }
    }
    Ok(if target.evolve { settled.merge(&nullable(declared)) } else { settled })
}

fn is_computed(field: &Field) -> bool {
    field.generation_expression().is_some() || field.identity().is_some()
}

/// Whether leaving the column out is the same as filling it with nulls.
fn is_plain(field: &Field) -> bool {
    field.nullable && !is_computed(field) && field.default_expression().is_none()
}

pub(crate) const UNKNOWN_COLUMN: &str = "is not in the table: pass --evolve to add new columns";

fn unknown_column(path: &ColumnPath) -> Error {
    err!(InvalidInput, "the column `{}` {UNKNOWN_COLUMN}", path.parts().join("."))
}

/// A walk over the evidence and the settled types together.
struct Walk<'a> {
    options: &'a Options,
    evolve: bool,
    /// No new column will be stored, so its type is not worth a warning.
    quiet: bool,
    /// The facts of all the input's columns of numbers.
    input: Facts,
    /// The columns of the rows in an envelope.
    image: Option<&'a Schema>,
    warnings: Vec<String>,
    undecided: bool,
}

impl Walk<'_> {
    /// The known fields that were seen or are `wanted` anyway, then, if `open`, the new ones.
    fn row(
        &mut self,
        shape: &Shape,
        known: &Schema,
        open: bool,
        wanted: &dyn Fn(&Field) -> bool,
        path: &ColumnPath,
    ) -> Result<(Schema, Vec<Node>)> {
        let (mut fields, mut nodes, mut matched) = (Vec::new(), Vec::new(), 0);
        let unseen = Shape::default();
        for field in &known.fields {
            let seen = shape.field(&field.name);
            matched += usize::from(seen.is_some());
            if seen.is_some() || wanted(field) {
                let (data_type, node) = self.known(
                    seen.unwrap_or(&unseen),
                    &field.data_type,
                    &path.child(&field.name),
                )?;
                fields.push(Field {
                    data_type,
                    name: field.name.clone(),
                    metadata: field.metadata.clone(),
                    ..*field
                });
                nodes.push(node);
            }
        }
        if open && matched < shape.fields().len() {
            let is_known = by_name(known.fields.iter().map(|field| &*field.name));
            for (name, seen) in
                shape.fields().iter().filter(|(name, _)| !is_known.contains_key(&*folded(name)))
            {
                if let Some((data_type, node)) = self.new_field(name, seen, path)? {
                    fields.push(Field::new(name, data_type, true));
                    nodes.push(node);
                }
            }
        }
        Ok((Schema { fields }, nodes))
    }

    fn new_field(
        &mut self,
        name: &str,
        shape: &Shape,
        parent: &ColumnPath,
    ) -> Result<Option<(DataType, Node)>> {
        let path = parent.child(name);
        let in_envelope = match parent.parts() {
            [] => true,
            [only] => same_name(only, PAYLOAD),
            _ => false,
        };
        match self.image {
            Some(image) if in_envelope && IMAGES.iter().any(|known| same_name(known, name)) => {
                let (schema, nodes) = self.row(shape, image, self.evolve, &|_| false, &path)?;
                Ok((!nodes.is_empty()).then(|| (DataType::Struct(schema), Node::Struct(nodes))))
            }
            _ => self.new_type(shape, &path),
        }
    }

    fn known(
        &mut self,
        shape: &Shape,
        known: &DataType,
        path: &ColumnPath,
    ) -> Result<(DataType, Node)> {
        let unseen = Shape::default();
        let items = shape.items.as_deref().unwrap_or(&unseen);
        Ok(match known {
            DataType::Void
                if self.evolve
                    && let Some(found) = self.new_type(shape, path)? =>
            {
                found
            }
            DataType::Struct(known) => {
                let (schema, nodes) = self.row(shape, known, self.evolve, &|_| true, path)?;
                (DataType::Struct(schema), Node::Struct(nodes))
            }
            DataType::Array { element, contains_null } => {
                let (element, node) = self.known(items, element, path)?;
                let data_type =
                    DataType::Array { element: element.into(), contains_null: *contains_null };
                (data_type, Node::Array(node.into()))
            }
            DataType::Map { key, value, value_contains_null } => {
                let (key, key_node) = self.known(&unseen, key, path)?;
                let (value, value_node) = self.known(items, value, path)?;
                let (key, value, value_contains_null) =
                    (key.into(), value.into(), *value_contains_null);
                (
                    DataType::Map { key, value, value_contains_null },
                    Node::Map([key_node, value_node].into()),
                )
            }
            _ => self.leaf(shape.facts, known.clone(), *known == DataType::Void),
        })
    }

    /// The type of a new column, or `None` if it waits for a value.
    fn new_type(&mut self, shape: &Shape, path: &ColumnPath) -> Result<Option<(DataType, Node)>> {
        let facts = shape.facts;
        match facts & scalar::CLASSES {
            scalar::OBJECT => {
                let (schema, nodes) = self.row(shape, &Schema::default(), true, &|_| true, path)?;
                if !nodes.is_empty() {
                    return Ok(Some((DataType::Struct(schema), Node::Struct(nodes))));
                }
            }
            scalar::ARRAY => {
                let element =
                    self.new_type(shape.items.as_deref().unwrap_or(&Shape::default()), path)?;
                return Ok(element
                    .map(|(element, node)| (DataType::array(element), Node::Array(node.into()))));
            }
            0 if scalar::has_value(facts) => {
                return Ok(Some(self.leaf(facts, DataType::String, true)));
            }
            0 => {}
            _ => return Ok(Some(self.new_scalar(shape, path))),
        }
        if self.evolve {
            return Ok(None);
        }
        self.warn(path, "has no value to tell its type, so it becomes a string. Declare it with --schema, or let it wait with --evolve");
        Ok(Some(self.leaf(facts, DataType::String, true)))
    }

    fn new_scalar(&mut self, shape: &Shape, path: &ColumnPath) -> (DataType, Node) {
        let mark = scalar::decimal_mark(shape.facts, self.input, self.options);
        let data_type = scalar::data_type(shape.facts, mark, self.options);
        match (&data_type, &shape.first_text) {
            (Ok(data_type), _) if shape.facts & scalar::NULL_WORD != 0 => self.warn(
                path,
                &format!("is {data_type}, so words such as NA and NULL in it are null; --null says which mean null"),
            ),
            (Err(""), Some(first)) if shape.texts <= shape.typed => self.warn(
                path,
                &format!("becomes a string because of {first}, though most of its values are not text. To refuse such values, declare its type with --schema"),
            ),
            (Ok(_) | Err(""), _) => {}
            (Err(reason), _) => self.warn(path, &format!("becomes a string: {reason}")),
        }
        self.undecided |= shape.facts & scalar::TEXT == 0
            && data_type.is_err()
            && scalar::undecided(shape.facts, mark, Some(DateOrder::DayFirst));
        self.leaf(shape.facts, data_type.unwrap_or(DataType::String), false)
    }

    fn leaf(&mut self, facts: Facts, data_type: DataType, provisional: bool) -> (DataType, Node) {
        use DataType::*;
        let (mut mark, mut order) = (Some(DecimalMark::Point), Some(DateOrder::DayFirst));
        match data_type {
            Byte | Short | Integer | Long | Float | Double | Decimal { .. } => {
                mark = scalar::decimal_mark(facts, self.input, self.options);
            }
            Date | Timestamp | TimestampNtz => order = scalar::date_order(facts, self.options),
            _ => {}
        }
        self.undecided |= data_type != String && scalar::undecided(facts, mark, order);
        (data_type.clone(), Node::Leaf(Leaf { data_type, mark, order, provisional }))
    }

    fn warn(&mut self, path: &ColumnPath, what: &str) {
        if !self.quiet {
            self.warnings.push(format!("the column `{}` {what}", path.parts().join(".")));
        }
    }
}
