//! Splits Spark SQL into tokens, with Spark's rules for quotes, escapes and comments.

use deltaic_protocol::{Error, Result, err};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a str),
    /// A name in backticks, which is never a keyword.
    Quoted(String),
    Text(String),
    /// The digits, and a type suffix such as `L` or `BD` (possibly empty).
    Number(&'a str, &'a str),
    Symbol(&'static str),
    End,
}

#[derive(Debug, Clone)]
pub(super) struct Spanned<'a> {
    pub token: Token<'a>,
    pub start: usize,
    pub end: usize,
}

/// Longest first, so that `<=>` is not read as `<=` and `>`.
const SYMBOLS: &[&str] = &[
    "<=>", "<=", ">=", "<>", "!=", "==", "||", "::", "(", ")", "[", "]", ",", ".", ":", "=", "<",
    ">", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", ";",
];

/// An error that shows where in `sql` it arose, without repeating a long statement whole.
pub(super) fn syntax_error(sql: &str, at: usize, problem: &str) -> Error {
    let position = sql[..at].chars().count();
    let skipped = position.saturating_sub(60);
    let shown: String = sql.chars().skip(skipped).take(120).collect();
    let before = if skipped > 0 { "…" } else { "" };
    let after = if sql.chars().nth(skipped + 120).is_some() { "…" } else { "" };
    err!(InvalidInput, "{problem} at character {} of: {before}{shown}{after}", position + 1)
}

pub(super) fn tokenize(sql: &str) -> Result<Vec<Spanned<'_>>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    loop {
        start = skip_blanks(sql, start)?;
        if start == sql.len() {
            tokens.push(Spanned { token: Token::End, start, end: start });
            return Ok(tokens);
        }
        let (token, length) =
            next_token(&sql[start..]).map_err(|problem| syntax_error(sql, start, problem))?;
        tokens.push(Spanned { token, start, end: start + length });
        start += length;
    }
}

fn skip_blanks(sql: &str, from: usize) -> Result<usize> {
    let mut rest = &sql[from..];
    loop {
        rest = rest.trim_start();
        let at = sql.len() - rest.len();
        if rest.starts_with("--") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = after_comment(comment)
                .ok_or_else(|| syntax_error(sql, at, "a comment is never closed"))?;
        } else {
            return Ok(at);
        }
    }
}

/// The text after the comment that `rest` is inside. As in Spark, comments nest.
fn after_comment(mut rest: &str) -> Option<&str> {
    let mut depth = 1;
    while depth > 0 {
        let close = rest.find("*/")?;
        depth += rest[..close].matches("/*").count();
        depth -= 1;
        rest = &rest[close + 2..];
    }
    Some(rest)
}

type Lexed<T> = std::result::Result<(T, usize), &'static str>;

fn next_token(rest: &str) -> Lexed<Token<'_>> {
    match rest.as_bytes() {
        [b'\'' | b'"', ..] => string(rest).map(|(text, length)| (Token::Text(text), length)),
        [b'r' | b'R', quote @ (b'\'' | b'"'), ..] => {
            let length = rest[2..].find(char::from(*quote)).ok_or("a string is never closed")?;
            Ok((Token::Text(rest[2..2 + length].to_owned()), length + 3))
        }
        [b'`', ..] => backticked(rest).map(|(name, length)| (Token::Quoted(name), length)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest),
        _ if rest.starts_with(is_word_char) => {
            let length = word_length(rest);
            Ok((Token::Word(&rest[..length]), length))
        }
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err("unexpected character (put names with special characters in `backticks`)"),
        },
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word_char(c)).unwrap_or(text.len())
}

fn number(rest: &str) -> Lexed<Token<'_>> {
    let bytes = rest.as_bytes();
    let digits_from =
        |at: usize| at + bytes[at..].iter().take_while(|b| b.is_ascii_digit()).count();
    let mut end = digits_from(0);
    let has_point = bytes.get(end) == Some(&b'.');
    if has_point {
        end = digits_from(end + 1);
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if digits_from(exponent) > exponent {
            end = digits_from(exponent);
        }
    }
    let suffix = &rest[end..end + word_length(&rest[end..])];
    if ["", "L", "S", "Y", "F", "D", "BD"].iter().any(|known| known.eq_ignore_ascii_case(suffix)) {
        Ok((Token::Number(&rest[..end], suffix), end + suffix.len()))
    } else if has_point {
        Err("malformed number")
    } else {
        // Names may start with digits, as in `1st`.
        let length = word_length(rest);
        Ok((Token::Word(&rest[..length]), length))
    }
}

fn backticked(rest: &str) -> Lexed<String> {
    let mut name = String::new();
    let mut at = 1;
    loop {
        let length = rest[at..].find('`').ok_or("a backtick is never closed")?;
        name.push_str(&rest[at..at + length]);
        at += length + 1;
        if !rest[at..].starts_with('`') {
            return Ok((name, at));
        }
        name.push('`');
        at += 1;
    }
}

fn string(rest: &str) -> Lexed<String> {
    let quote = char::from(rest.as_bytes()[0]);
    let mut text = String::new();
    let mut at = 1;
    loop {
        let length = rest[at..].find([quote, '\\']).ok_or("a string is never closed")?;
        text.push_str(&rest[at..at + length]);
        let is_escape = rest.as_bytes()[at + length] == b'\\';
        at += length + 1;
        if is_escape {
            at += unescape(&rest[at..], &mut text)?;
        } else if rest[at..].starts_with(quote) {
            text.push(quote);
            at += 1;
        } else {
            return Ok((text, at));
        }
    }
}

/// Decodes what follows a backslash, and returns its length.
fn unescape(rest: &str, text: &mut String) -> std::result::Result<usize, &'static str> {
    let code = |from: usize, digits: usize, radix: u32| {
        let digits = rest.get(from..from + digits).filter(|digits| !digits.starts_with('+'))?;
        u32::from_str_radix(digits, radix).ok()
    };
    let first = rest.chars().next().ok_or("a string is never closed")?;
    let numeric = match first {
        'u' => code(1, 4, 16).map(|unit| match code(7, 4, 16) {
            Some(low @ 0xDC00..0xE000)
                if (0xD800..0xDC00).contains(&unit) && rest[5..].starts_with("\\u") =>
            {
                (0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00), 11)
            }
            _ => (unit, 5),
        }),
        'U' => code(1, 8, 16).map(|point| (point, 9)),
        '0' | '1' => code(0, 3, 8).map(|point| (point, 3)),
        _ => None,
    };
    if let Some((point, length)) = numeric {
        text.push(
            char::from_u32(point)
                .ok_or("a string has an escape that is not a Unicode character")?,
        );
        return Ok(length);
    }
    // The backslash stays before LIKE's wildcards, so that a pattern can escape them.
    if matches!(first, '%' | '_') {
        text.push('\\');
    }
    text.push(match first {
        '0' => '\0',
        'b' => '\u{8}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'Z' => '\u{1A}',
        other => other,
    });
    Ok(first.len_utf8())
}
