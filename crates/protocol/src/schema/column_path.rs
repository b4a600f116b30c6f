//! The name of a column or of a field nested in structs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Result, bail};

/// A column's name, then the names of nested fields. `` `a.b` `` has one part, and `a.b` two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ColumnPath(Vec<String>);

impl ColumnPath {
    /// A path of these parts, taken as they are.
    pub fn new<S: Into<String>>(parts: impl IntoIterator<Item = S>) -> Self {
        Self(parts.into_iter().map(Into::into).collect())
    }

    /// Parses a dotted name, whose parts may be in backticks.
    pub fn parse(text: &str) -> Result<Self> {
        match Self::parse_list(text)?.as_mut_slice() {
            [path] => Ok(std::mem::take(path)),
            _ => bail!(InvalidInput, "`{text}` is not one column name; quote it in backticks"),
        }
    }

    /// Parses dotted names that are separated by commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut paths = Vec::new();
        let mut parts = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let Some((part, after)) = split_part(rest) else {
                bail!(InvalidInput, "`{text}` has an empty name or an unclosed backtick");
            };
            parts.push(part);
            let mut after = after.trim_start().chars();
            let separator = after.next();
            rest = after.as_str().trim_start();
            match separator {
                Some('.') if !rest.is_empty() => {}
                Some(',') | None => paths.push(Self(std::mem::take(&mut parts))),
                Some(other) => bail!(InvalidInput, "`{text}` has a stray `{other}`"),
            }
        }
        Ok(paths)
    }

    /// The names, outermost first.
    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// The path of a field of this struct.
    pub fn child(&self, name: &str) -> Self {
        Self::new(self.0.iter().map(String::as_str).chain([name]))
    }

    /// Whether this is `prefix` or lies inside it, in any letter case.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.len() >= prefix.0.len()
            && self.0.iter().zip(&prefix.0).all(|(a, b)| super::same_name(a, b))
    }
}

/// Splits the first name from `text`.
fn split_part(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('`') else {
        let (name, rest) = text.split_at(text.find(['.', ',']).unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (name.trim_end().to_owned(), rest));
    };
    let mut name = String::new();
    loop {
        let (piece, after) = rest.split_once('`')?;
        name.push_str(piece);
        // A doubled backtick stands for one.
        let Some(more) = after.strip_prefix('`') else { return Some((name, after)) };
        name.push('`');
        rest = more;
    }
}

/// A top-level column with exactly this name.
impl From<&str> for ColumnPath {
    fn from(name: &str) -> Self {
        Self::new([name])
    }
}

/// Prints the path so that [`ColumnPath::parse`] and Spark read it back.
impl fmt::Display for ColumnPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "." })?;
            let plain = part.starts_with(|c: char| !c.is_ascii_digit())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if plain {
                f.write_str(part)?;
            } else {
                write!(f, "`{}`", part.replace('`', "``"))?;
            }
        }
        Ok(())
    }
}
