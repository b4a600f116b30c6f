//! Gives each column, at any depth, its type and the way its values are read.

use arrow::datatypes::TimeUnit;
use deltaic_protocol::{ColumnPath, DataType, Field, Result, Schema, remedy};

use super::scalar::{self, Facts};
use super::shape::Shape;
use crate::rejects::excerpt;
use crate::split::{by_name, folded};
use crate::{DateOrder, DecimalMark, Options};

pub(super) const NO_VALUE: &str = concat!(
    "has no value to tell its type, so it becomes a string. Declare it with ",
    remedy!(schema(..)),
    ", or let it wait with ",
    remedy!(evolve(true))
);

/// How the values of one type are read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Leaf(Leaf),
    Struct(Vec<Node>),
    /// The elements of an array.
    Array(Box<Node>),
    /// The keys and the values of a map.
    Map(Box<[Node; 2]>),
}

/// How scalars are read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Leaf {
    pub data_type: DataType,
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    /// What an integer counts, if it may stand for a time.
    pub unit: Option<TimeUnit>,
    pub basis: Basis,
}

/// What a type rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    /// The table or the caller.
    Settled,
    /// The values so far.
    Values,
    /// It was chosen for want of values, so any value may change it.
    Nothing,
}

/// A walk over the evidence and the settled types together.
pub(super) struct TypeWalk<'a> {
    pub options: &'a Options,
    pub evolve: bool,
    /// No new column will be stored, so its type is not worth a warning.
    pub quiet: bool,
    /// The facts of all the input's columns of numbers.
    pub input: Facts,
    pub warnings: Vec<String>,
    pub undecided: bool,
}

impl TypeWalk<'_> {
    /// The known fields that were seen or are `wanted` anyway, then, if `open`, the new ones.
    pub fn row(
        &mut self,
        shape: &Shape,
        known: &Schema,
        open: bool,
        wanted: &dyn Fn(&Field) -> bool,
        path: &ColumnPath,
    ) -> Result<(Schema, Vec<Node>)> {
        let mut fields = Vec::new();
        let mut nodes = Vec::new();
        let mut matched = 0;
        let unseen = Shape::default();
        for field in &known.fields {
            let seen = shape.field(&field.name);
            matched += usize::from(seen.is_some());
            if seen.is_some() || wanted(field) {
                let seen = seen.unwrap_or(&unseen);
                let (data_type, node) =
                    self.known(seen, &field.data_type, &path.child(&field.name))?;
                let (name, metadata) = (field.name.clone(), field.metadata.clone());
                fields.push(Field { name, data_type, metadata, ..*field });
                nodes.push(node);
            }
        }
        if open && matched < shape.fields().len() {
            let is_known = by_name(known.fields.iter().map(|field| &*field.name));
            for (name, seen) in shape.fields() {
                if !is_known.contains_key(&*folded(name))
                    && let Some((data_type, node)) = self.new_type(seen, &path.child(name))?
                {
                    fields.push(Field::new(name, data_type, true));
                    nodes.push(node);
                }
            }
        }
        Ok((Schema { fields }, nodes))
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
                let data_type = DataType::Map {
                    key: key.into(),
                    value: value.into(),
                    value_contains_null: *value_contains_null,
                };
                (data_type, Node::Map([key_node, value_node].into()))
            }
            DataType::Void => self.leaf(shape.facts, DataType::Void, Basis::Nothing, path),
            _ => self.leaf(shape.facts, known.clone(), Basis::Settled, path),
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
            0 if facts & scalar::NAN != 0 => return Ok(Some(self.new_scalar(shape, path))),
            0 if scalar::has_value(facts) => {
                return Ok(Some(self.leaf(facts, DataType::String, Basis::Nothing, path)));
            }
            0 => {}
            _ => return Ok(Some(self.new_scalar(shape, path))),
        }
        if self.evolve {
            return Ok(None);
        }
        self.warn(path, NO_VALUE);
        Ok(Some(self.leaf(facts, DataType::String, Basis::Nothing, path)))
    }

    fn new_scalar(&mut self, shape: &Shape, path: &ColumnPath) -> (DataType, Node) {
        let mark = scalar::decimal_mark(shape.facts, self.input, self.options);
        let data_type = scalar::data_type(shape.facts, shape.digits, mark, self.options);
        if let Some(surprise) = surprise(shape, &data_type) {
            self.warn(path, &surprise);
        }
        self.undecided |= shape.facts & scalar::TEXT == 0
            && data_type.is_err()
            && scalar::undecided(shape.facts, mark, Some(DateOrder::DayFirst));
        self.leaf(shape.facts, data_type.unwrap_or(DataType::String), Basis::Values, path)
    }

    fn leaf(
        &mut self,
        facts: Facts,
        data_type: DataType,
        basis: Basis,
        path: &ColumnPath,
    ) -> (DataType, Node) {
        use DataType::*;
        let mut mark = Some(DecimalMark::Point);
        let mut order = Some(DateOrder::DayFirst);
        match data_type {
            Byte | Short | Integer | Long | Float | Double | Decimal { .. } => {
                mark = scalar::decimal_mark(facts, self.input, self.options);
            }
            Date | Timestamp | TimestampNtz => order = scalar::date_order(facts, self.options),
            _ => {}
        }
        self.undecided |= data_type != String && scalar::undecided(facts, mark, order);
        let unit = path.parts().first().and_then(|column| self.options.epoch_unit_of(column));
        (data_type.clone(), Node::Leaf(Leaf { data_type, mark, order, unit, basis }))
    }

    fn warn(&mut self, path: &ColumnPath, what: &str) {
        if !self.quiet {
            self.warnings.push(format!("the column `{}` {what}", path.parts().join(".")));
        }
    }
}

/// What a user might not expect of the type that a new column gets, to follow the column's name.
fn surprise(shape: &Shape, data_type: &Result<DataType, &str>) -> Option<String> {
    match data_type {
        Ok(data_type) if shape.facts & scalar::NULL_WORD != 0 => Some(format!(
            "is {data_type}, so words such as NA and NULL in it are null; {} says which mean null",
            remedy!(null(..))
        )),
        Ok(data_type @ DataType::Decimal { scale: 1.., .. }) => {
            Some(format!("is {data_type}, since a double would round some of its values"))
        }
        Ok(_) => None,
        Err("") => {
            let (text, at) = shape.first_text.as_deref()?;
            let doubt = scalar::doubt(text, shape.texts <= shape.typed)?;
            Some(format!("becomes a string because of {} at {at}, {doubt}", excerpt(text)))
        }
        Err(reason) => Some(format!("becomes a string: {reason}")),
    }
}
