//! Parquet's hybrid of run-length encoding and bit packing, for levels and dictionary numbers.

/// Appends the definition levels of `rows` rows, `valid` of which have a bit set in `bitmap`.
pub(super) fn write_levels(bitmap: &[u8], rows: usize, valid: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    if valid == 0 || valid == rows {
        write_varint((rows as u64) << 1, out);
        out.push(u8::from(valid > 0));
    } else {
        write_varint((rows.div_ceil(8) as u64) << 1 | 1, out);
        out.extend_from_slice(&bitmap[..rows.div_ceil(8)]);
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends a bit width and then `numbers`, all of which are below `limit`.
pub(super) fn write_numbers(numbers: &[u32], limit: usize, out: &mut Vec<u8>) {
    // A width of 0 is legal, but not every reader thinks so.
    let width = (usize::BITS - limit.saturating_sub(1).leading_zeros()).max(1);
    out.push(width as u8);
    let (mut packed_from, mut at) = (0, 0);
    while let Some(group) = numbers.get(at..at + 16) {
        if group.iter().any(|&number| number != group[0]) {
            at += 8;
            continue;
        }
        write_packed(&numbers[packed_from..at], width, out);
        let run = numbers[at..].iter().take_while(|&&number| number == group[0]).count();
        write_varint((run as u64) << 1, out);
        out.extend_from_slice(&group[0].to_le_bytes()[..width.div_ceil(8) as usize]);
        at += run;
        packed_from = at;
    }
    write_packed(&numbers[packed_from..], width, out);
}

/// Packs groups of eight. Only a page's last group may be short, and is padded.
fn write_packed(numbers: &[u32], width: u32, out: &mut Vec<u8>) {
    if numbers.is_empty() {
        return;
    }
    write_varint((numbers.len().div_ceil(8) as u64) << 1 | 1, out);
    pack(numbers, width, out);
}

/// Appends `width` bits of each number, and zeros up to a multiple of eight numbers.
fn pack(numbers: &[u32], width: u32, out: &mut Vec<u8>) {
    let end = out.len() + numbers.len().div_ceil(8) * width as usize;
    let (mut word, mut bits) = (0u64, 0);
    for &number in numbers {
        word |= u64::from(number) << bits;
        bits += width;
        if bits >= 32 {
            out.extend_from_slice(&(word as u32).to_le_bytes());
            word >>= 32;
            bits -= 32;
        }
    }
    out.extend_from_slice(&(word as u32).to_le_bytes());
    out.resize(end, 0);
}

pub(super) fn write_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
