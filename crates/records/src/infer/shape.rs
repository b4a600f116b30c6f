//! The evidence about a column of text, and about everything nested in it.

use std::sync::Arc;

use deltaic_protocol::{DataType, MAX_SCHEMA_DEPTH, Result, ResultExt, Schema, bail, remedy};
use hashbrown::HashMap;

use super::scalar::{self, Facts};
use crate::limits::MAX_COLUMNS;
use crate::options::Settings;
use crate::read::{Layout, Origin, TextBlock};
use crate::rejects::Location;
use crate::split::{Cell, Kind, RawColumn, Records, folded, json};
use crate::value::digits::Digits;

/// How much of a value is kept as an example.
const KEPT_CHARS: usize = 100;

/// A block that has been decoded.
pub(crate) struct Place<'a> {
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
    pub fn check_header(self, origin: &Origin) -> Result<()> {
        let Layout::Delimited(dialect) = &origin.layout else { return Ok(()) };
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
    pub fn of_records(place: &Place<'_>, records: &Records<'_>, guide: Guide<'_>) -> Result<Self> {
        let delimiter = match &place.block.origin.layout {
            Layout::Delimited(dialect) if dialect.syntax.delimiter == b',' => {
                scalar::DELIMITED | scalar::BY_COMMAS
            }
            Layout::Delimited(dialect) if dialect.syntax.delimiter == b';' => {
                scalar::DELIMITED | scalar::BY_SEMICOLONS
            }
            Layout::Delimited(_) => scalar::DELIMITED,
            _ => 0,
        };
        let mut shape = Self::default();
        let mut columns = &records.columns[..];
        if let (Layout::Text, [line, folders @ ..]) = (&place.block.origin.layout, columns) {
            shape.add_field(&line.name, Self { facts: scalar::TEXT, ..Self::default() })?;
            columns = folders;
        }
        shape.see_fields(place, columns, Some(guide.schema), guide.rescues_others, 0)?;
        shape.fields.iter_mut().for_each(|(_, column)| column.facts |= delimiter);
        Ok(shape)
    }

    fn see_fields(
        &mut self,
        place: &Place<'_>,
        columns: &[RawColumn<'_>],
        guide: Option<&Schema>,
        rescues_others: bool,
        depth: usize,
    ) -> Result<()> {
        let known =
            guide.map(|guide| crate::split::by_name(guide.fields.iter().map(|field| &*field.name)));
        for column in columns {
            let index = known.as_ref().and_then(|known| known.get(&*folded(&column.name)));
            let data_type = guide.zip(index).map(|(guide, &index)| &guide.fields[index].data_type);
            if data_type.is_none() && rescues_others {
                continue;
            }
            let shape = Self::of_cells(place, &column.cells, data_type, rescues_others, depth);
            self.add_field(&column.name, shape.context(|| format!("column `{}`", column.name))?)?;
        }
        Ok(())
    }

    fn of_cells(
        place: &Place<'_>,
        cells: &[Cell],
        known: Option<&DataType>,
        rescues_others: bool,
        depth: usize,
    ) -> Result<Self> {
        let mut shape = Self::default();
        let known = known.filter(|known| **known != DataType::Void);
        if let Some(DataType::String | DataType::Binary | DataType::Variant | DataType::Boolean) =
            known
        {
            return Ok(shape);
        }
        for cell in cells.iter().filter(|cell| !cell.is_null()) {
            let facts = scalar::facts(*cell, place.text, &place.settings.options);
            shape.facts |= facts;
            shape.typed += u64::from(facts & scalar::CLASSES & !scalar::TEXT != 0);
            if facts & scalar::NUMBER != 0 && known.is_none() {
                let digits = scalar::digits(*cell, place.text, facts, &place.settings.options);
                shape.digits = shape.digits.max(digits);
            }
            if facts & scalar::TEXT != 0 {
                shape.texts += 1;
                if shape.first_text.is_none() && known.is_none() {
                    let at = place.block.locate(place.text, cell.range().start);
                    shape.first_text =
                        Some((cell.text(place.text).chars().take(KEPT_CHARS).collect(), at).into());
                }
            }
        }
        if shape.facts & (scalar::OBJECT | scalar::ARRAY) != 0 && depth >= MAX_SCHEMA_DEPTH {
            bail!(
                LimitExceeded,
                "values nest over {MAX_SCHEMA_DEPTH} levels deep: declare the column as VARIANT or \
                 STRING with {}",
                remedy!(schema(..))
            );
        }
        let items = |kind, known| {
            let items = json::items(place.text, cells, kind);
            Self::of_cells(place, &items.values, known, rescues_others, depth + 1)
                .map(|shape| Some(Box::new(shape)))
        };
        let has = |facts| shape.facts & facts != 0;
        match known {
            Some(DataType::Map { value, .. }) => shape.items = items(Kind::Object, Some(value))?,
            Some(DataType::Array { element, .. }) => {
                shape.items = items(Kind::Array, Some(element))?
            }
            Some(DataType::Struct(guide)) => {
                shape.see_fields(
                    place,
                    &json::objects(place.text, cells)?.columns,
                    Some(guide),
                    rescues_others,
                    depth + 1,
                )?;
            }
            None if has(scalar::ARRAY) => shape.items = items(Kind::Array, None)?,
            None if has(scalar::OBJECT) => {
                shape.see_fields(
                    place,
                    &json::objects(place.text, cells)?.columns,
                    None,
                    rescues_others,
                    depth + 1,
                )?;
            }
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
