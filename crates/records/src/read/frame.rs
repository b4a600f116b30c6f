//! Where records end. This is the one step that must go through a text in order, so it looks at
//! as little as it can.

use std::ops::Range;

use deltaic_protocol::{Result, bail};
use memchr::{memchr, memchr2, memrchr};

use super::{Dialect, Layout};
use crate::split::csv::closing_quote;

/// The spans of the records among whole records, without their line ends or blank lines.
pub(crate) fn records<'a>(
    layout: &'a Layout,
    bytes: &'a [u8],
) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let start = at;
            let end = match layout {
                Layout::Document if bytes[at].is_ascii_whitespace() => Some(at + 1),
                Layout::Document => json_value_end(bytes, at),
                Layout::Lines => memchr(b'\n', &bytes[at..]).map(|length| at + length + 1),
                Layout::Delimited(dialect) => csv_record_end(bytes, at, dialect),
            };
            at = end.unwrap_or(bytes.len());
            let record = &bytes[start..at];
            let record = record.strip_suffix(b"\n").unwrap_or(record);
            let record = record.strip_suffix(b"\r").unwrap_or(record);
            if !record.trim_ascii().is_empty() {
                return Some(start..start + record.len());
            }
        }
        None
    })
}

fn opens_field(bytes: &[u8], quote: usize, dialect: &Dialect) -> bool {
    let mut before =
        bytes[..quote].iter().rev().skip_while(|&&byte| dialect.syntax.padded && byte == b' ');
    dialect.syntax.quotes
        && before.next().is_none_or(|&byte| byte == dialect.syntax.delimiter || byte == b'\n')
}

fn csv_record_end(bytes: &[u8], mut at: usize, dialect: &Dialect) -> Option<usize> {
    loop {
        at += memchr2(b'\n', b'"', &bytes[at..])?;
        if bytes[at] == b'\n' {
            return Some(at + 1);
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
        if let Some(length) = memrchr(b'\n', &bytes[at..quote.unwrap_or(bytes.len())]) {
            boundary = at + length + 1;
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
    pub fn boundary(&mut self, layout: &Layout, bytes: &mut [u8]) -> usize {
        match layout {
            Layout::Lines => memrchr(b'\n', bytes).map_or(0, |at| at + 1),
            Layout::Delimited(dialect) => csv_boundary(bytes, dialect),
            Layout::Document => self.document_boundary(bytes),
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
