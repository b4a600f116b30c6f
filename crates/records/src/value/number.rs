//! Numbers: read exactly, or not at all.

use crate::DecimalMark;

/// Up to this many digits, an integer and a power of ten are both exact as doubles.
const EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Splits off the sign, and refuses a leading zero, which marks a code rather than a number.
#[inline]
fn unsigned(text: &[u8]) -> Option<(bool, &[u8])> {
    let (negative, digits) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    match digits {
        [] | [b'0', b'0'..=b'9', ..] => None,
        _ => Some((negative, digits)),
    }
}

/// Reads an integer such as `-42`.
#[inline]
pub(crate) fn plain_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = unsigned(text)?;
    if digits.len() > 19 {
        return None;
    }
    let mut magnitude = 0u64;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Reads a number such as `-42`, `0.5` or `1.5e-7`, but no integer that a double might round.
#[inline]
pub(crate) fn plain_double(text: &[u8]) -> Option<f64> {
    let (negative, digits) = unsigned(text)?;
    let (mut mantissa, mut point) = (0u64, None);
    for (at, &byte) in digits.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit <= 9 {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit));
        } else if at > 0 && byte == b'.' && point.is_none() && at + 1 < digits.len() {
            point = Some(at);
        } else if at > 0 && byte | 0x20 == b'e' {
            return nearest_double(text);
        } else {
            return None;
        }
    }
    if digits.len() > EXACT_DIGITS {
        return point.and_then(|_| nearest_double(text));
    }
    let value = mantissa as f64 / POWERS_OF_TEN[point.map_or(0, |at| digits.len() - at - 1)];
    Some(if negative { -value } else { value })
}

/// Reads a short number such as `-12.5` as an integer, times ten to the `scale`.
#[inline]
pub(crate) fn plain_scaled(text: &[u8], scale: u8) -> Option<i128> {
    let (whole, fraction) = match text.iter().position(|&byte| byte == b'.') {
        Some(at) if at + 1 < text.len() => (&text[..at], &text[at + 1..]),
        _ => (text, &[][..]),
    };
    let zeros = u32::from(scale).checked_sub(u32::try_from(fraction.len()).ok()?)?;
    let mut value = i128::from(plain_integer(whole)?).abs();
    for byte in fraction {
        value = value.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())?;
    }
    let value = value.checked_mul(10i128.checked_pow(zeros)?)?;
    Some(if text[0] == b'-' { -value } else { value })
}

/// The nearest double, unless the number is too large or too small for one, or is zero.
fn nearest_double(text: &[u8]) -> Option<f64> {
    lexical_core::parse::<f64>(text).ok().filter(|value| value.is_normal())
}

/// Reads NaN and the infinities as Python, JavaScript, R and Spark write them.
pub(crate) fn non_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" | "nan" => Some(f64::NAN),
        "Infinity" | "+Infinity" | "inf" | "+inf" | "Inf" | "+Inf" => Some(f64::INFINITY),
        "-Infinity" | "-inf" | "-Inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// A decimal number of any size: `digits` times ten to the `exponent`.
#[derive(Debug, PartialEq)]
pub(crate) struct Number {
    negative: bool,
    digits: String,
    exponent: i32,
    /// Written with neither a fraction nor an exponent.
    pub whole: bool,
    /// Written with thousands separators.
    pub grouped: bool,
}

impl Number {
    /// Reads a number with this decimal mark, and perhaps with its thousands set apart.
    pub fn parse(text: &str, mark: DecimalMark) -> Option<Self> {
        let (mark, separator) = match mark {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        let rest = text.strip_prefix(['-', '\u{2212}']);
        let (negative, rest) = (rest.is_some(), rest.unwrap_or(text));
        if !rest.starts_with(|c: char| c.is_ascii_digit() || c == mark) {
            return None;
        }
        let (rest, exponent) = match rest.split_once(['e', 'E']) {
            Some((rest, exponent)) => (rest, Some(exponent.parse::<i32>().ok()?)),
            None => (rest, None),
        };
        let (integer, fraction) = match rest.split_once(mark) {
            Some((integer, fraction)) if all_digits(fraction) => (integer, fraction),
            Some(_) => return None,
            None if rest.is_empty() => return None,
            None => (rest, ""),
        };
        if integer.len() > 1 && integer.starts_with('0') {
            return None;
        }
        let gap = integer.chars().find(|c| !c.is_ascii_digit());
        let mut digits = match gap {
            None => integer.to_owned(),
            // Digits set apart by plain spaces alone are more often a telephone number.
            Some(' ') if fraction.is_empty() => return None,
            Some(gap @ (' ' | '\u{a0}' | '\u{202f}' | '\'' | '\u{2019}')) => ungroup(integer, gap)?,
            Some(gap) if gap == separator && exponent.is_none() => ungroup(integer, gap)?,
            Some(_) => return None,
        };
        digits.push_str(fraction);
        Some(Self {
            negative,
            digits,
            exponent: exponent.unwrap_or(0).checked_sub(i32::try_from(fraction.len()).ok()?)?,
            whole: fraction.is_empty() && exponent.is_none(),
            grouped: gap.is_some(),
        })
    }

    /// The number times ten to the `scale`, if that is an integer of at most 38 digits.
    pub fn scaled(&self, scale: i32) -> Option<i128> {
        let trimmed = self.digits.trim_end_matches('0');
        let significant = trimmed.trim_start_matches('0');
        if significant.is_empty() {
            return Some(0);
        }
        let zeros = (self.digits.len() - trimmed.len()) as i64;
        let shift = u32::try_from(i64::from(self.exponent) + i64::from(scale) + zeros).ok()?;
        if significant.len() as u64 + u64::from(shift) > 38 {
            return None;
        }
        let magnitude = significant.parse::<i128>().ok()? * 10i128.pow(shift);
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// The nearest double, unless that rounds an integer, overflows or vanishes.
    pub fn to_double(&self) -> Option<f64> {
        let magnitude: f64 = format!("{}e{}", self.digits, self.exponent).parse().ok()?;
        let lost = if self.whole {
            format!("{magnitude:.0}") != self.digits
        } else {
            magnitude.is_infinite() || (magnitude == 0.0 && self.digits.bytes().any(|b| b != b'0'))
        };
        (!lost).then_some(if self.negative { -magnitude } else { magnitude })
    }
}

fn all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn ungroup(integer: &str, gap: char) -> Option<String> {
    let mut groups = integer.split(gap);
    let first = groups.next().filter(|first| first.len() <= 3 && all_digits(first))?;
    groups.try_fold(first.to_owned(), |digits, group| {
        (group.len() == 3 && all_digits(group)).then(|| digits + group)
    })
}

/// The float that is this double, or that is written with the same digits.
pub(crate) fn to_float(double: f64) -> Option<f32> {
    let float = double as f32;
    let same = f64::from(float) == double
        || double.is_nan()
        || (double.fract() != 0.0 || double.abs() >= 2f64.powi(64))
            && float.to_string().parse() == Ok(double);
    same.then_some(float)
}
