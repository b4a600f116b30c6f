//! Decimal numbers as 128-bit unscaled integers: exact parsing, printing and rounding.

use std::cmp::Ordering;

use arrow::datatypes::i256;

/// The most digits that a decimal holds.
pub const MAX_PRECISION: u8 = 38;

/// What to do with digits that do not fit the scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest; halves go away from zero.
    HalfUp,
    /// To the nearest; halves go to the even neighbour.
    HalfEven,
    /// Towards negative infinity.
    Floor,
    /// Towards positive infinity.
    Ceiling,
    /// Towards zero.
    Down,
}

impl Rounding {
    /// Whether a magnitude with a dropped part that is not zero grows by one.
    fn grows(self, negative: bool, odd: bool, dropped_to_half: Ordering) -> bool {
        match self {
            Self::HalfUp => dropped_to_half.is_ge(),
            Self::HalfEven => dropped_to_half.is_gt() || (dropped_to_half.is_eq() && odd),
            Self::Floor => negative,
            Self::Ceiling => !negative,
            Self::Down => false,
        }
    }
}

/// Whether it has at most `precision` digits.
pub fn fits(unscaled: i128, precision: u8) -> bool {
    unscaled.unsigned_abs() < 10_u128.pow(u32::from(precision))
}

/// The number of its digits.
pub fn digit_count(unscaled: i128) -> u8 {
    unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1)
}

/// `None` on overflow.
pub fn power_of_ten(exponent: u32) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent)
}

/// `None` when `divisor` is zero.
pub fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let quotient = dividend.checked_div(divisor)?;
    let remainder = dividend.wrapping_sub(quotient.wrapping_mul(divisor)).wrapping_abs();
    let negative = dividend.is_negative() != divisor.is_negative();
    let to_half = remainder.cmp(&divisor.wrapping_abs().wrapping_sub(remainder));
    if remainder == i256::ZERO || !rounding.grows(negative, quotient.as_i128() & 1 == 1, to_half) {
        return Some(quotient);
    }
    quotient.checked_add(if negative { i256::MINUS_ONE } else { i256::ONE })
}

/// Moves the point `by` digits to the right; `None` on overflow.
pub fn shift_wide(unscaled: i256, by: i32, rounding: Rounding) -> Option<i128> {
    match by {
        0 => unscaled.to_i128(),
        1.. => unscaled.checked_mul(power_of_ten(by.unsigned_abs())?)?.to_i128(),
        _ => divide(unscaled, power_of_ten(by.unsigned_abs().min(76))?, rounding)?.to_i128(),
    }
}

/// [`shift_wide`] for a number of 128 bits.
pub fn shift(unscaled: i128, by: i32, rounding: Rounding) -> Option<i128> {
    match by {
        0..=38 => unscaled.checked_mul(10_i128.pow(by.unsigned_abs())),
        _ => shift_wide(i256::from_i128(unscaled), by, rounding),
    }
}

/// Reads `-12.5`, `0E-16` or `1e+18` as an unscaled integer of that scale, digit for digit.
/// `None` if the text is no number or the result needs more than 128 bits.
pub fn parse(text: &[u8], scale: i32, rounding: Rounding) -> Option<i128> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (mantissa, exponent) = match text.iter().position(|b| matches!(b, b'e' | b'E')) {
        Some(at) => (&text[..at], std::str::from_utf8(&text[at + 1..]).ok()?.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = match mantissa.iter().position(|b| *b == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    let digits = (whole.len() + fraction.len()) as i64;
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut magnitude = 0_i128;
    let (mut first_dropped, mut rest_dropped) = (0, false);
    for (index, byte) in (0..).zip(whole.iter().chain(fraction)) {
        let digit = byte.is_ascii_digit().then(|| byte - b'0')?;
        match index.cmp(&kept) {
            Ordering::Less => {
                magnitude = magnitude.checked_mul(10)?.checked_add(i128::from(digit))?
            }
            Ordering::Equal => first_dropped = digit,
            Ordering::Greater => rest_dropped |= digit != 0,
        }
    }
    if magnitude != 0 && kept > digits {
        let zeros = u32::try_from(kept - digits).ok()?;
        magnitude = magnitude.checked_mul(10_i128.checked_pow(zeros)?)?;
    }
    let to_half = (first_dropped, rest_dropped).cmp(&(5, false));
    let is_inexact = first_dropped != 0 || rest_dropped;
    if is_inexact && rounding.grows(negative, magnitude & 1 == 1, to_half) {
        magnitude = magnitude.checked_add(1)?;
    }
    (digits > 0).then_some(if negative { -magnitude } else { magnitude })
}

/// [`parse`] for a number that needs no rounding.
pub fn parse_exact(text: &[u8], scale: i32) -> Option<i128> {
    let floor = parse(text, scale, Rounding::Floor)?;
    (parse(text, scale, Rounding::Ceiling)? == floor).then_some(floor)
}

/// Prints every digit of the scale, with no exponent.
pub fn format(unscaled: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let mut text = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if unscaled < 0 {
        text.insert(0, '-');
    }
    text
}

/// The nearest double.
pub fn to_f64(unscaled: i128, scale: u8) -> f64 {
    // Dividing two exact doubles rounds once; beyond that, the parser rounds correctly.
    if unscaled.unsigned_abs() < 1 << 53 && scale <= 22 {
        unscaled as f64 / 10_u128.pow(u32::from(scale)) as f64
    } else {
        format!("{unscaled}e-{scale}").parse().unwrap_or(f64::NAN)
    }
}
