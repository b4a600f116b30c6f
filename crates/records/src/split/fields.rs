//! The fields of delimited text, quoted as RFC 4180 has it. A quote inside a field is just a
//! character.

use deltaic_protocol::remedy;

use super::search::{FieldEnds, next_quote};
use super::{Cell, Kind};

/// How fields are set apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub delimiter: u8,
    /// A space follows each delimiter, so spaces around values are not part of them.
    pub padded: bool,
    /// A field that starts with a quote runs to the closing one.
    pub quotes: bool,
}

/// Reads one field after another.
pub(crate) struct Fields<'a> {
    text: &'a [u8],
    ends: FieldEnds<'a>,
    syntax: Syntax,
    /// Where the next field starts.
    pub at: usize,
    /// What was wrong with the quotes of a field, until somebody takes it.
    pub problem: Option<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a str, syntax: Syntax) -> Self {
        let text = text.as_bytes();
        Self { text, ends: FieldEnds::new(text, syntax.delimiter), syntax, at: 0, problem: None }
    }

    /// Whether the text holds no further record.
    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    /// The next field, and whether it is the last of its record.
    #[inline(always)]
    pub fn next(&mut self) -> (Cell, bool) {
        let mut start = self.at;
        if self.syntax.padded {
            start += self.text[start..].iter().take_while(|&&byte| byte == b' ').count();
        }
        if self.text.get(start) == Some(&b'"') && self.syntax.quotes {
            return self.quoted(start + 1);
        }
        let (mut end, last) = self.end();
        while self.syntax.padded && end > start && self.text[end - 1] == b' ' {
            end -= 1;
        }
        (Cell::new(if end == start { Kind::Null } else { Kind::Field }, start, end), last)
    }

    #[inline(always)]
    fn end(&mut self) -> (usize, bool) {
        let end = self.ends.next();
        self.at = end + 1;
        let last = self.text.get(end) != Some(&self.syntax.delimiter);
        if last && self.text.get(end..end + 2) == Some(b"\r\n") {
            self.at = self.ends.next() + 1;
        }
        (end, last)
    }

    #[inline(always)]
    fn quoted(&mut self, start: usize) -> (Cell, bool) {
        let Some((close, doubled)) = closing_quote(self.text, start) else {
            self.problem = Some("a quote opens a field and is never closed");
            self.at = self.text.len() + 1;
            return (Cell::new(Kind::QuotedField, start, self.text.len()), true);
        };
        self.ends.skip_to(close);
        let (end, last) = self.end();
        if end > close + 1 && !self.text[close + 1..end].trim_ascii().is_empty() {
            self.problem = Some(concat!(
                "text follows the quote that closes a field: write a quote inside quotes twice \
                 (\"\"), or pass ",
                remedy!(quotes(false)),
                " if the file does not quote"
            ));
        }
        let kind = if doubled { Kind::EscapedField } else { Kind::QuotedField };
        (Cell::new(kind, start, close), last)
    }
}

/// The quote that closes the field whose inside starts at `at`, and whether it has doubled ones.
#[inline]
pub(crate) fn closing_quote(text: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut doubled = false;
    loop {
        let quote = next_quote(text, at)?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some((quote, doubled));
        }
        (at, doubled) = (quote + 2, true);
    }
}
