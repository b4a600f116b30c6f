//! The way out of an error, which each front words in its own terms.
//!
//! A message names a setting with [`remedy!`](crate::remedy), as the Rust call that makes it. That
//! leaves a mark in the text, so it travels through constants and `format!` like any other words.
//! Whoever shows the message puts a method, a flag or a keyword in the mark's place.

use std::fmt;

/// Encloses a remedy. Unicode keeps this noncharacter for a program's own use.
const MARK: char = '\u{FDD0}';

/// A setting that an [`Error`](crate::Error) names as its way out. It prints as the Rust call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remedy<'a> {
    name: &'a str,
    argument: &'a str,
}

impl<'a> Remedy<'a> {
    /// The name of the builder's method, such as `truncate_nanos`.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Its argument as Rust spells it, such as `true` or `DateOrder::DayFirst`. It is `..` where the
    /// caller must choose, and empty where the method takes none.
    pub fn argument(&self) -> &'a str {
        self.argument
    }

    fn parse(call: &'a str) -> Option<Self> {
        let (name, argument) = call.strip_suffix(')')?.split_once('(')?;
        Some(Self { name, argument })
    }
}

impl fmt::Display for Remedy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}({})`", self.name, self.argument)
    }
}

/// The pieces of a text in order, each with the remedy that it marks, if any.
fn pieces(text: &str) -> impl Iterator<Item = (&str, Option<Remedy<'_>>)> {
    text.split(MARK).enumerate().map(|(index, piece)| {
        let is_marked = index % 2 == 1;
        (piece, if is_marked { Remedy::parse(piece) } else { None })
    })
}

pub(crate) fn remedies_in(text: &str) -> impl Iterator<Item = Remedy<'_>> {
    pieces(text).filter_map(|(_, remedy)| remedy)
}

/// A text that may name remedies, with each one worded by `word`.
pub fn word_remedies(text: &str, mut word: impl FnMut(Remedy<'_>) -> String) -> String {
    pieces(text).map(|(piece, remedy)| remedy.map_or_else(|| piece.to_owned(), &mut word)).collect()
}

/// Names a setting in a message, as the Rust call that makes it.
///
/// `remedy!(evolve(true))`, `remedy!(encoding(..))` and `remedy!(date_order(DateOrder::DayFirst))`
/// are string literals, so they fit in `concat!`. `remedy!(skip_lines = lines)` takes a value at run
/// time, and is a `String`.
#[macro_export]
macro_rules! remedy {
    ($name:ident($($argument:tt)*)) => {
        concat!("\u{FDD0}", stringify!($name), "(", stringify!($($argument)*), ")\u{FDD0}")
    };
    ($name:ident = $value:expr) => {
        format!("\u{FDD0}{}({:?})\u{FDD0}", stringify!($name), $value)
    };
}

#[cfg(test)]
mod tests {
    use crate::err;

    #[test]
    fn remedies_are_data_and_print_as_rust() {
        const ORDER: &str = concat!("pass ", remedy!(date_order(DateOrder::DayFirst)));
        let error =
            err!(InvalidData, "{ORDER} or {}", remedy!(null = "(\u{FDD0})")).context("a.csv");
        let remedies: Vec<_> = error.remedies().map(|it| (it.name(), it.argument())).collect();
        assert_eq!(remedies, [("date_order", "DateOrder::DayFirst"), ("null", r#""(\u{fdd0})""#)]);
        assert_eq!(
            error.to_string(),
            r#"a.csv: pass `date_order(DateOrder::DayFirst)` or `null("(\u{fdd0})")`"#
        );
        assert_eq!(error.worded(|it| it.name().into()), "a.csv: pass date_order or null");
    }
}
