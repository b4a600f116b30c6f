//! Splits a block of text into columns of [`Cell`]s, which point into the text.
//!
//! Splitting knows no types. JSON is split one level at a time: a nested object or array stays
//! one cell until somebody asks what is in it, so a value bound for a variant, a map or a string
//! is never spread into columns.

pub(crate) mod cell;
mod csv;
pub(crate) mod decoded;
pub(crate) mod fields;
pub(crate) mod json;
mod search;
pub(crate) mod value;

use deltaic_protocol::Result;

pub(crate) use self::cell::{Cell, Kind, Malformed, RawColumn, Records, by_name, folded};
use crate::options::Settings;
use crate::read::{Framing, Quoting, TextBlock, frame};
use crate::value::spells_null;

/// The column of [`Format::Lines`](crate::Format::Lines).
const LINE_COLUMN: &str = "line";

impl<'a> Records<'a> {
    /// Splits `text`, the decoded text of `block`.
    pub fn split(block: &'a TextBlock, text: &'a str, settings: &Settings) -> Result<Self> {
        let (mut records, quoting) = match &block.origin.framing {
            Framing::JsonLines => (json::records(text, true)?, None),
            Framing::Document => (json::records(text, false)?, None),
            Framing::Delimited(dialect) => (csv::records(text, dialect), Some(dialect.quoting)),
            Framing::Text => (Self::of_lines(text), None),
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
        let spans = frame::records(&Framing::Text, text.as_bytes());
        let cells: Vec<_> =
            spans.map(|span| Cell::new(Kind::QuotedField, span.start, span.end)).collect();
        Self {
            spans: cells.iter().map(|cell| cell.start..cell.end).collect(),
            columns: vec![RawColumn { name: LINE_COLUMN.into(), cells }],
            malformed: Vec::new(),
        }
    }
}
