//! Records that do not fit: as errors, or as lines of the rejects file.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use deltaic_protocol::{Error, Result, ResultExt, err};
use serde::Serialize;

use crate::infer::shape::Place;
use crate::read::bytes::io_error;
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

/// Where a record is.
#[derive(Debug)]
pub(crate) struct Location {
    pub name: Option<Arc<str>>,
    /// What `number` counts.
    pub unit: &'static str,
    pub number: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}, ")?;
        }
        write!(f, "{} {}", self.unit, self.number)
    }
}

/// A record that does not fit.
#[derive(Debug)]
pub(crate) struct Reject {
    pub at: Location,
    pub column: Option<String>,
    pub reason: String,
    pub record: String,
}

impl Reject {
    /// The rejects of a block, from their spans in its text, which are in order.
    pub fn in_text(place: &Place<'_>, faulty: Vec<(Malformed, Option<String>)>) -> Vec<Self> {
        let (mut line, mut counted) = (place.block.first_line, 0);
        let reject = |(Malformed { span, reason }, column): (Malformed, Option<String>)| {
            line += memchr::memchr_iter(b'\n', &place.text.as_bytes()[counted..span.start]).count()
                as u64;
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
            let record = match place.text[span.clone()].trim_end_matches('\r') {
                // What is not text at all was blanked when the block was decoded.
                blank if blank.trim().is_empty() && place.text.len() == place.block.bytes.len() => {
                    String::from_utf8_lossy(&place.block.bytes[span]).into()
                }
                text => text.to_owned(),
            };
            Self { at: place.block.location(line), column, reason, record }
        };
        faulty.into_iter().map(reject).collect()
    }

    pub fn into_error(self) -> Error {
        let column = self.column.map(|name| format!(", column `{name}`")).unwrap_or_default();
        err!(
            InvalidData,
            "{}{column}: {}. With --rejects FILE such records are set aside and the rest land",
            self.at,
            self.reason
        )
    }
}

/// A line of the rejects file.
#[derive(Serialize)]
struct Line<'a> {
    file: Option<&'a str>,
    line: u64,
    column: Option<&'a str>,
    reason: &'a str,
    record: &'a str,
}

/// The rejects file of one source. It is only ever appended to, except that a pass that is done
/// over takes back its own lines. Its methods block.
pub(crate) struct RejectsFile {
    path: PathBuf,
    /// Opened at the first reject.
    appended: Mutex<Option<Appended>>,
}

/// What this pass has added to the file.
struct Appended {
    file: File,
    start: u64,
    bytes: u64,
    records: u64,
}

impl RejectsFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, appended: Mutex::new(None) }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Appended>> {
        self.appended.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn named(&self, done: io::Result<()>) -> Result<()> {
        done.map_err(io_error).context(|| format!("the rejects file {}", self.path.display()))
    }

    /// How many records this pass has rejected.
    pub fn count(&self) -> u64 {
        self.lock().as_ref().map_or(0, |appended| appended.records)
    }

    pub fn append(&self, rejects: &[Reject]) -> Result<()> {
        self.named(self.try_append(rejects))
    }

    fn try_append(&self, rejects: &[Reject]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for Reject { at, column, reason, record } in rejects {
            let reason = &deltaic_protocol::word_remedies(reason, |remedy| remedy.to_string());
            let (file, column) = (at.name.as_deref(), column.as_deref());
            serde_json::to_writer(
                &mut bytes,
                &Line { file, line: at.number, column, reason, record },
            )?;
            bytes.push(b'\n');
        }
        let mut guard = self.lock();
        let appended = match &mut *guard {
            Some(appended) => appended,
            unopened => {
                let file = File::options().create(true).append(true).open(&self.path)?;
                unopened.insert(Appended {
                    start: file.metadata()?.len(),
                    file,
                    bytes: 0,
                    records: 0,
                })
            }
        };
        appended.bytes += bytes.len() as u64;
        appended.records += rejects.len() as u64;
        appended.file.write_all(&bytes)
    }

    /// Makes the rejects durable. That must come before the commit that passes over them.
    pub fn sync(&self) -> Result<()> {
        let Some(Appended { file, .. }) = &*self.lock() else { return Ok(()) };
        self.named(
            file.metadata().and_then(|now| if now.is_file() { file.sync_data() } else { Ok(()) }),
        )
    }

    /// Takes back the lines of this pass, unless somebody else has written to the file meanwhile.
    pub fn rewind(&self) -> Result<()> {
        let Some(Appended { file, start, bytes, .. }) = self.lock().take() else { return Ok(()) };
        let only_ours =
            file.metadata().is_ok_and(|now| now.is_file() && now.len() == start + bytes);
        self.named(if only_ours { file.set_len(start) } else { Ok(()) })
    }
}
