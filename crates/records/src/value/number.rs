//! Numbers: read exactly, or not at all.

use deltaic_protocol::decimal;

use crate::DecimalMark;

/// Up to this many digits, an integer and a power of ten are both exact as doubles.
pub(super) const EXACT_DIGITS: usize = 15;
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

/// A byte in each of a word's eight places.
const fn each(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// A text of four to eight bytes as a word, with zeros before it. A loop over so few bytes would
/// spend most of its time on guessing wrong where it ends.
#[inline(always)]
fn word(text: &[u8]) -> Option<u64> {
    let padding = 8 * 8usize.checked_sub(text.len())?;
    let [first, last] =
        [text.first_chunk()?, text.last_chunk()?].map(|half| u64::from(u32::from_le_bytes(*half)));
    Some(last << 32 | first << padding | each(b'0') & ((1 << padding) - 1))
}

/// Checks eight bytes at once against `layout`, in which `0` stands for any digit. Gives in each
/// byte the number of two digits that begins there.
#[inline(always)]
pub(super) fn digit_pairs(word: u64, layout: &[u8; 8]) -> Option<u64> {
    let digits = word ^ u64::from_le_bytes(*layout);
    // Added to a digit above nine, or to any other difference, this sets the byte's top bit.
    let headroom = u64::from_le_bytes(layout.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    if (digits | digits.wrapping_add(headroom)) & each(0x80) != 0 {
        return None;
    }
    Some(digits * 10 + (digits >> 8))
}

/// The value of a word of eight digits: pairs, then fours, are joined by multiplication.
#[inline(always)]
fn eight_digits(word: u64) -> Option<u64> {
    let pairs = digit_pairs(word, b"00000000")? & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
}

#[inline(always)]
fn few_digits(text: &[u8]) -> Option<u64> {
    let next =
        |value, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'));
    word(text).map_or_else(|| text.iter().try_fold(0, next), eight_digits)
}

/// Reads an integer such as `-42`.
#[inline(always)]
pub(crate) fn plain_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = unsigned(text)?;
    if digits.len() > 19 {
        return None;
    }
    let magnitude = match digits.split_last_chunk() {
        Some((high, low)) => {
            few_digits(high)? * 100_000_000 + eight_digits(u64::from_le_bytes(*low))?
        }
        None => few_digits(digits)?,
    };
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Reads a number such as `-42`, `0.5` or `1.5e-7`, but no integer that a double might round.
#[inline(always)]
pub(crate) fn plain_double(text: &[u8]) -> Option<f64> {
    let (negative, digits) = unsigned(text)?;
    let Some((mantissa, places)) = word(digits).and_then(|word| short_decimal(word, digits)) else {
        return longer_double(text, digits);
    };
    let value = mantissa as i64 as f64 / POWERS_OF_TEN[places];
    Some(if negative { -value } else { value })
}

/// The digits of a word that has a point between two of them, and how many follow the point.
#[inline(always)]
fn short_decimal(word: u64, text: &[u8]) -> Option<(u64, usize)> {
    // Of the digits and the point, only the point lacks this bit.
    let point = (!word & each(0x10)).trailing_zeros() as usize / 8;
    if point >= 7 || word.to_le_bytes()[point] != b'.' || text[0] == b'.' {
        return None;
    }
    let before = (1 << (8 * point)) - 1;
    let closed = (word & before) << 8 | word & !(before << 8 | 0xff) | u64::from(b'0');
    Some((eight_digits(closed)?, 7 - point))
}

fn longer_double(text: &[u8], digits: &[u8]) -> Option<f64> {
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let fraction = match &digits[whole..] {
        _ if whole == 0 => return None,
        [] if whole > EXACT_DIGITS => return None,
        [] => &[][..],
        [b'.', fraction @ ..] if fraction.first()?.is_ascii_digit() => fraction,
        [b'.', ..] => return None,
        _ => return nearest_double(text),
    };
    if digits.len() > EXACT_DIGITS {
        return nearest_double(text);
    }
    let Some(after) = few_digits(fraction) else { return nearest_double(text) };
    let scale = POWERS_OF_TEN[fraction.len()];
    let value = (few_digits(&digits[..whole])? as i64 as f64 * scale + after as i64 as f64) / scale;
    Some(if text[0] == b'-' { -value } else { value })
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
        let negative = rest.is_some();
        let rest = rest.unwrap_or(text);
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
        let magnitude =
            decimal::parse_exact(self.digits.as_bytes(), scale.checked_add(self.exponent)?)
                .filter(|magnitude| decimal::fits(*magnitude, decimal::MAX_PRECISION))?;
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

/// The float that is this double, or that is written with the same digits. An integer that is
/// written as one must be kept whole: `83726250` is no float, though `8.372625E7` spells one.
pub(crate) fn to_float(double: f64, text: &[u8]) -> Option<f32> {
    let float = double as f32;
    let is_integer = double.fract() == 0.0 && !text.iter().any(|byte| b".eE".contains(byte));
    let same = f64::from(float) == double
        || double.is_nan()
        || (!is_integer || double.abs() >= 2f64.powi(64))
            && float.to_string().parse() == Ok(double);
    same.then_some(float)
}
