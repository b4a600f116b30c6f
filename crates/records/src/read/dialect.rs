//! Learns from the start of delimited text what its delimiter is and where its header stands.

use std::borrow::Cow;

use deltaic_protocol::{Result, bail};
use hashbrown::HashSet;

use crate::DecimalMark;
use crate::limits::MAX_COLUMNS;
use crate::options::Settings;
use crate::split::csv::{Fields, Syntax};
use crate::split::{Kind, folded};
use crate::value::number::Number;
use crate::value::plain_boolean;
use crate::value::time::Moment;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The records that are looked at, and so the most that a title above the header may have.
const SNIFF_RECORDS: usize = 64;

/// How one delimited text is written.
#[derive(Debug)]
pub(crate) struct Dialect {
    pub syntax: Syntax,
    pub names: Vec<Name>,
    /// The fields up to the last one that the header names. A record needs this many.
    pub named_width: usize,

    /// Every field is in quotes, so they tell nothing, and `""` is null rather than empty text.
    pub quotes_everything: bool,
}

/// The name of a column.
#[derive(Debug)]
pub(crate) struct Name {
    pub text: String,
    /// A column that the header leaves blank has a made-up name, and exists only if it has values.
    pub given: bool,
}

/// A record that is not blank.
struct Sample<'a> {
    fields: Vec<(Cow<'a, str>, Kind)>,
    start: usize,
    end: usize,
}

impl Sample<'_> {
    fn texts(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.fields.iter().map(|(text, _)| text.trim())
    }

    fn filled(&self) -> usize {
        self.texts().filter(|text| !text.is_empty()).count()
    }
}

fn samples(text: &str, syntax: Syntax) -> Vec<Sample<'_>> {
    let (mut reader, mut samples) = (Fields::new(text, syntax), Vec::new());
    while !reader.is_done() && samples.len() < SNIFF_RECORDS {
        let (start, mut fields, mut last) = (reader.at, Vec::new(), false);
        while !last {
            let cell;
            (cell, last) = reader.next();
            fields.push((cell.text(text), cell.kind));
        }
        let sample = Sample { fields, start, end: reader.at.min(text.len()) };
        // Quotes that make no sense speak against this delimiter.
        let sensible = reader.problem.take().is_none() || samples.is_empty();
        if sample.filled() > 0 && sensible {
            samples.push(sample);
        }
    }
    samples
}

/// How many records have the commonest width above one, and that width.
fn agreement(samples: &[Sample<'_>]) -> (usize, usize) {
    let count = |width| samples.iter().filter(|sample| sample.fields.len() == width).count();
    let widths = samples.iter().map(|sample| sample.fields.len()).filter(|&width| width > 1);
    widths.map(|width| (count(width), width)).max().unwrap_or((0, 1))
}

/// Whether a text is a value of some type, and so unlikely to be a name.
fn is_typed(text: &str) -> bool {
    plain_boolean(text.as_bytes()).is_some()
        || Number::parse(text, DecimalMark::Point).is_some()
        || Number::parse(text, DecimalMark::Comma).is_some()
        || Moment::parse(text).is_some()
}

/// The index of the header. It is the first record, unless that plainly is a title and a later
/// one plainly is a header.
fn find_header(samples: &[Sample<'_>]) -> usize {
    let width = agreement(samples).1;
    let named = |sample: &Sample<'_>| {
        let blanks = sample.texts().skip(1).rev().skip_while(|text| text.is_empty());
        let widest = samples.iter().map(Sample::filled).max().unwrap_or(0).min(width);
        sample.fields.len() >= width
            && sample.filled() * 2 > widest
            && blanks.filter(|text| text.is_empty()).count() == 0
    };
    let Some(index @ 1..) = samples.iter().position(named) else { return 0 };
    let (above, header, below) = (&samples[..index], &samples[index], &samples[index + 1..]);
    let set_apart = above[index - 1].end < header.start;
    let over_values = below.iter().any(|sample| sample.texts().any(is_typed));
    let sparse_above = above
        .iter()
        .all(|sample| sample.fields.len() < width || sample.filled() * 2 <= header.filled());
    let plainly = !header.texts().any(is_typed) && sparse_above && (set_apart || over_values);
    if plainly { index } else { 0 }
}

impl Dialect {
    /// The dialect of the text that starts with `head`, and the lines before its first record.
    /// `None` if there is nothing in it.
    pub(super) fn sniff(
        head: &str,
        tabs: bool,
        settings: &Settings,
        name: &str,
    ) -> Result<Option<(Self, usize)>> {
        let options = &settings.options;
        // Excel takes a first line such as `sep=;` for the delimiter.
        let (declared, text) = match head.split_once('\n') {
            Some((first, rest))
                if let [b's', b'e', b'p', b'=', byte] = first.trim_end_matches('\r').as_bytes() =>
            {
                (Some(*byte), rest)
            }
            _ => (None, head),
        };
        let quotes = !options.no_quotes;
        let delimiter =
            settings.delimiter.or(declared).unwrap_or_else(|| find_delimiter(text, tabs, quotes));
        let mut syntax = Syntax { delimiter, padded: false, quotes };
        let mut rows = samples(text, syntax);
        let lines_before = |at: usize| head[..head.len() - text.len() + at].lines().count();
        if let Some(names) = &options.header {
            let dialect = Self::new(names.iter().map(String::as_str), syntax, false)?;
            return Ok(Some((dialect, lines_before(0))));
        }
        if rows.is_empty() {
            return Ok(None);
        }

        syntax.padded = delimiter != b' ' && {
            let spaced = |row: &Sample<'_>| {
                row.fields.len() > 1
                    && row.fields[1..].iter().all(|(text, _)| text.starts_with(' '))
            };
            rows.iter().filter(|row| spaced(row)).count() * 2 > rows.len()
                && rows.iter().take(4).any(spaced)
        };
        if syntax.padded {
            rows = samples(text, syntax);
        }
        let index = if options.skip_lines.is_some() { 0 } else { find_header(&rows) };
        let Some(header) = rows.get(index) else { return Ok(None) };
        let line = lines_before(header.start) + 1 + options.skip_lines.unwrap_or(0);
        if header.texts().any(|text| text.contains(['\0', '\u{fffd}'])) {
            bail!(
                InvalidData,
                "line {line}: the header is not UTF-8 text. Name the file's format with --format, \
                 or its encoding with --encoding"
            );
        }
        if index > 0 {
            tracing::warn!(
                "{name}: the header is taken to be line {line}, and what is above it a title; \
                 --skip-lines says otherwise"
            );
        } else if header.texts().filter(|text| is_typed(text)).count() * 2 >= header.fields.len() {
            tracing::warn!(
                "{name}: line {line} is taken for the header, though it looks like a record; \
                 --header names the columns of a file that has none"
            );
        }
        let is_quoted =
            |(_, kind): &(_, Kind)| matches!(kind, Kind::QuotedField | Kind::EscapedField);
        let quotes_everything = rows[index..].iter().all(|row| row.fields.iter().all(is_quoted))
            && rows[index + 1..].iter().any(|row| row.texts().any(is_typed));
        let dialect = Self::new(header.texts(), syntax, quotes_everything)?;
        Ok(Some((dialect, lines_before(header.end))))
    }

    fn new<'a>(
        names: impl Iterator<Item = &'a str>,
        syntax: Syntax,
        quotes_everything: bool,
    ) -> Result<Self> {
        let name = |(index, text): (usize, &str)| match text {
            "" => Name { text: format!("_c{index}"), given: false },
            _ => Name { text: text.to_owned(), given: true },
        };
        let names: Vec<Name> = names.enumerate().map(name).collect();
        if names.len() > MAX_COLUMNS {
            bail!(
                LimitExceeded,
                "the header has {} columns, and {MAX_COLUMNS} is the most",
                names.len()
            );
        }
        let mut seen = HashSet::new();
        if let Some(twice) = names.iter().find(|name| !seen.insert(folded(&name.text))) {
            bail!(
                InvalidData,
                "the header has the column `{}` twice, and case does not tell names apart: rename \
                 one, or replace the header with --skip-lines 1 --header NAMES",
                twice.text
            );
        }
        drop(seen);
        let named_width = names.iter().rposition(|name| name.given).map_or(0, |last| last + 1);
        Ok(Self { syntax, names, named_width, quotes_everything })
    }
}

/// The delimiter on whose count the most records agree. It must occur in the header.
fn find_delimiter(text: &str, tabs: bool, quotes: bool) -> u8 {
    let expected = if tabs { b'\t' } else { b',' };
    let score = |&delimiter: &u8| {
        let rows = samples(text, Syntax { delimiter, padded: true, quotes });
        let in_header = rows.get(find_header(&rows)).is_some_and(|header| header.fields.len() > 1);
        let (count, width) = if in_header { agreement(&rows) } else { (0, 1) };
        (count, width, delimiter == expected)
    };
    if tabs && score(&expected).0 > 0 {
        return expected;
    }
    DELIMITERS.into_iter().max_by_key(score).unwrap_or(expected)
}
