//! What single values say about their column, and the type that follows from all of them.

use deltaic_protocol::decimal::MAX_PRECISION;
use deltaic_protocol::{DataType, remedy};

use crate::split::{Cell, Kind};
use crate::value::digits::{Digits, spells_double};
use crate::value::number::{self, Number};
use crate::value::time::{self, Moment};
use crate::value::{plain_boolean, spells_null};
use crate::{DateOrder, DecimalMark, Options};

/// A set of the facts below.
pub(super) type Facts = u32;

// What a value is.
pub(super) const TEXT: Facts = 1;
pub(super) const BOOLEAN: Facts = 1 << 1;
pub(super) const YES: Facts = 1 << 2;
pub(super) const NO: Facts = 1 << 3;
pub(super) const NUMBER: Facts = 1 << 4;
pub(super) const MOMENT: Facts = 1 << 5;
pub(super) const OBJECT: Facts = 1 << 6;
pub(super) const ARRAY: Facts = 1 << 7;
pub(super) const CLASSES: Facts = (1 << 8) - 1;
/// `NA` or the like in CSV: null, unless the column turns out to be text.
pub(super) const NULL_WORD: Facts = 1 << 8;
/// White space or `""` in CSV: the same, but no sign of a value.
const BLANK: Facts = 1 << 9;

// What a number needs.
const FRACTION: Facts = 1 << 10;
const BEYOND_LONG: Facts = 1 << 11;
const BEYOND_DECIMAL: Facts = 1 << 12;
const BEYOND_DOUBLE: Facts = 1 << 13;

// How numbers are spelled in CSV: surely with a decimal point or comma, or like 1.234 or 1,234.
pub(super) const POINT: Facts = 1 << 14;
pub(super) const COMMA: Facts = 1 << 15;
const POINT_OR_GROUP: Facts = 1 << 16;
const COMMA_OR_GROUP: Facts = 1 << 17;

// What a moment needs, and how it is spelled.
const TIME: Facts = 1 << 18;
const NANOS: Facts = 1 << 19;
const DAY_FIRST: Facts = 1 << 20;
const MONTH_FIRST: Facts = 1 << 21;
const DAY_OR_MONTH: Facts = 1 << 22;

// The delimiter of the file, which hints at its decimal mark.
pub(super) const DELIMITED: Facts = 1 << 23;
pub(super) const BY_COMMAS: Facts = 1 << 24;
pub(super) const BY_SEMICOLONS: Facts = 1 << 25;

/// NaN or an infinity, which no decimal holds.
const NON_FINITE: Facts = 1 << 26;
/// JSON's bare `NaN`: a double among numbers or alone, and else null.
pub(super) const NAN: Facts = 1 << 27;

/// Integers up to this size are all exact as doubles.
const EXACT_IN_DOUBLE: u64 = 1 << 53;

/// The facts of one value that is not null.
#[inline]
pub(super) fn facts(cell: Cell, text: &str, options: &Options) -> Facts {
    let bytes = cell.bytes(text);
    match cell.kind {
        Kind::Null => 0,
        Kind::Boolean => BOOLEAN,
        Kind::Object => OBJECT,
        Kind::Array => ARRAY,
        Kind::Number => json_number(bytes, &text[cell.range()]),
        Kind::String | Kind::EscapedString if !bytes.first().is_some_and(u8::is_ascii_digit) => {
            TEXT
        }
        Kind::String | Kind::EscapedString => match moment(&cell.text(text)) {
            Some((facts, true)) => facts,
            // JSON is written by programs, so only ISO 8601 makes a column of dates.
            Some((facts, false)) => facts & !MOMENT | TEXT,
            None => TEXT,
        },
        Kind::Field | Kind::QuotedField => field(text[cell.range()].trim(), options),
        Kind::EscapedField => TEXT,
    }
}

fn small_integer(bytes: &[u8]) -> bool {
    number::plain_integer(bytes).is_some_and(|value| value.unsigned_abs() <= EXACT_IN_DOUBLE)
}

fn json_number(bytes: &[u8], text: &str) -> Facts {
    if small_integer(bytes) {
        NUMBER
    } else if let Some(value) = number::plain_double(bytes) {
        plain_fraction(bytes, value)
    } else if text == "NaN" {
        NAN
    } else {
        let number = Number::parse(text, DecimalMark::Point);
        number.map_or(NUMBER | FRACTION | NON_FINITE, |number| needs(&number, text, b'.'))
    }
}

fn plain_fraction(text: &[u8], value: f64) -> Facts {
    NUMBER | FRACTION | if spells_double(text, b'.', value) { 0 } else { BEYOND_DOUBLE }
}

/// `text` is how the number is written, with the decimal mark `mark`.
fn needs(number: &Number, text: &str, mark: u8) -> Facts {
    let is_kept = |value| number.whole || spells_double(text.as_bytes(), mark, value);
    let double = if number.to_double().is_some_and(is_kept) { 0 } else { BEYOND_DOUBLE };
    let size = match number.scaled(0) {
        _ if !number.whole => FRACTION,
        Some(value) if i64::try_from(value).is_ok() => 0,
        Some(_) => BEYOND_LONG,
        None => BEYOND_DECIMAL,
    };
    NUMBER | size | double
}

fn field(text: &str, options: &Options) -> Facts {
    let bytes = text.as_bytes();
    match bytes.first() {
        None => return BLANK,
        Some(_) if small_integer(bytes) => return NUMBER,
        Some(b'0'..=b'9' | b'-' | b'.' | b',' | 0x80..) => {}
        Some(_) if plain_boolean(bytes).is_some() => return BOOLEAN,
        Some(_) if options.nulls.is_empty() && spells_null(text) => return NULL_WORD,
        Some(_) if text.eq_ignore_ascii_case("yes") => return YES,
        Some(_) if text.eq_ignore_ascii_case("no") => return NO,
        // Too short for a date that begins with its month's name.
        Some(_) if !bytes.last().is_some_and(u8::is_ascii_digit) && bytes.len() < 10 => {
            return number::non_finite(text).map_or(TEXT, |_| NUMBER | FRACTION | NON_FINITE);
        }
        Some(_) => return moment(text).map_or(TEXT, |(facts, _)| facts),
    }
    // A point before exactly three digits might set thousands apart.
    let after_point = bytes.iter().rev().position(|&byte| byte == b'.');
    if options.decimal_mark != Some(DecimalMark::Comma)
        && after_point.is_some_and(|digits| digits != 3)
        && let Some(value) = number::plain_double(bytes)
    {
        return plain_fraction(bytes, value) | POINT;
    }
    if let Some((facts, _)) = moment(text) {
        return facts;
    }
    if number::non_finite(text).is_some() {
        return NUMBER | FRACTION | NON_FINITE;
    }
    if let Some(mark) = options.decimal_mark {
        return Number::parse(text, mark)
            .map_or(TEXT, |number| needs(&number, text, byte_of(mark)));
    }
    match (Number::parse(text, DecimalMark::Point), Number::parse(text, DecimalMark::Comma)) {
        (Some(point), Some(comma)) if point == comma => needs(&point, text, b'.'),
        (Some(point), Some(_)) if point.grouped => NUMBER | COMMA_OR_GROUP,
        (Some(_), Some(_)) => NUMBER | POINT_OR_GROUP,
        (Some(point), None) => needs(&point, text, b'.') | POINT,
        // `192.168.100.200` is more often an address than a number.
        (None, Some(comma)) if !comma.whole => needs(&comma, text, b',') | COMMA,
        (None, _) => TEXT,
    }
}

fn byte_of(mark: DecimalMark) -> u8 {
    if mark == DecimalMark::Comma { b',' } else { b'.' }
}

/// The digits that a decimal needs for a number with these facts, however it proves to be read.
pub(super) fn digits(cell: Cell, text: &str, facts: Facts, options: &Options) -> Digits {
    let read = |mark| Digits::of(cell.bytes(text).trim_ascii(), mark);
    match options.decimal_mark {
        _ if facts & NON_FINITE != 0 => Digits::default(),
        Some(mark) if cell.kind.is_field() => read(byte_of(mark)),
        _ if facts & (POINT_OR_GROUP | COMMA_OR_GROUP) != 0 => read(b'.').max(read(b',')),
        _ if facts & COMMA != 0 => read(b','),
        _ => read(b'.'),
    }
}

/// The facts of a date or a timestamp, and whether it is spelled as ISO 8601 has it.
fn moment(text: &str) -> Option<(Facts, bool)> {
    if time::plain_timestamp(text.as_bytes()).is_some() {
        return Some((MOMENT | TIME, true));
    }
    let moment = Moment::parse(text)?;
    let order = match (moment.day_first, moment.month_first) {
        (one, other) if one == other => 0,
        (Some(_), Some(_)) => DAY_OR_MONTH,
        (Some(_), None) => DAY_FIRST,
        (None, _) => MONTH_FIRST,
    };
    let time = if moment.time.is_some() { TIME } else { 0 };
    Some((MOMENT | order | time | if moment.nanos { NANOS } else { 0 }, moment.iso))
}

/// A column's decimal mark. With `None`, only the numbers that have one reading can be read.
pub(super) fn decimal_mark(column: Facts, input: Facts, options: &Options) -> Option<DecimalMark> {
    let only = |facts: Facts| match facts & (POINT | COMMA) {
        POINT => Some(DecimalMark::Point),
        COMMA => Some(DecimalMark::Comma),
        _ => None,
    };
    if options.decimal_mark.is_some() {
        options.decimal_mark
    } else if column & BY_SEMICOLONS != 0 && column & BY_COMMAS != 0 {
        // Files that were saved in different ways prove nothing of each other.
        None
    } else if column & (POINT | COMMA) != 0 {
        only(column)
    } else if column & BY_SEMICOLONS != 0 {
        // Another column's `1.2` may be a version or a day, and here `1,250` is likely a fraction.
        only(input).filter(|mark| *mark == DecimalMark::Comma || column & COMMA_OR_GROUP == 0)
    } else if input & COMMA != 0 || (column & COMMA_OR_GROUP != 0 && input & POINT == 0) {
        None
    } else {
        Some(DecimalMark::Point)
    }
}

/// A column's order of day and month, if the caller gave it or the column's own values prove it.
pub(super) fn date_order(column: Facts, options: &Options) -> Option<DateOrder> {
    options.date_order.or(match column & (DAY_FIRST | MONTH_FIRST) {
        DAY_FIRST => Some(DateOrder::DayFirst),
        MONTH_FIRST => Some(DateOrder::MonthFirst),
        _ => None,
    })
}

/// Whether later values could settle what these leave open without looking irregular themselves.
pub(super) fn undecided(
    column: Facts,
    mark: Option<DecimalMark>,
    order: Option<DateOrder>,
) -> bool {
    let classes = column & CLASSES;
    (classes == NUMBER && mark.is_none() && column & (POINT_OR_GROUP | COMMA_OR_GROUP) != 0)
        || (order.is_none() && column & DAY_OR_MONTH != 0)
        || matches!(classes & !BOOLEAN, YES | NO)
}

/// Whether any of the values is more than a null.
pub(super) fn has_value(column: Facts) -> bool {
    column & (CLASSES | NULL_WORD | NAN) != 0
}

/// The type of a new column of scalars, or why it can only be a string. The reason is empty when
/// the values are plainly text.
pub(super) fn data_type(
    column: Facts,
    digits: Digits,
    mark: Option<DecimalMark>,
    options: &Options,
) -> Result<DataType, &'static str> {
    let has = |facts: Facts| column & facts != 0;
    let classes = column & CLASSES;
    match classes {
        0 if has(NAN) => Ok(DataType::Double),
        NUMBER if has(COMMA) && has(BY_COMMAS) => Err(concat!(
            "values such as \"1,5\" may be lists; if they are numbers, pass ",
            remedy!(decimal_mark(DecimalMark::Comma))
        )),
        NUMBER => {
            let fits_decimal = !has(NON_FINITE)
                && digits.whole.saturating_add(digits.scale) <= MAX_PRECISION.into();
            let fraction = has(FRACTION | NAN)
                || (has(POINT_OR_GROUP) && mark != Some(DecimalMark::Comma))
                || (has(COMMA_OR_GROUP) && mark != Some(DecimalMark::Point));
            if fraction && !has(BEYOND_DOUBLE) {
                Ok(DataType::Double)
            } else if fraction && fits_decimal {
                Ok(DataType::Decimal { precision: MAX_PRECISION, scale: digits.scale as u8 })
            } else if fraction || has(BEYOND_DECIMAL) {
                Err("no number type holds all of its values without rounding one")
            } else if has(BEYOND_LONG) {
                Ok(DataType::Decimal { precision: MAX_PRECISION, scale: 0 })
            } else {
                Ok(DataType::Long)
            }
        }
        MOMENT if has(NANOS) && !options.truncate_nanos => Err(concat!(
            "a timestamp holds only microseconds; ",
            remedy!(truncate_nanos(true)),
            " drops the digits beyond"
        )),
        MOMENT if has(TIME) => Ok(DataType::Timestamp),
        MOMENT => Ok(DataType::Date),
        BOOLEAN => Ok(DataType::Boolean),
        _ if classes & !BOOLEAN == YES | NO => Ok(DataType::Boolean),
        _ if has(TEXT) || classes & !(YES | NO) == 0 => Err(""),
        _ => Err("its values are of different types"),
    }
}

/// Why a user might not expect a string column, given its first text and whether texts are few.
pub(super) fn doubt(first_text: &str, texts_are_few: bool) -> Option<&'static str> {
    let bare = first_text.trim_matches(|c: char| "$€£¥₹%() -\u{a0}".contains(c));
    let is_number = |mark| Number::parse(bare, mark).is_some();
    if first_text.bytes().all(|byte| byte.is_ascii_digit()) {
        // A code such as 007 is meant as text, and so is a number in JSON quotes.
        None
    } else if time::lacks_century(first_text) {
        Some(
            "which as a date has no century. If it holds dates, export their years with four digits",
        )
    } else if texts_are_few {
        Some(concat!(
            "though most of its values are not text. To refuse such values, declare its type with ",
            remedy!(schema(..))
        ))
    } else if bare.len() < first_text.trim_start_matches('-').len()
        && (is_number(DecimalMark::Point) || is_number(DecimalMark::Comma))
    {
        Some("since a number would lose the signs around it")
    } else if Moment::parse(first_text).is_some_and(|moment| !moment.iso) {
        Some(concat!(
            "which is not ISO 8601. If it holds dates, declare it with ",
            remedy!(schema(..))
        ))
    } else {
        None
    }
}
