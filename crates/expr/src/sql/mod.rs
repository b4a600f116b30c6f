//! Spark SQL as text: expressions, column definitions, and the clauses of MERGE and ALTER TABLE.
//!
//! One recursive-descent [`Parser`] serves them all; each file adds one part of the grammar.

mod alter;
mod ddl;
mod display;
mod expression;
mod lexer;
mod literal;
mod merge;

use deltaic_protocol::{ColumnPath, Error, ErrorKind, Result};

pub use alter::{AlterClause, ColumnChange, NewColumn, Position};
pub use ddl::{parse_schema, parse_text_limits, parse_type};
use lexer::{Spanned, Token};
pub use merge::{Assignment, MergeAction, MergeClause, When};

use crate::MAX_DEPTH;

struct Parser<'a> {
    sql: &'a str,
    tokens: Vec<Spanned<'a>>,
    at: usize,
    recursion: usize,
    /// Each CHAR or VARCHAR so far: the way to it inside its type, and its length.
    text_limits: Vec<(Vec<String>, u64)>,
    /// The geometries and geographies that no field has taken yet, each with its place.
    spatial_types: Vec<(String, deltaic_protocol::Spatial)>,
}

impl<'a> Parser<'a> {
    /// Reads the whole of `sql` by `rule`.
    fn whole<T>(sql: &'a str, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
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

    fn peek(&self) -> &Token<'a> {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |spanned| &spanned.token)
    }

    /// Whether the next tokens are the space-separated keywords and symbols of `phrase`.
    fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, part)| match self.peek_at(ahead) {
            Token::Word(word) => word.eq_ignore_ascii_case(part),
            Token::Symbol(symbol) => *symbol == part,
            _ => false,
        })
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            self.at += phrase.split(' ').count();
        }
        seen
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(&format!("`{phrase}`"))) }
    }

    fn error(&self, problem: &str) -> Error {
        self.error_at(self.at, problem)
    }

    fn error_at(&self, token: usize, problem: &str) -> Error {
        lexer::syntax_error(self.sql, self.tokens[token].start, problem)
    }

    fn expected(&self, what: &str) -> Error {
        self.error(&format!("expected {what}"))
    }

    fn too_deep(&self) -> Error {
        self.error(&format!("more than {MAX_DEPTH} levels of nesting"))
            .with_kind(ErrorKind::LimitExceeded)
    }

    /// Counts one level of recursion, which the caller gives back when it returns.
    fn descend(&mut self) -> Result<()> {
        self.recursion += 1;
        // An operand in parentheses takes two levels of the parser for one of the tree.
        if self.recursion > 2 * MAX_DEPTH { Err(self.too_deep()) } else { Ok(()) }
    }

    /// The text of the tokens from `first` up to the current one.
    fn source_since(&self, first: usize) -> &'a str {
        &self.sql[self.tokens[first].start..self.tokens[self.at - 1].end]
    }

    fn name(&mut self) -> Result<String> {
        let name = match self.peek() {
            Token::Word(word) => (*word).to_owned(),
            Token::Quoted(name) => name.clone(),
            _ => return Err(self.expected("a name")),
        };
        self.at += 1;
        Ok(name)
    }

    fn dotted_names(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.eat(".") {
            names.push(self.name()?);
        }
        Ok(names)
    }

    fn path(&mut self) -> Result<ColumnPath> {
        self.dotted_names().map(ColumnPath::new)
    }

    /// A string; adjacent ones are joined.
    fn text(&mut self) -> Result<String> {
        let (first, mut text) = (self.at, String::new());
        while let Token::Text(part) = self.peek() {
            text.push_str(part);
            self.at += 1;
        }
        if self.at == first { Err(self.expected("a string in quotes")) } else { Ok(text) }
    }

    fn integer(&mut self) -> Result<i64> {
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
    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn parenthesized<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    fn maybe_parenthesized<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.sees("(") { self.parenthesized(item) } else { self.list(item) }
    }
}
