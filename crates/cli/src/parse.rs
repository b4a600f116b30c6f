//! Parsers for the values of flags.

use std::ffi::OsStr;
use std::path::Path;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
pub use deltaic_protocol::{parse_duration as duration, parse_size as size};

/// Parses `K=V`. Its error does not repeat the text, which may be a secret.
#[derive(Clone)]
pub struct KeyValue;

impl TypedValueParser for KeyValue {
    type Value = (String, String);

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        match text.to_str().and_then(|text| text.split_once('=')) {
            Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
            _ => {
                let flag = arg.and_then(clap::Arg::get_long).unwrap_or("option");
                let message = format!("--{flag} takes KEY=VALUE");
                Err(command.clone().error(ErrorKind::InvalidValue, message))
            }
        }
    }
}

/// Splits `PROFILE#share.schema.table`. A URL, and a path that is or could become a directory,
/// may hold a `#` too.
pub fn shared_table(location: &str) -> Option<(&Path, &str)> {
    if location.contains("://") || Path::new(location).is_dir() {
        return None;
    }
    for (at, _) in location.match_indices('#') {
        let profile = Path::new(&location[..at]);
        let name = &location[at + 1..];
        if profile.is_file() || (name.matches('.').count() >= 2 && !name.contains('/')) {
            return Some((profile, name));
        }
    }
    None
}

/// Splits a list at the commas outside quotes and brackets.
pub fn column_names(list: &str) -> Vec<String> {
    let mut open_quote = None;
    let mut depth = 0usize;
    let names = list.split(|character| {
        match (open_quote, character) {
            (Some(quote), _) if quote == character => open_quote = None,
            (None, '`') => open_quote = Some(character),
            // Elsewhere an apostrophe is part of a name.
            (None, '\'') if depth > 0 => open_quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && open_quote.is_none() && depth == 0
    });
    names.map(str::trim).map(without_backticks).collect()
}

/// The name inside one pair of backticks, where two stand for one. Any other text stays as it is.
fn without_backticks(text: &str) -> String {
    match text.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
        Some(name) if !name.replace("``", "").contains('`') => name.replace("``", "`"),
        _ => text.to_owned(),
    }
}
