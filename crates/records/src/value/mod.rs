//! The spellings of single values. Inference and conversion both read text through this module,
//! so they cannot disagree.
//!
//! Each type has a `plain_*` reader for the spelling that programs write, which is fast and takes
//! nothing else, and a general one for the spellings that people write.

pub(crate) mod digits;
pub(crate) mod number;
pub(crate) mod time;

#[cfg(test)]
mod tests;

/// Reads `true` or `false` in any case.
pub(crate) fn plain_boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") {
        Some(true)
    } else {
        text.eq_ignore_ascii_case(b"false").then_some(false)
    }
}

/// Reads what may stand for a boolean once a column is known to hold them.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "t", "yes", "y", "on", "1"]) {
        Some(true)
    } else {
        among(["false", "f", "no", "n", "off", "0"]).then_some(false)
    }
}

/// Whether this is how databases and spreadsheets export a missing value.
pub(crate) fn spells_null(text: &str) -> bool {
    text.len() <= 4
        && ["", "null", "na", "n/a", "#n/a", "none", "\\n", "<na>", "nat"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text))
}
