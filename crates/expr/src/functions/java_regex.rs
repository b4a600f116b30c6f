//! Java's regular expressions on the `regex` crate, which has the same syntax for the most part.
//!
//! Java's `$` also matches before a line break that ends the text. Without look-ahead that cannot
//! be said, so here it takes the break, in a group of its own, and each match gives it back.

use std::ops::Range;

use deltaic_protocol::{Result, err};
use regex::Regex;

const LINE_BREAKS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// The start of the names of the groups that take a final line break.
const FINAL_BREAK: &str = "final_break_";

/// In Java they cover only ASCII.
const POSIX_CLASSES: &str =
    "Alpha Digit Alnum Upper Lower Punct Graph Print Blank Cntrl Space XDigit ASCII";

pub(super) struct JavaRegex {
    regex: Regex,
    /// The numbers in `regex` of the pattern's own groups, the whole match first.
    groups: Vec<usize>,
    final_breaks: Vec<usize>,
}

/// Where a match and each of its groups lie in the text.
pub(super) struct Match(Vec<Option<Range<usize>>>);

impl Match {
    pub fn range(&self) -> Range<usize> {
        self.0[0].clone().unwrap_or_default()
    }

    /// The text of a group, which is empty if the group took no part.
    pub fn group<'a>(&self, number: usize, text: &'a str) -> &'a str {
        &text[self.0[number].clone().unwrap_or_default()]
    }
}

impl From<Regex> for JavaRegex {
    fn from(regex: Regex) -> Self {
        let (mut groups, mut final_breaks) = (Vec::new(), Vec::new());
        for (number, name) in regex.capture_names().enumerate() {
            if name.is_some_and(|name| name.starts_with(FINAL_BREAK)) {
                final_breaks.push(number);
            } else {
                groups.push(number);
            }
        }
        Self { regex, groups, final_breaks }
    }
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self> {
        let refusal = |reason: &str| {
            err!(InvalidInput, "cannot use the regular expression '{pattern}': {reason}")
        };
        let translated = translate(pattern).map_err(refusal)?;
        Regex::new(&translated).map(Self::from).map_err(|error| {
            let error = error.to_string();
            refusal(error.lines().last().unwrap_or_default().trim_start_matches("error: "))
        })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// The number of groups, the whole match included.
    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// All matches. As in Java, an empty one may directly follow another.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Match> {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let found = self.find_at(text, from?)?;
            let Range { start, end } = found.range();
            from = match text[end..].chars().next() {
                _ if start < end => Some(end),
                Some(next) => Some(end + next.len_utf8()),
                None => None,
            };
            Some(found)
        })
    }

    fn find_at(&self, text: &str, from: usize) -> Option<Match> {
        if self.regex.captures_len() == 1 {
            return Some(Match(vec![Some(self.regex.find_at(text, from)?.range())]));
        }
        let found = self.regex.captures_at(text, from)?;
        let taken = self.final_breaks.iter().find_map(|number| found.get(*number));
        let end = taken.map_or(text.len(), |taken| taken.start());
        let range = |number: &usize| {
            found.get(*number).map(|group| group.start().min(end)..group.end().min(end))
        };
        Some(Match(self.groups.iter().map(range).collect()))
    }
}

/// The flags that change what `.` and `$` mean.
#[derive(Clone, Copy, Default)]
struct Flags {
    dot_matches_all: bool,
    multi_line: bool,
}

impl Flags {
    /// The flags after `(?s-m)` or inside `(?s-m:`, if `rest` is what follows such a `(`.
    fn changed_by(self, rest: &str) -> Option<(Self, bool)> {
        let rest = rest.strip_prefix('?')?;
        let (letters, after) =
            rest.split_at(rest.find(|c: char| c != '-' && !c.is_ascii_alphabetic())?);
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        let state = |letter, before: bool| (before || on.contains(letter)) && !off.contains(letter);
        let changed = Self {
            dot_matches_all: state('s', self.dot_matches_all),
            multi_line: state('m', self.multi_line),
        };
        after.starts_with([')', ':']).then_some((changed, after.starts_with(')')))
    }
}

fn translate(pattern: &str) -> Result<String, &'static str> {
    let mut regex = String::new();
    let mut flags = Flags::default();
    let mut outer_flags = Vec::new();
    let mut class_depth = 0;
    let mut characters = pattern.chars();
    while let Some(next) = characters.next() {
        match next {
            '\\' => translate_escape(&mut characters, &mut regex),
            '[' => {
                class_depth += 1;
                regex.push(next);
                // A bracket that comes first is one of the class's characters.
                let rest = characters.as_str();
                if let Some(first) = ["]", "^]"].into_iter().find(|first| rest.starts_with(first)) {
                    regex += first;
                    characters = rest[first.len()..].chars();
                }
            }
            ']' if class_depth > 0 => {
                class_depth -= 1;
                regex.push(next);
            }
            _ if class_depth > 0 => regex.push(next),
            // The `regex` crate would read the `+` as a second repetition.
            '*' | '+' | '?' | '{' if is_possessive(next, characters.as_str()) => {
                return Err("possessive quantifiers are not supported");
            }
            '.' if !flags.dot_matches_all => regex += &format!("[^{LINE_BREAKS}]"),
            '$' if flags.multi_line => regex += "(?R:$)",
            '$' => push_end(&mut regex),
            '(' => {
                let (inner, lasts) =
                    flags.changed_by(characters.as_str()).unwrap_or((flags, false));
                outer_flags.push(if lasts { inner } else { flags });
                flags = inner;
                regex.push(next);
            }
            ')' => {
                flags = outer_flags.pop().unwrap_or(flags);
                regex.push(next);
            }
            _ => regex.push(next),
        }
    }
    for class in POSIX_CLASSES.split(' ') {
        let name = class.to_lowercase();
        regex = regex.replace(&format!("\\p{{{class}}}"), &format!("[[:{name}:]]"));
        regex = regex.replace(&format!("\\P{{{class}}}"), &format!("[[:^{name}:]]"));
    }
    Ok(regex)
}

/// Whether a `+` follows the quantifier that begins with `first` and goes on in `rest`.
fn is_possessive(first: char, rest: &str) -> bool {
    if first != '{' {
        return rest.starts_with('+');
    }
    rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with("}+")
}

/// Java's classes such as `\d` cover only ASCII, and it has `\Q...\E` for literal text.
fn translate_escape(characters: &mut std::str::Chars, regex: &mut String) {
    match characters.next() {
        Some('d') => *regex += "[0-9]",
        Some('D') => *regex += "[^0-9]",
        Some('w') => *regex += "[[:word:]]",
        Some('W') => *regex += "[[:^word:]]",
        Some('s') => *regex += "[[:space:]]",
        Some('S') => *regex += "[[:^space:]]",
        Some('v') => *regex += &format!(r"[\x0B\f{LINE_BREAKS}]"),
        // These braces hold a code point, not a count.
        Some('x') if characters.as_str().starts_with('{') => {
            *regex += r"\x{";
            characters.next();
        }
        Some('Z') => push_end(regex),
        Some('Q') => {
            let (literal, rest) =
                characters.as_str().split_once("\\E").unwrap_or((characters.as_str(), ""));
            *regex += &regex::escape(literal);
            *characters = rest.chars();
        }
        Some(symbol) if !symbol.is_ascii_alphanumeric() => {
            *regex += &regex::escape(&symbol.to_string())
        }
        other => regex.extend(['\\'].into_iter().chain(other)),
    }
}

fn push_end(regex: &mut String) {
    let number = regex.len();
    *regex += &format!(r"(?:(?<{FINAL_BREAK}{number}>\r\n|[{LINE_BREAKS}])?\z)");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_possessive_quantifier_is_refused_rather_than_misread() {
        for pattern in ["a*+a", "a++a", "a?+a", "a{1,2}+a"] {
            assert!(JavaRegex::new(pattern).is_err(), "{pattern}");
        }
        assert!(JavaRegex::new(r"[*+]+\++\p{L}+").is_ok());
    }
}
