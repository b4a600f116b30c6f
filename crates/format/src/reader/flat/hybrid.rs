//! Reads Parquet's hybrid of run-length encoding and bit packing, for levels and dictionary keys.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use deltaic_protocol::Result;

use super::values::cut_short;
use crate::reader::damaged;

pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    /// Where the header of the next run is.
    next_run: usize,
    run: Run,
    /// How many numbers `run` has left.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// With the place of its next number, in bits.
    Packed(usize),
}

impl Hybrid {
    /// `bytes` hold numbers of `width` bits.
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(damaged(format_args!("a page has keys of {width} bits")));
        }
        Ok(Self { bytes, width: width.into(), next_run: 0, run: Run::Repeated(0), left: 0 })
    }

    /// Fills `numbers`.
    pub fn read(&mut self, mut numbers: &mut [u32]) -> Result<()> {
        while !numbers.is_empty() {
            let (run, count) = self.take(numbers.len())?;
            let out;
            (out, numbers) = numbers.split_at_mut(count);
            match run {
                Run::Repeated(number) => out.fill(number),
                Run::Packed(bit) => unpack(&self.bytes, bit, self.width, out),
            }
        }
        Ok(())
    }

    /// The next numbers, if they have one bit each. `None` if all are set.
    pub fn read_bits(&mut self, count: usize) -> Result<Option<BooleanBuffer>> {
        let mut bits = BooleanBufferBuilder::new(0);
        while bits.len() < count {
            match self.take(count - bits.len())? {
                (Run::Repeated(1), taken) if taken == count => return Ok(None),
                (Run::Repeated(number), taken) => bits.append_n(taken, number == 1),
                (Run::Packed(bit), taken) => {
                    bits.append_packed_range(bit..bit + taken, &self.bytes)
                }
            }
        }
        Ok(Some(bits.finish()).filter(|bits| bits.count_set_bits() < count))
    }

    /// Moves past up to `wanted` numbers of one run, all of whose bits are there.
    fn take(&mut self, wanted: usize) -> Result<(Run, usize)> {
        while self.left == 0 {
            self.begin_run().ok_or_else(cut_short)?;
        }
        let run = self.run;
        let count = wanted.min(self.left);
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Ok((run, count))
    }

    fn begin_run(&mut self) -> Option<()> {
        let mut header = 0;
        for shift in (0..35).step_by(7) {
            let byte = *self.bytes.get(self.next_run)?;
            self.next_run += 1;
            header |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let count = header >> 1;
        let rest = &self.bytes[self.next_run..];
        if header & 1 == 0 {
            let number = rest.get(..self.width.div_ceil(8))?;
            self.next_run += number.len();
            let number = number.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte));
            (self.run, self.left) = (Run::Repeated(number), count);
        } else {
            // Some writers leave out the padding of the last group.
            let present = (rest.len() * 8).checked_div(self.width).unwrap_or(usize::MAX);
            (self.run, self.left) = (Run::Packed(self.next_run * 8), present.min(count * 8));
            self.next_run += rest.len().min(count * self.width);
        }
        Some(())
    }
}

/// Fills `out` with the numbers from `bit` on.
fn unpack(bytes: &[u8], mut bit: usize, width: usize, out: &mut [u32]) {
    let mut done = 0;
    while done < out.len() {
        if bit.is_multiple_of(8) {
            let count = unpack_groups(&bytes[bit / 8..], width, out[done..].as_chunks_mut().0) * 8;
            (done, bit) = (done + count, bit + count * width);
        }
        if let Some(number) = out.get_mut(done) {
            *number = number_at(bytes, bit, width);
            (done, bit) = (done + 1, bit + width);
        }
    }
}

fn number_at(bytes: &[u8], bit: usize, width: usize) -> u32 {
    let word =
        bytes[bit / 8..].iter().take(5).rev().fold(0, |high, &byte| high << 8 | u64::from(byte));
    (word >> (bit % 8) & ((1 << width) - 1)) as u32
}

/// Fills as many of `groups` as lie well within `bytes`, and returns their number.
fn unpack_groups(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
    macro_rules! by_width {
        ($($width:literal)+) => {
            match width {
                $($width => unpack_groups_of::<$width>(bytes, groups),)+
                _ => 0,
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24)
}

/// With the width a constant, each number is one load, one shift and one mask.
fn unpack_groups_of<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) -> usize {
    let mut filled = 0;
    for (group, window) in groups.iter_mut().zip(bytes.windows(WIDTH + 4).step_by(WIDTH)) {
        for (place, number) in group.iter_mut().enumerate() {
            let (byte, shift) = (place * WIDTH / 8, place * WIDTH % 8);
            let word = [window[byte], window[byte + 1], window[byte + 2], window[byte + 3]];
            *number = u32::from_le_bytes(word) >> shift & ((1 << WIDTH) - 1);
        }
        filled += 1;
    }
    filled
}
