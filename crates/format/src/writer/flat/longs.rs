//! Compresses 64-bit integers to Snappy without searching.
//!
//! In keys and times, all that Snappy finds is the high bytes of the value before. Writing just that
//! takes a fifth of the time.

use super::hybrid::write_varint;

const WIDTH: usize = size_of::<u64>();

/// Snappy copies at least four bytes, so only a value that differs in at most four can have a copy.
const MOST_DIFFERING: usize = 4;

/// The most bytes that a value takes: a tag, and all of its own.
const WIDEST_ELEMENT: usize = 1 + WIDTH;

/// The tag of a literal whose length, less one, is in the next four bytes.
const LONG_LITERAL: u8 = 63 << 2;

/// Replaces `out` with the Snappy form of `body`, which has integers from `values_from` on.
pub(super) fn compress(body: &[u8], values_from: usize, out: &mut Vec<u8>) {
    out.clear();
    write_varint(body.len() as u64, out);
    let (head, values) = body.split_at(values_from + WIDTH);
    out.push(LONG_LITERAL);
    out.extend_from_slice(&(head.len() as u32 - 1).to_le_bytes());
    out.extend_from_slice(head);

    let (values, _) = values.as_chunks::<WIDTH>();
    let mut end = out.len();
    out.resize(end + values.len() * WIDEST_ELEMENT, 0);
    let room = out.as_mut_slice();
    let mut previous = head.last_chunk().copied().map_or(0, u64::from_le_bytes);
    let mut write = |value: u64| {
        end += write_element(value, previous, &mut room[end..end + WIDEST_ELEMENT]);
        previous = value;
    };
    // Values are loaded eight at a time, so that few loads have to wait for a store.
    let (groups, rest) = values.as_chunks::<8>();
    for group in groups {
        group.map(u64::from_le_bytes).into_iter().for_each(&mut write);
    }
    rest.iter().copied().map(u64::from_le_bytes).for_each(write);
    out.truncate(end);
}

/// Writes a literal of the low bytes that differ, and a copy of the others. Returns their length.
#[inline(always)]
fn write_element(value: u64, previous: u64, room: &mut [u8]) -> usize {
    let differing = WIDTH - ((value ^ previous) | 1).leading_zeros() as usize / 8;
    if differing > MOST_DIFFERING {
        room[0] = literal_tag(WIDTH);
        room[1..].copy_from_slice(&value.to_le_bytes());
        return WIDEST_ELEMENT;
    }
    let low_bytes = value & !(u64::MAX << (8 * differing));
    let literal = u64::from(literal_tag(differing)) | low_bytes << 8;
    let element = literal | copy_from_previous(WIDTH - differing) << (8 * (1 + differing));
    room[..WIDTH].copy_from_slice(&element.to_le_bytes());
    1 + differing + 2
}

fn literal_tag(length: usize) -> u8 {
    (length as u8 - 1) << 2
}

/// The two bytes that copy `length` bytes from one value back.
fn copy_from_previous(length: usize) -> u64 {
    (1 | (length - 4) << 2 | WIDTH << 8) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snappy_reads_it_back_however_the_values_differ() {
        let noise = |row: u64| row.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        for bits in 0..64 {
            for count in [1, 2, 9, 10, 500] {
                let levels = vec![7; bits as usize * 5];
                let value = |row| (noise(row) >> (63 - bits)).wrapping_sub(1 << 20).to_le_bytes();
                let body = [levels.clone(), (0..count).flat_map(value).collect()].concat();
                let mut compressed = vec![1, 2, 3];
                compress(&body, levels.len(), &mut compressed);
                let read = snap::raw::Decoder::new().decompress_vec(&compressed).unwrap();
                assert_eq!(read, body, "{count} values of {bits} bits");
            }
        }
    }
}
