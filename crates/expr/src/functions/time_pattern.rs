//! Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm`, in English.

use std::fmt::{self, Write};
use std::ops::RangeInclusive;

use deltaic_protocol::{Result, bail};

use crate::calendar::{DAY, Date, HOUR, MINUTE, SECOND, Zone, take_digits, take_fraction, weekday};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

enum PatternPart {
    Literal(char),
    /// A pattern letter and how often it is repeated.
    Field(char, usize),
}

pub(super) struct Pattern {
    text: String,
    parts: Vec<PatternPart>,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Three letters of a name, or all of it.
fn name(full: &str, width: usize) -> &str {
    if width < 4 { &full[..3] } else { full }
}

/// `+01`, `+0130` or `+01:30`, by the number of pattern letters.
fn offset_text(offset: i64, width: usize) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    let (hours, minutes) = (offset.abs() / HOUR, offset.abs() / MINUTE % 60);
    match width {
        1 if minutes == 0 => format!("{sign}{hours:02}"),
        1 | 2 => format!("{sign}{hours:02}{minutes:02}"),
        _ => format!("{sign}{hours:02}:{minutes:02}"),
    }
}

impl Pattern {
    pub(super) fn new(text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut quoted = false;
        let mut characters = text.chars().peekable();
        while let Some(next) = characters.next() {
            match next {
                '\'' if characters.next_if_eq(&'\'').is_none() => quoted = !quoted,
                letter if !quoted && (letter.is_ascii_alphabetic() || letter == '[') => {
                    let width = 1 + std::iter::from_fn(|| characters.next_if_eq(&letter)).count();
                    let widest = match letter {
                        'S' => 9,
                        'y' => 6,
                        'M' | 'L' | 'E' => 4,
                        'D' | 'X' | 'x' | 'Z' => 3,
                        'd' | 'H' | 'h' | 'm' | 's' | 'Q' | 'q' => 2,
                        'a' => 1,
                        _ => 0,
                    };
                    if width > widest {
                        let field = letter.to_string().repeat(width);
                        bail!(
                            Unsupported,
                            "deltaic does not know `{field}` in the time pattern '{text}'"
                        );
                    }
                    parts.push(PatternPart::Field(letter, width));
                }
                literal => parts.push(PatternPart::Literal(literal)),
            }
        }
        if quoted {
            bail!(InvalidInput, "a quote is never closed in the time pattern '{text}'");
        }
        Ok(Self { text: text.to_owned(), parts })
    }

    /// Whether it has a zone's offset.
    pub(super) fn has_offset(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, PatternPart::Field('X' | 'x' | 'Z', _)))
    }

    /// Prints a wall-clock time that is `offset` ahead of UTC.
    pub(super) fn format(&self, micros: i64, offset: i64) -> String {
        let (days, time) = (micros.div_euclid(DAY), micros.rem_euclid(DAY));
        let date = Date::from_days(days);
        let mut text = String::new();
        for part in &self.parts {
            let (letter, width) = match *part {
                PatternPart::Literal(literal) => {
                    text.push(literal);
                    continue;
                }
                PatternPart::Field(letter, width) => (letter, width),
            };
            let word = match (letter, width) {
                ('M' | 'L', 3..) => name(MONTHS[date.month as usize - 1], width),
                ('E', _) => name(WEEKDAYS[weekday(days) as usize], width),
                ('a', _) => ["AM", "PM"][(time / HOUR / 12) as usize],
                ('X', _) if offset == 0 => "Z",
                ('X' | 'x', _) => &offset_text(offset, width),
                ('Z', _) => &offset_text(offset, 2),
                ('S', _) => &format!("{:06}000", time % SECOND)[..width],
                _ => {
                    let number = match letter {
                        'y' if width == 2 => date.year.rem_euclid(100),
                        'y' => date.year,
                        'Q' | 'q' => (date.month + 2) / 3,
                        'M' | 'L' => date.month,
                        'd' => date.day,
                        'D' => date.day_of_year(),
                        'H' => time / HOUR,
                        'h' => (time / HOUR + 11) % 12 + 1,
                        'm' => time / MINUTE % 60,
                        _ => time / SECOND % 60,
                    };
                    let _ = write!(text, "{number:0width$}");
                    continue;
                }
            };
            text.push_str(word);
        }
        text
    }

    /// Microseconds since 1970: of the wall-clock time, or with a `session` of the instant.
    pub(super) fn parse(&self, text: &str, session: Option<Zone>) -> Option<i64> {
        let rest = &mut text.as_bytes();
        let (mut year, mut month, mut day) = (1970, 1, 1);
        let mut later_days = 0;
        let mut time = 0;
        let mut afternoon = false;
        let mut zone = session.unwrap_or(Zone::UTC);
        let has_clock_hour =
            self.parts.iter().any(|part| matches!(part, PatternPart::Field('h', _)));
        for part in &self.parts {
            match *part {
                PatternPart::Literal(literal) => {
                    *rest = rest.strip_prefix(literal.encode_utf8(&mut [0; 4]).as_bytes())?
                }
                PatternPart::Field('y', 2) => year = 2000 + take_digits(rest, 2, 2)?,
                PatternPart::Field('y', width) => year = take_digits(rest, width, width.max(4))?,
                PatternPart::Field('M' | 'L', width @ 3..) => {
                    month = 1 + take_word(rest, &MONTHS.map(|full| name(full, width)))?
                }
                PatternPart::Field('M' | 'L', width) => month = take_digits(rest, width, 2)?,
                PatternPart::Field('d', width) => day = take_digits(rest, width, 2)?,
                PatternPart::Field('D', width) => {
                    later_days = take_number(rest, width, 3, 1..=366)? - 1
                }
                PatternPart::Field('H', width) => {
                    time += take_number(rest, width, 2, 0..=23)? * HOUR
                }
                PatternPart::Field('h', width) => {
                    time += take_number(rest, width, 2, 1..=12)? % 12 * HOUR
                }
                PatternPart::Field('m', width) => {
                    time += take_number(rest, width, 2, 0..=59)? * MINUTE
                }
                PatternPart::Field('s', width) => {
                    time += take_number(rest, width, 2, 0..=59)? * SECOND
                }
                PatternPart::Field('S', width) => {
                    time += rest.first()?.is_ascii_digit().then(|| take_fraction(rest, width))?
                }
                PatternPart::Field('a', _) => {
                    afternoon = take_word(rest, &["AM", "PM"])? == 1 && has_clock_hour
                }
                PatternPart::Field('X' | 'x' | 'Z', _) => {
                    let length =
                        rest.iter().take_while(|byte| b"Z+-:0123456789".contains(byte)).count();
                    zone = Zone::parse(rest.split_off(..length)?)?;
                }
                PatternPart::Field(..) => return None,
            }
        }
        let days = Date::new(year, month, day)?.days() + later_days;
        let local =
            days.checked_mul(DAY)?.checked_add(time + if afternoon { 12 * HOUR } else { 0 })?;
        if !rest.is_empty() || Date::from_days(days).year != year {
            return None;
        }
        if session.is_some() { zone.to_utc(local) } else { Some(local) }
    }
}

/// Takes `least` to `most` digits, whose value must be `within` a range.
fn take_number(
    text: &mut &[u8],
    least: usize,
    most: usize,
    within: RangeInclusive<i64>,
) -> Option<i64> {
    take_digits(text, least, most).filter(|number| within.contains(number))
}

/// Takes one of `words`, in any letter case, and tells which.
fn take_word(text: &mut &[u8], words: &[&str]) -> Option<i64> {
    let starts = |word: &&str| {
        text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
    };
    let index = words.iter().position(starts)?;
    *text = &text[words[index].len()..];
    Some(index as i64)
}
