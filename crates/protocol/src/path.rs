//! The three spellings of a file's place: log URI, store key and partition directory.
//!
//! The partition value `a:b c` lives in the directory `p=a%3Ab c`, which is part of the store key,
//! and the log spells that key as the URI `p=a%253Ab%20c/…`.

use std::borrow::Cow;
use std::fmt::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Result, err};

/// What a URI path may not hold. `:` is included so that no relative path looks like a scheme.
const URI_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'=');

/// The directory name of a null partition value.
pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A path as the log spells it: a URI, absolute or relative to the table's root.
///
/// The spelling is kept, since other engines match a `remove` to its `add` by text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LogPath(String);

/// Where a [`LogPath`] points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolved {
    /// A decoded store key below the table's root.
    Relative(String),
    /// A URL, whose path is still percent-encoded. A bare `/a/b` becomes `file:///a/b`.
    Absolute(Url),
}

impl LogPath {
    /// Takes the text of a log entry as it stands.
    pub fn from_uri(uri: impl Into<String>) -> Self {
        Self(uri.into())
    }

    /// Encodes a store key below the table's root.
    pub fn from_relative(key: &str) -> Self {
        Self(utf8_percent_encode(key, URI_ESCAPED).to_string())
    }

    /// The text for the log.
    pub fn as_uri(&self) -> &str {
        &self.0
    }

    /// Whether the path has a scheme or starts at the root of a file system.
    pub fn is_absolute(&self) -> bool {
        self.0.starts_with('/') || has_scheme(&self.0)
    }

    /// Decodes the path, exactly once.
    pub fn resolve(&self) -> Result<Resolved> {
        let invalid = |cause: &dyn fmt::Display| {
            err!(Corrupt, "the path `{self}` in the log is not a valid URI: {cause}")
        };
        if !self.is_absolute() {
            let key = percent_decode_str(&self.0).decode_utf8().map_err(|e| invalid(&e))?;
            return Ok(Resolved::Relative(key.trim_start_matches("./").to_owned()));
        }
        let scheme = if self.0.starts_with('/') { "file://" } else { "" };
        let url = Url::parse(&format!("{scheme}{}", self.0));
        url.map(Resolved::Absolute).map_err(|e| invalid(&e))
    }

    /// One text for all spellings of a file: decoded, and `/a/b` for `file:/a/b` or `file:///a/b`.
    pub fn canonical(uri: &str) -> Cow<'_, str> {
        let local = uri.strip_prefix("file://").or_else(|| uri.strip_prefix("file:"));
        let uri = local.filter(|path| path.starts_with('/')).unwrap_or(uri);
        if !uri.contains('%') {
            return Cow::Borrowed(uri);
        }
        percent_decode_str(uri).decode_utf8().unwrap_or(Cow::Borrowed(uri))
    }
}

/// Leaves out the query of a URL, which may be a signature.
impl fmt::Display for LogPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.split_once('?') {
            Some((unsigned, _)) if has_scheme(unsigned) => f.write_str(unsigned),
            _ => f.write_str(&self.0),
        }
    }
}

fn has_scheme(uri: &str) -> bool {
    uri.split_once(":/").is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

/// The Hive-style directory of a partition, such as `a=1/b=x%3Ay`, from its names and values.
///
/// Long names are cut: file systems refuse them, and Delta never reads a value from its directory.
pub fn partition_directory<'a>(
    values: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> String {
    let whole = whole_partition_directory(values);
    let names = whole.split('/').map(|name| &name[..name.floor_char_boundary(200)]);
    names.collect::<Vec<_>>().join("/")
}

/// [`partition_directory`] with nothing cut, for readers that do take values from it.
pub fn whole_partition_directory<'a>(
    values: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> String {
    let mut directory = String::new();
    for (name, value) in values {
        if !directory.is_empty() {
            directory.push('/');
        }
        push_escaped(&mut directory, name);
        directory.push('=');
        push_escaped(&mut directory, value.filter(|v| !v.is_empty()).unwrap_or(NULL_PARTITION));
    }
    directory
}

/// The column and the value that one directory's name gives, if it is like `a=1`.
pub fn parse_partition_directory(name: &str) -> Option<(String, Option<String>)> {
    let (column, value) = name.split_once('=')?;
    if column.is_empty() || value.contains('=') {
        return None;
    }
    let unescaped =
        |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
    Some((unescaped(column), (value != NULL_PARTITION).then(|| unescaped(value))))
}

fn push_escaped(out: &mut String, text: &str) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            let _ = write!(out, "%{:02X}", c as u32);
        } else {
            out.push(c);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_partition_value_is_escaped_once_for_the_directory_and_again_for_the_log() {
        let directory = partition_directory([("p", Some("a:b c")), ("q", None)]);
        assert_eq!(directory, "p=a%3Ab c/q=__HIVE_DEFAULT_PARTITION__");
        assert_eq!(LogPath::from_relative("p=a%3Ab c/f").as_uri(), "p=a%253Ab%20c/f");
    }

    #[test]
    fn a_long_value_still_gives_a_legal_directory_name() {
        assert_eq!(partition_directory([("p", Some("é".repeat(500).as_str()))]).len(), 200);
    }

    #[test]
    fn spellings_of_a_local_file_are_one_file() {
        for uri in ["/a/b c", "file:/a/b%20c", "file:///a/b%20c"] {
            assert_eq!(LogPath::canonical(uri), "/a/b c");
            let url = Url::parse("file:///a/b%20c").unwrap();
            assert_eq!(LogPath::from_uri(uri).resolve().unwrap(), Resolved::Absolute(url));
        }
    }

    #[test]
    fn a_signature_is_not_displayed() {
        assert_eq!(LogPath::from_uri("https://h/f?sig=secret").to_string(), "https://h/f");
    }

    proptest! {
        #[test]
        fn directories_round_trip(column in "\\PC{1,9}", value in prop::option::of("\\PC{1,9}")) {
            let directory = whole_partition_directory([(column.as_str(), value.as_deref())]);
            prop_assert_eq!(parse_partition_directory(&directory), Some((column, value)));
        }

        #[test]
        fn keys_round_trip(key in "[a-z]\\PC{0,20}") {
            let resolved = LogPath::from_relative(&key).resolve().unwrap();
            prop_assert_eq!(resolved, Resolved::Relative(key));
        }
    }
}
