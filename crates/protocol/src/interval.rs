//! Lengths of time, as table properties spell them.

use std::time::Duration;

use crate::{Result, err};

/// Parses Spark's intervals, such as `30 days` or `INTERVAL 1 WEEK 12 HOURS`.
///
/// Months and years have no fixed length, so they are refused, as they are by Spark.
pub fn parse_interval(text: &str) -> Result<Duration> {
    parse(&text.to_ascii_lowercase()).ok_or_else(|| {
        err!(
            InvalidInput,
            "`{text}` is not an interval; write it like `interval 7 days`, in weeks, days, hours, \
             minutes, seconds or milliseconds"
        )
    })
}

fn parse(text: &str) -> Option<Duration> {
    let words: Vec<_> = text.split_whitespace().collect();
    let words = words.strip_prefix(&["interval"]).unwrap_or(&words);
    if words.is_empty() {
        return None;
    }
    words.chunks(2).try_fold(Duration::ZERO, |total, pair| {
        let [count, unit] = pair else { return None };
        let unit = unit.strip_suffix('s').unwrap_or(unit);
        let length = match unit {
            "week" => Duration::from_hours(7 * 24),
            "day" => Duration::from_hours(24),
            "hour" => Duration::from_hours(1),
            "minute" => Duration::from_mins(1),
            "second" => Duration::from_secs(1),
            "millisecond" => Duration::from_millis(1),
            "microsecond" => Duration::from_micros(1),
            _ => return None,
        };
        let part = match count.parse::<u32>() {
            Ok(count) => length.checked_mul(count)?,
            Err(_) if unit == "second" => Duration::try_from_secs_f64(count.parse().ok()?).ok()?,
            Err(_) => return None,
        };
        total.checked_add(part).filter(|total| total.as_millis() < i64::MAX as u128 / 2)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_interval_and_letter_case_do_not_matter() {
        for text in ["30 days", "INTERVAL 30 DAYS", " interval 4 weeks 48 hours"] {
            assert_eq!(parse_interval(text).unwrap(), Duration::from_hours(720), "{text}");
        }
    }

    #[test]
    fn what_has_no_sure_length_is_refused() {
        for text in ["", "interval", "30", "30d", "1 month", "-1 day", "1.5 days", "nan seconds"] {
            assert!(parse_interval(text).is_err(), "{text}");
        }
    }
}
