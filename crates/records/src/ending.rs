//! Whether an input was whole. A failed or cut export often looks like a small one, so whatever
//! commits on the strength of an input asks its [`Ending`] first.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use deltaic_protocol::{Result, bail, remedy, same_name};
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::build::Built;
use crate::read::{Framing, Heading, Piece, TextOrigin};
use crate::rejects::excerpt;

/// What a reader has seen of how its input ends.
#[derive(Default)]
pub(crate) struct EndWatch {
    rows: u64,
    ended: bool,
    /// Where a last record is that has no end and does not fit.
    cut: Option<String>,
    /// The files without any record.
    bare: Vec<Arc<TextOrigin>>,
    newest: Option<Arc<TextOrigin>>,
    /// The columns that the records of a text gave.
    text_columns: Option<SchemaRef>,
}

impl EndWatch {
    /// Takes note of a piece and what came of it. Pieces must come in order.
    pub fn add(&mut self, piece: &Piece, built: &Built) {
        self.rows += built.batch.num_rows() as u64;
        if matches!(piece, Piece::Text(block) if block.origin.name.is_some()) {
            self.text_columns.get_or_insert_with(|| built.batch.schema());
        }
        self.pass(piece, built.batch.num_rows() > 0 || !built.rejects.is_empty());
        if let Piece::Text(block) = piece
            && block.unfinished
            && !block.origin.finished
            && (built.rescued || !built.rejects.is_empty())
        {
            self.cut.get_or_insert_with(|| block.location(block.first_line).to_string());
        }
    }

    /// Takes note of a piece that is not converted here. Its file counts as bare until it has records.
    pub fn pass(&mut self, piece: &Piece, has_records: bool) {
        let Piece::Text(block) = piece else { return };
        let is_this = |origin: &Arc<TextOrigin>| Arc::ptr_eq(origin, &block.origin);
        // Values that a program pushed have no name. They cannot be a failed export.
        if !self.newest.as_ref().is_some_and(is_this) && block.origin.name.is_some() {
            self.newest = Some(block.origin.clone());
            self.bare.push(block.origin.clone());
        }
        if has_records {
            self.bare.pop_if(|origin| is_this(origin));
        }
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn ending(&self, rejected: u64, options: &Options) -> Ending {
        let mut ending = Ending {
            rows: self.rows,
            unread: !self.ended,
            cut: self.cut.clone(),
            ..Ending::default()
        };
        if !options.allow_empty {
            ending.has_rejects = rejected > 0;
            ending.bare = self.bare.iter().map(|origin| Bare::new(origin, options)).collect();
            ending.text_columns = self.text_columns.as_ref().map(|schema| {
                let is_added = |name: &str| {
                    let mut added = options.rescue.iter().chain(&options.file_column);
                    added.any(|added| same_name(added, name))
                };
                let names = schema.fields().iter().map(|field| field.name().clone());
                names.filter(|name| !is_added(name)).collect()
            });
        }
        ending
    }
}

/// A text without records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Bare {
    name: String,
    header: Option<LoneLine>,
    /// It is `[]`, which shows that it was not cut.
    is_empty_list: bool,
}

/// The only line of a text, which was taken for its header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LoneLine {
    names: Vec<String>,
    delimiter: char,
    /// Nothing shows that the line is complete.
    may_be_cut: bool,
    /// The caller has declared all of these columns.
    is_declared: bool,
}

impl Bare {
    fn new(origin: &TextOrigin, options: &Options) -> Self {
        let is_declared =
            |name| options.schema.as_ref().is_some_and(|schema| schema.field(name).is_some());
        let header = match &origin.framing {
            Framing::Delimited(dialect) if dialect.heading != Heading::Given => Some(LoneLine {
                names: dialect.given_names().map(str::to_owned).collect(),
                delimiter: char::from(dialect.syntax.delimiter),
                may_be_cut: dialect.heading == Heading::UnfinishedLine && !origin.finished,
                is_declared: dialect.given_names().all(is_declared),
            }),
            _ => None,
        };
        let name = origin.name.as_deref().unwrap_or("the input").to_owned();
        Self { name, header, is_empty_list: matches!(origin.framing, Framing::Document) }
    }
}

impl LoneLine {
    fn count_among(&self, columns: &[String]) -> usize {
        let is_column = |name: &&String| columns.iter().any(|column| same_name(column, name));
        self.names.iter().filter(is_column).count()
    }

    /// Whether it shows that the text was meant to have no records.
    fn is_header_of(&self, columns: &[String]) -> bool {
        let known = self.count_among(columns);
        let has_all_columns = known == columns.len();
        let has_only_columns = known == self.names.len() && !self.may_be_cut;
        known > 0 && (has_all_columns || has_only_columns)
    }

    /// Whether it is more likely a record or a message than a header.
    fn is_stray(&self, columns: &[String]) -> bool {
        if self.is_declared {
            false
        } else if columns.is_empty() {
            self.may_be_cut || matches!(&self.names[..], [only] if only.contains(' '))
        } else {
            self.count_among(columns) == 0
        }
    }
}

/// How an input ended, or several that are written together.
///
/// The checks take the names of the columns that the input is expected to have: none for a new table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    rows: u64,
    unread: bool,
    /// Where it seems to be cut.
    cut: Option<String>,
    /// This and the rest stay unset if the caller allows an empty input.
    has_rejects: bool,
    bare: Vec<Bare>,
    text_columns: Option<Vec<String>>,
}

impl Ending {
    /// Takes in another input of the same change.
    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.unread |= other.unread;
        self.cut = self.cut.take().or(other.cut);
        self.has_rejects |= other.has_rejects;
        self.bare.extend(other.bare);
        if let Some(names) = other.text_columns {
            self.text_columns.get_or_insert_default().extend(names);
        }
    }

    /// Whether its rows may be added to a table, or make one.
    pub fn check_append(&self, columns: &[String]) -> Result<()> {
        if self.unread {
            bail!(Internal, "the input was not read to its end");
        }
        for Bare { name, header, .. } in &self.bare {
            if let Some(line) = header.as_ref().filter(|line| line.is_stray(columns)) {
                bail!(
                    InvalidData,
                    "{name} has only the line {}, which may be no header. If it is a record, name \
                     its columns with {} or pass {}; if it is the header of an input without \
                     records, pass {}",
                    excerpt(&line.names.join(&line.delimiter.to_string())),
                    remedy!(header(..)),
                    remedy!(format(Format::Lines)),
                    remedy!(allow_empty(true))
                );
            }
        }
        Ok(())
    }

    /// Whether it may also remove the table's rows that it lacks, as an overwrite does.
    pub fn check_removal(&self, columns: &[String]) -> Result<()> {
        self.check_append(columns)?;
        if let Some(place) = &self.cut {
            bail!(
                InvalidData,
                "{place}: the input ends within a record, so it seems to be cut short, and it \
                 replaces no rows. If it is whole, pass {}",
                remedy!(finished(true))
            );
        }
        let is_proven = |bare: &&Bare| match &bare.header {
            Some(line) => line.is_header_of(columns),
            None => bare.is_empty_list && self.rows > 0,
        };
        let cause = match self.bare.iter().find(|bare| !is_proven(bare)) {
            Some(bare) => format!("{} has no records", bare.name),
            None if self.rows == 0 && self.has_rejects => "every record was rejected".to_owned(),
            None => return Ok(()),
        };
        bail!(
            InvalidData,
            "{cause}, as happens when an export fails, so the table keeps its rows. To replace \
             them all the same, pass {}",
            remedy!(allow_empty(true))
        )
    }

    /// Whether its records may replace those of a table that keeps its columns. An API's error or an
    /// empty reply, such as `{"data":[]}`, has none of them.
    pub fn check_shares_a_column(&self, columns: &[String]) -> Result<()> {
        let is_column = |name: &String| columns.iter().any(|column| same_name(column, name));
        let shares_none = self.text_columns.as_ref().is_some_and(|own| !own.iter().any(is_column));
        if shares_none && self.rows > 0 && !columns.is_empty() {
            bail!(
                InvalidData,
                "no record has any of the table's columns, as happens when an export fails, so the \
                 table keeps its rows. To replace them all the same, pass {}",
                remedy!(allow_empty(true))
            );
        }
        Ok(())
    }
}
