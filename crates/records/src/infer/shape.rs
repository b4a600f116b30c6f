//! The evidence about a column of text, and about everything nested in it.

use std::sync::Arc;

use deltaic_protocol::{DataType, MAX_SCHEMA_DEPTH, Result, ResultExt, Schema, bail, remedy};
use hashbrown::HashMap;

use super::scalar::{self, Facts};
use crate::limits::MAX_COLUMNS;
use crate::location::Location;
use crate::options::Settings;
use crate::read::{Framing, TextBlock, TextOrigin};
use crate::split::{Cell, Kind, RawColumn, Records, by_name, folded, json};
use crate::value::digits::Digits;

/// How much of a value is kept as an example.
const KEPT_CHARS: usize = 100;

/// A block that has been decoded.
#[derive(Clone, Copy)]
pub(crate) struct BlockText<'a> {
    pub block: &'a TextBlock,
    pub text: &'a str,
    pub settings: &'a Settings,
}

/// What is known of the columns before the input is seen.
#[derive(Clone, Copy)]
pub(crate) struct Guide<'a> {
    /// Those whose types are settled.
    pub schema: &'a Schema,
    /// All others are rescued as they are, so they need no type.
    pub rescues_others: bool,
}

impl Guide<'_> {
    /// Refuses a header that may be none, unless its names are known to be columns.
    pub fn check_header(self, origin: &TextOrigin) -> Result<()> {
        let Framing::Delimited(dialect) = &origin.framing else { return Ok(()) };
        let name = origin.name.as_deref().unwrap_or("the input");
        let is_known = |name| self.schema.field(name).is_some();
        if let Some(doubt) = &dialect.doubt
            && !dialect.given_names().all(is_known)
        {
            return Err(doubt.clone().context(name));
        }
        if self.rescues_others && !dialect.given_names().any(is_known) {
            bail!(
                InvalidData,
                "{name}: the header has none of the table's columns, so nothing could land but in \
                 the rescue column. If there is no header, name the columns with {}",
                remedy!(header(..))
            );
        }
        Ok(())
    }
}

/// What goes along with the values of a block, as they are looked at one level after another.
#[derive(Clone, Copy)]
struct Survey<'a> {
    input: BlockText<'a>,
    /// As in [`Guide`].
    rescues_others: bool,
    depth: usize,
}

/// What has been seen of one column.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shape {
    pub(super) facts: Facts,
    /// Enough for all of its numbers.
    pub(super) digits: Digits,
    /// How many values were plain text, and how many were of some type.
    pub(super) texts: u64,
    pub(super) typed: u64,
    /// The first value that was plain text, and where it was.
    pub(super) first_text: Option<Arc<(String, Location)>>,
    /// The fields of its objects, as first seen and first spelled.
    fields: Vec<(String, Shape)>,
    by_name: HashMap<String, usize>,
    /// The elements of its arrays, or the values of its maps.
    pub(super) items: Option<Box<Shape>>,
}

impl Shape {
    pub fn fields(&self) -> &[(String, Shape)] {
        &self.fields
    }

    pub(super) fn field(&self, name: &str) -> Option<&Shape> {
        self.by_name.get(&*folded(name)).map(|&index| &self.fields[index].1)
    }

    /// The shape with only the fields whose names pass.
    pub(super) fn only(&self, passes: impl Fn(&str) -> bool) -> Result<Self> {
        let mut kept = Self::default();
        for (name, shape) in self.fields.iter().filter(|(name, _)| passes(name)) {
            kept.add_field(name, shape.clone())?;
        }
        Ok(kept)
    }

    /// The shape of a block's records.
    pub fn of_records(
        input: BlockText<'_>,
        records: &Records<'_>,
        guide: Guide<'_>,
    ) -> Result<Self> {
        let framing = &input.block.origin.framing;
        let delimiter = match framing {
            Framing::Delimited(dialect) => match dialect.syntax.delimiter {
                b',' => scalar::DELIMITED | scalar::BY_COMMAS,
                b';' => scalar::DELIMITED | scalar::BY_SEMICOLONS,
                _ => scalar::DELIMITED,
            },
            _ => 0,
        };
        let mut shape = Self::default();
        let mut columns = &records.columns[..];
        if let (Framing::Text, [line, folders @ ..]) = (framing, columns) {
            shape.add_field(&line.name, Self { facts: scalar::TEXT, ..Self::default() })?;
            columns = folders;
        }
        let survey = Survey { input, rescues_others: guide.rescues_others, depth: 0 };
        shape.see_fields(survey, columns, Some(guide.schema))?;
        shape.fields.iter_mut().for_each(|(_, column)| column.facts |= delimiter);
        Ok(shape)
    }

    fn see_fields(
        &mut self,
        survey: Survey<'_>,
        columns: &[RawColumn<'_>],
        known: Option<&Schema>,
    ) -> Result<()> {
        let known = known.map_or(&[][..], |known| &known.fields);
        let positions = by_name(known.iter().map(|field| &*field.name));
        for column in columns {
            let data_type = positions.get(&*folded(&column.name)).map(|&at| &known[at].data_type);
            if data_type.is_none() && survey.rescues_others {
                continue;
            }
            let shape = Self::of_cells(survey, &column.cells, data_type);
            self.add_field(&column.name, shape.context(|| format!("column `{}`", column.name))?)?;
        }
        Ok(())
    }

    fn of_cells(survey: Survey<'_>, cells: &[Cell], known: Option<&DataType>) -> Result<Self> {
        let BlockText { block, text, settings } = survey.input;
        let mut shape = Self::default();
        let known = known.filter(|known| **known != DataType::Void);
        // These are read in one way, whatever their values are.
        if let Some(DataType::String | DataType::Binary | DataType::Variant | DataType::Boolean) =
            known
        {
            return Ok(shape);
        }
        for cell in cells.iter().filter(|cell| !cell.is_null()) {
            let facts = scalar::facts(*cell, text, &settings.options);
            shape.facts |= facts;
            shape.typed += u64::from(facts & scalar::CLASSES & !scalar::TEXT != 0);
            if facts & scalar::NUMBER != 0 && known.is_none() {
                let digits = scalar::digits(*cell, text, facts, &settings.options);
                shape.digits = shape.digits.max(digits);
            }
            if facts & scalar::TEXT != 0 {
                shape.texts += 1;
                if shape.first_text.is_none() && known.is_none() {
                    let at = block.locate(text, cell.range().start);
                    shape.first_text =
                        Some((cell.text(text).chars().take(KEPT_CHARS).collect(), at).into());
                }
            }
        }
        if shape.facts & (scalar::OBJECT | scalar::ARRAY) != 0 && survey.depth >= MAX_SCHEMA_DEPTH {
            bail!(
                LimitExceeded,
                "values nest over {MAX_SCHEMA_DEPTH} levels deep: declare the column as VARIANT or \
                 STRING with {}",
                remedy!(schema(..))
            );
        }
        let inner = Survey { depth: survey.depth + 1, ..survey };
        let items = |kind, known| {
            let items = json::items(text, cells, kind);
            Self::of_cells(inner, &items.values, known).map(|shape| Some(Box::new(shape)))
        };
        let fields = || json::objects(text, cells).map(|objects| objects.columns);
        let has = |facts| shape.facts & facts != 0;
        match known {
            Some(DataType::Map { value, .. }) => shape.items = items(Kind::Object, Some(value))?,
            Some(DataType::Array { element, .. }) => {
                shape.items = items(Kind::Array, Some(element))?
            }
            Some(DataType::Struct(known)) => shape.see_fields(inner, &fields()?, Some(known))?,
            None if has(scalar::ARRAY) => shape.items = items(Kind::Array, None)?,
            None if has(scalar::OBJECT) => shape.see_fields(inner, &fields()?, None)?,
            _ => {}
        }
        Ok(shape)
    }

    fn add_field(&mut self, name: &str, shape: Self) -> Result<()> {
        let index = *self.by_name.entry_ref(&*folded(name)).or_insert(self.fields.len());
        match self.fields.get_mut(index) {
            Some((_, own)) => return own.add(shape).context(|| format!("column `{name}`")),
            None if index >= MAX_COLUMNS => {
                bail!(LimitExceeded, "{}", json::too_many_keys(index + 1))
            }
            None => self.fields.push((name.to_owned(), shape)),
        }
        Ok(())
    }

    /// Adds the evidence of a later block.
    pub fn add(&mut self, later: Self) -> Result<()> {
        if self.facts == 0 && self.fields.is_empty() && self.items.is_none() {
            *self = later;
            return Ok(());
        }
        self.facts |= later.facts;
        self.digits = self.digits.max(later.digits);
        self.texts += later.texts;
        self.typed += later.typed;
        self.first_text = self.first_text.take().or(later.first_text);
        if let Some(items) = later.items {
            self.items.get_or_insert_default().add(*items)?;
        }
        later.fields.into_iter().try_for_each(|(name, shape)| self.add_field(&name, shape))
    }
}
