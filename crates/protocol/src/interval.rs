//! Lengths of time. Spark's spelling is the one grammar; flags and options add short units to it.

use std::time::Duration;

use crate::calendar::{DAY, HOUR, MINUTE, SECOND};
use crate::decimal::{self, Rounding};
use crate::{Result, err};

/// A length of time as Spark counts it. Either part may be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// Years, quarters and months.
    pub months: i32,
    /// Weeks and all shorter units.
    pub micros: i128,
    /// It was written with a unit shorter than a day.
    pub has_time: bool,
}

impl Interval {
    /// The months and the microseconds in one of a unit, such as `DAY` or `hours`.
    pub fn unit(word: &str) -> Option<(i32, i64)> {
        let word = word.to_ascii_lowercase();
        Some(match word.strip_suffix('s').unwrap_or(&word) {
            "year" => (12, 0),
            "quarter" => (3, 0),
            "month" => (1, 0),
            "week" => (0, 7 * DAY),
            "day" => (0, DAY),
            "hour" => (0, HOUR),
            "minute" => (0, MINUTE),
            "second" => (0, SECOND),
            "millisecond" => (0, 1000),
            "microsecond" => (0, 1),
            _ => return None,
        })
    }

    /// Reads counts and units, such as `1 week 12 hours`. Only seconds may have a fraction.
    pub fn parse(text: &str) -> Option<Self> {
        let words: Vec<_> = text.split_whitespace().collect();
        let mut sum = Self::default();
        for pair in words.chunks(2) {
            let [count, unit] = *pair else { return None };
            let (months, each) = Self::unit(unit)?;
            let micros = if each == SECOND {
                decimal::parse(count.as_bytes(), 6, Rounding::Down)?
            } else {
                i128::from(count.parse::<i64>().ok()?) * i128::from(each)
            };
            if months != 0 {
                sum.months =
                    sum.months.checked_add(count.parse::<i32>().ok()?.checked_mul(months)?)?;
            }
            sum.micros = sum.micros.checked_add(micros)?;
            sum.has_time |= each % DAY != 0;
        }
        (!words.is_empty()).then_some(sum)
    }
}

/// Parses a table property's interval, such as `30 days` or `INTERVAL 1 WEEK 12 HOURS`.
///
/// Months and years have no fixed length, so they are refused, as they are by Spark.
pub fn parse_interval(text: &str) -> Result<Duration> {
    fixed_length(text).ok_or_else(|| {
        err!(
            InvalidInput,
            "`{text}` is not an interval; write it like `interval 7 days`, in weeks, days, hours, \
             minutes, seconds or milliseconds"
        )
    })
}

/// Parses an interval that may also have short units, such as `500ms`, `7d` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    if text.trim() == "0" {
        return Ok(Duration::ZERO);
    }
    let same_word = |one: &u8, next: &u8| one.is_ascii_alphabetic() == next.is_ascii_alphabetic();
    let words = text.as_bytes().chunk_by(same_word).map(|word| match word {
        b"us" | b"usec" => b"microseconds",
        b"ms" | b"msec" | b"millis" => b"milliseconds",
        b"s" | b"sec" | b"secs" => b"seconds".as_slice(),
        b"m" | b"min" | b"mins" => b"minutes",
        b"h" | b"hr" | b"hrs" => b"hours",
        b"d" => b"days",
        b"w" => b"weeks",
        other => other,
    });
    let spelled_out = words.collect::<Vec<&[u8]>>().join(&b' ');
    fixed_length(&String::from_utf8_lossy(&spelled_out)).ok_or_else(|| {
        err!(InvalidInput, "`{text}` is not a length of time; write it like `10s` or `7d`")
    })
}

fn fixed_length(text: &str) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let interval = Interval::parse(text.strip_prefix("interval ").unwrap_or(&text))?;
    // It is added to times in milliseconds, which must not overflow.
    let is_in_range = (0..i128::from(i64::MAX / 2) * 1000).contains(&interval.micros);
    if interval.months != 0 || !is_in_range {
        return None;
    }
    Some(Duration::from_nanos_u128(interval.micros as u128 * 1000))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_interval_and_letter_case_do_not_matter() {
        for text in ["30 days", "INTERVAL 30 DAYS", " interval 4 weeks 48 hours"] {
            assert_eq!(parse_interval(text).unwrap(), Duration::from_hours(720), "{text}");
            assert_eq!(parse_duration(text).unwrap(), Duration::from_hours(720), "{text}");
        }
    }

    #[test]
    fn what_has_no_sure_length_is_refused() {
        for text in ["", "interval", "30", "1 month", "1M", "-1 day", "1.5 days", "nan seconds"] {
            assert!(parse_interval(text).is_err() && parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn short_units_stay_out_of_properties_which_spark_must_read() {
        for text in ["90m", "1h30m", "1 hr 30 min", "5400.0s", "5400000ms"] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_mins(90), "{text}");
            assert!(parse_interval(text).is_err(), "{text}");
        }
    }
}
