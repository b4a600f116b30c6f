//! Moments, names and values as SQL spells them, for programs that put an engine on the library.

use std::fmt;

use deltaic_protocol::bail;
use deltaic_protocol::calendar::{self, DAY, Date, HOUR, MINUTE, SECOND};

use crate::Result;

/// Parses a date or a time, as SQL does, into milliseconds since the Unix epoch. No zone means UTC.
///
/// ```
/// assert_eq!(deltaic::text::parse_timestamp("1970-01-01T01:00:01.5+01:00")?, 1_500);
/// # Ok::<(), deltaic::Error>(())
/// ```
pub fn parse_timestamp(text: &str) -> Result<i64> {
    // SQL takes a bare number for a year, which here is more likely a version or a count of seconds.
    let has_month = text.trim().trim_start_matches('-').contains('-');
    match calendar::parse_timestamp(text.as_bytes()) {
        Some(micros) if has_month => Ok(micros.div_euclid(1_000)),
        _ => bail!(InvalidInput, "`{text}` is not a time; write it like `2025-06-30T12:00:00Z`"),
    }
}

/// Shows days since 1970 as ISO 8601 does, in any year: `2024-01-31`, `+12345-01-31`.
pub fn display_date(days: i32) -> impl fmt::Display {
    Date::from_days(days.into())
}

/// Shows microseconds since 1970 as ISO 8601 does, in any year and without a zone.
///
/// ```
/// assert_eq!(deltaic::text::display_timestamp(-500_000).to_string(), "1969-12-31T23:59:59.500");
/// ```
pub fn display_timestamp(micros: i64) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let (date, time) = (Date::from_days(micros.div_euclid(DAY)), micros.rem_euclid(DAY));
        write!(f, "{date}T{:02}:{:02}:{:02}", time / HOUR, time / MINUTE % 60, time / SECOND % 60)?;
        match time % SECOND {
            0 => Ok(()),
            fraction if fraction % 1000 == 0 => write!(f, ".{:03}", fraction / 1000),
            fraction => write!(f, ".{fraction:06}"),
        }
    })
}

/// A name as Spark SQL spells it, in backticks, so that no character of it is taken for SQL.
pub fn sql_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The one value of an array, as a constant of Spark SQL.
pub fn sql_literal(value: &arrow::array::ArrayRef) -> Result<String> {
    Ok(crate::scan::literal(value)?.to_string())
}

/// Spark SQL's name of the type that holds the values of an Arrow type.
pub fn sql_type(data_type: &arrow::datatypes::DataType) -> Result<String> {
    Ok(deltaic_protocol::DataType::from_arrow(data_type)?.to_string())
}
