//! Dates and timestamps. Day and month are never guessed.
//!
//! Times of day and zones are read as everywhere, by [`calendar`]. This adds the ways in which people
//! order a date, and a shortcut for the one spelling that programs write.

use arrow::array::timezone::Tz;
use chrono::{DateTime, LocalResult, NaiveDate, TimeZone};
use deltaic_protocol::calendar::{self, Clock, HOUR, SECOND, Zone};

use super::number::digit_pairs;
use crate::DateOrder;

pub(crate) const MICROS_PER_DAY: i64 = calendar::DAY;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The days from 1970-01-01 to a date, if the calendar has it. It is asked for every timestamp, and
/// takes a fraction of the time of making a `NaiveDate`.
#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    /// The days before each month in a year that starts in March, so that a leap day comes last.
    const DAYS_BEFORE: [u32; 12] = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    const LEAST_LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    const DAYS_TO_1970: i32 = 719_468;
    let index = (month as usize).wrapping_sub(1);
    let is_usual_day = day.wrapping_sub(1) < *LEAST_LENGTHS.get(index)?;
    if year == 0 || (!is_usual_day && NaiveDate::from_ymd_opt(year as i32, month, day).is_none()) {
        return None;
    }
    let years = year - u32::from(month <= 2);
    let leap_days = years / 4 - years / 100 + years / 400;
    Some((years * 365 + leap_days + DAYS_BEFORE[index] + day - 1) as i32 - DAYS_TO_1970)
}

/// A count of days since 1970, if it falls in the years 1 to 9999.
pub(crate) fn days_in_range(count: i64) -> Option<i32> {
    let count = i32::try_from(count).ok()?;
    (days(1, 1, 1)?..=days(9999, 12, 31)?).contains(&count).then_some(count)
}

#[inline(always)]
fn digits<const N: usize>(text: [u8; N]) -> Option<u32> {
    let (mut value, mut valid) = (0, true);
    for byte in text {
        let digit = byte.wrapping_sub(b'0');
        valid &= digit <= 9;
        value = value * 10 + u32::from(digit);
    }
    valid.then_some(value)
}

/// For each place of a text in this `layout`, the number of two digits that begins there.
#[inline(always)]
fn pairs_in(text: &[u8; 8], layout: &[u8; 8]) -> Option<[u32; 8]> {
    Some(digit_pairs(u64::from_le_bytes(*text), layout)?.to_le_bytes().map(u32::from))
}

/// Reads `2024-01-31` as days since 1970.
#[inline(always)]
pub(crate) fn plain_date(text: &[u8]) -> Option<i32> {
    let (start, &[d1, d2]) = text.split_first_chunk()? else { return None };
    let [century, _, year, _, _, month, ..] = pairs_in(start, b"0000-00-")?;
    days(century * 100 + year, month, digits([d1, d2])?)
}

/// Reads `2024-01-31T10:30:00.123456+01:00` as the microseconds on the clock and the zone's
/// offset in microseconds. The fraction and the zone are optional.
#[inline(always)]
pub(crate) fn plain_timestamp(text: &[u8]) -> Option<(i64, Option<i64>)> {
    let (date, [b'T' | b' ', time @ ..]) = text.split_at_checked(10)? else { return None };
    let (whole, rest) = time.split_first_chunk()?;
    let [hour, _, _, minute, _, _, second, _] = pairs_in(whole, b"00:00:00")?;
    let seconds = clock(hour, minute, second)?;
    let (micros, zone) = if let Some((fraction, zone)) = time[7..].split_first_chunk()
        && let Some([_, _, high, _, middle, _, low, _]) = pairs_in(fraction, b"0.000000")
    {
        (high * 10_000 + middle * 100 + low, zone)
    } else if let [b'.', a, b, c, ref zone @ ..] = *rest {
        (digits([a, b, c])? * 1000, zone)
    } else {
        (0, rest)
    };
    let offset = match zone {
        [] => None,
        [b'Z'] => Some(0),
        _ => Some(offset(zone)?),
    };
    let midnight = i64::from(plain_date(date)?) * MICROS_PER_DAY;
    Some((midnight + seconds + i64::from(micros), offset))
}

#[inline(always)]
fn clock(hour: u32, minute: u32, second: u32) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60)
        .then(|| i64::from(hour * 3600 + minute * 60 + second) * SECOND)
}

/// Reads `+01`, `+0100` or `+01:00`. Anything shorter is more often the end of a range, as in `9:00-5`.
fn offset(zone: &[u8]) -> Option<i64> {
    match zone {
        [b'+' | b'-', _, _] | [b'+' | b'-', _, _, _, _] | [b'+' | b'-', _, _, b':', _, _] => {
            Zone::parse(zone)?.offset_at(0)
        }
        _ => None,
    }
}

/// The instant at which the clocks of `zone` show `local`, or why there is no single one.
pub(crate) fn instant(local: i64, zone: Option<&Tz>) -> Result<i64, &'static str> {
    let Some(zone) = zone else { return Ok(local) };
    let clock = DateTime::from_timestamp_micros(local).ok_or("is out of range")?.naive_utc();
    match zone.from_local_datetime(&clock) {
        LocalResult::Single(instant) => Ok(instant.timestamp_micros()),
        LocalResult::Ambiguous(..) => {
            Err("occurs twice in this time zone, as the clocks go back: write it with its offset")
        }
        LocalResult::None => Err("never occurs in this time zone, as the clocks go forward"),
    }
}

/// A date, perhaps with a time, as it was written.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Moment {
    /// The date if the day comes first. Both readings agree when the spelling leaves no doubt.
    pub day_first: Option<i32>,
    /// The date if the month comes first.
    pub month_first: Option<i32>,
    /// Microseconds since midnight.
    pub time: Option<i64>,
    /// The zone's offset in microseconds.
    pub offset: Option<i64>,
    /// Has digits other than zero beyond microseconds.
    pub nanos: bool,
    /// The date is spelled as ISO 8601 has it.
    pub iso: bool,
}

impl Moment {
    /// Reads ISO 8601, `2024/01/31`, `31.01.2024`, `1/31/2024`, `31 Jan 2024` or
    /// `January 31, 2024`, perhaps followed by a time and a zone.
    pub fn parse(text: &str) -> Option<Self> {
        let mut cursor = Cursor(text.as_bytes());
        let (day_first, month_first) = cursor.date(Cursor::whole_year)?;
        day_first.or(month_first)?;
        let iso = text.as_bytes().get(..10).and_then(plain_date).is_some();
        cursor.rest(Self { day_first, month_first, iso, ..Self::default() })
    }

    /// Reads ISO 8601 outside the years 1 to 9999, such as `+10000-01-31`. That is no evidence of a
    /// date, but a column of dates takes it.
    pub fn parse_far(text: &str) -> Option<Self> {
        let (year, after) = text.split_at(1 + text.get(1..)?.find('-')?);
        if !(year == "0000" || year.starts_with(['+', '-'])) || after.len() < "-01-31".len() {
            return None;
        }
        let mut cursor = Cursor(text.as_bytes());
        let days = Some(calendar::take_date(&mut cursor.0)?.days().try_into().ok()?);
        cursor.rest(Self { day_first: days, month_first: days, iso: true, ..Self::default() })
    }

    /// The microseconds on the clock, on the day that is `days` after 1970-01-01.
    pub fn clock(&self, days: i32) -> Option<i64> {
        let midnight = i128::from(days) * i128::from(MICROS_PER_DAY);
        (midnight + i128::from(self.time.unwrap_or(0))).try_into().ok()
    }

    /// Days since 1970. Without an order, only a date that has a single reading.
    pub fn days(&self, order: Option<DateOrder>) -> Option<i32> {
        match (order, self.day_first, self.month_first) {
            (Some(DateOrder::DayFirst), days, _) | (Some(DateOrder::MonthFirst), _, days) => days,
            (None, Some(one), Some(other)) => (one == other).then_some(one),
            (None, one, other) => one.or(other),
        }
    }
}

/// Whether a text would be a date but for its year of two digits, as `1/31/24` and `31-Jan-24` are.
pub(crate) fn lacks_century(text: &str) -> bool {
    // `1.2.24` is more often a version.
    let is_version = text.contains('.') && text.len() < "31.01.24".len();
    let mut cursor = Cursor(text.as_bytes());
    let readings = cursor.date(Cursor::short_year);
    readings.is_some_and(|(day_first, month_first)| day_first.or(month_first).is_some())
        && cursor.rest(Moment::default()).is_some()
        && !is_version
        && Moment::parse(text).is_none()
}

/// Whether a text is a date or a time whose order in time is not that of the numbers in it.
pub fn is_unsortable_date(text: &str) -> bool {
    let starts_with_year = text.bytes().take(4).all(|byte| byte.is_ascii_digit());
    let has_half_days = text.ends_with(['M', 'm']);
    (!starts_with_year || has_half_days) && (Moment::parse(text).is_some() || lacks_century(text))
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn run(&mut self, of: fn(&u8) -> bool) -> &'a [u8] {
        let (run, rest) = self.0.split_at(self.0.iter().take_while(|byte| of(byte)).count());
        self.0 = rest;
        run
    }

    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let run = self.run(u8::is_ascii_digit);
        (least..=most)
            .contains(&run.len())
            .then(|| run.iter().fold(0, |value, byte| value * 10 + u32::from(byte - b'0')))
    }

    fn whole_year(&mut self) -> Option<u32> {
        self.number(4, 4)
    }

    /// The century is made up, so this serves only to recognise a date.
    fn short_year(&mut self) -> Option<u32> {
        Some(2000 + self.number(2, 2)?)
    }

    fn month_name(&mut self) -> Option<u32> {
        let word = self.run(u8::is_ascii_alphabetic);
        let starts = |name: &&str| {
            name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        if word.len() < 3 {
            return None;
        }
        let index = MONTHS.iter().position(starts)?;
        self.eat(b".");
        Some(index as u32 + 1)
    }

    /// The date with the day first, and with the month first.
    fn date(&mut self, year: fn(&mut Self) -> Option<u32>) -> Option<(Option<i32>, Option<i32>)> {
        let certain = |year, month, day| Some((days(year, month, day), days(year, month, day)));
        if self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            self.eat(b" ")?;
            let day = self.number(1, 2)?;
            self.eat(b",");
            self.eat(b" ")?;
            return certain(year(self)?, month, day);
        }
        if self.0.get(..4)?.iter().all(u8::is_ascii_digit) {
            let year = self.number(4, 4)?;
            let gap = self.eat(b"-/.")?;
            // `2024.1.5` is more often a version.
            let least = if gap == b'.' { 2 } else { 1 };
            let month = self.number(least, 2)?;
            self.eat(&[gap])?;
            return certain(year, month, self.number(least, 2)?);
        }
        let first = self.number(1, 2)?;
        let gap = self.eat(b"-/. ")?;
        if self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            self.eat(&[gap])?;
            return certain(year(self)?, month, first);
        }
        let second = self.number(1, 2)?;
        self.eat(&[gap]).filter(|&gap| gap != b' ')?;
        let year = year(self)?;
        Some((days(year, second, first), days(year, first, second)))
    }

    /// The moment with whatever follows its date.
    fn rest(&mut self, mut moment: Moment) -> Option<Moment> {
        match self.0 {
            [] => return Some(moment),
            // XML gives a date a zone.
            b"Z" | b"+00:00" => return Some(Moment { offset: Some(0), ..moment }),
            _ => {}
        }
        self.eat(b",");
        self.eat(b"Tt ")?;
        let clock = Clock::take(&mut self.0, b".,").filter(|clock| clock.has_minutes)?;
        let mut time = clock.micros;
        self.eat(b" ");
        if let [half @ (b'A' | b'P' | b'a' | b'p'), b'M' | b'm', rest @ ..] = self.0 {
            if !(1..=12).contains(&(time / HOUR)) {
                return None;
            }
            let is_afternoon = half.eq_ignore_ascii_case(&b'p');
            time = time % (12 * HOUR) + if is_afternoon { 12 * HOUR } else { 0 };
            self.0 = rest;
            self.eat(b" ");
        }
        moment.time = Some(time);
        moment.nanos = clock.has_nanos;
        moment.offset = match self.0 {
            [] => None,
            b"Z" | b"z" | b"UTC" | b"GMT" => Some(0),
            zone => Some(offset(zone)?),
        };
        Some(moment)
    }
}
