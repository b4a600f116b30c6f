//! Looks for the bytes that give text its structure, sixteen at a time. Fields are too short for
//! `memchr`, which costs a call for each.

use wide::u8x16;

/// The `N` bytes at `at`, continued with `filler` beyond the end.
#[inline(always)]
fn window<const N: usize>(text: &[u8], at: usize, filler: u8) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(rest: &[u8], filler: u8) -> [u8; N] {
        let mut bytes = [filler; N];
        bytes[..rest.len()].copy_from_slice(rest);
        bytes
    }
    let rest = text.get(at..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| padded(rest, filler))
}

/// The first quote, backslash or control character from `at` on, or the end.
#[inline(always)]
pub(super) fn string_stop(text: &[u8], mut at: usize) -> usize {
    loop {
        let bytes = u8x16::from_array(window(text, at, 0));
        let stops = bytes.simd_eq(u8x16::splat(b'"'))
            | bytes.simd_eq(u8x16::splat(b'\\'))
            | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        match stops.to_bitmask() {
            0 => at += 16,
            mask => return at + mask.trailing_zeros() as usize,
        }
    }
}

/// The first byte from `at` on that is not a digit, or the end.
#[inline(always)]
pub(super) fn digits_end(text: &[u8], mut at: usize) -> usize {
    loop {
        let values = u8x16::from_array(window(text, at, 0)) - u8x16::splat(b'0');
        match values.min(u8x16::splat(9)).simd_eq(values).to_bitmask().trailing_ones() {
            16 => at += 16,
            run => return at + run as usize,
        }
    }
}

/// A bit for each byte that is `wanted`.
#[inline(always)]
fn matches(bytes: &[u8; 64], wanted: u8) -> u64 {
    let mut mask = 0;
    for (index, lane) in bytes.as_chunks::<16>().0.iter().enumerate() {
        let same = u8x16::from_array(*lane).simd_eq(u8x16::splat(wanted));
        mask |= u64::from(same.to_bitmask()) << (16 * index);
    }
    mask
}

/// Zero and the position after each delimiter and line feed; and the number of line feeds.
pub(super) fn field_starts(text: &[u8], delimiter: u8) -> (Vec<u32>, usize) {
    let (mut starts, mut count, mut lines) = (vec![0; text.len() / 16], 1, 0);
    for base in (0..text.len()).step_by(64) {
        if starts.len() < count + 64 {
            starts.resize(count * 2 + 64, 0);
        }
        let bytes = window(text, base, !delimiter);
        let line_feeds = matches(&bytes, b'\n');
        let mut mask = line_feeds | matches(&bytes, delimiter);
        let found = mask.count_ones() as usize;
        // Writing eight at a time, wanted or not, leaves few branches to guess.
        for group in starts[count..count + found.next_multiple_of(8)].as_chunks_mut::<8>().0 {
            for start in group {
                *start = base as u32 + mask.trailing_zeros() + 1;
                mask &= mask.wrapping_sub(1);
            }
        }
        count += found;
        lines += line_feeds.count_ones() as usize;
    }
    starts.truncate(count);
    (starts, lines)
}

/// The positions of the delimiters, LFs and CRs of a text, in order.
pub(super) struct FieldEnds<'a> {
    text: &'a [u8],
    delimiter: u8,
    base: usize,
    mask: u64,
}

impl<'a> FieldEnds<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        let mut ends = Self { text, delimiter, base: 0, mask: 0 };
        ends.load(0);
        ends
    }

    #[inline(always)]
    fn load(&mut self, base: usize) {
        let bytes: [u8; 64] = window(self.text, base, b'\n');
        self.base = base;
        self.mask = 0;
        for (index, lane) in bytes.as_chunks::<16>().0.iter().enumerate() {
            let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
            let ends = is(self.delimiter) | is(b'\n') | is(b'\r');
            self.mask |= u64::from(ends.to_bitmask()) << (16 * index);
        }
    }

    /// The next position. The end of the text counts as one.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        while self.mask == 0 {
            self.load(self.base + 64);
        }
        let at = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        at
    }

    /// Passes over the positions before `at`.
    #[inline(always)]
    pub fn skip_to(&mut self, at: usize) {
        match at - self.base {
            within @ ..64 => self.mask &= u64::MAX << within,
            _ => self.load(at),
        }
    }
}

/// The first quote from `at` on.
#[inline]
pub(super) fn next_quote(text: &[u8], mut at: usize) -> Option<usize> {
    while at < text.len() {
        match u8x16::from_array(window(text, at, 0)).simd_eq(u8x16::splat(b'"')).to_bitmask() {
            0 => at += 16,
            mask => return Some(at + mask.trailing_zeros() as usize),
        }
    }
    None
}

/// A short text that can be looked for at a position without a call to `memcmp`.
pub(super) struct Pattern {
    head: u8x16,
    /// A bit for each of the first sixteen bytes that counts.
    mask: u32,
    bytes: Box<[u8]>,
}

impl Pattern {
    pub fn new(bytes: &[u8]) -> Self {
        let head = u8x16::from_array(window(bytes, 0, 0));
        Self { head, mask: (1 << bytes.len().min(16)) - 1, bytes: bytes.into() }
    }

    /// Where the pattern ends, if it starts at `at`.
    #[inline(always)]
    pub fn end_from(&self, text: &[u8], at: usize) -> Option<usize> {
        let same = u8x16::from_array(window(text, at, 0)).simd_eq(self.head).to_bitmask();
        let found = same & self.mask == self.mask
            && (self.bytes.len() <= 16 || text[at..].starts_with(&self.bytes));
        found.then_some(at + self.bytes.len())
    }
}
