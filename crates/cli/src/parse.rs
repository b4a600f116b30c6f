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

/// One name of a list, without the spaces and backticks around it.
pub fn column_name(text: &str) -> &str {
    text.trim().trim_matches('`')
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
