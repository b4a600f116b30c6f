//! Records that do not fit: as errors, or as lines of the rejects file.

pub(crate) mod keeper;

use std::fmt;

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use deltaic_protocol::{Result, err, word_remedies};
use encoding_rs::UTF_8;
use serde::Serialize;

use crate::Wording;
use crate::location::Location;
use crate::read::{Rows, TextBlock, lines};
use crate::split::Malformed;

/// How much of a value a message shows.
const EXCERPT_CHARS: usize = 80;

/// A value in quotes, cut short if it is long.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A row as a JSON object of its values' texts.
fn shown(batch: &RecordBatch, row: usize) -> Result<String> {
    let mut values = serde_json::Map::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let text =
            ArrayFormatter::try_new(array, &FormatOptions::new())?.value(row).try_to_string()?;
        values.insert(field.name().clone(), array.is_valid(row).then_some(text).into());
    }
    Ok(serde_json::Value::Object(values).to_string())
}

/// A record that does not fit.
#[derive(Clone, Debug)]
pub(crate) struct Reject {
    pub at: Location,
    pub column: Option<String>,
    pub reason: String,
    pub record: String,
    /// The record as it was, if it is not text.
    pub bytes: Option<Vec<u8>>,
}

impl Reject {
    /// The reject of a batch's row.
    pub fn of_row(rows: &Rows, row: usize, column: Option<String>, reason: String) -> Result<Self> {
        let record = shown(&rows.batch, row)?;
        Ok(Self { at: rows.location(row), column, reason, record, bytes: None })
    }

    /// The rejects of a block, in order. `text` is its decoded text.
    pub fn in_text(block: &TextBlock, text: &str, mut faulty: Vec<Malformed>) -> Vec<Self> {
        faulty.sort_by_key(|malformed| malformed.span.start);
        let mut line = block.first_line;
        let mut counted = 0;
        let reject = |Malformed { span, column, reason }| {
            line += lines::count(&text.as_bytes()[counted..span.start]);
            counted = span.start;
            let reason = match text[span.clone()].trim_start().as_bytes() {
                _ if column.is_some() => reason,
                [b'`', b'`', b'`', ..] => {
                    "the line is a Markdown code fence, not a record: remove it".into()
                }
                [b'/', b'/', ..] | [b'#', b' ', ..] => {
                    format!("{reason}; if the line is a comment, remove it")
                }
                _ => reason,
            };
            let bytes = &block.bytes[span];
            let record = String::from_utf8_lossy(bytes).trim_end_matches('\r').to_owned();
            let is_garbled = str::from_utf8(bytes).is_err() && block.origin.encoding == UTF_8;
            let bytes = is_garbled.then(|| bytes.to_vec());
            Self { at: block.location(line), column, reason, record, bytes }
        };
        faulty.into_iter().map(reject).collect()
    }

    fn write_line(&self, wording: Wording, lines: &mut Vec<u8>) -> Result<()> {
        let encode = |bytes| base64::engine::general_purpose::STANDARD.encode(bytes);
        let line = Line {
            file: self.at.name.as_deref(),
            line: self.at.offsets.is_none().then_some(self.at.number),
            offset: self.at.offset(),
            column: self.column.as_deref(),
            reason: &word_remedies(&self.reason, wording.0),
            record: &self.record,
            base64: self.bytes.as_ref().map(encode),
        };
        serde_json::to_writer(&mut *lines, &line)
            .map_err(|error| err!(Internal, "a reject cannot be written: {error}"))?;
        lines.push(b'\n');
        Ok(())
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.at)?;
        if let Some(column) = &self.column {
            write!(f, ", column `{column}`")?;
        }
        write!(f, ": {}", self.reason)
    }
}

/// A line of the rejects file.
#[derive(Serialize)]
struct Line<'a> {
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    column: Option<&'a str>,
    reason: &'a str,
    record: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}
