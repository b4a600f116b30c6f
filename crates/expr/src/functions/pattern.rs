//! LIKE and regular expressions. Both compile to the `regex` crate, so matching takes linear time.

use std::cell::RefCell;
use std::iter::Peekable;
use std::str::Chars;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringArray, StringBuilder};
use deltaic_protocol::{DataType, Result, bail, err};
use regex::Regex;

use super::definition::Param::{Int, Text};
use super::definition::{Definition, conform, custom, find_among, not_constant};
use super::java_regex::JavaRegex;
use crate::cells::{Argument, Cell, Row, check_text_size, map_rows};
use crate::node::{Node, Op};

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("like ilike", 2..=3, like),
    custom("rlike regexp regexp_like", 2..=2, |name, args| {
        with_regex(name, conform(name, args, &[Text])?, DataType::Boolean, JavaRegex::new, is_match)
    }),
    custom("regexp_replace", 3..=3, |name, args| {
        with_regex(name, conform(name, args, &[Text])?, DataType::String, JavaRegex::new, replace)
    }),
    custom("regexp_extract", 2..=3, |name, args| {
        with_regex(
            name,
            conform(name, args, &[Text, Text, Int])?,
            DataType::String,
            JavaRegex::new,
            extract,
        )
    }),
    custom("split", 2..=2, split),
];

type Matcher = for<'a> fn(&JavaRegex, Row<'a>) -> Result<Cell<'a>>;

/// A call whose second argument is a pattern, compiled once if it is constant.
fn with_regex(
    name: &str,
    args: Vec<Node>,
    returns: DataType,
    compile: impl Fn(&str) -> Result<JavaRegex> + Send + Sync + 'static,
    matcher: Matcher,
) -> Result<Node> {
    if let Some(pattern) = args[1].constant_text() {
        let regex = compile(&pattern)?;
        return Node::by_row(name, args, returns, move |row| matcher(&regex, row));
    }
    Node::call(name, args, returns.clone(), move |args| {
        let last = RefCell::new(None::<(String, JavaRegex)>);
        map_rows(args, &returns, &|row| match &mut *last.borrow_mut() {
            Some((pattern, regex)) if pattern == row.text(1) => matcher(regex, row),
            stale => {
                let (_, regex) = stale.insert((row.text(1).to_owned(), compile(row.text(1))?));
                matcher(regex, row)
            }
        })
    })
}

fn is_match<'a>(regex: &JavaRegex, row: Row<'a>) -> Result<Cell<'a>> {
    Ok(regex.is_match(row.text(0)).into())
}

fn like(name: &str, args: Vec<Node>) -> Result<Node> {
    let mut args = conform(name, args, &[Text])?;
    let escape = match args.drain(2..).next() {
        None => '\\',
        Some(escape) => {
            let character = escape.constant_text().and_then(|text| text.parse().ok());
            character
                .ok_or_else(|| err!(InvalidInput, "the ESCAPE of LIKE must be one character"))?
        }
    };
    let ignore_case = name == "ilike";
    // Files can be skipped by a prefix.
    if let Some(prefix) =
        args[1].constant_text().as_deref().and_then(|pattern| pattern.strip_suffix('%'))
        && !(ignore_case || escape == '%' || prefix.contains(['%', '_', escape]))
    {
        args[1] =
            Node::leaf(Op::Constant(Arc::new(StringArray::from(vec![prefix]))), DataType::String);
        return find_among(super::text::FUNCTIONS, "startswith")?.bind("startswith", args);
    }
    with_regex(
        name,
        args,
        DataType::Boolean,
        move |pattern| from_like(pattern, escape, ignore_case),
        is_match,
    )
}

fn from_like(pattern: &str, escape: char, ignore_case: bool) -> Result<JavaRegex> {
    let mut regex = String::from(if ignore_case { "(?si)^" } else { "(?s)^" });
    let mut characters = pattern.chars();
    while let Some(next) = characters.next() {
        match next {
            _ if next == escape => match characters.next() {
                Some(escaped) if ['%', '_', escape].contains(&escaped) => {
                    regex += &regex::escape(&escaped.to_string())
                }
                _ => bail!(
                    InvalidInput,
                    "in the LIKE pattern '{pattern}', {escape} must come before %, _ or itself"
                ),
            },
            '%' => regex += ".*",
            '_' => regex += ".",
            _ => regex += &regex::escape(&next.to_string()),
        }
    }
    Regex::new(&(regex + "$"))
        .map(JavaRegex::from)
        .map_err(|error| err!(LimitExceeded, "the LIKE pattern is too long: {error}"))
}

fn replace<'a>(regex: &JavaRegex, row: Row<'a>) -> Result<Cell<'a>> {
    let text = row.text(0);
    let mut replaced = String::new();
    let mut copied = 0;
    for found in regex.matches(text) {
        replaced += &text[copied..found.range().start];
        copied = found.range().end;
        check_text_size(replaced.len())?;
        let mut characters = row.text(2).chars().peekable();
        while let Some(next) = characters.next() {
            match next {
                '$' => {
                    let number =
                        take_group(&mut characters, regex.group_count()).ok_or_else(|| {
                            err!(
                                InvalidData,
                                "in the replacement '{}', $ must come before the number of a group",
                                row.text(2)
                            )
                        })?;
                    replaced += found.group(number, text);
                    check_text_size(replaced.len())?;
                }
                '\\' => replaced.extend(characters.next()),
                _ => replaced.push(next),
            }
        }
    }
    Ok(Cell::from(replaced + &text[copied..]))
}

/// Takes as many digits as still give the number of one of `count` groups.
fn take_group(characters: &mut Peekable<Chars>, count: usize) -> Option<usize> {
    let mut group = None;
    while let Some(digit) = characters.peek().and_then(|next| next.to_digit(10)) {
        let longer = group.unwrap_or(0) * 10 + digit as usize;
        if longer >= count {
            break;
        }
        group = Some(longer);
        characters.next();
    }
    group
}

fn extract<'a>(regex: &JavaRegex, row: Row<'a>) -> Result<Cell<'a>> {
    let Some(found) = regex.matches(row.text(0)).next() else { return Ok("".into()) };
    match usize::try_from(row.int_or(2, 1)) {
        Ok(group) if group < regex.group_count() => Ok(found.group(group, row.text(0)).into()),
        _ => bail!(
            InvalidData,
            "the regular expression '{}' has no group {}",
            row.text(1),
            row.int_or(2, 1)
        ),
    }
}

fn split(name: &str, args: Vec<Node>) -> Result<Node> {
    let mut args = conform(name, args, &[Text])?;
    let pattern = args.remove(1).constant_text().ok_or_else(|| not_constant(name, "pattern"))?;
    let regex = JavaRegex::new(&pattern)?;
    let returns = DataType::array(DataType::String);
    Node::call(name, args, returns.clone(), move |args| {
        let texts = Argument::new(&args[0]);
        let mut lists = ListBuilder::new(StringBuilder::new());
        for row in 0..args[0].len() {
            if !texts.is_null(row)
                && let Cell::Text(text) = texts.cell(row)
            {
                let mut start = 0;
                // An empty match at the start leaves no part, nor does an empty pattern at the end.
                for cut in regex.matches(&text).map(|found| found.range()).filter(|cut| cut.end > 0)
                {
                    lists.values().append_value(&text[start..cut.start]);
                    start = cut.end;
                }
                if !pattern.is_empty() || text.is_empty() {
                    lists.values().append_value(&text[start..]);
                }
            }
            lists.append(!texts.is_null(row));
        }
        crate::cast(&(Arc::new(lists.finish()) as ArrayRef), &returns)
    })
}
