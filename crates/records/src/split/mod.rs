//! Splits a block of text into columns of [`Cell`]s, which point into the text.
//!
//! Splitting knows no types. JSON is split one level at a time: a nested object or array stays
//! one cell until somebody asks what is in it, so a value bound for a variant, a map or a string
//! is never spread into columns.

pub(crate) mod csv;
pub(crate) mod decoded;
pub(crate) mod json;
mod search;
pub(crate) mod value;

use std::borrow::Cow;
use std::ops::Range;

use deltaic_protocol::Result;
use hashbrown::HashMap;
use serde_json::value::RawValue;

use crate::options::Settings;
use crate::read::{Layout, Quoting, TextBlock, frame};
use crate::value::spells_null;

/// The column of [`Format::Lines`](crate::Format::Lines).
const LINE_COLUMN: &str = "line";

/// What a cell's text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// No value: JSON's `null`, a missing key, an empty field.
    Null,
    /// JSON's `true` or `false`.
    Boolean,
    /// A JSON number.
    Number,
    /// The inside of a JSON string.
    String,
    /// The inside of a JSON string with backslash escapes.
    EscapedString,
    /// A JSON object, with its braces.
    Object,
    /// A JSON array, with its brackets.
    Array,
    /// A CSV field.
    Field,
    /// The inside of a quoted CSV field.
    QuotedField,
    /// The inside of a quoted CSV field with doubled quotes.
    EscapedField,
}

impl Kind {
    /// Whether this is CSV, whose text does not say what type it is.
    #[inline]
    pub fn is_field(self) -> bool {
        matches!(self, Self::Field | Self::QuotedField | Self::EscapedField)
    }

    #[inline]
    pub fn is_string(self) -> bool {
        matches!(self, Self::String | Self::EscapedString)
    }
}

/// One value of one record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    start: u32,
    end: u32,
    pub kind: Kind,
}

impl Cell {
    pub const NULL: Self = Self { start: 0, end: 0, kind: Kind::Null };

    /// Blocks are far smaller than 4 GiB, so their positions fit.
    #[inline]
    pub fn new(kind: Kind, start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32, kind }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.kind == Kind::Null
    }

    /// The text as it was written, escapes and all.
    #[inline]
    pub fn bytes(self, text: &str) -> &[u8] {
        &text.as_bytes()[self.range()]
    }

    /// The text with its escapes undone.
    pub fn text(self, text: &str) -> Cow<'_, str> {
        let raw = &text[self.range()];
        match self.kind {
            Kind::EscapedString => json::unescape(raw).into(),
            Kind::EscapedField => raw.replace("\"\"", "\"").into(),
            _ => raw.into(),
        }
    }

    /// Whether it is JSON's bare `NaN`, which is how pandas spells a missing value of any type.
    #[inline]
    pub fn is_nan(self, text: &str) -> bool {
        self.kind == Kind::Number && self.bytes(text) == b"NaN"
    }

    /// The value as standard JSON. A CSV field is a string, and so is what has `NaN` in it.
    pub fn to_json(self, text: &str) -> String {
        let is_standard = |json| serde_json::from_str::<&RawValue>(json).is_ok();
        match self.kind {
            Kind::Null => "null".to_owned(),
            kind if !kind.is_field() && is_standard(self.json(text)) => self.json(text).to_owned(),
            _ => serde_json::Value::from(self.text(text)).to_string(),
        }
    }

    /// A JSON value's whole text, with the quotes of a string.
    pub fn json(self, text: &str) -> &str {
        let quotes = usize::from(self.kind.is_string());
        &text[self.start as usize - quotes..self.end as usize + quotes]
    }
}

/// The values of one name, one for each row.
#[derive(Debug)]
pub(crate) struct RawColumn<'a> {
    pub name: Cow<'a, str>,
    pub cells: Vec<Cell>,
}

/// Text that is not a record.
#[derive(Debug)]
pub(crate) struct Malformed {
    pub span: Range<usize>,
    pub reason: String,
}

/// The records of a block.
#[derive(Debug, Default)]
pub(crate) struct Records<'a> {
    pub columns: Vec<RawColumn<'a>>,
    /// Where each row is in the text.
    pub spans: Vec<Range<u32>>,
    pub malformed: Vec<Malformed>,
}

impl<'a> Records<'a> {
    /// Splits `text`, the decoded text of `block`.
    pub fn split(block: &'a TextBlock, text: &'a str, settings: &Settings) -> Result<Self> {
        let (mut records, quoting) = match &block.origin.layout {
            Layout::JsonLines => (json::records(text, true)?, None),
            Layout::Document => (json::records(text, false)?, None),
            Layout::Delimited(dialect) => (csv::records(text, dialect), Some(dialect.quoting)),
            Layout::Text => (Self::of_lines(text), None),
        };
        let nulls = &settings.options.nulls;
        if !nulls.is_empty() {
            // Where quotes are a choice, they say that a text is meant as it stands.
            let quotes_tell = matches!(quoting, Some(Quoting::Some | Quoting::Text));
            records.make_null(|cell| {
                (cell.kind == Kind::Field || !quotes_tell)
                    && nulls.iter().any(|null| null.as_bytes() == cell.bytes(text))
            });
        } else if matches!(quoting, Some(Quoting::Text | Quoting::Everything)) {
            records.make_null(|cell| {
                cell.kind == Kind::Field
                    && !cell.bytes(text).first().is_some_and(u8::is_ascii_digit)
                    && spells_null(&text[cell.range()])
            });
        }
        Ok(records)
    }

    fn of_lines(text: &str) -> Self {
        let spans = frame::records(&Layout::Text, text.as_bytes());
        let cells: Vec<_> =
            spans.map(|span| Cell::new(Kind::QuotedField, span.start, span.end)).collect();
        Self {
            spans: cells.iter().map(|cell| cell.start..cell.end).collect(),
            columns: vec![RawColumn { name: LINE_COLUMN.into(), cells }],
            malformed: Vec::new(),
        }
    }

    fn make_null(&mut self, means_null: impl Fn(Cell) -> bool) {
        let cells = self.columns.iter_mut().flat_map(|column| &mut column.cells);
        cells.filter(|cell| means_null(**cell)).for_each(|cell| *cell = Cell::NULL);
    }

    /// Keeps the rows for which `keep` is true.
    pub fn retain(&mut self, keep: &[bool]) {
        fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            items.retain(|_| keep.next() == Some(&true));
        }
        retain(&mut self.spans, keep);
        self.columns.iter_mut().for_each(|column| retain(&mut column.cells, keep));
    }
}

/// The form in which names are compared: they match whatever their case.
pub(crate) fn folded(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        name.into()
    } else {
        name.to_lowercase().into()
    }
}

/// The position of each name, to be asked with [`folded`] names. The first of two counts.
pub(crate) fn by_name<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<Cow<'a, str>, usize> {
    let mut positions = HashMap::with_capacity(names.size_hint().0);
    for (position, name) in names.enumerate() {
        positions.entry(folded(name)).or_insert(position);
    }
    positions
}
