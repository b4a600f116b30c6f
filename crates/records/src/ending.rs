//! Whether an input was whole. A failed or cut export often looks like a small one, so whatever
//! commits on the strength of an input asks its [`Ending`] first.

use std::sync::Arc;

use deltaic_protocol::{Result, Schema, bail, remedy};
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::build::Built;
use crate::read::{Dialect, Heading, Layout, Origin, Piece};
use crate::rejects::excerpt;

/// What a pass has seen of how its input ends.
#[derive(Default)]
pub(crate) struct Watch {
    rows: u64,
    ended: bool,
    /// Where a last record is that has no end and does not fit.
    cut: Option<String>,
    /// The files without any record.
    bare: Vec<Arc<Origin>>,
    newest: Option<Arc<Origin>>,
}

impl Watch {
    /// Takes note of a piece and what came of it. Pieces must come in order.
    pub fn add(&mut self, piece: &Piece, built: &Built) {
        self.rows += built.batch.num_rows() as u64;
        let Piece::Text(block) = piece else { return };
        let is_this = |origin: &Arc<Origin>| Arc::ptr_eq(origin, &block.origin);
        // A program's values have no name, and it has said that they are all.
        if !self.newest.as_ref().is_some_and(is_this) && block.origin.name.is_some() {
            self.newest = Some(block.origin.clone());
            self.bare.push(block.origin.clone());
        }
        if built.batch.num_rows() > 0 || !built.rejects.is_empty() {
            self.bare.pop_if(|origin| is_this(origin));
        }
        if block.unfinished
            && !block.origin.finished
            && (built.rescued || !built.rejects.is_empty())
        {
            self.cut.get_or_insert_with(|| block.location(block.first_line).to_string());
        }
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn ending(&self, rejected: u64, table: Option<&Schema>, options: &Options) -> Ending {
        let table = table.filter(|table| !table.fields.is_empty());
        let mut ending = Ending {
            rows: self.rows,
            unread: !self.ended,
            cut: self.cut.clone(),
            ..Ending::default()
        };
        if !options.allow_empty {
            let unproven = self.bare.iter().find(|origin| !proves_itself(origin, table));
            ending.unproven = match unproven {
                Some(origin) => Some(format!("{} has no records", name(origin))),
                None => (rejected > 0).then(|| "every record was rejected".to_owned()),
            };
            ending.stray = self.bare.iter().find_map(|origin| stray_line(origin, table, options));
        }
        ending
    }
}

fn name(origin: &Origin) -> &str {
    origin.name.as_deref().unwrap_or("the input")
}

fn header(origin: &Origin) -> Option<&Dialect> {
    match &origin.layout {
        Layout::Delimited(dialect) if dialect.heading != Heading::Given => Some(dialect),
        _ => None,
    }
}

/// Whether a text without records shows that it was meant so: by a header of the table's columns.
fn proves_itself(origin: &Origin, table: Option<&Schema>) -> bool {
    let (Some(header), Some(table)) = (header(origin), table) else { return false };
    let known = header.given_names().filter(|name| table.field(name).is_some()).count();
    let has_only_known = known == header.given_names().count();
    known == table.fields.len() || (has_only_known && header.heading == Heading::Line)
}

/// Describes the only line of a text, if it is more likely a record or a message than a header.
fn stray_line(origin: &Origin, table: Option<&Schema>, options: &Options) -> Option<String> {
    let header = header(origin)?;
    let names: Vec<&str> = header.given_names().collect();
    let is_known = |name: &&str| {
        table.into_iter().chain(&options.schema).any(|schema| schema.field(name).is_some())
    };
    let is_stray = match (table, &names[..]) {
        _ if names.iter().all(is_known) => false,
        (Some(_), _) => !names.iter().any(is_known),
        (None, [only]) if only.contains(' ') => true,
        (None, _) => header.heading == Heading::UnfinishedLine && !origin.finished,
    };
    let line = names.join(&char::from(header.syntax.delimiter).to_string());
    is_stray.then(|| format!("{} has only the line {}", name(origin), excerpt(&line)))
}

/// How an input ended, or several that are written together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    rows: u64,
    unread: bool,
    /// Where it seems to be cut.
    cut: Option<String>,
    /// Why having no rows would not prove that there are none.
    unproven: Option<String>,
    /// A line that was taken for a header, with nothing to show that it is one.
    stray: Option<String>,
}

impl Ending {
    /// Takes in another input of the same change.
    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.unread |= other.unread;
        self.cut = self.cut.take().or(other.cut);
        self.unproven = self.unproven.take().or(other.unproven);
        self.stray = self.stray.take().or(other.stray);
    }

    /// Whether its rows may be added to the table, or make one.
    pub fn check_append(&self) -> Result<()> {
        self.check_read()?;
        if let Some(stray) = &self.stray {
            bail!(
                InvalidData,
                "{stray}, which may be no header. If it is a record, name its columns with {} or \
                 pass {}; if it is the header of an input without records, pass {}",
                remedy!(header(..)),
                remedy!(format(Format::Lines)),
                remedy!(allow_empty(true))
            );
        }
        Ok(())
    }

    /// Whether rows may be removed because it lacks them.
    pub fn check_removal(&self) -> Result<()> {
        self.check_read()?;
        if let Some(place) = &self.cut {
            bail!(
                InvalidData,
                "{place}: the input ends within a record, so it seems to be cut short, and it \
                 replaces no rows. If it is whole, pass {}",
                remedy!(finished(true))
            );
        }
        if let (0, Some(cause)) = (self.rows, &self.unproven) {
            bail!(
                InvalidData,
                "{cause}, as happens when an export fails, so the table keeps its rows. To replace \
                 them with nothing, pass {}",
                remedy!(allow_empty(true))
            );
        }
        Ok(())
    }

    fn check_read(&self) -> Result<()> {
        if self.unread {
            bail!(Internal, "the input was not read to its end");
        }
        Ok(())
    }
}
