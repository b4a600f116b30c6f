//! Splits delimited text into the columns of its header.

use std::ops::Range;

use deltaic_protocol::remedy;
use memchr::{memchr, memchr_iter, memchr2};

use super::fields::{Fields, Syntax};
use super::search::field_starts;
use super::{Cell, Kind, Malformed, RawColumn, Records};
use crate::read::{Dialect, Quoting};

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
    let Syntax { delimiter, padded, quotes } = dialect.syntax;
    let width = dialect.names.len();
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

/// Splits any block, a field at a time.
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
        let start = fields.at;
        let mut count = 0;
        let mut filled = 0;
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
            records.malformed.push(Malformed::new(span, reason));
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
