//! The names that a log takes as it is rotated and compressed.

const COMPRESSED: [&str; 3] = [".gz", ".zst", ".zstd"];

/// The name that `id` was rotated or compressed from, or else itself: `app.log` for `app.log.2.gz`
/// and for `app.log-20250131`. Files of one family may hold the same records.
pub(super) fn family_of(id: &str) -> &str {
    let plain = COMPRESSED.iter().find_map(|ending| id.strip_suffix(ending)).unwrap_or(id);
    let stem = plain.trim_end_matches(is_in_stamp);
    let name = stem.rsplit('/').next().unwrap_or(stem);
    let suffix = &plain[stem.len()..];
    let is_count = suffix.strip_prefix('.').is_some_and(|count| {
        (1..=3).contains(&count.len()) && count.bytes().all(|byte| byte.is_ascii_digit())
    });
    let is_date = suffix.starts_with(['.', '-', '_']) && has_extension(name);
    if !name.is_empty() && (is_count || is_date) { stem } else { plain }
}

/// The log that `id` may have been, as Java's loggers rotate: `app.log` for `app-2025-01-31-1.log.gz`.
/// Other programs write to such names from the start, so this makes no family.
pub(super) fn without_date(id: &str) -> Option<String> {
    let dated = family_of(id).strip_suffix(".log")?;
    let stem = dated.trim_end_matches(is_in_stamp);
    let digits = dated[stem.len()..].bytes().filter(u8::is_ascii_digit).count();
    (digits >= "20250131".len() && !stem.ends_with('/')).then(|| format!("{stem}.log"))
}

fn is_in_stamp(character: char) -> bool {
    character.is_ascii_digit() || matches!(character, '.' | '-' | '_')
}

/// `orders.eu-2025` is no rotation of `orders.eu`.
fn has_extension(name: &str) -> bool {
    let known = ["log", "out", "txt", "json", "jsonl", "ndjson", "csv", "tsv"];
    name.rsplit_once('.').is_some_and(|(_, extension)| known.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_suffix_of_rotation_joins_a_family() {
        for rotated in [
            "/a/app.log.1",
            "/a/app.log.12.gz",
            "/a/app.log-20250131",
            "/a/app.log.2025-01-31_10.zst",
        ] {
            assert_eq!(family_of(rotated), "/a/app.log");
        }
        assert_eq!(family_of("/a/syslog.2"), "/a/syslog");
        for own in ["/a/part-00001", "/a/2025-01-31", "/a/day-1.csv", "/a/orders.eu-2025", "/a/1.2"]
        {
            assert_eq!(family_of(own), own);
        }
    }
}
