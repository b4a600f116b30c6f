//! The grammar of expressions, by precedence climbing.

use deltaic_protocol::{ErrorKind, Result, Scalar};

use super::lexer::Token;
use super::parser::Parser;
use crate::{Comparison, Expr, MAX_DEPTH};

/// How tightly an operator binds, loosest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Predicate,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Sum,
    Product,
    Sign,
    Postfix,
}

pub(super) const COMPARISONS: &[(&str, Comparison)] = &[
    ("=", Comparison::Eq),
    ("<>", Comparison::NotEq),
    ("<", Comparison::Lt),
    ("<=", Comparison::LtEq),
    (">", Comparison::Gt),
    (">=", Comparison::GtEq),
    ("<=>", Comparison::NullSafeEq),
    ("==", Comparison::Eq),
    ("!=", Comparison::NotEq),
];

/// The precedence of an infix operator that is a call of the same name.
pub(super) fn operator_precedence(name: &str) -> Option<Precedence> {
    Some(match name {
        "|" => Precedence::BitOr,
        "^" => Precedence::BitXor,
        "&" => Precedence::BitAnd,
        "+" | "-" | "||" => Precedence::Sum,
        "*" | "/" | "%" | "div" => Precedence::Product,
        _ => return None,
    })
}

/// Words that are never taken for a column unless they are in backticks.
pub(super) fn is_reserved(word: &str) -> bool {
    ["and", "or", "not", "null", "true", "false", "case", "when", "then", "else", "select"]
        .iter()
        .chain(BARE_FUNCTIONS)
        .any(|reserved| reserved.eq_ignore_ascii_case(word))
}

const BARE_FUNCTIONS: &[&str] = &["current_date", "current_timestamp"];
const SPECIAL_FORMS: &[&str] = &["cast", "try_cast", "position"];
const PREDICATES: &[&str] = &["in", "between", "like", "ilike", "rlike", "regexp"];

impl Expr {
    /// Parses Spark SQL. Names and types are checked later, by [`Expr::bind`].
    pub fn parse(sql: &str) -> Result<Self> {
        Parser::whole(sql, Parser::expression)
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        let expr = self.above(Precedence::Lowest)?;
        if self.recursion == 0 && expr.depth() > MAX_DEPTH {
            Err(self.too_deep())
        } else {
            Ok(expr)
        }
    }

    /// An expression together with its text, which is how the log stores one.
    pub(super) fn expression_text(&mut self) -> Result<String> {
        let first = self.at;
        self.expression()?;
        Ok(self.source_since(first).to_owned())
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn above(&mut self, floor: Precedence) -> Result<Expr> {
        self.descend()?;
        let first = self.at;
        let mut left = self.prefix()?;
        while let Some(precedence) = self.next_precedence().filter(|next| *next > floor) {
            left = self.infix(left, precedence)?;
            self.check_quotes(first, &left, precedence)?;
            // A chain such as `a + b + c` deepens the tree without deepening the parser.
            if precedence > Precedence::And && left.depth() > MAX_DEPTH {
                return Err(self.too_deep());
            }
        }
        self.recursion -= 1;
        Ok(left)
    }

    /// `"state" <> 'open'` tests a column in other dialects. Here it would be true of every row.
    fn check_quotes(&self, first: usize, test: &Expr, precedence: Precedence) -> Result<()> {
        if matches!(precedence, Precedence::Comparison | Precedence::Predicate)
            && self.source_since(first).starts_with('"')
            && test.columns().is_empty()
        {
            return Err(self.error_at(
                first,
                "double quotes make text, not a name; put the column in `backticks`",
            ));
        }
        Ok(())
    }

    fn next_precedence(&self) -> Option<Precedence> {
        let is_predicate = |token: &Token| match token {
            Token::Word(word) => PREDICATES.iter().any(|known| known.eq_ignore_ascii_case(word)),
            _ => false,
        };
        match self.peek() {
            Token::Symbol("[" | "." | ":" | "::") => Some(Precedence::Postfix),
            Token::Symbol(symbol) if COMPARISONS.iter().any(|(known, _)| known == symbol) => {
                Some(Precedence::Comparison)
            }
            Token::Symbol(symbol) => operator_precedence(symbol),
            _ if self.sees("OR") => Some(Precedence::Or),
            _ if self.sees("AND") => Some(Precedence::And),
            _ if self.sees("DIV") => Some(Precedence::Product),
            next if self.sees("IS") || is_predicate(next) => Some(Precedence::Predicate),
            _ if self.sees("NOT") && is_predicate(self.peek_at(1)) => Some(Precedence::Predicate),
            _ => None,
        }
    }

    fn infix(&mut self, left: Expr, precedence: Precedence) -> Result<Expr> {
        let symbol = match (precedence, self.peek()) {
            (Precedence::Predicate, _) => return self.predicate(left),
            (Precedence::Postfix, _) => return self.postfix(left),
            (_, Token::Symbol(symbol)) => *symbol,
            _ => "div",
        };
        self.at += 1;
        let right = self.above(precedence)?;
        Ok(match (precedence, COMPARISONS.iter().find(|(known, _)| *known == symbol)) {
            (Precedence::Or, _) => left.or(right),
            (Precedence::And, _) => left.and(right),
            (_, Some((_, op))) => left.compare(*op, right),
            _ => Expr::call(symbol, vec![left, right]),
        })
    }

    fn postfix(&mut self, value: Expr) -> Result<Expr> {
        if self.eat("::") {
            return Ok(value.cast(self.data_type()?));
        }
        if self.eat(":") {
            let path = Expr::Literal(Scalar::String(self.json_path()?));
            return Ok(Expr::call("extract_path", vec![value, path]));
        }
        let key = if self.eat(".") {
            Expr::Literal(Scalar::String(self.name()?))
        } else {
            self.expect("[")?;
            self.expression_before("]")?
        };
        Ok(Expr::call("[]", vec![value, key]))
    }

    /// What follows the colon in `payload:items[0].name`, as the path that functions take.
    fn json_path(&mut self) -> Result<String> {
        let mut path = "$".to_owned();
        let field = |name: String| {
            if name.contains("']") { format!("[\"{name}\"]") } else { format!("['{name}']") }
        };
        loop {
            if self.eat("[") {
                path += &match self.peek() {
                    Token::Text(_) => field(self.text()?),
                    _ => format!("[{}]", self.integer()?),
                };
                self.expect("]")?;
            } else if path == "$" || self.eat(".") {
                path += &field(self.name()?);
            } else {
                return Ok(path);
            }
        }
    }

    fn expression_before(&mut self, phrase: &str) -> Result<Expr> {
        let expr = self.expression()?;
        self.expect(phrase)?;
        Ok(expr)
    }

    fn predicate(&mut self, value: Expr) -> Result<Expr> {
        let is = self.eat("IS");
        let negated = self.eat("NOT");
        let test = if is {
            self.is_test(value)
        } else if self.eat("IN") {
            self.parenthesized(Self::expression).map(|list| value.is_in(list))
        } else if self.eat("BETWEEN") {
            self.between(value)
        } else {
            self.pattern_match(value)
        };
        test.map(|test| if negated { !test } else { test })
    }

    fn is_test(&mut self, value: Expr) -> Result<Expr> {
        if self.eat_any(&["NULL", "UNKNOWN"]) {
            return Ok(value.is_null());
        }
        if self.eat("DISTINCT FROM") {
            return Ok(!value.compare(Comparison::NullSafeEq, self.above(Precedence::Predicate)?));
        }
        let truth = self.eat("TRUE");
        if !truth && !self.eat("FALSE") {
            return Err(self.expected("NULL, TRUE, FALSE or DISTINCT FROM"));
        }
        Ok(value.compare(Comparison::NullSafeEq, Expr::Literal(Scalar::Boolean(truth))))
    }

    fn between(&mut self, value: Expr) -> Result<Expr> {
        let low = self.above(Precedence::Predicate)?;
        self.expect("AND")?;
        Ok(value.between(low, self.above(Precedence::Predicate)?))
    }

    fn pattern_match(&mut self, value: Expr) -> Result<Expr> {
        let name = self.name()?.to_lowercase();
        let mut args = vec![value, self.above(Precedence::Predicate)?];
        if self.eat("ESCAPE") {
            args.push(Expr::Literal(Scalar::String(self.text()?)));
        }
        Ok(Expr::Call { name, args })
    }

    fn prefix(&mut self) -> Result<Expr> {
        if self.eat("(") {
            self.expression_before(")")
        } else if self.eat_any(&["NOT", "!"]) {
            self.above(Precedence::And).map(|operand| !operand)
        } else if let Some(literal) = self.literal()? {
            Ok(literal)
        } else if let Token::Symbol(sign @ ("-" | "+" | "~")) = *self.peek() {
            self.at += 1;
            self.above(Precedence::Sign).map(|operand| Expr::call(sign, vec![operand]))
        } else if self.eat("CASE") {
            self.case()
        } else if matches!((self.peek(), self.peek_at(1)), (Token::Word(_), Token::Symbol("("))) {
            self.function()
        } else {
            self.column()
        }
    }

    fn column(&mut self) -> Result<Expr> {
        if let Some(name) = BARE_FUNCTIONS.iter().find(|name| self.eat(name)) {
            return Ok(Expr::call(name, Vec::new()));
        }
        match self.peek() {
            _ if self.sees("SELECT") => {
                Err(self.error("subqueries are not supported").with_kind(ErrorKind::Unsupported))
            }
            Token::Word(word) if is_reserved(word) => Err(self.expected("an expression")),
            Token::Word(_) | Token::Quoted(_) => self.path().map(Expr::Column),
            _ => Err(self.expected("an expression")),
        }
    }

    fn case(&mut self) -> Result<Expr> {
        let operand = if self.sees("WHEN") { None } else { Some(Box::new(self.expression()?)) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.sees("WHEN") {
            self.expect("WHEN")?;
            branches.push((self.expression_before("THEN")?, self.expression()?));
        }
        let otherwise = if self.eat("ELSE") { Some(Box::new(self.expression()?)) } else { None };
        self.expect("END")?;
        Ok(Expr::Case { operand, branches, otherwise })
    }

    fn function(&mut self) -> Result<Expr> {
        let name = self.name()?.to_lowercase();
        self.expect("(")?;
        let call = match name.as_str() {
            "cast" | "try_cast" => self.cast(name == "try_cast"),
            "extract" if !matches!(self.peek(), Token::Text(_)) => self.extract(),
            "trim" => self.trim(),
            "position" => self.position(),
            "timestampadd" | "timestampdiff" => self.with_unit(&name),
            _ => self.arguments().map(|args| Expr::call(&name, args)),
        };
        match call.and_then(|call| self.expect(")").map(|()| call)) {
            // Arguments such as lambdas belong to functions that we lack, and that is the better news.
            Err(error)
                if error.kind() == ErrorKind::InvalidInput && !SPECIAL_FORMS.contains(&&*name) =>
            {
                Err(crate::functions::find(&name).err().unwrap_or(error))
            }
            other => other,
        }
    }

    /// `timestampadd(DAY, 1, at)`, whose first argument is a keyword.
    fn with_unit(&mut self, name: &str) -> Result<Expr> {
        let unit = if matches!(self.peek(), Token::Text(_)) { self.text()? } else { self.name()? };
        self.expect(",")?;
        let unit = Expr::Literal(Scalar::String(unit));
        Ok(Expr::call(name, [unit].into_iter().chain(self.arguments()?).collect()))
    }

    fn arguments(&mut self) -> Result<Vec<Expr>> {
        let mut args = Vec::new();
        // FROM and FOR stand for commas in `substring(a FROM 1 FOR 2)`.
        while !self.sees(")") && (args.is_empty() || self.eat_any(&[",", "FROM", "FOR"])) {
            args.push(self.expression()?);
        }
        Ok(args)
    }

    fn cast(&mut self, or_null: bool) -> Result<Expr> {
        let value = Box::new(self.expression_before("AS")?);
        Ok(Expr::Cast { value, to: Box::new(self.data_type()?), or_null })
    }

    fn extract(&mut self) -> Result<Expr> {
        let part = Expr::Literal(Scalar::String(self.name()?));
        self.expect("FROM")?;
        Ok(Expr::call("date_part", vec![part, self.expression()?]))
    }

    fn position(&mut self) -> Result<Expr> {
        let mut args = vec![self.above(Precedence::Predicate)?];
        while self.eat_any(&["IN", ","]) {
            args.push(self.expression()?);
        }
        Ok(Expr::call("locate", args))
    }

    /// `trim([BOTH | LEADING | TRAILING] [characters] FROM text)` or `trim([characters,] text)`.
    fn trim(&mut self) -> Result<Expr> {
        let sides = [("BOTH", "trim"), ("LEADING", "ltrim"), ("TRAILING", "rtrim")];
        let is_column = matches!(self.peek_at(1), Token::Symbol(")" | ","));
        let name = sides
            .iter()
            .find(|(side, _)| !is_column && self.eat(side))
            .map_or("trim", |(_, name)| name);
        self.eat("FROM");
        Ok(Expr::call(name, self.arguments()?))
    }
}
