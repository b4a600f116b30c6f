//! Mends the successful replies that `object_store` would misread.

use crate::xml::element;

/// S3 can report these in the body of a 200, after it has sent the status.
const FAULT_CODES: [&str; 2] = ["InternalError", "SlowDown"];

/// What a listing holds on S3 and GCS, and on Azure, each with the element that names it.
const ENTRIES: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

pub(super) fn reports_passing_fault(reply: &str) -> bool {
    FAULT_CODES.iter().any(|code| reply.contains(&format!("<Code>{code}</Code>")))
}

/// `object_store` takes a code for a fault wherever it stands, as in a key. The same text with its
/// first letter escaped gets past that. `None` if there is nothing to escape.
pub(super) fn with_fault_words_escaped(reply: &str) -> Option<String> {
    if !reply.trim_start().starts_with('<') {
        return None;
    }
    let escape = |reply: String, code: &&str| {
        reply.replace(code, &format!("&#{};{}", code.as_bytes()[0], &code[1..]))
    };
    Some(FAULT_CODES.iter().fold(reply.to_owned(), escape))
}

/// A proxy may end a cut reply as if it were whole, and an error may follow the status 200.
pub(super) fn is_whole_listing(reply: &str) -> bool {
    let last_tag = reply.trim_end().rsplit('<').next().unwrap_or_default();
    let is_closed =
        last_tag.ends_with("/>") || (last_tag.starts_with('/') && last_tag.ends_with('>'));
    let name = last_tag.trim_start_matches('/');
    is_closed && (name.starts_with("List") || name.starts_with("EnumerationResults"))
}

/// A listing without the names that no table's file can have, since `object_store` fails the whole
/// listing for one of them. `None` if it has none.
pub(super) fn without_unusable_names(listing: &str) -> Option<String> {
    let mut mended: Option<String> = None;
    for (entry, name_element) in ENTRIES {
        let text = mended.as_deref().unwrap_or(listing);
        let (open, close) = (format!("<{entry}>"), format!("</{entry}>"));
        let is_folder = entry.contains("Prefix");
        let mut kept = String::new();
        let mut copied_up_to = 0;
        for (start, _) in text.match_indices(&open) {
            let Some(length) = text[start..].find(&close) else { break };
            let end = start + length + close.len();
            let name = element(&text[start..end], name_element);
            if let Some(name) =
                name.filter(|name| start >= copied_up_to && !is_usable(name, is_folder))
            {
                tracing::debug!("passing over {name:?}, which is not the name of a file");
                kept.push_str(&text[copied_up_to..start]);
                copied_up_to = end;
            }
        }
        if copied_up_to > 0 {
            mended = Some(kept + &text[copied_up_to..]);
        }
    }
    mended
}

fn is_usable(escaped_name: &str, is_folder: bool) -> bool {
    let name = match escaped_name.strip_suffix('/') {
        Some(folder) if is_folder => folder,
        _ => escaped_name,
    };
    let is_control = |reference: &str| {
        let digits = reference.split(';').next().unwrap_or_default();
        let code = match digits.strip_prefix('x') {
            Some(hexadecimal) => u8::from_str_radix(hexadecimal, 16),
            None => digits.parse(),
        };
        code.is_ok_and(|code| code.is_ascii_control())
    };
    name.split('/').all(|part| !matches!(part, "" | "." | ".."))
        && !name.contains(|c: char| c.is_ascii_control())
        && !name.split("&#").skip(1).any(is_control)
}
