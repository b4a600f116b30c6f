//! The first records of delimited text, from which its dialect is learned.

use std::borrow::Cow;

use crate::split::Kind;
use crate::split::fields::{Fields, Syntax};

/// The records that are looked at, and so the most that a title above the header may have.
const SAMPLE_RECORDS: usize = 64;

/// A record that is not blank.
pub(super) struct Sample<'a> {
    pub fields: Vec<(Cow<'a, str>, Kind)>,
    pub start: usize,
    /// The position after its line end.
    pub end: usize,
}

impl Sample<'_> {
    pub fn texts(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.fields.iter().map(|(text, _)| text.trim())
    }

    /// The text in a column, which is empty if the record is shorter.
    pub fn text(&self, column: usize) -> &str {
        self.fields.get(column).map_or("", |(text, _)| text.trim())
    }

    /// How many fields are not blank.
    pub fn filled(&self) -> usize {
        self.texts().filter(|text| !text.is_empty()).count()
    }

    /// How many fields there are up to the last one that is not blank.
    pub fn reach(&self) -> usize {
        self.texts().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1)
    }
}

pub(super) fn samples(text: &str, syntax: Syntax) -> Vec<Sample<'_>> {
    let mut reader = Fields::new(text, syntax);
    let mut samples = Vec::new();
    while !reader.is_done() && samples.len() < SAMPLE_RECORDS {
        let start = reader.at;
        let mut fields = Vec::new();
        let mut last = false;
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
pub(super) fn agreement(samples: &[Sample<'_>]) -> (usize, usize) {
    let count = |width| samples.iter().filter(|sample| sample.fields.len() == width).count();
    let widths = samples.iter().map(|sample| sample.fields.len()).filter(|&width| width > 1);
    widths.map(|width| (count(width), width)).max().unwrap_or((0, 1))
}
