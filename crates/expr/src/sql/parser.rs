//! The parser's place among the tokens, and the steps that every part of the grammar takes.

use deltaic_protocol::{ColumnPath, Error, ErrorKind, Result, Spatial};

use super::lexer::{self, Spanned, Token};
use crate::MAX_DEPTH;

pub(super) struct Parser<'a> {
    pub sql: &'a str,
    pub tokens: Vec<Spanned<'a>>,
    pub at: usize,
    pub recursion: usize,
    /// Each CHAR or VARCHAR so far: the way to it inside its type, and its length.
    pub text_limits: Vec<(Vec<String>, u64)>,
    /// The geometries and geographies that no field has taken yet, each with its place.
    pub spatial_types: Vec<(String, Spatial)>,
}

impl<'a> Parser<'a> {
    /// Reads the whole of `sql` by `rule`.
    pub fn whole<T>(sql: &'a str, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self {
            sql,
            tokens: lexer::tokenize(sql)?,
            at: 0,
            recursion: 0,
            text_limits: Vec::new(),
            spatial_types: Vec::new(),
        };
        let parsed = rule(&mut parser)?;
        parser.eat(";");
        match parser.peek() {
            Token::End => Ok(parsed),
            Token::Word(_) if parser.at == 1 => {
                Err(parser.expected("the end (a name with spaces goes in `backticks`)"))
            }
            _ => Err(parser.expected("the end")),
        }
    }

    pub fn peek(&self) -> &Token<'a> {
        self.peek_at(0)
    }

    pub fn peek_at(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |spanned| &spanned.token)
    }

    /// Whether the next tokens are the space-separated keywords and symbols of `phrase`.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, part)| match self.peek_at(ahead) {
            Token::Word(word) => word.eq_ignore_ascii_case(part),
            Token::Symbol(symbol) => *symbol == part,
            _ => false,
        })
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            self.at += phrase.split(' ').count();
        }
        seen
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(&format!("`{phrase}`"))) }
    }

    pub fn error(&self, problem: &str) -> Error {
        self.error_at(self.at, problem)
    }

    pub fn error_at(&self, token: usize, problem: &str) -> Error {
        lexer::syntax_error(self.sql, self.tokens[token].start, problem)
    }

    pub fn expected(&self, what: &str) -> Error {
        self.error(&format!("expected {what}"))
    }

    pub fn too_deep(&self) -> Error {
        self.error(&format!("more than {MAX_DEPTH} levels of nesting"))
            .with_kind(ErrorKind::LimitExceeded)
    }

    /// Counts one level of recursion, which the caller gives back when it returns.
    pub fn descend(&mut self) -> Result<()> {
        self.recursion += 1;
        // An operand in parentheses takes two levels of the parser for one of the tree.
        if self.recursion > 2 * MAX_DEPTH { Err(self.too_deep()) } else { Ok(()) }
    }

    /// The text of the tokens from `first` up to the current one.
    pub fn source_since(&self, first: usize) -> &'a str {
        &self.sql[self.tokens[first].start..self.tokens[self.at - 1].end]
    }

    pub fn name(&mut self) -> Result<String> {
        let name = match self.peek() {
            Token::Word(word) => (*word).to_owned(),
            Token::Quoted(name) => name.clone(),
            _ => return Err(self.expected("a name")),
        };
        self.at += 1;
        Ok(name)
    }

    pub fn dotted_names(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.eat(".") {
            names.push(self.name()?);
        }
        Ok(names)
    }

    pub fn path(&mut self) -> Result<ColumnPath> {
        self.dotted_names().map(ColumnPath::new)
    }

    /// A string; adjacent ones are joined.
    pub fn text(&mut self) -> Result<String> {
        let first = self.at;
        let mut text = String::new();
        while let Token::Text(part) = self.peek() {
            text.push_str(part);
            self.at += 1;
        }
        if self.at == first { Err(self.expected("a string in quotes")) } else { Ok(text) }
    }

    pub fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat("-") { "-" } else { "" };
        let parsed = match self.peek() {
            Token::Number(digits, "" | "l" | "L") => format!("{sign}{digits}").parse().ok(),
            _ => None,
        };
        let value = parsed.ok_or_else(|| self.expected("a whole number"))?;
        self.at += 1;
        Ok(value)
    }

    /// One or more of `item`, with commas between.
    pub fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    pub fn maybe_parenthesized<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.sees("(") { self.parenthesized(item) } else { self.list(item) }
    }
}
