//! Splits JSON one level at a time, checking all of its syntax on the way.
//!
//! `NaN`, `Infinity` and `-Infinity` pass as numbers, since Python writes them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use deltaic_protocol::{Result, bail, remedy};
use hashbrown::HashMap;

use super::cell::escape;
use super::search::{Pattern, digits_end, string_stop};
use super::{Cell, Kind, Malformed, RawColumn, Records, folded};
use crate::limits::{MAX_BLOCK_CELLS, MAX_COLUMNS, MAX_DEPTH};
use crate::read::frame::json_value_end;

/// The number of a block's rows is guessed from this much of its start.
const GUESS_BYTES: usize = 16 << 10;

const END_OF_LINE: &str = "the end of the line, as NDJSON has one object a line,";

/// What the parser wanted to find where it stopped.
type Parsed<T> = std::result::Result<T, &'static str>;

/// Splits objects that stand one a line (`lines`), or with any white space between them.
pub(super) fn records(text: &str, lines: bool) -> Result<Records<'_>> {
    let bytes = text.as_bytes();
    // A guess from the first records saves growing the columns.
    let head = &bytes[..bytes.len().min(GUESS_BYTES)];
    let lines_in_head = if lines { memchr::memchr_iter(b'\n', head).count() + 1 } else { 0 };
    let expected_rows = lines_in_head * bytes.len().div_ceil(GUESS_BYTES) * 9 / 8;
    let mut parser = Parser { text: bytes, at: 0, lines };
    let mut columns = Columns::new(text, expected_rows);
    let mut records = Records { spans: Vec::with_capacity(expected_rows), ..Records::default() };
    loop {
        while matches!(parser.peek(), b'\n' | b' ' | b'\r' | b'\t') {
            parser.at += 1;
        }
        let start = parser.at;
        let parsed = match parser.peek() {
            b'{' => columns.object(&mut parser).and_then(|()| parser.end_of_record()),
            _ if start == bytes.len() => break,
            _ => Err("an object"),
        };
        if parsed.is_ok() && columns.repeated.is_none() {
            columns.end_row()?;
            records.spans.push(start as u32..parser.at as u32);
            continue;
        }
        let span = broken_record(bytes, start, lines);
        let reason = match parsed {
            Err(wanted) => syntax_error(text, parser.at, wanted),
            Ok(()) => columns.repeated.take().unwrap_or_default(),
        };
        columns.undo_row();
        parser.at = span.end;
        // A bare `null`, such as a Kafka tombstone, holds nothing that could be lost.
        if text[span.clone()].trim_end() != "null" {
            records.malformed.push(Malformed::new(span, reason));
        }
    }
    records.columns = columns.finish();
    Ok(records)
}

/// Steps `at` over the next record, and lists its fields in `items`. Gives its span, or none for
/// a bare `null`.
pub(crate) fn next_record(
    text: &str,
    at: &mut usize,
    lines: bool,
    items: &mut Items,
) -> Option<std::result::Result<Option<Range<usize>>, Malformed>> {
    let bytes = text.as_bytes();
    let start = *at + bytes[*at..].iter().position(|byte| !b" \t\r\n".contains(byte))?;
    let mut parser = Parser { text: bytes, at: start, lines };
    items.keys.clear();
    items.values.clear();
    let parsed = match parser.peek() {
        b'{' => parser.container(0, Some(items)).and_then(|_| parser.end_of_record()),
        _ => Err("an object"),
    };
    let Err(wanted) = parsed else {
        *at = parser.at;
        return Some(Ok(Some(start..parser.at)));
    };
    let span = broken_record(bytes, start, lines);
    *at = span.end;
    if text[span.clone()].trim_end() == "null" {
        return Some(Ok(None));
    }
    Some(Err(Malformed::new(span, syntax_error(text, parser.at, wanted))))
}

/// How far the record at `start` reaches, which could not be parsed.
fn broken_record(bytes: &[u8], start: usize, lines: bool) -> Range<usize> {
    let end = if lines {
        memchr::memchr(b'\n', &bytes[start..]).map(|length| start + length)
    } else {
        json_value_end(bytes, start)
    };
    start..end.unwrap_or(bytes.len())
}

/// Replaces `items` with what is directly in `cell`.
pub(crate) fn list_items(text: &str, cell: Cell, items: &mut Items) {
    items.keys.clear();
    items.values.clear();
    if matches!(cell.kind, Kind::Object | Kind::Array) {
        let checked = Parser::over(text, cell).container(0, Some(items));
        debug_assert!(checked.is_ok());
    }
}

fn syntax_error(text: &str, at: usize, wanted: &str) -> String {
    let rest = &text[text.floor_char_boundary(at)..];
    let found: String = rest.chars().take_while(|c| !matches!(c, '\n' | '\r')).take(24).collect();
    match found.as_str() {
        "" => format!("invalid JSON: expected {wanted}, but the line ends"),
        _ => format!(
            "invalid JSON: expected {wanted} at `{}`",
            found.replace(char::is_control, "\u{fffd}")
        ),
    }
}

/// The fields of the objects among some cells.
pub(crate) struct Objects<'a> {
    /// Null in the rows that are not objects.
    pub columns: Vec<RawColumn<'a>>,
    /// The rows that have a key twice, and a sentence about it.
    pub repeated: Vec<(usize, String)>,
}

/// Splits the objects among `cells` into their fields.
pub(crate) fn objects<'a>(text: &'a str, cells: &[Cell]) -> Result<Objects<'a>> {
    let mut columns = Columns::new(text, cells.len());
    let mut repeated = Vec::new();
    for (row, cell) in cells.iter().enumerate() {
        if cell.kind == Kind::Object {
            let checked = columns.object(&mut Parser::over(text, *cell));
            debug_assert!(checked.is_ok());
            repeated.extend(columns.repeated.take().map(|reason| (row, reason)));
        }
        columns.end_row()?;
    }
    Ok(Objects { columns: columns.finish(), repeated })
}

/// The contents of the arrays, or of the objects, among some cells, laid end to end.
#[derive(Default)]
pub(crate) struct Items {
    /// Row `i` has the items `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<i32>,
    /// The keys of objects.
    pub keys: Vec<Cell>,
    pub values: Vec<Cell>,
}

/// Lists the items of the cells that are of `kind`: arrays or objects.
pub(crate) fn items(text: &str, cells: &[Cell], kind: Kind) -> Items {
    let mut items = Items { offsets: vec![0], ..Items::default() };
    for cell in cells {
        if cell.kind == kind {
            let checked = Parser::over(text, *cell).container(0, Some(&mut items));
            debug_assert!(checked.is_ok());
        }
        items.offsets.push(items.values.len() as i32);
    }
    items
}

/// The one JSON value that `text[start..]` holds, if it is valid.
pub(crate) fn whole_value(text: &str, start: usize) -> Option<Cell> {
    let mut parser = Parser { text: text.as_bytes(), at: start, lines: false };
    let cell = parser.value(0).ok()?;
    parser.skip_space();
    (parser.at == text.len()).then_some(cell)
}

/// Whether `text` is valid JSON as far as its first value goes, or as far as it goes itself.
pub(crate) fn begins_value(text: &str) -> bool {
    let mut parser = Parser { text: text.as_bytes(), at: 0, lines: false };
    parser.value(0).is_ok() || parser.at >= text.len()
}

/// Why `text` is not one JSON value, if it is not.
pub(crate) fn check_value(text: &str) -> std::result::Result<(), String> {
    let mut parser = Parser { text: text.as_bytes(), at: 0, lines: false };
    let parsed = parser.value(0).and_then(|_| {
        parser.skip_space();
        if parser.at == text.len() { Ok(()) } else { Err(END_OF_LINE) }
    });
    parsed.map_err(|wanted| syntax_error(text, parser.at, wanted))
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    /// A line feed ends the record rather than being white space.
    lines: bool,
}

impl<'a> Parser<'a> {
    fn over(text: &'a str, cell: Cell) -> Self {
        Self { text: text.as_bytes(), at: cell.range().start, lines: false }
    }

    /// Gives a call that is not inlined a copy of the parser, so that this one stays in registers.
    #[inline(always)]
    fn apart<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let result = call(&mut copy);
        self.at = copy.at;
        result
    }

    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    /// Passes over white space and returns the byte after it.
    #[inline(always)]
    fn skip_space(&mut self) -> u8 {
        loop {
            match self.peek() {
                byte @ b'!'.. => return byte,
                b' ' | b'\t' | b'\r' => self.at += 1,
                b'\n' if !self.lines => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[inline(always)]
    fn end_of_record(&mut self) -> Parsed<()> {
        while self.lines && self.at < self.text.len() {
            match self.peek() {
                b'\n' | b'\r' => break,
                b' ' | b'\t' => self.at += 1,
                _ => return Err(END_OF_LINE),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Parsed<Cell> {
        let first = self.skip_space();
        let start = self.at;
        let kind = match first {
            b'"' => return self.string(),
            b'0'..=b'9' | b'-' => self.number()?,
            b'{' | b'[' => self.apart(|parser| parser.container(depth + 1, None))?,
            b'n' => self.word(b"null", Kind::Null)?,
            b't' => self.word(b"true", Kind::Boolean)?,
            b'f' => self.word(b"false", Kind::Boolean)?,
            b'N' => self.word(b"NaN", Kind::Number)?,
            _ => self.word(b"Infinity", Kind::Number)?,
        };
        Ok(Cell::new(kind, start, self.at))
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8], kind: Kind) -> Parsed<Kind> {
        if !self.text[self.at..].starts_with(word) {
            return Err("a value");
        }
        self.at += word.len();
        Ok(kind)
    }

    #[inline(always)]
    fn string(&mut self) -> Parsed<Cell> {
        let start = self.at + 1;
        let mut kind = Kind::String;
        self.at = start;
        loop {
            self.at = string_stop(self.text, self.at);
            match self.peek() {
                b'"' => break,
                b'\\' => {
                    self.at += escape(&self.text[self.at..]).ok_or("the escape of a character")?.1;
                    kind = Kind::EscapedString;
                }
                _ => return Err("a closing quote or an escape for a control character"),
            }
        }
        self.at += 1;
        Ok(Cell::new(kind, start, self.at - 1))
    }

    #[inline(always)]
    fn number(&mut self) -> Parsed<Kind> {
        if self.peek() == b'-' {
            self.at += 1;
            if self.peek() == b'I' {
                return self.word(b"Infinity", Kind::Number);
            }
        }
        let first = self.peek();
        let start = self.at;
        self.digits()?;
        if first == b'0' && self.at > start + 1 {
            self.at = start;
            return Err("quotes around a number with a leading zero");
        }
        if self.peek() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if self.peek() | 0x20 == b'e' {
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(Kind::Number)
    }

    #[inline(always)]
    fn digits(&mut self) -> Parsed<()> {
        let start = self.at;
        self.at = digits_end(self.text, start);
        if self.at > start { Ok(()) } else { Err("a digit") }
    }

    /// Reads a key and its colon.
    fn key(&mut self) -> Parsed<Cell> {
        if self.skip_space() != b'"' {
            return Err("a key in double quotes");
        }
        let key = self.string()?;
        if self.skip_space() != b':' {
            return Err("a colon");
        }
        self.at += 1;
        Ok(key)
    }

    /// Steps into a container, and over it if it is empty. Returns whether it has items.
    #[inline(always)]
    fn open(&mut self, close: u8) -> bool {
        self.at += 1;
        let empty = self.skip_space() == close;
        self.at += usize::from(empty);
        !empty
    }

    /// Steps over what follows an item. Returns whether another item follows.
    #[inline(always)]
    fn more(&mut self, close: u8) -> Parsed<bool> {
        let next = self.skip_space();
        if next != b',' && next != close {
            return Err(if close == b'}' { "a comma or `}`" } else { "a comma or `]`" });
        }
        self.at += 1;
        Ok(next == b',')
    }

    /// Passes over an object or an array, listing what is directly in it if asked to.
    fn container(&mut self, depth: usize, mut items: Option<&mut Items>) -> Parsed<Kind> {
        if depth >= MAX_DEPTH {
            return Err("less deeply nested objects and arrays");
        }
        let (kind, close) =
            if self.peek() == b'{' { (Kind::Object, b'}') } else { (Kind::Array, b']') };
        let mut more = self.open(close);
        while more {
            let key = if kind == Kind::Object { Some(self.key()?) } else { None };
            let value = self.value(depth)?;
            if let Some(items) = &mut items {
                items.keys.extend(key);
                items.values.push(value);
            }
            more = self.more(close)?;
        }
        Ok(kind)
    }
}

/// Gathers the values of objects by key.
struct Columns<'a> {
    text: &'a str,
    slots: Vec<Slot<'a>>,
    by_name: HashMap<String, usize>,
    /// The slot of the last object's first key.
    first: usize,
    rows: usize,
    expected_rows: usize,
    /// The slots that there were before this row, so that a malformed one leaves no column behind.
    settled: usize,
    /// A sentence about a key that this row has twice.
    repeated: Option<String>,
}

struct Slot<'a> {
    /// Filled up to the last row that had the key.
    column: RawColumn<'a>,
    /// The key as it was first written, with its quotes and colon.
    written: Pattern,
    /// The slot of the key that last followed. Keys mostly keep their order, which saves hashing.
    next: usize,
}

impl<'a> Columns<'a> {
    fn new(text: &'a str, expected_rows: usize) -> Self {
        let (slots, by_name) = Default::default();
        Self { text, slots, by_name, first: 0, rows: 0, expected_rows, settled: 0, repeated: None }
    }

    #[inline(always)]
    fn object(&mut self, parser: &mut Parser<'_>) -> Parsed<()> {
        let mut previous = None;
        let mut expected = self.first;
        let mut more = parser.open(b'}');
        while more {
            parser.skip_space();
            let slot = self.slots.get(expected);
            match slot.and_then(|slot| slot.written.end_from(parser.text, parser.at)) {
                Some(end) => parser.at = end,
                None => expected = parser.apart(|parser| self.look_up(parser, previous))?,
            }
            let value = parser.value(0)?;
            let slot = &mut self.slots[expected];
            let cells = &mut slot.column.cells;
            match cells.len().cmp(&self.rows) {
                Ordering::Equal => cells.push(value),
                // `end_row` is about to refuse this many.
                Ordering::Less if expected * self.rows > MAX_BLOCK_CELLS => {}
                Ordering::Less => {
                    cells.resize(self.rows, Cell::NULL);
                    cells.push(value);
                }
                Ordering::Greater if expected == MAX_COLUMNS => {}
                Ordering::Greater => self.repeated = Some(repeated_key(&slot.column.name)),
            }
            (previous, expected) = (Some(expected), slot.next);
            more = parser.more(b'}')?;
        }
        Ok(())
    }

    /// Reads a key that was not the expected one, and expects it here from now on.
    #[inline(never)]
    fn look_up(&mut self, parser: &mut Parser<'_>, previous: Option<usize>) -> Parsed<usize> {
        let start = parser.at;
        let name: Cow<'a, str> = parser.key()?.text(self.text);
        if self.slots.len() > MAX_COLUMNS {
            // `end_row` is about to refuse this many.
            return Ok(MAX_COLUMNS);
        }
        let index = *self.by_name.entry_ref(&*folded(&name)).or_insert(self.slots.len());
        if index == self.slots.len() {
            // Only the first object's keys are likely to be in every row, where each takes bytes.
            let room = self.expected_rows.min(self.text.len() / (index + 1));
            let cells = Vec::with_capacity(if self.rows == 0 { room } else { 0 });
            let written = Pattern::new(&parser.text[start..parser.at]);
            self.slots.push(Slot { column: RawColumn { name, cells }, written, next: index + 1 });
        }
        *previous.map_or(&mut self.first, |previous| &mut self.slots[previous].next) = index;
        Ok(index)
    }

    #[inline(always)]
    fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        self.settled = self.slots.len();
        if self.settled > MAX_COLUMNS || self.settled * self.rows > MAX_BLOCK_CELLS {
            bail!(LimitExceeded, "{}", too_many_keys(self.settled));
        }
        Ok(())
    }

    fn undo_row(&mut self) {
        for slot in self.slots.drain(self.settled..) {
            self.by_name.remove(&*folded(&slot.column.name));
        }
        self.slots.iter_mut().for_each(|slot| slot.column.cells.truncate(self.rows));
        self.repeated = None;
    }

    fn finish(self) -> Vec<RawColumn<'a>> {
        let mut columns: Vec<_> = self.slots.into_iter().map(|slot| slot.column).collect();
        columns.iter_mut().for_each(|column| column.cells.resize(self.rows, Cell::NULL));
        columns
    }
}

#[cold]
pub(crate) fn repeated_key(key: &str) -> String {
    format!("the key {key:?} occurs twice in one object")
}

/// The message for objects whose keys are data rather than names.
#[cold]
pub(crate) fn too_many_keys(count: usize) -> String {
    format!(
        "the objects have {count} different keys, too many for columns: the limit is {MAX_COLUMNS}, \
         and lower where most records lack most of them. If the keys are data, \
         declare the column that holds them as MAP or VARIANT with {}",
        remedy!(schema(..))
    )
}
