//! Messages that wrap their rows, such as those of a changelog.
//!
//! A [`Reshape`] makes a flat record of each before anything is inferred, so the usual rules of
//! types hold for what it makes. Errors and rejects still show the message as it came.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_protocol::Result;

use crate::folders::Folders;
use crate::infer::plan::Planner;
use crate::options::Settings;
use crate::read::{Framing, Piece, Rows, TextBlock, TextOrigin, encoding, lines};
use crate::rejects::Reject;
use crate::split::decoded::Decoded;
use crate::split::value::Members;
use crate::split::{Malformed, Records, json};

/// Makes flat records of messages. Pieces come in any order, on any thread, and perhaps twice.
pub trait Reshape: Send + Sync {
    /// Rewrites a stretch of JSON, by calling [`JsonBlock::rewrite`] once.
    fn json(&self, block: &mut JsonBlock<'_>);

    /// The same rows with other columns.
    fn rows(&self, batch: &RecordBatch) -> Result<RecordBatch>;
}

/// Why a record is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    /// The column at fault, if one is.
    pub column: Option<String>,
    /// The cause and the way out.
    pub reason: String,
}

/// JSON objects that are to be rewritten.
pub struct JsonBlock<'a> {
    decoded: &'a Decoded<'a>,
    one_a_line: bool,
    flat: String,
    /// For each line of `flat`, where its message is in the text. Empty for a blank line.
    sources: Vec<Range<usize>>,
    faulty: Vec<Malformed>,
}

impl<'a> JsonBlock<'a> {
    /// Gives `rewrite` each object. It appends one object to the text, or nothing to drop it.
    pub fn rewrite(
        &mut self,
        mut rewrite: impl FnMut(&Members<'a>, &mut String) -> std::result::Result<(), Misfit>,
    ) {
        let mut message = Members { text: &self.decoded.text, ..Members::default() };
        let mut at = 0;
        while let Some(found) =
            json::next_record(self.decoded.own_text(), &mut at, self.one_a_line, &mut message.items)
        {
            let start = self.flat.len();
            let mut source = 0..0;
            self.decoded.complete(&mut message.items);
            match found {
                Ok(None) => {}
                Ok(Some(span)) => match rewrite(&message, &mut self.flat) {
                    Ok(()) if self.flat.len() == start => {}
                    Ok(()) => source = span,
                    Err(Misfit { column, reason }) => {
                        self.flat.truncate(start);
                        self.faulty.push(Malformed { span, column, reason });
                    }
                },
                Err(malformed) => self.faulty.push(malformed),
            }
            // In JSON a line end can only be white space.
            if memchr::memchr2(b'\n', b'\r', &self.flat.as_bytes()[start..]).is_some() {
                let record = self.flat.split_off(start);
                self.flat.push_str(&record.replace(['\n', '\r'], " "));
            }
            self.flat.push('\n');
            self.sources.push(source);
        }
    }
}

/// A piece as it came, and what a [`Reshape`] made of it.
pub(crate) struct Reshaped {
    pub original: Piece,
    pub piece: Piece,
    /// Of JSON, as in [`JsonBlock`].
    sources: Option<Vec<Range<usize>>>,
    faulty: Vec<Malformed>,
    /// The line or row numbers, in `piece`, of the records that could not be built.
    unbuilt: Vec<u64>,
}

impl Reshaped {
    pub fn new(original: Piece, reshape: Option<&dyn Reshape>, planner: &Planner) -> Result<Self> {
        let mut sources = None;
        let mut faulty = Vec::new();
        let settled = planner.guide().schema;
        match &original {
            Piece::Rows(rows) => planner.check_folders(&rows.folders, rows.name.as_deref())?,
            Piece::Text(block) => {
                planner.check_folders(&block.folders, block.origin.name.as_deref())?
            }
        }
        let piece = match (&original, reshape) {
            (Piece::Rows(rows), _) => {
                let mut batch = rows.folders.added_to(&rows.batch, settled)?;
                if let Some(reshape) = reshape {
                    batch = reshape.rows(&batch)?;
                }
                Piece::Rows(Rows { batch, folders: Folders::default(), ..rows.clone() })
            }
            (Piece::Text(block), Some(reshape))
                if matches!(block.origin.framing, Framing::JsonLines | Framing::Document) =>
            {
                let (decoded, not_text) = Decoded::new(block, settled);
                let mut json = JsonBlock {
                    decoded: &decoded,
                    one_a_line: matches!(block.origin.framing, Framing::JsonLines),
                    flat: String::with_capacity(block.bytes.len() / 2),
                    sources: Vec::new(),
                    faulty: not_text,
                };
                reshape.json(&mut json);
                (sources, faulty) = (Some(json.sources), json.faulty);
                let origin = Arc::new(TextOrigin::of_lines(block.origin.name.clone()));
                let flat = TextBlock::new(origin, json.flat.into(), block.first_line);
                Piece::Text(TextBlock { unfinished: block.unfinished, ..flat })
            }
            _ => original.clone(),
        };
        Ok(Self { original, piece, sources, faulty, unbuilt: Vec::new() })
    }

    /// All rejects of the original, given those that building `piece` had.
    pub fn rejects(&mut self, built: Vec<Reject>) -> Result<Vec<Reject>> {
        self.unbuilt = built.iter().map(|reject| reject.at.number).collect();
        match (&self.original, &self.sources) {
            (Piece::Text(block), Some(sources)) => {
                let mut faulty = std::mem::take(&mut self.faulty);
                for Reject { at, column, reason, .. } in built {
                    let span = sources[(at.number - block.first_line) as usize].clone();
                    faulty.push(Malformed { span, column, reason });
                }
                Ok(in_text(block, faulty))
            }
            (Piece::Text(_), None) => Ok(built),
            (Piece::Rows(rows), _) => {
                let of_original = |Reject { at, column, reason, .. }| {
                    Reject::of_row(rows, (at.number - rows.first_row) as usize, column, reason)
                };
                built.into_iter().map(of_original).collect()
            }
        }
    }

    /// The names of the columns, unless each record has its own.
    pub fn columns(&self) -> Option<Vec<String>> {
        match &self.piece {
            Piece::Rows(rows) => {
                Some(rows.batch.schema_ref().fields().iter().map(|it| it.name().clone()).collect())
            }
            Piece::Text(block) => {
                let Framing::Delimited(dialect) = &block.origin.framing else { return None };
                let own = || dialect.names.iter().map(|name| &name.text);
                let added =
                    block.folders.iter().filter(|folder| !own().any(|it| folder.is_named(it)));
                Some(own().chain(added.map(|folder| &folder.name)).cloned().collect())
            }
        }
    }

    /// Rejects for rows of the batch that was built.
    pub fn refuse(&self, rows: Vec<(usize, Misfit)>, settings: &Settings) -> Result<Vec<Reject>> {
        let was_built = |number: &u64| self.unbuilt.binary_search(number).is_err();
        let block = match &self.original {
            Piece::Text(block) => block,
            Piece::Rows(original) => {
                let all = original.first_row..original.first_row + original.batch.num_rows() as u64;
                let numbers: Vec<u64> = all.filter(was_built).collect();
                let reject = |(row, Misfit { column, reason }): (usize, Misfit)| {
                    let index = (numbers[row] - original.first_row) as usize;
                    Reject::of_row(original, index, column, reason)
                };
                return rows.into_iter().map(reject).collect();
            }
        };
        let mut records = match &self.sources {
            Some(sources) => (block.first_line..).zip(sources.iter().cloned()).collect(),
            None => delimited_records(block, settings)?,
        };
        records.retain(|(line, span)| was_built(line) && !span.is_empty());
        let fault = |(row, Misfit { column, reason }): (usize, Misfit)| {
            let (_, span) = records[row].clone();
            Malformed { span, column, reason }
        };
        Ok(in_text(block, rows.into_iter().map(fault).collect()))
    }
}

/// The line and the span of each record.
fn delimited_records(block: &TextBlock, settings: &Settings) -> Result<Vec<(u64, Range<usize>)>> {
    let text = encoding::decode(block).0;
    let mut line = block.first_line;
    let mut counted = 0;
    let locate = |span: &Range<u32>| {
        let span = span.start as usize..span.end as usize;
        line += lines::count(&text.as_bytes()[counted..span.start]);
        counted = span.start;
        (line, span)
    };
    Ok(Records::split(block, &text, settings)?.spans.iter().map(locate).collect())
}

/// Decodes the block only if it has rejects.
fn in_text(block: &TextBlock, faulty: Vec<Malformed>) -> Vec<Reject> {
    if faulty.is_empty() {
        return Vec::new();
    }
    Reject::in_text(block, &encoding::decode(block).0, faulty)
}
