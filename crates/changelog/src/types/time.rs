//! Dates, times and timestamps that come as counts or in parts, as ISO 8601 text.

use deltaic_expr::calendar::Date;
use deltaic_records::{Json, Members};

use super::logical::SECOND;

const DAY: i128 = 86_400 * SECOND as i128;

/// What the connector sends for PostgreSQL's infinities. The first pair is in any unit.
const INFINITIES: [(i64, &str); 4] = [
    (9_223_372_036_825_200_000, "infinity"),
    (-9_223_372_036_832_400_000, "-infinity"),
    (i64::MAX, "infinity"),
    (i64::MIN, "-infinity"),
];

pub(super) fn date(days: i32) -> String {
    Date::from_days(days.into()).to_string()
}

/// `count` is in units of so many nanoseconds.
pub(super) fn timestamp(count: i64, unit: i64) -> String {
    if let Some((_, word)) = INFINITIES.iter().find(|(special, _)| *special == count) {
        return (*word).to_owned();
    }
    let nanos = i128::from(count) * i128::from(unit);
    format!("{}T{}", Date::from_days(nanos.div_euclid(DAY) as i64), clock(nanos.rem_euclid(DAY)))
}

/// MySQL's times may be negative, and longer than a day.
pub(super) fn time(count: i64, unit: i64) -> String {
    let sign = if count < 0 { "-" } else { "" };
    format!("{sign}{}", clock(i128::from(count).abs() * i128::from(unit)))
}

fn clock(nanos: i128) -> String {
    let (seconds, nanos) = (nanos / i128::from(SECOND), nanos % i128::from(SECOND));
    format!("{:02}:{:02}:{:02}{}", seconds / 3600, seconds / 60 % 60, seconds % 60, fraction(nanos))
}

fn fraction(nanos: i128) -> String {
    format!(".{nanos:09}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A date, time, timestamp or duration from its parts, unless the object is none of those.
pub(super) fn structured(parts: &Members<'_>) -> Option<String> {
    let part = |name| parts.get(name)?.raw().parse::<i64>().ok().map(i128::from);
    match parts.get("specialValue").map(Json::text).as_deref() {
        Some("POSITIVE_INFINITY") => return Some("infinity".to_owned()),
        Some("NEGATIVE_INFINITY") => return Some("-infinity".to_owned()),
        _ => {}
    }
    let nanos = part("nanos").unwrap_or(0);
    if let Some(seconds) = part("seconds") {
        let [years, months, days, hours, minutes] =
            ["years", "months", "days", "hours", "minutes"].map(|name| part(name).unwrap_or(0));
        let nanos = seconds * i128::from(SECOND) + nanos;
        let sign = if nanos < 0 { "-" } else { "" };
        let (seconds, nanos) = (nanos.abs() / i128::from(SECOND), nanos.abs() % i128::from(SECOND));
        let fraction = fraction(nanos);
        return Some(format!(
            "P{years}Y{months}M{days}DT{hours}H{minutes}M{sign}{seconds}{fraction}S"
        ));
    }
    let mut pieces = Vec::new();
    if let Some(year) = part("year") {
        pieces.push(format!("{year:04}-{:02}-{:02}", part("month")?, part("day")?));
    }
    if let Some(hour) = part("hour") {
        let seconds = hour * 3600 + part("minute")? * 60 + part("second")?;
        let zone = part("offsetSeconds").map(zone).unwrap_or_default();
        pieces.push(clock(seconds * i128::from(SECOND) + nanos) + &zone);
    }
    (!pieces.is_empty()).then(|| pieces.join("T"))
}

fn zone(offset_seconds: i128) -> String {
    let sign = if offset_seconds < 0 { '-' } else { '+' };
    let clock = clock(offset_seconds.abs() * i128::from(SECOND));
    format!("{sign}{}", clock.strip_suffix(":00").unwrap_or(&clock))
}
