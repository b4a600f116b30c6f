//! Parquet's delta encoding, for integers that change by little from row to row: ids and times.
//!
//! It leaves a fraction of the bytes for the codec, so it is both smaller and faster than plain.

use super::hybrid::{pack, write_varint};

const BLOCK: usize = 128;
const MINIBLOCKS: usize = 4;
const MINIBLOCK: usize = BLOCK / MINIBLOCKS;

/// Below this many values there is nothing to gain.
const MIN_VALUES: usize = 1024;

/// Whether every step fits in half a value's bits. That also rules out overflow and the widest
/// packings, on which readers have differed.
pub(super) fn pays<'a, V: Copy + Into<i64> + 'a>(pieces: impl Iterator<Item = &'a [V]>) -> bool {
    let limit = 1u64 << (4 * size_of::<V>() - 2);
    let (mut previous, mut count) = (None, 0);
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let mut last = previous.unwrap_or(piece[0].into());
        let largest = piece
            .iter()
            .map(|&value| std::mem::replace(&mut last, value.into()).abs_diff(value.into()))
            .max();
        if largest >= Some(limit) {
            return false;
        }
        (previous, count) = (Some(last), count + piece.len());
    }
    count >= MIN_VALUES
}

/// Appends `values`, which are not none, and of which [`pays`] is true.
pub(super) fn write<V: Copy + Into<i64>>(values: &[V], out: &mut Vec<u8>) {
    let mut last = values[0].into();
    for number in [BLOCK as u64, MINIBLOCKS as u64, values.len() as u64, zigzag(last)] {
        write_varint(number, out);
    }
    for block in values[1..].chunks(BLOCK) {
        let mut steps = [0i32; BLOCK];
        for (step, &value) in steps.iter_mut().zip(block) {
            *step = (value.into() - std::mem::replace(&mut last, value.into())) as i32;
        }
        let least = steps[..block.len()].iter().copied().min().unwrap_or(0);
        steps[block.len()..].fill(least);
        let excess = steps.map(|step| (step - least) as u32);
        let miniblocks = excess.as_chunks::<MINIBLOCK>().0;
        let widths: [u32; MINIBLOCKS] = std::array::from_fn(|at| {
            u32::BITS - miniblocks[at].iter().fold(0, |bits, n| bits | n).leading_zeros()
        });
        write_varint(zigzag(least.into()), out);
        out.extend(widths.map(|width| width as u8));
        for (miniblock, width) in miniblocks.iter().zip(widths).filter(|(_, width)| *width > 0) {
            pack(miniblock, width, out);
        }
    }
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}
