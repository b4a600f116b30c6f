//! Records that do not fit: as errors, or as lines of the rejects file.

mod keeper;

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use deltaic_protocol::{Error, Result, err, remedy, word_remedies};
use encoding_rs::UTF_8;
use serde::Serialize;

pub(crate) use self::keeper::Keeper;
use crate::infer::shape::Place;
use crate::read::lines;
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

/// Gives rejects to their keeper, or without one fails on the first.
pub(crate) async fn set_aside(keeper: Option<&Keeper>, rejects: Vec<Reject>) -> Result<()> {
    match keeper {
        _ if rejects.is_empty() => Ok(()),
        Some(keeper) => keeper.add(&rejects).await,
        None => rejects.into_iter().next().map_or(Ok(()), |first| Err(first.into_error())),
    }
}

/// The offsets of consecutive messages.
pub(crate) type Offsets = Arc<[i64]>;

/// Where a record is.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub name: Option<Arc<str>>,
    /// What `number` counts.
    pub unit: &'static str,
    pub number: u64,
    /// Those that `number` chooses among, from 1.
    pub offsets: Option<Offsets>,
}

impl Location {
    fn offset(&self) -> Option<i64> {
        self.offsets.as_ref()?.get(self.number.checked_sub(1)? as usize).copied()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}, ")?;
        }
        match self.offset() {
            Some(offset) => write!(f, "offset {offset}"),
            None => write!(f, "{} {}", self.unit, self.number),
        }
    }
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
    /// The rejects of a block, from their spans in its text, which are in order.
    pub fn in_text(place: &Place<'_>, faulty: Vec<(Malformed, Option<String>)>) -> Vec<Self> {
        let (mut line, mut counted) = (place.block.first_line, 0);
        let reject = |(Malformed { span, reason }, column): (Malformed, Option<String>)| {
            line += lines::count(&place.text.as_bytes()[counted..span.start]);
            counted = span.start;
            let reason = match place.text[span.clone()].trim_start().as_bytes() {
                _ if column.is_some() => reason,
                [b'`', b'`', b'`', ..] => {
                    "the line is a Markdown code fence, not a record: remove it".into()
                }
                [b'/', b'/', ..] | [b'#', b' ', ..] => {
                    format!("{reason}; if the line is a comment, remove it")
                }
                _ => reason,
            };
            let bytes = &place.block.bytes[span];
            let record = String::from_utf8_lossy(bytes).trim_end_matches('\r').to_owned();
            let is_garbled = str::from_utf8(bytes).is_err() && place.block.origin.encoding == UTF_8;
            let bytes = is_garbled.then(|| bytes.to_vec());
            Self { at: place.block.location(line), column, reason, record, bytes }
        };
        faulty.into_iter().map(reject).collect()
    }

    pub fn into_error(self) -> Error {
        err!(
            InvalidData,
            "{self}. With {} such records are set aside and the rest land",
            remedy!(rejects(..))
        )
    }

    fn write_line(&self, lines: &mut Vec<u8>) -> Result<()> {
        let encode = |bytes| base64::engine::general_purpose::STANDARD.encode(bytes);
        let line = Line {
            file: self.at.name.as_deref(),
            line: self.at.offsets.is_none().then_some(self.at.number),
            offset: self.at.offset(),
            column: self.column.as_deref(),
            reason: &word_remedies(&self.reason, |remedy| remedy.to_string()),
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
