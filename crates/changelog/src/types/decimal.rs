//! Decimals that come as the Base64 of a big-endian two's complement number.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// More than PostgreSQL's longest, of 131,072 digits before the point and 16,383 after it.
const MAX_BYTES: usize = 64 << 10;
const MAX_SCALE: i64 = 150_000;
/// No database has a greater scale in a column's type.
const MAX_DECLARED_SCALE: i64 = 1000;

/// The number in plain digits, unless the text is not such a number.
pub(super) fn digits(base64: &str, scale: i64) -> Option<String> {
    let mut bytes = STANDARD.decode(base64).ok()?;
    if bytes.len() > MAX_BYTES || scale.unsigned_abs() > MAX_SCALE as u64 {
        return None;
    }
    let is_negative = *bytes.first()? >= 0x80;
    if is_negative {
        negate(&mut bytes);
    }
    let mut text = magnitude(&bytes);
    let places = scale.unsigned_abs() as usize;
    if scale > 0 {
        text.insert_str(0, &"0".repeat((places + 1).saturating_sub(text.len())));
        text.insert(text.len() - places, '.');
    } else if text != "0" {
        text.push_str(&"0".repeat(places));
    }
    if scale > MAX_DECLARED_SCALE {
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
    if is_negative {
        text.insert(0, '-');
    }
    Some(text)
}

fn negate(bytes: &mut [u8]) {
    let mut carry = true;
    for byte in bytes.iter_mut().rev() {
        (*byte, carry) = (!*byte).overflowing_add(carry.into());
    }
}

fn magnitude(bytes: &[u8]) -> String {
    const GROUP: u128 = 10u128.pow(18);
    // Groups of 18 digits, the least first.
    let mut groups = vec![0u128];
    for chunk in bytes.chunks(7) {
        let mut carry = chunk.iter().fold(0, |value, &byte| value << 8 | u128::from(byte));
        for group in &mut groups {
            let value = (*group << (8 * chunk.len())) + carry;
            (*group, carry) = (value % GROUP, value / GROUP);
        }
        if carry > 0 {
            groups.push(carry);
        }
    }
    let mut text = groups.pop().unwrap_or_default().to_string();
    text.extend(groups.iter().rev().map(|group| format!("{group:018}")));
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_scale_places_the_point() {
        for (base64, scale, expected) in
            [("B88=", 2, "19.99"), ("+w==", 2, "-0.05"), ("gA==", -2, "-12800"), ("AA==", -2, "0")]
        {
            assert_eq!(digits(base64, scale).unwrap(), expected);
        }
        assert_eq!((digits("", 0), digits("1.5", 0), digits("AA==", i64::MIN)), (None, None, None));
    }

    proptest! {
        #[test]
        fn any_number_comes_back(value: i128, shift in 0..128u32) {
            let value = value >> shift;
            prop_assert_eq!(digits(&STANDARD.encode(value.to_be_bytes()), 0), Some(value.to_string()));
        }
    }
}
