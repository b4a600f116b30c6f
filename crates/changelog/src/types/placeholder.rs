//! What Debezium sends in place of a large value that an update left as it was.

use deltaic_records::Json;

const TEXT: &str = "__debezium_unavailable_value";

/// As a string, and as bytes in each mode of `binary.handling.mode`.
const SPELLINGS: [&str; 3] = [
    TEXT,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
];
/// The UUID that is named by the text, for arrays of UUIDs.
const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// No spelling is shorter or longer, as JSON.
const LENGTHS: std::ops::RangeInclusive<usize> = 30..=400;

#[inline]
pub(crate) fn is_placeholder(value: Json<'_>) -> bool {
    LENGTHS.contains(&value.raw().len()) && spells_it(value)
}

fn spells_it(value: Json<'_>) -> bool {
    if value.is_string() {
        // An hstore is a JSON object within a string.
        let is_hstore = || Json::parse(&value.text()).is_some_and(spells_it);
        let raw = value.raw();
        return SPELLINGS.contains(&&raw[1..raw.len() - 1])
            || (raw.starts_with(r#""{\"__debezium"#) && is_hstore());
    }
    let members = value.members();
    let mut values = members.values();
    match values.len() {
        1 if value.is_object() => members.get(TEXT).is_some_and(|only| only.text() == TEXT),
        1 => values.all(|only| only.text() == UUID || SPELLINGS.contains(&&*only.text())),
        // An array of integers or dates has the text's bytes.
        length => {
            length == TEXT.len()
                && value.is_array()
                && values.zip(TEXT.bytes()).all(|(item, byte)| item.raw().parse() == Ok(byte))
        }
    }
}

/// The same for a string or binary column of a file that has types.
pub(crate) fn is_placeholder_bytes(value: &[u8]) -> bool {
    SPELLINGS.iter().any(|spelling| spelling.as_bytes() == value)
}
