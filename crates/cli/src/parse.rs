//! Parsers for the values of flags, and the way that summaries print numbers.

use std::ffi::OsStr;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;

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
        let pair = text.to_str().and_then(|text| text.split_once('='));
        let pair = pair.filter(|(key, _)| !key.is_empty());
        pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or_else(|| {
            let flag = arg.and_then(clap::Arg::get_long).unwrap_or("option");
            command.clone().error(ErrorKind::InvalidValue, format!("--{flag} takes KEY=VALUE"))
        })
    }
}

/// Parses a size such as `256MB`.
pub fn size(text: &str) -> deltaic::Result<u64> {
    deltaic_protocol::parse_size(text)
}

/// Parses a length of time such as `10s`, `7d` or `30 days`.
pub fn duration(text: &str) -> deltaic::Result<Duration> {
    deltaic_protocol::parse_duration(text)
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

/// `1 row`, `1,200 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// `1.50 MiB`.
pub fn bytes(number: u64) -> impl std::fmt::Display {
    indicatif::HumanBytes(number)
}

/// `; rejected 2 records`, or nothing.
pub fn rejected(records: u64) -> String {
    if records == 0 { String::new() } else { format!("; rejected {}", count(records, "record")) }
}
