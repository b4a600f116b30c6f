//! Functions of strings. Positions count characters from 1.

use deltaic_protocol::{DataType, Result, bail};

use super::definition::Param::{Bytes, Int, Text};
use super::definition::{ANY, Definition, Returns, conform, custom, find_among, rows};
use super::hash::hex;
use crate::cells::{Cell, Row, check_text_size, map_all_rows};
use crate::node::Node;

/// As long as a record of an input may be.
const MAX_REPEATED_BYTES: usize = 64 << 20;

pub(super) const FUNCTIONS: &[Definition] = &[
    rows("upper ucase", &[Text], Returns::Text, |row| Ok(row.text(0).to_uppercase().into())),
    rows("lower lcase", &[Text], Returns::Text, |row| Ok(row.text(0).to_lowercase().into())),
    rows("initcap", &[Text], Returns::Text, |row| Ok(capitalize_words(row.text(0)).into())),
    custom("length len char_length character_length", 1..=1, length_of),
    rows("octet_length", &[Bytes], Returns::Integer, |row| count(row.bytes(0).len() as i64)),
    rows("trim", &[Text, Text], Returns::Text, |row| trim(row, true, true)).last_optional(),
    rows("ltrim", &[Text, Text], Returns::Text, |row| trim(row, true, false)).last_optional(),
    rows("rtrim", &[Text, Text], Returns::Text, |row| trim(row, false, true)).last_optional(),
    rows("btrim", &[Text, Text], Returns::Text, |row| {
        Ok(row.text(0).trim_matches(|c| row.text_or(1, " ").contains(c)).into())
    })
    .last_optional(),
    custom("substring substr", 2..=3, substring),
    rows("left", &[Text, Int], Returns::Text, |row| {
        Ok(characters(row.text(0), 0, row.int(1)).into())
    }),
    rows("right", &[Text, Int], Returns::Text, |row| {
        Ok(characters(row.text(0), length(row.text(0)).saturating_sub(row.int(1)), i64::MAX).into())
    }),
    custom("concat ||", 0..=ANY, concat),
    custom("concat_ws", 1..=ANY, concat_with_separator),
    rows("replace", &[Text, Text, Text], Returns::Text, replace).last_optional(),
    rows("translate", &[Text, Text, Text], Returns::Text, |row| {
        let translate = |c| {
            row.text(1)
                .chars()
                .position(|from| from == c)
                .map_or(Some(c), |at| row.text(2).chars().nth(at))
        };
        Ok(row.text(0).chars().filter_map(translate).collect::<String>().into())
    }),
    rows("lpad", &[Text, Int, Text], Returns::Text, |row| pad(row, true)).last_optional(),
    rows("rpad", &[Text, Int, Text], Returns::Text, |row| pad(row, false)).last_optional(),
    rows("repeat", &[Text, Int], Returns::Text, |row| {
        Ok(row.text(0).repeat(repetitions(row.int(1), row.text(0).len())?).into())
    }),
    rows("reverse", &[Text], Returns::Text, |row| {
        Ok(row.text(0).chars().rev().collect::<String>().into())
    }),
    rows("instr", &[Text, Text], Returns::Integer, |row| {
        count(locate(row.text(1), row.text(0), 1))
    }),
    custom("locate", 2..=3, |name, args| {
        Node::call(name, conform(name, args, &[Text, Text, Int])?, DataType::Integer, |args| {
            map_all_rows(args, &DataType::Integer, &locate_from)
        })
    }),
    rows("startswith", &[Text, Text], Returns::Boolean, |row| {
        Ok(row.text(0).starts_with(row.text(1)).into())
    }),
    rows("endswith", &[Text, Text], Returns::Boolean, |row| {
        Ok(row.text(0).ends_with(row.text(1)).into())
    }),
    rows("contains", &[Text, Text], Returns::Boolean, |row| {
        Ok(row.text(0).contains(row.text(1)).into())
    }),
    rows("split_part", &[Text, Text, Int], Returns::Text, split_part),
    rows("substring_index", &[Text, Text, Int], Returns::Text, substring_index),
    rows("ascii", &[Text], Returns::Integer, |row| {
        count(row.text(0).chars().next().map_or(0, |c| u32::from(c).into()))
    }),
    custom("hex", 1..=1, to_hex),
];

fn count(value: i64) -> Result<Cell<'static>> {
    Ok(Cell::Int(value))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn length_of(name: &str, args: Vec<Node>) -> Result<Node> {
    if *args[0].data_type() == DataType::Binary {
        return find_among(FUNCTIONS, "octet_length")?.bind(name, args);
    }
    Node::by_row(name, conform(name, args, &[Text])?, DataType::Integer, |row| {
        count(length(row.text(0)))
    })
}

fn to_hex(name: &str, args: Vec<Node>) -> Result<Node> {
    if args[0].data_type().is_numeric() {
        return Node::by_row(name, conform(name, args, &[Int])?, DataType::String, |row| {
            Ok(format!("{:X}", row.int(0)).into())
        });
    }
    Node::by_row(name, conform(name, args, &[Bytes])?, DataType::String, |row| {
        Ok(hex(row.bytes(0)).to_uppercase().into())
    })
}

/// The characters from `start` up to `end`, counted from 0; those that the text lacks are left out.
fn characters(text: &str, start: i64, end: i64) -> &str {
    let offset = |at: i64| match usize::try_from(at).unwrap_or(0) {
        at if at >= text.len() => text.len(),
        at => text.char_indices().nth(at).map_or(text.len(), |(offset, _)| offset),
    };
    text.get(offset(start)..offset(end)).unwrap_or("")
}

fn substring(name: &str, args: Vec<Node>) -> Result<Node> {
    fn range(row: Row, length: impl Fn() -> i64) -> (i64, i64) {
        let start = if row.int(1) < 0 { length() + row.int(1) } else { (row.int(1) - 1).max(0) };
        (start, start.saturating_add(row.int_or(2, i32::MAX.into())))
    }
    if *args[0].data_type() == DataType::Binary {
        return Node::by_row(name, conform(name, args, &[Bytes, Int])?, DataType::Binary, |row| {
            let length = row.bytes(0).len() as i64;
            let (start, end) = range(row, || length);
            let bytes =
                row.bytes(0).get(start.clamp(0, length) as usize..end.clamp(0, length) as usize);
            Ok(Cell::Bytes(bytes.unwrap_or_default().into()))
        });
    }
    Node::by_row(name, conform(name, args, &[Text, Int])?, DataType::String, |row| {
        let (start, end) = range(row, || length(row.text(0)));
        Ok(characters(row.text(0), start, end).into())
    })
}

/// With two arguments, the characters to remove come first. Otherwise only spaces go.
fn trim(row: Row<'_>, start: bool, end: bool) -> Result<Cell<'_>> {
    let (removed, mut text) =
        if row.count() == 2 { (row.text(0), row.text(1)) } else { (" ", row.text(0)) };
    if start {
        text = text.trim_start_matches(|c| removed.contains(c));
    }
    if end {
        text = text.trim_end_matches(|c| removed.contains(c));
    }
    Ok(text.into())
}

fn replace(row: Row<'_>) -> Result<Cell<'_>> {
    let text = row.text(0);
    let search = row.text(1);
    let replacement = row.text_or(2, "");
    if search.is_empty() {
        return Ok(text.into());
    }
    // The matches are counted only where the result could be huge.
    if text.len().saturating_mul(replacement.len()) > MAX_REPEATED_BYTES {
        check_text_size(text.matches(search).count().saturating_mul(replacement.len()))?;
    }
    Ok(text.replace(search, replacement).into())
}

fn capitalize_words(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for word in text.to_lowercase().split_inclusive(' ') {
        let mut letters = word.chars();
        result.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        result.push_str(letters.as_str());
    }
    result
}

fn concat(name: &str, args: Vec<Node>) -> Result<Node> {
    let binary = !args.is_empty() && args.iter().all(|arg| *arg.data_type() == DataType::Binary);
    let (param, returns) =
        if binary { (Bytes, DataType::Binary) } else { (Text, DataType::String) };
    Node::by_row(name, conform(name, args, &[param])?, returns, |row| {
        Ok(Cell::Bytes(
            (0..row.count()).map(|arg| row.bytes(arg)).collect::<Vec<_>>().concat().into(),
        ))
    })
}

/// Unlike `concat`, it passes over nulls.
fn concat_with_separator(name: &str, args: Vec<Node>) -> Result<Node> {
    Node::call(name, conform(name, args, &[Text])?, DataType::String, |args| {
        map_all_rows(args, &DataType::String, &|row| {
            let parts: Vec<_> = (1..row.count())
                .filter(|arg| !row.is_null(*arg))
                .map(|arg| row.text(arg))
                .collect();
            Ok(if row.is_null(0) { Cell::Null } else { parts.join(row.text(0)).into() })
        })
    })
}

/// Refuses a count that would make a string too long to hold, before any memory is asked for.
fn repetitions(count: i64, bytes_each: usize) -> Result<usize> {
    let count = usize::try_from(count).unwrap_or(0);
    if count.saturating_mul(bytes_each) > MAX_REPEATED_BYTES {
        bail!(
            LimitExceeded,
            "repeating text {count} times would make a string of more than 64 MiB"
        );
    }
    Ok(count)
}

fn pad(row: Row<'_>, left: bool) -> Result<Cell<'_>> {
    let width = row.int(1);
    let text = characters(row.text(0), 0, width);
    let missing = repetitions(width.saturating_sub(length(text)), char::MAX.len_utf8())?;
    let padding: String = row.text_or(2, " ").chars().cycle().take(missing).collect();
    Ok(if left { padding + text } else { text.to_owned() + &padding }.into())
}

/// In Spark, a search that starts at null finds nothing rather than null.
fn locate_from(row: Row<'_>) -> Result<Cell<'_>> {
    if row.count() == 3 && row.is_null(2) {
        count(0)
    } else if row.is_null(0) || row.is_null(1) {
        Ok(Cell::Null)
    } else {
        count(locate(row.text(0), row.text(1), row.int_or(2, 1)))
    }
}

fn locate(needle: &str, text: &str, from: i64) -> i64 {
    match from {
        ..1 => 0,
        _ if needle.is_empty() => 1,
        _ => {
            let rest = characters(text, from - 1, i64::MAX);
            rest.find(needle).map_or(0, |at| from + length(&rest[..at]))
        }
    }
}

fn split_part(row: Row<'_>) -> Result<Cell<'_>> {
    let parts: Vec<_> = if row.text(1).is_empty() {
        vec![row.text(0)]
    } else {
        row.text(0).split(row.text(1)).collect()
    };
    let index = match row.int(2) {
        0 => bail!(
            InvalidData,
            "split_part() counts parts from 1, or from -1 at the end, not from 0"
        ),
        from_end @ ..0 => parts.len() as i64 + from_end,
        from_start => from_start - 1,
    };
    Ok(usize::try_from(index).ok().and_then(|index| parts.get(index).copied()).unwrap_or("").into())
}

fn substring_index(row: Row<'_>) -> Result<Cell<'_>> {
    let text = row.text(0);
    let delimiter = row.text(1);
    let count = row.int(2);
    if count == 0 || delimiter.is_empty() {
        return Ok("".into());
    }
    // Occurrences may overlap, as they do in Spark.
    let mut found =
        text.char_indices().map(|(at, _)| at).filter(|at| text[*at..].starts_with(delimiter));
    let skipped = usize::try_from(count.unsigned_abs() - 1).unwrap_or(usize::MAX);
    let part = match count {
        ..0 => found.nth_back(skipped).map(|at| &text[at + delimiter.len()..]),
        _ => found.nth(skipped).map(|at| &text[..at]),
    };
    Ok(part.unwrap_or(text).into())
}
