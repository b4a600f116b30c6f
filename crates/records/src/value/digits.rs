//! The digits of a number as it is written: whether a double keeps them, and which decimal would.

use super::number::EXACT_DIGITS;

/// No double has more digits than this.
const MOST_DIGITS: usize = 767;

/// The most places for which a double times a power of five fits 128 bits.
const QUICK_PLACES: i64 = 27;

/// The digits that numbers have before and after their decimal mark.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Digits {
    pub whole: u32,
    pub scale: u32,
}

impl Digits {
    /// Of a valid number with this decimal mark.
    pub fn of(text: &[u8], mark: u8) -> Self {
        let (mantissa, exponent) = split_exponent(text);
        let places = places(mantissa, mark);
        let significant = digits(mantissa).skip_while(|&digit| digit == 0).count() as i64;
        let clamped = |count: i64| count.clamp(0, u32::MAX.into()) as u32;
        Self { whole: clamped(significant - places + exponent), scale: clamped(places - exponent) }
    }

    /// Enough for the numbers of both.
    pub fn max(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }
}

fn split_exponent(text: &[u8]) -> (&[u8], i64) {
    let Some(at) = text.iter().position(|byte| byte | 0x20 == b'e') else { return (text, 0) };
    let exponent = lexical_core::parse::<i32>(&text[at + 1..]).unwrap_or(i32::MAX);
    (&text[..at], exponent.into())
}

fn places(mantissa: &[u8], mark: u8) -> i64 {
    mantissa.iter().rev().position(|&byte| byte == mark).unwrap_or(0) as i64
}

fn digits(mantissa: &[u8]) -> impl Iterator<Item = u8> {
    mantissa.iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0')
}

/// Whether a valid number is a spelling of `nearest`, its nearest double: that double, correctly
/// rounded to as many digits. `0.1` and `0.10000000000000001` are; `1234567890123456.78` is not.
#[inline]
pub(crate) fn spells_double(text: &[u8], mark: u8, nearest: f64) -> bool {
    text.len() <= EXACT_DIGITS || long_spells_double(text, mark, nearest.abs())
}

fn long_spells_double(text: &[u8], mark: u8, nearest: f64) -> bool {
    let (mantissa, exponent) = split_exponent(text);
    let append = |value: u64, digit: u8| value.checked_mul(10)?.checked_add(digit.into());
    if let Some(written) = digits(mantissa).try_fold(0, append)
        && rounds_to(nearest, written, places(mantissa, mark) - exponent)
    {
        return true;
    }
    let written = significant(mantissa);
    let printed = |text: String| significant(split_exponent(text.as_bytes()).0);
    match written.len() {
        0 => true,
        count if count > MOST_DIGITS => false,
        count => {
            // At a power of two, the shortest spelling may not be the nearest.
            printed(format!("{nearest:.*e}", count - 1)) == written
                || printed(format!("{nearest:e}")) == written
        }
    }
}

/// The digits without the zeros around them.
fn significant(mantissa: &[u8]) -> Vec<u8> {
    let mut digits: Vec<u8> = digits(mantissa).skip_while(|&digit| digit == 0).collect();
    digits.truncate(digits.iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1));
    digits
}

/// Whether integer arithmetic shows that `value` times ten to the `places` rounds to `written`.
fn rounds_to(value: f64, written: u64, places: i64) -> bool {
    // A normal double is a fraction of 53 bits times two to its exponent field less 1075.
    let fraction = value.to_bits() & ((1 << 52) - 1) | 1 << 52;
    let shift = 1075 - (value.to_bits() >> 52) as i64 - places;
    if !(0..=QUICK_PLACES).contains(&places) || !(1..=64).contains(&shift) {
        return false;
    }
    let scaled = u128::from(fraction) * u128::from(5u64.pow(places as u32));
    scaled.abs_diff(u128::from(written) << shift) <= 1 << (shift - 1)
}
