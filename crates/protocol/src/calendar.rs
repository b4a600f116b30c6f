//! Dates and times as Spark reads and prints them: the proleptic Gregorian calendar, days and
//! microseconds since 1970, and UTC wherever no zone is given.

use std::fmt;

use arrow::array::timezone::Tz;
use chrono::{DateTime, Offset, TimeZone};

/// Microseconds in a second.
pub const SECOND: i64 = 1_000_000;
/// Microseconds in a minute.
pub const MINUTE: i64 = 60 * SECOND;
/// Microseconds in an hour.
pub const HOUR: i64 = 60 * MINUTE;
/// Microseconds in a day.
pub const DAY: i64 = 24 * HOUR;

/// A day of the calendar. Displays as `2024-01-31`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Date {
    /// The year; 0 is the one before 1.
    pub year: i64,
    /// From 1 to 12.
    pub month: i64,
    /// The day of the month, from 1.
    pub day: i64,
}

impl Date {
    /// The date, if there is such a day.
    pub fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let date = Self { year, month, day };
        let valid = year.unsigned_abs() < 5_900_000 && (1..=12).contains(&month);
        (valid && (1..=date.month_length()).contains(&day)).then_some(date)
    }

    /// The date that is `days` after 1970-01-01.
    pub fn from_days(days: i64) -> Self {
        // Years are counted from March in eras of 400, which puts the leap day last.
        let shifted = days + 719_468;
        let (era, of_era) = (shifted.div_euclid(146_097), shifted.rem_euclid(146_097));
        let year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
        let of_year = of_era - (365 * year + year / 4 - year / 100);
        let from_march = (5 * of_year + 2) / 153;
        let month = (from_march + 2) % 12 + 1;
        Self {
            year: era * 400 + year + i64::from(month <= 2),
            month,
            day: of_year - (153 * from_march + 2) / 5 + 1,
        }
    }

    /// Days since 1970-01-01.
    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let (era, of_era) = (year.div_euclid(400), year.rem_euclid(400));
        let of_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        era * 146_097 + of_era * 365 + of_era / 4 - of_era / 100 + of_year - 719_468
    }

    /// The number of days in its month.
    pub fn month_length(self) -> i64 {
        match self.month {
            2 if self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// A day that the new month lacks becomes its last.
    pub fn add_months(self, months: i64) -> Option<Self> {
        let total = (self.year * 12 + self.month - 1).checked_add(months)?;
        let first = Self::new(total.div_euclid(12), total.rem_euclid(12) + 1, 1)?;
        Some(Self { day: self.day.min(first.month_length()), ..first })
    }

    /// The first of January is 1.
    pub fn day_of_year(self) -> i64 {
        self.days() - Self { month: 1, day: 1, ..self }.days() + 1
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.year {
            ..0 => "-",
            0..10_000 => "",
            _ => "+",
        };
        write!(f, "{sign}{:04}-{:02}-{:02}", self.year.abs(), self.month, self.day)
    }
}

/// Monday is 0.
pub fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

/// Microseconds since 1970. Displays as `2024-01-31 10:00:00.25`.
pub struct Timestamp(pub i64);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let date = Date::from_days(self.0.div_euclid(DAY));
        let time = self.0.rem_euclid(DAY);
        write!(f, "{date} {:02}:{:02}:{:02}", time / HOUR, time / MINUTE % 60, time / SECOND % 60)?;
        match time % SECOND {
            0 => Ok(()),
            micros => f.write_str(format!(".{micros:06}").trim_end_matches('0')),
        }
    }
}

/// Takes between `least` and `most` digits from the front of `text`.
pub fn take_digits(text: &mut &[u8], least: usize, most: usize) -> Option<i64> {
    let length = text.iter().take(most).take_while(|b| b.is_ascii_digit()).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    (length >= least)
        .then(|| digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
}

fn take_byte(text: &mut &[u8], byte: u8) -> bool {
    let found = text.first() == Some(&byte);
    if found {
        *text = &text[1..];
    }
    found
}

/// `yyyy`, `yyyy-m` or `yyyy-m-d`; only the last may be followed by more text.
pub fn take_date(text: &mut &[u8]) -> Option<Date> {
    let negative = !take_byte(text, b'+') && take_byte(text, b'-');
    let year = take_digits(text, 4, 7)?;
    let month = take_date_part(text)?;
    let day = take_date_part(text)?;
    Date::new(if negative { -year } else { year }, month, day)
}

/// A dash and a month or a day, which is the first if the text has ended.
fn take_date_part(text: &mut &[u8]) -> Option<i64> {
    if text.is_empty() {
        return Some(1);
    }
    *text = text.strip_prefix(b"-")?;
    take_digits(text, 1, 2)
}

/// Days since 1970. As in Spark, whatever follows the date after a space or `T` is ignored.
pub fn parse_date(text: &[u8]) -> Option<i32> {
    let mut rest = text.trim_ascii();
    let date = take_date(&mut rest)?;
    match rest {
        [] | [b' ' | b'T', ..] => i32::try_from(date.days()).ok(),
        _ => None,
    }
}

/// Microseconds since 1970 of the instant named; UTC unless the text names a zone.
pub fn parse_timestamp(text: &[u8]) -> Option<i64> {
    parse_timestamp_in(text, Zone::UTC)
}

/// [`parse_timestamp`] where text that names no zone is in `zone`.
pub fn parse_timestamp_in(text: &[u8], zone: Zone) -> Option<i64> {
    let (local, named) = split_timestamp(text)?;
    named.unwrap_or(zone).to_utc(local)
}

/// Whether the text is a timestamp that names its zone.
pub fn names_zone(text: &[u8]) -> bool {
    matches!(split_timestamp(text), Some((_, Some(_))))
}

/// Microseconds since 1970 of the wall-clock time; a zone in the text is ignored.
pub fn parse_timestamp_ntz(text: &[u8]) -> Option<i64> {
    split_timestamp(text).map(|(local, _)| local)
}

fn split_timestamp(text: &[u8]) -> Option<(i64, Option<Zone>)> {
    let mut rest = text.trim_ascii();
    let days = take_date(&mut rest)?.days();
    let time = match rest {
        [] => 0,
        [b' ' | b'T', clock @ ..] => {
            rest = clock;
            Clock::take(&mut rest, b".")?.micros
        }
        _ => return None,
    };
    let zone = match rest.trim_ascii_start() {
        [] => None,
        name => Some(Zone::parse(name)?),
    };
    let micros = i128::from(days) * i128::from(DAY) + i128::from(time);
    Some((i64::try_from(micros).ok()?, zone))
}

/// A time of day, as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Microseconds since midnight.
    pub micros: i64,
    /// It is more than an hour alone.
    pub has_minutes: bool,
    /// It has digits other than zero beyond microseconds.
    pub has_nanos: bool,
}

impl Clock {
    /// Takes `h`, `h:m` or `h:m:s` from the front of `text`, and a fraction after one of `marks`.
    pub fn take(text: &mut &[u8], marks: &[u8]) -> Option<Self> {
        let hour = take_digits(text, 1, 2).filter(|hour| *hour < 24)?;
        let sixtieths = |text: &mut &[u8]| take_digits(text, 1, 2).filter(|value| *value < 60);
        let mut clock = Self { micros: hour * HOUR, has_minutes: false, has_nanos: false };
        if !take_byte(text, b':') {
            return Some(clock);
        }
        clock.micros += sixtieths(text)? * MINUTE;
        clock.has_minutes = true;
        if !take_byte(text, b':') {
            return Some(clock);
        }
        clock.micros += sixtieths(text)? * SECOND;
        if marks.iter().any(|mark| take_byte(text, *mark)) {
            let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
            clock.has_nanos = digits.skip(6).any(|digit| *digit != b'0');
            clock.micros += take_fraction(text, usize::MAX);
        }
        Some(clock)
    }
}

/// Up to `most` digits of a fraction of a second, cut down to microseconds.
pub fn take_fraction(text: &mut &[u8], most: usize) -> i64 {
    let length = text.iter().take(most).take_while(|b| b.is_ascii_digit()).count();
    let (mut digits, rest) = text.split_at(length);
    *text = rest;
    take_digits(&mut digits, 0, 6).unwrap_or(0) * 10_i64.pow(6 - length.min(6) as u32)
}

/// A time zone.
#[derive(Clone, Copy, Debug)]
pub enum Zone {
    /// An offset in microseconds.
    Fixed(i64),
    /// A region such as `Europe/Paris`.
    Region(Tz),
}

impl Zone {
    /// The zone of no offset.
    pub const UTC: Self = Self::Fixed(0);

    /// Whether its clocks always show UTC.
    pub fn is_utc(self) -> bool {
        matches!(self, Self::Fixed(0))
    }

    /// Reads a region's name, or an offset such as `+02:00` or `UTC-8`.
    pub fn parse(name: &[u8]) -> Option<Self> {
        let prefixes = [&b"Z"[..], b"UTC", b"GMT", b"UT"];
        let mut offset =
            prefixes.iter().find_map(|prefix| name.strip_prefix(*prefix)).unwrap_or(name);
        let sign = match offset.first() {
            None if !name.is_empty() => return Some(Self::Fixed(0)),
            Some(b'+') => 1,
            Some(b'-') => -1,
            _ => return std::str::from_utf8(name).ok()?.parse().ok().map(Self::Region),
        };
        offset = &offset[1..];
        let mut micros = take_digits(&mut offset, 1, 2)? * HOUR;
        for unit in [MINUTE, SECOND] {
            if !offset.is_empty() {
                take_byte(&mut offset, b':');
                micros += take_digits(&mut offset, 1, 2).filter(|value| *value < 60)? * unit;
            }
        }
        (offset.is_empty() && micros <= 18 * HOUR).then_some(Self::Fixed(sign * micros))
    }

    /// How many microseconds its clocks are ahead of UTC at an instant.
    pub fn offset_at(self, utc: i64) -> Option<i64> {
        match self {
            Self::Fixed(offset) => Some(offset),
            Self::Region(region) => {
                let instant = DateTime::from_timestamp_micros(utc)?.naive_utc();
                let seconds = region.offset_from_utc_datetime(&instant).fix().local_minus_utc();
                Some(i64::from(seconds) * SECOND)
            }
        }
    }

    /// The wall-clock time at an instant.
    pub fn to_local(self, utc: i64) -> Option<i64> {
        utc.checked_add(self.offset_at(utc)?)
    }

    /// The instant at which the clock shows what `change` makes of its time at `utc`. Where it shows
    /// that twice, the offset stays.
    pub fn move_clock(self, utc: i64, change: impl FnOnce(i64) -> Option<i64>) -> Option<i64> {
        let offset = self.offset_at(utc)?;
        let local = change(utc.checked_add(offset)?)?;
        let moved = local.checked_sub(offset)?;
        if self.offset_at(moved)? == offset { Some(moved) } else { self.to_utc(local) }
    }

    /// A wall-clock time that a change of offset repeats or skips takes the earlier offset.
    pub fn to_utc(self, local: i64) -> Option<i64> {
        if let Self::Fixed(offset) = self {
            return local.checked_sub(offset);
        }
        let before = self.offset_at(local.checked_sub(DAY)?)?;
        let after = self.offset_at(local.checked_add(DAY)?)?;
        let fits = |offset: i64| self.offset_at(local - offset) == Some(offset);
        let offset = if !fits(before) && fits(after) { after } else { before };
        Some(local - offset)
    }
}
