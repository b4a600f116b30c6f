//! Values that point into the text that they were split from.

use std::borrow::Cow;
use std::ops::Range;

use hashbrown::HashMap;
use serde_json::value::RawValue;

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
    pub(super) start: u32,
    pub(super) end: u32,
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
            Kind::EscapedString => unescape(raw).into(),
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

/// Text that is not a record, or is one that does not fit.
#[derive(Debug)]
pub(crate) struct Malformed {
    pub span: Range<usize>,
    /// The column at fault, if one is.
    pub column: Option<String>,
    pub reason: String,
}

impl Malformed {
    pub fn new(span: Range<usize>, reason: String) -> Self {
        Self { span, column: None, reason }
    }
}

/// The records of a block.
#[derive(Debug, Default)]
pub(crate) struct Records<'a> {
    pub columns: Vec<RawColumn<'a>>,
    /// Where each row is in the text.
    pub spans: Vec<Range<u32>>,
    pub malformed: Vec<Malformed>,
}

impl Records<'_> {
    /// Where a row is in the text.
    pub fn span(&self, row: usize) -> Range<usize> {
        self.spans[row].start as usize..self.spans[row].end as usize
    }

    pub(super) fn make_null(&mut self, means_null: impl Fn(Cell) -> bool) {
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

/// Undoes the escapes of a JSON string whose syntax has been checked.
fn unescape(mut raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    while let Some(at) = memchr::memchr(b'\\', raw.as_bytes()) {
        let Some((character, length)) = escape(&raw.as_bytes()[at..]) else { break };
        text.push_str(&raw[..at]);
        text.push(character);
        raw = &raw[at + length..];
    }
    text + raw
}

/// The character of the escape that `text` starts with, and the escape's length.
pub(super) fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
    };
    let character = match *text.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => {
            let first = unit(0)?;
            if let Some(character) = char::from_u32(first) {
                return Some((character, 6));
            }
            let surrogates = [first as u16, unit(6)? as u16];
            return Some((char::decode_utf16(surrogates).next()?.ok()?, 12));
        }
    };
    Some((character, 2))
}
