//! Lines, which end at LF, CRLF or CR, in any mix.

use memchr::{memchr_iter, memchr2, memrchr2};

/// How many lines end in `bytes`.
pub(crate) fn count(bytes: &[u8]) -> u64 {
    let is_alone = |&at: &usize| bytes.get(at + 1) != Some(&b'\n');
    let feeds = memchr_iter(b'\n', bytes).count();
    let returns = memchr_iter(b'\r', bytes).filter(is_alone).count();
    (feeds + returns) as u64
}

/// Makes one line of several, with spaces for their ends.
pub(crate) fn join(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
}

/// The position after the line end that starts at `at`.
pub(crate) fn after_end(bytes: &[u8], at: usize) -> usize {
    at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 }
}

/// The position after the first line end from `at` on.
pub(crate) fn next_end(bytes: &[u8], at: usize) -> Option<usize> {
    memchr2(b'\n', b'\r', &bytes[at..]).map(|length| after_end(bytes, at + length))
}

/// The position after each line end.
pub(crate) fn ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::successors(next_end(bytes, 0), |&at| next_end(bytes, at))
}

/// The position after the end of each line that is not blank.
pub(crate) fn filled_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let mut start = 0;
    ends(bytes).filter(move |&end| {
        let line = &bytes[std::mem::replace(&mut start, end)..end];
        !line.trim_ascii().is_empty()
    })
}

/// The position after the last line end, or zero.
pub(crate) fn last_end(bytes: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', bytes).map_or(0, |at| at + 1)
}
