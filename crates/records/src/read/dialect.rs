//! Learns from the start of delimited text how it is written: its delimiter, its quotes, its header.

use deltaic_protocol::{Error, Result, bail, err, remedy, warn_with_remedy};
use hashbrown::HashSet;

use super::header::{self, HeaderPlace, is_typed};
use super::lines;
use super::samples::{Sample, agreement, samples};
use crate::Format;
use crate::limits::MAX_COLUMNS;
use crate::options::Settings;
use crate::split::cell::{Kind, folded};
use crate::split::fields::Syntax;
use crate::value::number::non_finite;
use crate::value::spells_null;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How one delimited text is written.
#[derive(Debug)]
pub(crate) struct Dialect {
    pub syntax: Syntax,
    pub names: Vec<Name>,
    /// The fields up to the last one that the header names. A record needs this many.
    pub named_width: usize,
    pub quoting: Quoting,
    pub heading: Heading,
    /// Why the header may be none. It stands only if its names are known to be columns.
    pub doubt: Option<Error>,
}

/// The name of a column.
#[derive(Debug)]
pub(crate) struct Name {
    pub text: String,
    /// A column that the header leaves blank has a made-up name, and exists only if it has values.
    pub given: bool,
}

/// Which fields are in quotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quoting {
    /// Those that need them, for all that can be told.
    Some,
    /// All text, so a bare `NULL` is none.
    Text,
    /// Every one. Quotes then tell nothing, and `""` is null rather than empty text.
    Everything,
}

/// Where the names come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Heading {
    /// From the caller.
    Given,
    Line,
    /// From a line in which the text ends.
    UnfinishedLine,
}

impl Dialect {
    /// The dialect of the text that starts with `head`, and the lines before its first record.
    /// `None` if there is nothing in it.
    pub(super) fn sniff(
        head: &str,
        format: Option<Format>,
        settings: &Settings,
        name: &str,
    ) -> Result<Option<(Self, usize)>> {
        let options = &settings.options;
        let (declared, text) = declared_delimiter(head);
        let declared = settings.delimiter.or(declared);
        let lines_before =
            |at: usize| lines::count(&head.as_bytes()[..head.len() - text.len() + at]) as usize;
        let quotes = !options.no_quotes;
        let may_have_title = options.skip_lines.is_none();
        let (delimiter, rival) = match declared {
            Some(delimiter) => (delimiter, None),
            None => find_delimiter(text, format == Some(Format::Tsv), quotes, may_have_title),
        };
        let mut syntax = Syntax { delimiter, padded: false, quotes };
        let mut rows = samples(text, syntax);
        if let Some(names) = &options.header {
            let mut dialect = Self::new(names.iter().map(String::as_str), syntax, 1)?;
            if quotes_all_text(&rows, 0, delimiter) {
                dialect.quoting = Quoting::Text;
            }
            return Ok(Some((dialect, lines_before(0))));
        }
        syntax.padded = delimiter != b' ' && is_padded(&rows);
        if syntax.padded {
            rows = samples(text, syntax);
        }

        let found = if may_have_title { header::find(&rows) } else { HeaderPlace::First };
        let index = if let HeaderPlace::Later(index) = found { index } else { 0 };
        let Some((header, below)) = rows[index..].split_first() else { return Ok(None) };
        let line_of = |start: usize| options.skip_lines.unwrap_or(0) + lines_before(start) + 1;
        let line = line_of(header.start);
        check_is_text(header, line)?;
        let doubt = match found {
            _ if let Some(rival) = rival => Some(two_delimiters(line, delimiter, rival)),
            // The caller has said where the header is.
            _ if !may_have_title => None,
            HeaderPlace::Later(_) => None,
            HeaderPlace::FirstOr(other) => Some(title_or_header(line, line_of(rows[other].start))),
            HeaderPlace::First if header::looks_like_record(header, below) => Some(no_header(line)),
            HeaderPlace::First if header.fields.len() > 1 || below.is_empty() => None,
            HeaderPlace::First => match header_with_another_delimiter(text, quotes) {
                Some(start) if declared.is_none() => Some(title_or_header(line, line_of(start))),
                _ if format.is_none() && header::looks_like_prose(header, below) => {
                    Some(no_header(line))
                }
                _ => None,
            },
        };
        if index > 0 {
            warn_with_remedy(format!(
                "{name}: the header is taken to be line {line}, and what is above it a title; \
                 {} makes the first line the header",
                remedy!(skip_lines(0))
            ));
        }

        let dialect = Self::new(header.texts(), syntax, line);
        let dialect = dialect.map_err(|error| doubt.clone().unwrap_or(error))?;
        let has_line_end = text[..header.end].ends_with(['\n', '\r']);
        let heading = if has_line_end { Heading::Line } else { Heading::UnfinishedLine };
        let quoting = quoting(&rows[index..], delimiter);
        let header_lines = lines_before(header.end) + usize::from(!has_line_end);
        Ok(Some((Self { quoting, heading, doubt, ..dialect }, header_lines)))
    }

    /// `line` is that of the header.
    fn new<'a>(names: impl Iterator<Item = &'a str>, syntax: Syntax, line: usize) -> Result<Self> {
        let name = |(index, text): (usize, &str)| match text {
            "" => Name { text: format!("_c{index}"), given: false },
            _ => Name { text: text.to_owned(), given: true },
        };
        let names: Vec<Name> = names.enumerate().map(name).collect();
        if names.len() > MAX_COLUMNS {
            let count = names.len();
            bail!(LimitExceeded, "the header has {count} columns, and {MAX_COLUMNS} is the most");
        }
        let mut seen = HashSet::new();
        if let Some(twice) = names.iter().find(|name| !seen.insert(folded(&name.text))) {
            bail!(
                InvalidData,
                "the header has the column `{}` twice, and case does not tell names apart: rename \
                 one, or replace the header with {} and {}",
                twice.text,
                remedy!(skip_lines = line),
                remedy!(header(..))
            );
        }
        drop(seen);
        let named_width = names.iter().rposition(|name| name.given).map_or(0, |last| last + 1);
        let quoting = Quoting::Some;
        let heading = Heading::Given;
        Ok(Self { syntax, names, named_width, quoting, heading, doubt: None })
    }

    /// The names that the header gives.
    pub fn given_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter(|name| name.given).map(|name| name.text.as_str())
    }
}

/// The delimiter that a first line such as `sep=;` declares for Excel, and the text after that.
fn declared_delimiter(head: &str) -> (Option<u8>, &str) {
    match head.as_bytes() {
        [b's', b'e', b'p', b'=', byte, b'\r' | b'\n', ..] if !b"\r\n\"".contains(byte) => {
            (Some(*byte), &head[lines::after_end(head.as_bytes(), 5)..])
        }
        _ => (None, head),
    }
}

/// The delimiter on whose count the most records agree, and another that fits just as well. It must
/// occur in the header.
fn find_delimiter(text: &str, tabs: bool, quotes: bool, may_have_title: bool) -> (u8, Option<u8>) {
    let expected = if tabs { b'\t' } else { b',' };
    let score = |delimiter: u8| {
        let rows = samples(text, Syntax { delimiter, padded: true, quotes });
        let splits = |row: &Sample<'_>| row.fields.len() > 1;
        let in_header = rows.first().is_some_and(splits)
            || (may_have_title && matches!(header::find(&rows), HeaderPlace::Later(_)));
        let (count, width) = if in_header { agreement(&rows) } else { (0, 1) };
        // A comma with a space after it may be part of a name, as in `Price, EUR`.
        let first_line = rows.first().map_or("", |row| &text[row.start..row.end]);
        let mut after_commas = first_line.split(',').skip(1);
        let is_prose = delimiter == b',' && after_commas.all(|rest| rest.starts_with(' '));
        (count, count > 0 && !is_prose, width)
    };
    if tabs && score(expected).0 > 0 {
        return (expected, None);
    }
    let mut ranked =
        DELIMITERS.map(|delimiter| (score(delimiter), delimiter == expected, delimiter));
    ranked.sort_unstable();
    let [.., (second_score, _, second), (best_score, _, best)] = ranked;
    let is_tie = best_score == second_score && best_score.0 > 0;
    (best, is_tie.then_some(second))
}

/// Where the header would start if the first line were a title above records that all have a
/// delimiter which it lacks.
fn header_with_another_delimiter(text: &str, quotes: bool) -> Option<usize> {
    DELIMITERS.into_iter().find_map(|delimiter| {
        let rows = samples(text, Syntax { delimiter, padded: true, quotes });
        let table = rows.get(1..)?;
        let (header, below) = table.split_first()?;
        let all_agree = !below.is_empty() && agreement(table).0 == table.len();
        (all_agree && header::support(header, below, false).is_some()).then_some(header.start)
    })
}

/// Whether most records, and one of the first few, have a space after every delimiter.
fn is_padded(rows: &[Sample<'_>]) -> bool {
    let spaced = |row: &Sample<'_>| {
        row.fields.len() > 1 && row.fields[1..].iter().all(|(text, _)| text.starts_with(' '))
    };
    rows.iter().filter(|row| spaced(row)).count() * 2 > rows.len()
        && rows.iter().take(4).any(spaced)
}

fn is_quoted(kind: Kind) -> bool {
    matches!(kind, Kind::QuotedField | Kind::EscapedField)
}

/// The quoting of a header and the records below it.
fn quoting(rows: &[Sample<'_>], delimiter: u8) -> Quoting {
    let all_quoted = rows.iter().flat_map(|row| &row.fields).all(|(_, kind)| is_quoted(*kind));
    if all_quoted && rows[1..].iter().any(|row| row.texts().any(is_typed)) {
        Quoting::Everything
    } else if quotes_all_text(rows, 1, delimiter) {
        Quoting::Text
    } else {
        Quoting::Some
    }
}

/// Whether something is in quotes that it does not need, and from `first_record` on no text is bare.
fn quotes_all_text(rows: &[Sample<'_>], first_record: usize, delimiter: u8) -> bool {
    let needs_quotes = |text: &str| {
        spells_null(text)
            || text.trim() != text
            || text.bytes().any(|byte| {
                byte == delimiter || DELIMITERS.contains(&byte) || b"\"\r\n".contains(&byte)
            })
    };
    let is_text = |text: &str| !spells_null(text) && !is_typed(text) && non_finite(text).is_none();
    let mut all = rows.iter().flat_map(|row| &row.fields);
    let mut in_records = rows[first_record..].iter().flat_map(|row| &row.fields);
    all.any(|(text, kind)| is_quoted(*kind) && !needs_quotes(text))
        && in_records.all(|(text, kind)| is_quoted(*kind) || !is_text(text.trim()))
}

fn check_is_text(header: &Sample<'_>, line: usize) -> Result<()> {
    if header.texts().any(|text| text.contains(['\0', '\u{fffd}'])) {
        bail!(
            InvalidData,
            "line {line}: the header is not UTF-8 text. Name the file's encoding with {} \
             (windows-1252, windows-1250, shift_jis, ...), or its format with {}",
            remedy!(encoding(..)),
            remedy!(format(..))
        );
    }
    Ok(())
}

fn two_delimiters(line: usize, one: u8, other: u8) -> Error {
    let (one, other) = (char::from(one), char::from(other));
    err!(
        InvalidData,
        "line {line}: the delimiter may be {one:?} or {other:?}, which fit equally well; name it \
         with {}",
        remedy!(delimiter(..))
    )
}

fn title_or_header(first: usize, other: usize) -> Error {
    err!(
        InvalidData,
        "the header may be line {first}, or line {other} under a title: pass {} for the one, or {} \
         for the other",
        remedy!(skip_lines = first - 1),
        remedy!(skip_lines = other - 1)
    )
}

fn no_header(line: usize) -> Error {
    err!(
        InvalidData,
        "line {line} looks like a record rather than a header. If there is no header, name the \
         columns with {}, or read a log a line a row with {}; if the line is the header, pass {}",
        remedy!(header(..)),
        remedy!(format(Format::Lines)),
        remedy!(skip_lines = line - 1)
    )
}
