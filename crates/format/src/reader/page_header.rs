//! Checks the sizes that a page's header declares, since the decoder allocates whatever they say.

use deltaic_protocol::{Result, bail};

use super::damaged;

/// A page up to this size is taken at its word.
const TRUSTED_PAGE_BYTES: u64 = 64 << 20;

/// Types and fields of `PageHeader`, in Thrift's compact protocol.
const INTEGERS: std::ops::RangeInclusive<u8> = 4..=6;
const STRUCT: u8 = 12;
const DECODED_SIZE: usize = 2;
const STORED_SIZE: usize = 3;
const DICTIONARY: u64 = 7;
const VALUE_COUNT: usize = 1;

/// Refuses a page that claims more than its column holds, or more than there is memory for.
pub(super) fn check_declared_sizes(mut header: &[u8], largest_chunk: u64) -> Result<()> {
    let (page, next_struct) = leading_numbers(&mut header);
    let size = page[DECODED_SIZE];
    if size > TRUSTED_PAGE_BYTES {
        if size > largest_chunk {
            return Err(damaged(format_args!("a page claims {size} bytes, more than its column")));
        }
        if Vec::<u8>::new().try_reserve_exact(size as usize).is_err() {
            bail!(LimitExceeded, "a page needs {size} bytes of memory; give the process more");
        }
    }
    if next_struct == Some(DICTIONARY) {
        let values = leading_numbers(&mut header).0[VALUE_COUNT];
        // The smallest value is a boolean.
        if values / 8 > size.max(page[STORED_SIZE]) {
            return Err(damaged(format_args!(
                "a dictionary of {size} bytes claims {values} values"
            )));
        }
    }
    Ok(())
}

/// The first numbers of a struct by their field ids, and the id of a struct that follows them.
fn leading_numbers(bytes: &mut &[u8]) -> ([u64; 8], Option<u64>) {
    let (mut numbers, mut id) = ([0; 8], 0u64);
    while let Some(&head) = bytes.split_off_first().filter(|head| **head != 0) {
        // A field begins with the step from the last field's id, or zero and its own id.
        let (step, kind) = (head >> 4, head & 0xf);
        id = if step == 0 { number(bytes) } else { id.saturating_add(step.into()) };
        if !INTEGERS.contains(&kind) {
            return (numbers, (kind == STRUCT).then_some(id));
        }
        let value = number(bytes);
        if let Some(slot) = numbers.get_mut(id as usize) {
            *slot = value;
        }
    }
    (numbers, None)
}

/// A zigzag varint. A negative one comes out huge, as it does when it is used for a size.
fn number(bytes: &mut &[u8]) -> u64 {
    let (mut zigzag, mut shift) = (0u64, 0);
    while let Some(&byte) = bytes.split_off_first() {
        zigzag |= u64::from(byte & 0x7f).wrapping_shl(shift);
        shift += 7;
        if byte < 0x80 {
            break;
        }
    }
    (zigzag >> 1) ^ (zigzag & 1).wrapping_neg()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIGABYTE: &[u8] = &[0x80, 0x80, 0x80, 0x80, 0x08];
    const TEN: &[u8] = &[20];

    fn dictionary_page(size: &[u8], values: &[u8]) -> Vec<u8> {
        [&[0x15, 4, 0x15], size, &[0x15, 20, 0x4c, 0x15], values, &[0x15, 0, 0, 0]].concat()
    }

    #[test]
    fn a_page_may_not_claim_more_than_its_column() {
        let error = check_declared_sizes(&dictionary_page(GIGABYTE, TEN), 1000).unwrap_err();
        assert!(error.to_string().contains("claims 1073741824 bytes"), "{error}");
        check_declared_sizes(&dictionary_page(GIGABYTE, TEN), 1 << 30).unwrap();
    }

    #[test]
    fn a_dictionary_may_not_claim_more_values_than_it_has_room_for() {
        let error = check_declared_sizes(&dictionary_page(TEN, GIGABYTE), 1000).unwrap_err();
        assert!(error.to_string().contains("claims 1073741824 values"), "{error}");
        check_declared_sizes(&dictionary_page(TEN, TEN), 1000).unwrap();
    }
}
