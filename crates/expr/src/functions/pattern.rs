//! LIKE and regular expressions. Both compile to the `regex` crate, so matching takes linear time.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringArray, StringBuilder};
use deltaic_protocol::{DataType, Result, bail, err};
use regex::Regex;

use super::Param::{Int, Text};
use super::{Definition, conform, custom, not_constant};
use crate::cells::{Argument, Cell, Row, map_rows};
use crate::node::{Node, Op};

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("like ilike", 2..=3, like),
    custom("rlike regexp regexp_like", 2..=2, |name, args| {
        with_regex(name, conform(name, args, &[Text])?, DataType::Boolean, from_java, is_match)
    }),
    custom("regexp_replace", 3..=3, |name, args| {
        with_regex(name, conform(name, args, &[Text])?, DataType::String, from_java, replace)
    }),
    custom("regexp_extract", 2..=3, |name, args| {
        with_regex(
            name,
            conform(name, args, &[Text, Text, Int])?,
            DataType::String,
            from_java,
            extract,
        )
    }),
    custom("split", 2..=2, split),
];

type Matcher = for<'a> fn(&Regex, Row<'a>) -> Result<Cell<'a>>;

/// A call whose second argument is a pattern, compiled once if it is constant.
fn with_regex(
    name: &str,
    args: Vec<Node>,
    returns: DataType,
    compile: impl Fn(&str) -> Result<Regex> + Send + Sync + 'static,
    matcher: Matcher,
) -> Result<Node> {
    if let Some(pattern) = args[1].constant_text() {
        let regex = compile(&pattern)?;
        return Node::by_row(name, args, returns, move |row| matcher(&regex, row));
    }
    Node::call(name, args, returns.clone(), move |args| {
        let last = RefCell::new(None::<(String, Regex)>);
        map_rows(args, &returns, &|row| match &mut *last.borrow_mut() {
            Some((pattern, regex)) if pattern == row.text(1) => matcher(regex, row),
            stale => matcher(&stale.insert((row.text(1).to_owned(), compile(row.text(1))?)).1, row),
        })
    })
}

fn is_match<'a>(regex: &Regex, row: Row<'a>) -> Result<Cell<'a>> {
    Ok(regex.is_match(row.text(0)).into())
}

fn like(name: &str, args: Vec<Node>) -> Result<Node> {
    let mut args = conform(name, args, &[Text])?;
    let escape = match args.drain(2..).next().map(|escape| escape.constant_text()?.parse().ok()) {
        None => '\\',
        Some(escape) => {
            escape.ok_or_else(|| err!(InvalidInput, "the ESCAPE of LIKE must be one character"))?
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
        return super::find("startswith")?.bind("startswith", args);
    }
    with_regex(
        name,
        args,
        DataType::Boolean,
        move |pattern| from_like(pattern, escape, ignore_case),
        is_match,
    )
}

fn from_like(pattern: &str, escape: char, ignore_case: bool) -> Result<Regex> {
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
        .map_err(|error| err!(LimitExceeded, "the LIKE pattern is too long: {error}"))
}

/// Java's classes such as `\d` cover only ASCII, and it has `\Q...\E` for literal text.
fn from_java(pattern: &str) -> Result<Regex> {
    let mut regex = String::new();
    let mut characters = pattern.chars();
    while let Some(next) = characters.next() {
        if next != '\\' {
            regex.push(next);
            continue;
        }
        match characters.next() {
            Some('d') => regex += "[0-9]",
            Some('D') => regex += "[^0-9]",
            Some('w') => regex += "[[:word:]]",
            Some('W') => regex += "[[:^word:]]",
            Some('s') => regex += "[[:space:]]",
            Some('S') => regex += "[[:^space:]]",
            Some('Q') => {
                let (literal, rest) =
                    characters.as_str().split_once("\\E").unwrap_or((characters.as_str(), ""));
                regex += &regex::escape(literal);
                characters = rest.chars();
            }
            Some(symbol) if !symbol.is_ascii_alphanumeric() => {
                regex += &regex::escape(&symbol.to_string())
            }
            other => regex.extend(['\\'].into_iter().chain(other)),
        }
    }
    for class in ["Alpha", "Digit", "Alnum", "Upper", "Lower", "Punct", "Space", "XDigit", "ASCII"]
    {
        regex =
            regex.replace(&format!("\\p{{{class}}}"), &format!("[[:{}:]]", class.to_lowercase()));
    }
    Regex::new(&regex).map_err(|error| {
        let reason = error
            .to_string()
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned();
        err!(InvalidInput, "cannot use the regular expression '{pattern}': {reason}")
    })
}

fn replace<'a>(regex: &Regex, row: Row<'a>) -> Result<Cell<'a>> {
    let mut replacement = String::new();
    let mut characters = row.text(2).chars().peekable();
    while let Some(next) = characters.next() {
        match next {
            '$' => {
                let group = characters
                    .next()
                    .and_then(|digit| digit.to_digit(10))
                    .map(|digit| digit as usize);
                let mut group =
                    group.filter(|group| *group < regex.captures_len()).ok_or_else(|| {
                        err!(
                            InvalidData,
                            "in the replacement '{}', $ must come before the number of a group",
                            row.text(2)
                        )
                    })?;
                while let Some(longer) =
                    characters.peek().and_then(|c| c.to_digit(10)).map(|d| group * 10 + d as usize)
                    && longer < regex.captures_len()
                {
                    group = longer;
                    characters.next();
                }
                replacement += &format!("${{{group}}}");
            }
            '\\' if characters.next_if_eq(&'$').is_some() => replacement += "$$",
            '\\' => replacement.extend(characters.next()),
            _ => replacement.push(next),
        }
    }
    Ok(Cell::Text(regex.replace_all(row.text(0), replacement)))
}

fn extract<'a>(regex: &Regex, row: Row<'a>) -> Result<Cell<'a>> {
    let Some(groups) = regex.captures(row.text(0)) else { return Ok("".into()) };
    match usize::try_from(row.int_or(2, 1)) {
        Ok(group) if group < groups.len() => {
            Ok(groups.get(group).map_or("", |found| found.as_str()).into())
        }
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
    let regex = from_java(&pattern)?;
    let returns = DataType::Array { element: Box::new(DataType::String), contains_null: true };
    Node::call(name, args, returns.clone(), move |args| {
        let (texts, mut lists) = (Argument::new(&args[0]), ListBuilder::new(StringBuilder::new()));
        for row in 0..args[0].len() {
            if let (false, Cell::Text(text)) = (texts.is_null(row), texts.cell(row)) {
                // An empty pattern matches at both ends too, where Spark leaves no empty part.
                let parts =
                    regex.split(&text).filter(|part| !(pattern.is_empty() && part.is_empty()));
                lists.values().extend(parts.map(Some));
            }
            lists.append(!texts.is_null(row));
        }
        crate::cast(&(Arc::new(lists.finish()) as ArrayRef), &returns)
    })
}
