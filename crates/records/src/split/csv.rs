//! Splits delimited text, quoted as RFC 4180 has it. A quote inside a field is just a character.

use std::ops::Range;

use deltaic_protocol::remedy;
use memchr::{memchr, memchr_iter, memchr2};

use super::search::{FieldEnds, field_starts, next_quote};
use super::{Cell, Kind, Malformed, RawColumn, Records};
use crate::read::{Dialect, Quoting};

/// How fields are set apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub delimiter: u8,
    /// A space follows each delimiter, so spaces around values are not part of them.
    pub padded: bool,
    /// A field that starts with a quote runs to the closing one.
    pub quotes: bool,
}

/// Splits whole records into the dialect's columns.
pub(super) fn records<'a>(text: &'a str, dialect: &'a Dialect) -> Records<'a> {
    let (columns, mut records) =
        grid(text.as_bytes(), dialect).unwrap_or_else(|| by_field(text, dialect));
    let named = dialect.names.iter().zip(columns);
    records.columns = named
        .filter(|(name, cells)| name.given || cells.iter().any(|cell| !cell.is_null()))
        .map(|(name, cells)| RawColumn { name: name.text.as_str().into(), cells })
        .collect();
    records
}

/// Splits the usual block, in which nothing is quoted or amiss, a column at a time.
fn grid(text: &[u8], dialect: &Dialect) -> Option<(Vec<Vec<Cell>>, Records<'static>)> {
    let (Syntax { delimiter, padded, quotes }, width) = (dialect.syntax, dialect.names.len());
    if padded || width == 1 || text.last() != Some(&b'\n') {
        return None;
    }
    let returns = match memchr2(b'"', b'\r', text) {
        None => 0,
        Some(first) if quotes && memchr(b'"', &text[first..]).is_some() => return None,
        Some(_) => memchr_iter(b'\r', text).count(),
    };
    let (starts, lines) = field_starts(text, delimiter);
    if starts.len() != lines * width + 1 {
        return None;
    }
    let span = |row: usize| starts[row * width]..starts[(row + 1) * width] - 1;
    let spans: Vec<Range<u32>> = (0..lines).map(span).collect();
    let is_usual = |span: &Range<u32>| text[span.end as usize] == b'\n' && span.len() > width;
    let ends_in_return = |span: &&Range<u32>| text[span.end as usize - 1] == b'\r';
    if !spans.iter().all(is_usual)
        || (returns > 0 && returns != spans.iter().filter(ends_in_return).count())
    {
        return None;
    }
    let column = |index: usize| {
        let cell = |bounds: &[u32]| {
            let (start, mut end) = (bounds[0] as usize, bounds[1] as usize - 1);
            end -= usize::from(index + 1 == width && text[end - 1] == b'\r');
            Cell::new(if end == start { Kind::Null } else { Kind::Field }, start, end)
        };
        (0..lines).map(|row| cell(&starts[row * width + index..][..2])).collect()
    };
    Some(((0..width).map(column).collect(), Records { spans, ..Records::default() }))
}

fn by_field(text: &str, dialect: &Dialect) -> (Vec<Vec<Cell>>, Records<'static>) {
    let rows = memchr_iter(b'\n', text.as_bytes()).count() + 1;
    let width = dialect.names.len();
    let empty_is_null = dialect.quoting == Quoting::Everything;
    // Each field takes at least a byte, however many blank lines there are.
    let rows = rows.min(text.len() / width + 1);
    let mut columns: Vec<Vec<Cell>> = (0..width).map(|_| Vec::with_capacity(rows)).collect();
    let mut records = Records { spans: Vec::with_capacity(rows), ..Records::default() };
    let mut fields = Fields::new(text, dialect.syntax);
    while !fields.is_done() {
        let (start, mut count, mut filled) = (fields.at, 0, 0);
        loop {
            let (mut cell, last) = fields.next();
            if empty_is_null && cell.range().is_empty() {
                cell = Cell::NULL;
            }
            if let Some(column) = columns.get_mut(count) {
                column.push(cell);
            }
            count += 1;
            if !cell.is_null() {
                filled = count;
            }
            if last {
                break;
            }
        }
        let span = start..(fields.at - 1).min(text.len());
        let problem = fields.problem.take();
        let blank = filled == 0 || (count == 1 && text[span.clone()].trim().is_empty());
        if problem.is_none() && !blank && count >= dialect.named_width && filled <= width {
            columns.iter_mut().skip(count).for_each(|column| column.push(Cell::NULL));
            records.spans.push(span.start as u32..span.end as u32);
            continue;
        }
        columns.iter_mut().take(count).for_each(|column| column.truncate(records.spans.len()));
        if problem.is_some() || !blank {
            let reason = problem.map_or_else(|| wrong_width(count, dialect), str::to_owned);
            records.malformed.push(Malformed { span, reason });
        }
    }
    (columns, records)
}

fn wrong_width(count: usize, dialect: &Dialect) -> String {
    format!(
        "the record has {count} field{}, but the header has {}. A value with {:?} in it needs \
         quotes; if the header or the delimiter was mistaken, pass {} or {}",
        if count == 1 { "" } else { "s" },
        dialect.named_width,
        char::from(dialect.syntax.delimiter),
        remedy!(skip_lines(..)),
        remedy!(delimiter(..)),
    )
}

/// Reads one field after another.
pub(crate) struct Fields<'a> {
    text: &'a [u8],
    ends: FieldEnds<'a>,
    syntax: Syntax,
    /// Where the next field starts.
    pub at: usize,
    /// What was wrong with the quotes of a field, until somebody takes it.
    pub problem: Option<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a str, syntax: Syntax) -> Self {
        let text = text.as_bytes();
        Self { text, ends: FieldEnds::new(text, syntax.delimiter), syntax, at: 0, problem: None }
    }

    /// Whether the text holds no further record.
    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    /// The next field, and whether it is the last of its record.
    #[inline(always)]
    pub fn next(&mut self) -> (Cell, bool) {
        let mut start = self.at;
        if self.syntax.padded {
            start += self.text[start..].iter().take_while(|&&byte| byte == b' ').count();
        }
        if self.text.get(start) == Some(&b'"') && self.syntax.quotes {
            return self.quoted(start + 1);
        }
        let (mut end, last) = self.end();
        while self.syntax.padded && end > start && self.text[end - 1] == b' ' {
            end -= 1;
        }
        (Cell::new(if end == start { Kind::Null } else { Kind::Field }, start, end), last)
    }

    #[inline(always)]
    fn end(&mut self) -> (usize, bool) {
        let end = self.ends.next();
        self.at = end + 1;
        let last = self.text.get(end) != Some(&self.syntax.delimiter);
        if last && self.text.get(end..end + 2) == Some(b"\r\n") {
            self.at = self.ends.next() + 1;
        }
        (end, last)
    }

    #[inline(always)]
    fn quoted(&mut self, start: usize) -> (Cell, bool) {
        let Some((close, doubled)) = closing_quote(self.text, start) else {
            self.problem = Some("a quote opens a field and is never closed");
            self.at = self.text.len() + 1;
            return (Cell::new(Kind::QuotedField, start, self.text.len()), true);
        };
        self.ends.skip_to(close);
        let (end, last) = self.end();
        if end > close + 1 && !self.text[close + 1..end].trim_ascii().is_empty() {
            self.problem = Some(concat!(
                "text follows the quote that closes a field: write a quote inside quotes twice \
                 (\"\"), or pass ",
                remedy!(quotes(false)),
                " if the file does not quote"
            ));
        }
        (
            Cell::new(if doubled { Kind::EscapedField } else { Kind::QuotedField }, start, close),
            last,
        )
    }
}

/// The quote that closes the field whose inside starts at `at`, and whether it has doubled ones.
#[inline]
pub(crate) fn closing_quote(text: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut doubled = false;
    loop {
        let quote = next_quote(text, at)?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some((quote, doubled));
        }
        (at, doubled) = (quote + 2, true);
    }
}
