//! Constants: numbers with their types, strings, dates, binary data and intervals.

use deltaic_protocol::{DataType, Interval, Result, Scalar};

use super::lexer::Token;
use super::parser::Parser;
use crate::Expr;
use crate::calendar;
use crate::decimal::{self, MAX_PRECISION, Rounding};

impl Parser<'_> {
    /// A constant, if one comes next.
    pub(super) fn literal(&mut self) -> Result<Option<Expr>> {
        let first = self.at;
        let signed = usize::from(self.sees("-"));
        let value = match (self.peek_at(signed).clone(), self.peek_at(1).clone()) {
            (Token::Number(digits, suffix), _) => {
                self.at += 1 + signed;
                let text = format!("{}{digits}", &"-"[..signed]);
                number(&text, suffix)
                    .ok_or_else(|| self.error_at(first, "the number does not fit its type"))?
            }
            _ if signed == 1 => return Ok(None),
            (Token::Text(_), _) if self.sql[self.tokens[first].start..].starts_with('"') => {
                return Ok(Some(Expr::DoubleQuoted(self.text()?)));
            }
            (Token::Text(_), _) => Scalar::String(self.text()?),
            (_, Token::Text(_) | Token::Number(..)) if self.sees("INTERVAL") => {
                return self.interval().map(Some);
            }
            (_, Token::Symbol("-")) if self.sees("INTERVAL") && self.has_unit_at(3) => {
                return self.interval().map(Some);
            }
            (Token::Word(word), Token::Text(text)) => match typed(word, &text) {
                Some(value) => {
                    self.at += 2;
                    let value = value.ok_or_else(|| {
                        self.error_at(first, &format!("this is not a valid {word} constant"))
                    })?;
                    // Which instant a wall-clock time is, binding decides.
                    if let Scalar::Timestamp(local) = value
                        && !calendar::names_zone(text.as_bytes())
                    {
                        let local = Expr::Literal(Scalar::TimestampNtz(local));
                        return Ok(Some(local.cast(DataType::Timestamp)));
                    }
                    value
                }
                None => return Ok(None),
            },
            _ if self.eat("NULL") => Scalar::Null,
            _ if self.eat("TRUE") => Scalar::Boolean(true),
            _ if self.eat("FALSE") => Scalar::Boolean(false),
            _ => return Ok(None),
        };
        Ok(Some(Expr::Literal(value)))
    }

    fn has_unit_at(&self, ahead: usize) -> bool {
        matches!(self.peek_at(ahead), Token::Word(word) if Interval::unit(word).is_some())
    }

    /// `INTERVAL 1 DAY 2 HOURS`, `INTERVAL '1' DAY` or `INTERVAL '1 day 2 hours'`.
    fn interval(&mut self) -> Result<Expr> {
        let first = self.at;
        self.at += 1;
        let mut words = String::new();
        loop {
            let signed = usize::from(self.sees("-"));
            let amount = match self.peek_at(signed) {
                Token::Text(text) => text.as_str(),
                Token::Number(digits, "") => digits,
                _ => break,
            };
            if self.has_unit_at(signed + 1)
                && let Token::Word(unit) = self.peek_at(signed + 1)
            {
                words += &format!(" {}{amount} {unit}", &"-"[..signed]);
                self.at += signed + 2;
            } else {
                if words.is_empty() && signed == 0 {
                    words = amount.to_owned();
                    self.at += 1;
                }
                break;
            }
        }
        interval(&words)
            .ok_or_else(|| self.error_at(first, "expected an interval such as INTERVAL 3 DAYS"))
    }
}

fn interval(text: &str) -> Option<Expr> {
    let Interval { months, micros, has_time } = Interval::parse(text)?;
    Some(Expr::Interval { months, micros: micros.try_into().ok()?, has_time })
}

/// `DATE '2024-01-31'` and the like. The outer `None` says that `word` starts no constant.
fn typed(word: &str, text: &str) -> Option<Option<Scalar>> {
    let bytes = text.as_bytes();
    Some(match word.to_ascii_lowercase().as_str() {
        "date" => calendar::parse_date(bytes).map(Scalar::Date),
        "timestamp" | "timestamp_ltz" => calendar::parse_timestamp(bytes).map(Scalar::Timestamp),
        "timestamp_ntz" => calendar::parse_timestamp_ntz(bytes).map(Scalar::TimestampNtz),
        "x" => {
            let byte = |pair: &[u8]| {
                pair.iter().try_fold(0, |sum, digit| {
                    Some(sum * 16 + char::from(*digit).to_digit(16)? as u8)
                })
            };
            bytes.rchunks(2).rev().map(byte).collect::<Option<_>>().map(Scalar::Binary)
        }
        _ => return None,
    })
}

/// Without a suffix: a double if it has an exponent, a decimal if it has a point, or else the
/// narrowest of int, bigint and decimal.
fn number(text: &str, suffix: &str) -> Option<Scalar> {
    let double = || text.parse::<f64>().ok().filter(|value| value.is_finite()).map(Scalar::Double);
    match suffix.to_ascii_uppercase().as_str() {
        "Y" => text.parse().ok().map(Scalar::Byte),
        "S" => text.parse().ok().map(Scalar::Short),
        "L" => text.parse().ok().map(Scalar::Long),
        "F" => text.parse::<f32>().ok().filter(|value| value.is_finite()).map(Scalar::Float),
        "D" => double(),
        "BD" => exact(text),
        _ if text.contains(['e', 'E']) => double(),
        _ if let Ok(value) = text.parse() => Some(Scalar::Integer(value)),
        _ if let Ok(value) = text.parse() => Some(Scalar::Long(value)),
        _ => exact(text),
    }
}

fn exact(text: &str) -> Option<Scalar> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let fraction = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale =
        u8::try_from((fraction as i64 - i64::from(exponent.parse::<i32>().ok()?)).max(0)).ok()?;
    let value = decimal::parse(text.as_bytes(), scale.into(), Rounding::Down)?;
    let precision = decimal::digit_count(value).max(scale);
    (precision <= MAX_PRECISION).then_some(Scalar::Decimal { value, precision, scale })
}
