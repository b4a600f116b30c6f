//! Tells the header of delimited text from a title above it, and from a record.
//!
//! The evidence is how a line looks against the columns below it: a word over numbers is a name,
//! and a number over numbers is a value. Where that leaves two readings, the caller is asked.

use hashbrown::HashSet;

use super::samples::{Sample, agreement};
use crate::DecimalMark;
use crate::value::number::Number;
use crate::value::time::Moment;
use crate::value::{plain_boolean, spells_null};

/// Where the header is among the samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HeaderPlace {
    First,
    /// This one, under a title.
    Later(usize),
    /// The first, or this one.
    FirstOr(usize),
}

/// What a text looks like.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Look {
    Missing,
    Word,
    Boolean,
    Year,
    Number,
    /// A date, an amount or a code: `6/12/15`, `$5`, `007`.
    Figure,
    /// Words with a time of day among them, as a log has.
    Stamped,
}

const VALUE_LOOKS: [Look; 5] =
    [Look::Boolean, Look::Year, Look::Number, Look::Figure, Look::Stamped];

fn look(text: &str) -> Look {
    let is_number = |mark| Number::parse(text, mark).is_some();
    let is_time = |five: &[u8]| {
        five[2] == b':' && [0, 1, 3, 4].map(|at| five[at].is_ascii_digit()) == [true; 4]
    };
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    if spells_null(text) {
        Look::Missing
    } else if plain_boolean(text.as_bytes()).is_some() {
        Look::Boolean
    } else if !has_digit {
        Look::Word
    } else if text.len() == 4 && matches!(text.parse::<u16>(), Ok(1800..=2200)) {
        Look::Year
    } else if is_number(DecimalMark::Point) || is_number(DecimalMark::Comma) {
        Look::Number
    } else if !text.contains(char::is_alphabetic) || Moment::parse(text).is_some() {
        Look::Figure
    } else if text.as_bytes().windows(5).any(is_time) {
        Look::Stamped
    } else {
        Look::Word
    }
}

/// Whether a text is a value of some type.
pub(super) fn is_typed(text: &str) -> bool {
    !matches!(look(text), Look::Missing | Look::Word | Look::Stamped)
}

/// The commonest look of a column's values, unless most are words.
fn column_look(rows: &[Sample<'_>], column: usize) -> Option<Look> {
    let looks: Vec<Look> = rows.iter().map(|row| look(row.text(column))).collect();
    let count = |wanted: Look| looks.iter().filter(|&&look| look == wanted).count();
    let values: usize = VALUE_LOOKS.into_iter().map(count).sum();
    if values <= count(Look::Word) {
        return None;
    }
    VALUE_LOOKS.into_iter().max_by_key(|&look| count(look))
}

/// What the fields of a line say that it is.
#[derive(Default)]
struct Votes {
    names: usize,
    values: usize,
    /// The first field is a name, which it is too where the others are numbered: `hour,0,1,2`.
    corner: bool,
}

impl Votes {
    fn of(line: &Sample<'_>, below: &[Sample<'_>]) -> Self {
        let years = line.texts().filter(|text| look(text) == Look::Year).count();
        let mut votes = Self::default();
        for (column, text) in line.texts().enumerate() {
            let own = look(text);
            let is_value = match (own, column_look(below, column)) {
                (Look::Word, Some(Look::Stamped) | None) | (Look::Missing, _) => false,
                (Look::Word, Some(_)) => {
                    votes.names += 1;
                    votes.corner |= column == 0;
                    false
                }
                (Look::Year, Some(Look::Number)) => years == 1,
                (Look::Number, Some(Look::Year)) => true,
                (_, Some(theirs)) => own == theirs,
                (_, None) => below.is_empty() && own != Look::Year,
            };
            votes.values += usize::from(is_value);
        }
        votes
    }
}

/// How often the field of `line` in a column is there again below, a repeated header aside.
fn repeats(line: &Sample<'_>, below: &[Sample<'_>], column: usize) -> usize {
    let text = line.text(column);
    let is_repeat = |row: &&Sample<'_>| row.text(column) == text && !row.texts().eq(line.texts());
    if text.is_empty() { 0 } else { below.iter().filter(is_repeat).count() }
}

/// Whether a line that stands where the header should is more likely a record.
pub(super) fn looks_like_record(line: &Sample<'_>, below: &[Sample<'_>]) -> bool {
    let votes = Votes::of(line, below);
    let is_usual_value = |column| repeats(line, below, column) > (below.len() / 3).max(1);
    match votes.names {
        0 => votes.values > 0 || (0..line.fields.len()).any(is_usual_value),
        names => votes.values > names && !votes.corner,
    }
}

/// Whether a line is several words in one field, with nothing below to show that they are a name.
pub(super) fn looks_like_prose(line: &Sample<'_>, below: &[Sample<'_>]) -> bool {
    line.fields.len() == 1 && line.text(0).contains(' ') && Votes::of(line, below).names == 0
}

/// How many columns show that a line holds names, unless something shows that it does not. A line
/// that is `set_apart` from those above may have odd names.
pub(super) fn support(line: &Sample<'_>, below: &[Sample<'_>], set_apart: bool) -> Option<usize> {
    let votes = Votes::of(line, below);
    let mut seen = HashSet::new();
    let is_unlike_name = |(column, text): (usize, &str)| {
        !text.is_empty()
            && (spells_null(text)
                || !seen.insert(text.to_owned())
                || repeats(line, below, column) > 0)
    };
    let is_doubtful = !set_apart && votes.names < 2 && line.texts().enumerate().any(is_unlike_name);
    (votes.values == 0 && !is_doubtful).then_some(votes.names)
}

/// Whether a line is like those that programs put above a table: `Sales`, `Exported by:,Ann`.
fn is_caption(line: &Sample<'_>) -> bool {
    let tells = |text: &str| text.ends_with(':') || text.starts_with('#') || is_typed(text);
    line.filled() == 1
        || line.texts().any(tells)
        || line.fields.iter().any(|(text, _)| text.starts_with(' '))
}

/// Finds the header. It is the first line, unless that is too short or too bare to name the columns.
pub(super) fn find(samples: &[Sample<'_>]) -> HeaderPlace {
    let usual = agreement(samples).1;
    let of_usual_width = || samples.iter().filter(|sample| sample.fields.len() == usual);
    // A delimiter at the end of each row makes no column.
    let width = of_usual_width().map(Sample::reach).max().unwrap_or(0);
    let most_filled = of_usual_width().map(Sample::filled).max().unwrap_or(0);
    let is_wide = |line: &Sample<'_>| line.fields.len() >= width;
    let is_dense = |line: &Sample<'_>| is_wide(line) && line.filled() * 2 > most_filled;
    // pandas and R leave the name of the first column blank.
    let is_full = |line: &Sample<'_>| {
        (is_dense(line) || line.reach() >= width)
            && line.texts().take(line.reach()).skip(1).all(|text| !text.is_empty())
    };
    let after_gap =
        |index: usize| samples.get(index).is_some_and(|line| samples[index - 1].end < line.start);
    // Some files have a blank line after every record.
    let is_set_apart = |index: usize| after_gap(index) && !after_gap(index + 1);
    let full = match samples.iter().position(is_full) {
        None => return HeaderPlace::First,
        // A title may be as wide as the table: `Sales report, January`.
        Some(0) if width > 1 && is_caption(&samples[0]) => {
            let follows_title =
                |index: usize| is_set_apart(index) || samples[..index].iter().all(is_caption);
            let holds_names = |index: usize| {
                let line = &samples[index];
                let below = &samples[index + 1..];
                line.texts().all(|text| look(text) == Look::Word)
                    && is_wide(line)
                    && support(line, below, false).is_some_and(|names| names > 0)
            };
            let other =
                (1..samples.len()).find(|&index| follows_title(index) && holds_names(index));
            return other.map_or(HeaderPlace::First, HeaderPlace::FirstOr);
        }
        Some(0) => return HeaderPlace::First,
        Some(full) => full,
    };
    // A header that has a blank name is the line before the first full one.
    let candidate = [full, full - 1].into_iter().find_map(|index| {
        let line = &samples[index];
        if index == 0 || !is_dense(line) {
            return None;
        }
        Some((index, support(line, &samples[index + 1..], is_set_apart(index))?))
    });
    let Some((index, names)) = candidate else { return HeaderPlace::First };

    let above = &samples[..index];
    let header = &samples[index];
    let is_sparse = |line: &Sample<'_>| !is_wide(line) || line.filled() * 2 <= header.filled();
    let sparse_above = above.iter().all(is_sparse);
    let shown = names >= 2 || (names == 1 && above.iter().all(is_caption));
    if sparse_above && (is_set_apart(index) || shown) {
        HeaderPlace::Later(index)
    } else if names > 0 || (sparse_above && is_wide(&samples[0])) {
        HeaderPlace::FirstOr(index)
    } else {
        HeaderPlace::First
    }
}
