//! Where records end. This is the one step that must go through a text in order, so it looks at
//! as little as it can.

use std::ops::Range;

use deltaic_protocol::{Result, bail};
use memchr::{memchr, memchr2, memchr3, memrchr};

use super::{Dialect, Framing, lines};
use crate::split::fields::closing_quote;

/// The spans of the records among whole records, without their line ends or blank lines.
pub(crate) fn records<'a>(
    framing: &'a Framing,
    bytes: &'a [u8],
) -> impl Iterator<Item = Range<usize>> + 'a {
    let (mut at, mut line_end) = (0, 0);
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let start = at;
            let end = match framing {
                Framing::Document if bytes[at].is_ascii_whitespace() => Some(at + 1),
                Framing::Document => json_value_end(bytes, at),
                Framing::JsonLines => Some(json_line_end(bytes, at, &mut line_end)),
                Framing::Text => lines::next_end(bytes, at),
                Framing::Delimited(dialect) => csv_record_end(bytes, at, dialect),
            };
            at = end.unwrap_or(bytes.len());
            let mut record = &bytes[start..at];
            while let [rest @ .., b'\n' | b'\r'] = record {
                record = rest;
            }
            if !record.trim_ascii().is_empty() {
                return Some(start..start + record.len());
            }
        }
        None
    })
}

/// How much of `rest`, which follows the last line end of a text, is surely whole records.
/// Only JSON can show that a record is complete without a line end.
pub(super) fn finished_length(framing: &Framing, rest: &[u8]) -> usize {
    let Some(last) = records(framing, rest).last() else { return rest.len() };
    let record = rest[last.clone()].trim_ascii();
    let is_json = matches!(framing, Framing::JsonLines | Framing::Document);
    let is_closed = record == b"null" || json_value_end(record, 0) == Some(record.len());
    if is_json && is_closed { rest.len() } else { last.start }
}

/// The end of the NDJSON record at `at`. A lone CR ends it after a value, and is white space within
/// one. `line_end` remembers the next LF, which may be far.
fn json_line_end(bytes: &[u8], at: usize, line_end: &mut usize) -> usize {
    let end = lines::next_end(bytes, at).unwrap_or(bytes.len());
    if bytes[end - 1] != b'\r' || bytes[at..end].trim_ascii().is_empty() {
        return end;
    }
    if *line_end <= at {
        *line_end = memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length + 1);
    }
    let line = &bytes[..*line_end];
    let start = line.len() - line[at..].trim_ascii_start().len();
    let value_end = json_value_end(line, start).unwrap_or(line.len());
    let gap = line[value_end..].iter().take_while(|byte| b" \t".contains(byte)).count();
    match line.get(value_end + gap) {
        Some(b'\r') => lines::after_end(line, value_end + gap),
        _ => line.len(),
    }
}

fn opens_field(bytes: &[u8], quote: usize, dialect: &Dialect) -> bool {
    let mut before =
        bytes[..quote].iter().rev().skip_while(|&&byte| dialect.syntax.padded && byte == b' ');
    dialect.syntax.quotes
        && before.next().is_none_or(|byte| [dialect.syntax.delimiter, b'\n', b'\r'].contains(byte))
}

fn csv_record_end(bytes: &[u8], mut at: usize, dialect: &Dialect) -> Option<usize> {
    loop {
        at += memchr3(b'\n', b'\r', b'"', &bytes[at..])?;
        if bytes[at] != b'"' {
            return Some(lines::after_end(bytes, at));
        }
        if opens_field(bytes, at, dialect) {
            at = closing_quote(bytes, at + 1)?.0;
        }
        at += 1;
    }
}

/// The end of the last whole record, or zero.
fn csv_boundary(bytes: &[u8], dialect: &Dialect) -> usize {
    let (mut at, mut boundary) = (0, 0);
    loop {
        let quote = match bytes.get(at + 1) {
            Some(b'"') if bytes[at] != b'"' => Some(at + 1),
            _ => memchr(b'"', &bytes[at..]).map(|length| at + length),
        };
        if let length @ 1.. = lines::last_end(&bytes[at..quote.unwrap_or(bytes.len())]) {
            boundary = at + length;
        }
        at = match quote {
            Some(quote) if !opens_field(bytes, quote, dialect) => quote + 1,
            Some(quote) if let Some((close, _)) = closing_quote(bytes, quote + 1) => close + 1,
            _ => return boundary,
        };
    }
}

/// The end of the JSON value that starts at `at`, going by its brackets and quotes alone.
pub(crate) fn json_value_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    if !matches!(bytes.get(at)?, b'{' | b'[' | b'"') {
        let ends = |byte: &u8| byte.is_ascii_whitespace() || b",]{".contains(byte);
        return bytes[at + 1..].iter().position(ends).map(|length| at + 1 + length);
    }
    let mut depth = 0usize;
    loop {
        match bytes.get(at)? {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => loop {
                at += 1 + memchr2(b'"', b'\\', bytes.get(at + 1..)?)?;
                if bytes[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return Some(at);
        }
    }
}

/// Finds the end of the whole records in what has been read of a text.
#[derive(Default)]
pub(super) struct Framer {
    /// Inside the array that holds a JSON document's records.
    in_array: bool,
}

impl Framer {
    /// The length of the whole records at the start of `bytes`, which the caller must cut off.
    /// The brackets and commas around a document's records become spaces.
    pub fn boundary(&mut self, framing: &Framing, bytes: &mut [u8]) -> usize {
        match framing {
            Framing::JsonLines => memrchr(b'\n', bytes).map_or(0, |at| at + 1),
            Framing::Text => lines::last_end(bytes),
            Framing::Delimited(dialect) => csv_boundary(bytes, dialect),
            Framing::Document => self.document_boundary(bytes),
        }
    }

    fn document_boundary(&mut self, bytes: &mut [u8]) -> usize {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            match (byte, self.in_array) {
                (b'[', false) | (b']' | b',', true) => {
                    self.in_array = byte != b']';
                    bytes[at] = b' ';
                }
                _ if byte.is_ascii_whitespace() => at += 1,
                _ => match json_value_end(bytes, at) {
                    Some(end) => at = end,
                    None => break,
                },
            }
        }
        at
    }

    /// Checks that the text may end here.
    pub fn finish(&self) -> Result<()> {
        if self.in_array {
            bail!(InvalidData, "the JSON array is never closed: the file may be cut short");
        }
        Ok(())
    }
}
