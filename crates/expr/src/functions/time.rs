//! Functions of dates and timestamps.

use deltaic_protocol::{DataType, Error, Interval, Result, bail, err};

use super::definition::Param::{self, Clock, Int, Text, Time};
use super::definition::{
    Definition, Returns, conform, custom, find_among, not_constant, number, rows,
};
use crate::calendar::{DAY, Date, HOUR, MINUTE, SECOND, Zone, weekday};
use crate::cells::{Cell, Row};
use crate::node::Node;

const DATE: Param = Param::Date;

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("year", 1..=1, |name, args| {
        Node::by_row(name, conform(name, args, &[DATE])?, DataType::Integer, |row| {
            int(date(row).year)
        })
        .map(Node::monotonic)
    }),
    rows("quarter", &[DATE], Returns::Integer, |row| int((date(row).month + 2) / 3)),
    rows("month", &[DATE], Returns::Integer, |row| int(date(row).month)),
    rows("day dayofmonth", &[DATE], Returns::Integer, |row| int(date(row).day)),
    rows("dayofyear", &[DATE], Returns::Integer, |row| int(date(row).day_of_year())),
    rows("dayofweek", &[DATE], Returns::Integer, |row| int((weekday(row.int(0)) + 1) % 7 + 1)),
    rows("weekday", &[DATE], Returns::Integer, |row| int(weekday(row.int(0)))),
    // An ISO week belongs to the year of its Thursday.
    rows("weekofyear", &[DATE], Returns::Integer, |row| {
        int((Date::from_days(row.int(0) - weekday(row.int(0)) + 3).day_of_year() + 6) / 7)
    }),
    rows("hour", &[Clock], Returns::Integer, |row| int(row.int(0).rem_euclid(DAY) / HOUR)),
    rows("minute", &[Clock], Returns::Integer, |row| int(row.int(0).rem_euclid(HOUR) / MINUTE)),
    rows("second", &[Clock], Returns::Integer, |row| int(row.int(0).rem_euclid(MINUTE) / SECOND)),
    custom("date_part datepart extract", 2..=2, date_part),
    rows("date_add dateadd", &[DATE, Int], Returns::Date, |row| {
        in_range(row.int(0).checked_add(row.int(1)))
    }),
    rows("date_sub", &[DATE, Int], Returns::Date, |row| {
        in_range(row.int(0).checked_sub(row.int(1)))
    }),
    rows("datediff date_diff", &[DATE, DATE], Returns::Integer, |row| int(row.int(0) - row.int(1))),
    rows("add_months", &[DATE, Int], Returns::Date, |row| {
        in_range(date(row).add_months(row.int(1)).map(Date::days))
    }),
    custom("months_between", 2..=2, months_between),
    custom("timestampadd", 3..=3, timestamp_add),
    custom("timestampdiff", 3..=3, timestamp_difference),
    rows("last_day", &[DATE], Returns::Date, |row| {
        int(row.int(0) + date(row).month_length() - date(row).day)
    }),
    rows("make_date", &[Int, Int, Int], Returns::Date, |row| {
        let (year, month, day) = (row.int(0), row.int(1), row.int(2));
        int(Date::new(year, month, day)
            .ok_or_else(|| err!(InvalidData, "there is no date {year}-{month}-{day}"))?
            .days())
    }),
    custom("trunc", 2..=2, |name, mut args| {
        truncate(name, args.remove(0), &args[0], DataType::Date)
    }),
    custom("date_trunc", 2..=2, |name, mut args| {
        truncate(name, args.remove(1), &args[0], DataType::Timestamp)
    }),
    rows("unix_date", &[DATE], Returns::Integer, |row| int(row.int(0))),
    rows("date_from_unix_date", &[Int], Returns::Date, |row| int(row.int(0))),
    rows("unix_seconds", &[Time], Returns::Long, |row| int(row.int(0).div_euclid(SECOND))),
    rows("unix_millis", &[Time], Returns::Long, |row| int(row.int(0).div_euclid(1000))),
    rows("unix_micros", &[Time], Returns::Long, |row| int(row.int(0))),
    custom("timestamp_seconds", 1..=1, |name, mut args| {
        number(name, args.remove(0))?.widen(&DataType::Timestamp)
    }),
    rows("timestamp_millis", &[Int], Returns::Timestamp, |row| {
        in_range(row.int(0).checked_mul(1000))
    }),
    rows("timestamp_micros", &[Int], Returns::Timestamp, |row| int(row.int(0))),
    rows("from_utc_timestamp", &[Time, Text], Returns::Timestamp, |row| {
        in_range(zone(row)?.to_local(row.int(0)))
    }),
    rows("to_utc_timestamp", &[Time, Text], Returns::Timestamp, |row| {
        in_range(zone(row)?.to_utc(row.int(0)))
    }),
];

fn int(value: i64) -> Result<Cell<'static>> {
    Ok(Cell::Int(value))
}

pub(super) fn out_of_range() -> Error {
    err!(InvalidData, "the result is outside the range of dates and timestamps")
}

fn in_range(value: Option<i64>) -> Result<Cell<'static>> {
    value.map(Cell::Int).ok_or_else(out_of_range)
}

fn date(row: Row) -> Date {
    Date::from_days(row.int(0))
}

fn zone(row: Row) -> Result<Zone> {
    Zone::parse(row.bytes(1))
        .ok_or_else(|| err!(InvalidData, "'{}' is not a time zone", row.text(1)))
}

/// The zone in which a value's calendar is read: the session's for an instant. Any other time is
/// what it is, as in UTC.
pub(super) fn zone_of(time: &mut Node) -> Zone {
    if *time.data_type() == DataType::Timestamp { time.use_zone() } else { Zone::UTC }
}

/// `value + INTERVAL ...`, or `value - INTERVAL ...`. A date stays one unless the interval `has_time`.
pub(crate) fn add_interval(
    value: Node,
    subtract: bool,
    months: i32,
    micros: i64,
    has_time: bool,
) -> Result<Node> {
    let sign = if subtract { -1 } else { 1 };
    let months = sign * i64::from(months);
    let micros = micros.checked_mul(sign).ok_or_else(out_of_range)?;
    let stays_date = *value.data_type() == DataType::Date && !has_time;
    let mut args = conform("INTERVAL", vec![value], &[if stays_date { DATE } else { Time }])?;
    let moves_days = months != 0 || micros / DAY != 0;
    let zone = if moves_days { zone_of(&mut args[0]) } else { Zone::UTC };
    let data_type = args[0].data_type().clone();
    let node = Node::by_row("+", args, data_type, move |row| {
        if stays_date {
            in_range(date(row).add_months(months).map(|date| date.days() + micros / DAY))
        } else {
            in_range(shift(row.int(0), months, micros, zone))
        }
    })?;
    // A month after noon on 30 January is later than a month after dawn on the 31st.
    Ok(if months == 0 && zone.is_utc() { node.monotonic() } else { node })
}

/// Months and whole days move the calendar, however long those days are; the rest is elapsed time.
fn shift(time: i64, months: i64, micros: i64, zone: Zone) -> Option<i64> {
    let moved = zone.move_clock(time, |local| {
        let days = Date::from_days(local.div_euclid(DAY)).add_months(months)?.days();
        (days + micros / DAY).checked_mul(DAY)?.checked_add(local.rem_euclid(DAY))
    });
    moved?.checked_add(micros % DAY)
}

/// Takes the first argument, and gives the months and the microseconds in one such unit.
fn take_unit(name: &str, args: &mut Vec<Node>) -> Result<(i64, i64)> {
    let unit = args.remove(0).constant_text().ok_or_else(|| not_constant(name, "unit"))?;
    let (months, micros) =
        Interval::unit(&unit).ok_or_else(|| err!(InvalidInput, "{name}() has no unit {unit}"))?;
    Ok((months.into(), micros))
}

fn timestamp_add(name: &str, mut args: Vec<Node>) -> Result<Node> {
    let (months, micros) = take_unit(name, &mut args)?;
    let mut args = conform(name, args, &[Int, Time])?;
    // Hours and less are elapsed time, however many there are.
    let zone = if months != 0 || micros >= DAY { zone_of(&mut args[1]) } else { Zone::UTC };
    let data_type = args[1].data_type().clone();
    Node::by_row(name, args, data_type, move |row| {
        let amounts = months.checked_mul(row.int(0)).zip(micros.checked_mul(row.int(0)));
        in_range(amounts.and_then(|(months, micros)| shift(row.int(1), months, micros, zone)))
    })
}

/// The whole units from the first time to the second.
fn timestamp_difference(name: &str, mut args: Vec<Node>) -> Result<Node> {
    let (months, micros) = take_unit(name, &mut args)?;
    Node::by_row(name, conform(name, args, &[Clock])?, DataType::Long, move |row| {
        if months == 0 {
            return in_range(row.int(1).checked_sub(row.int(0)).map(|elapsed| elapsed / micros));
        }
        // A time's month, counted from the year 0, and its place within that month.
        let split = |time: i64| {
            let date = Date::from_days(time.div_euclid(DAY));
            (date.year * 12 + date.month, (date.day, time.rem_euclid(DAY)))
        };
        let (start_month, start) = split(row.int(0));
        let (end_month, end) = split(row.int(1));
        let elapsed = end_month - start_month;
        let unfinished = (elapsed > 0 && end < start) || (elapsed < 0 && end > start);
        int((elapsed - i64::from(unfinished) * elapsed.signum()) / months)
    })
}

/// Spark counts 31 days to every part of a month, and rounds to eight digits.
fn months_between(name: &str, args: Vec<Node>) -> Result<Node> {
    let mut args = conform(name, args, &[Time])?;
    let zones = [zone_of(&mut args[0]), zone_of(&mut args[1])];
    Node::by_row(name, args, DataType::Double, move |row| {
        // A time's date, and the seconds that have passed since that day began.
        let split = |arg: usize| {
            let days = zones[arg].to_local(row.int(arg))?.div_euclid(DAY);
            let midnight = zones[arg].to_utc(days.checked_mul(DAY)?)?;
            Some((Date::from_days(days), (row.int(arg) - midnight) / SECOND))
        };
        let (end, end_seconds) = split(0).ok_or_else(out_of_range)?;
        let (start, start_seconds) = split(1).ok_or_else(out_of_range)?;
        let months = ((end.year - start.year) * 12 + end.month - start.month) as f64;
        if end.day == start.day || [end, start].iter().all(|date| date.day == date.month_length()) {
            return Ok(Cell::Float(months));
        }
        let seconds = (end.day - start.day) * DAY / SECOND + end_seconds - start_seconds;
        let part = seconds as f64 / (31 * DAY / SECOND) as f64;
        Ok(Cell::Float(((months + part) * 1e8 + 0.5).floor() / 1e8))
    })
}

fn date_part(name: &str, mut args: Vec<Node>) -> Result<Node> {
    let part = args.remove(0).constant_text().ok_or_else(|| not_constant(name, "field"))?;
    let function = match part.to_lowercase().as_str() {
        "year" | "years" | "y" | "yr" | "yrs" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "months" | "mon" | "mons" => "month",
        "week" | "weeks" | "w" => "weekofyear",
        "day" | "days" | "d" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "doy" => "dayofyear",
        "hour" | "hours" | "h" | "hr" | "hrs" => "hour",
        "minute" | "minutes" | "m" | "min" | "mins" => "minute",
        "second" | "seconds" | "s" | "sec" | "secs" => {
            let returns = DataType::Decimal { precision: 8, scale: 6 };
            return Node::by_row(name, conform(name, args, &[Clock])?, returns, |row| {
                Ok(Cell::Decimal(row.int(0).rem_euclid(MINUTE).into()))
            });
        }
        _ => bail!(
            InvalidInput,
            "cannot extract '{part}'; use YEAR, QUARTER, MONTH, WEEK, DAY, DOW, DOY, HOUR, MINUTE or SECOND"
        ),
    };
    find_among(FUNCTIONS, function)?.bind(function, args)
}

fn truncate(name: &str, value: Node, unit: &Node, returns: DataType) -> Result<Node> {
    enum Unit {
        Months(i64),
        Week,
        Micros(i64),
    }
    let is_date = returns == DataType::Date;
    let unit = unit.constant_text().ok_or_else(|| not_constant(name, "unit"))?;
    let unit = match unit.to_lowercase().as_str() {
        "year" | "yyyy" | "yy" => Unit::Months(12),
        "quarter" => Unit::Months(3),
        "month" | "mm" | "mon" => Unit::Months(1),
        "week" => Unit::Week,
        // Spark gives null for a unit that it does not know.
        _ if is_date => return Ok(Node::null(returns)),
        "day" | "dd" => Unit::Micros(DAY),
        "hour" => Unit::Micros(HOUR),
        "minute" => Unit::Micros(MINUTE),
        "second" => Unit::Micros(SECOND),
        "millisecond" => Unit::Micros(1000),
        "microsecond" => Unit::Micros(1),
        _ => return Ok(Node::null(returns)),
    };
    let day = if is_date { 1 } else { DAY };
    let value = conform(name, vec![value], &[if is_date { DATE } else { Time }])?.remove(0);
    let mut value = value.widen(&returns)?;
    let zone = zone_of(&mut value);
    let start = move |time: i64| {
        let days = || Some(zone.to_local(time)?.div_euclid(day));
        let first_day = match unit {
            Unit::Micros(length) => {
                return zone.move_clock(time, |local| local.checked_sub(local.rem_euclid(length)));
            }
            Unit::Week => days().map(|days| days - weekday(days))?,
            Unit::Months(length) => {
                let date = Date::from_days(days()?);
                Date { month: date.month - (date.month - 1) % length, day: 1, ..date }.days()
            }
        };
        zone.to_utc(first_day.checked_mul(day)?)
    };
    let node = Node::by_row(name, vec![value], returns, move |row| in_range(start(row.int(0))))?;
    Ok(if zone.is_utc() { node.monotonic() } else { node })
}
