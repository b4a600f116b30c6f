//! Prints an expression as SQL that Spark, and our parser, read back with the same meaning.

use std::fmt::{self, Display, Formatter, Write};

use deltaic_protocol::{ColumnPath, DataType, Scalar};

use super::expression::{COMPARISONS, Precedence, is_reserved, operator_precedence};
use crate::calendar::{DAY, Date, Timestamp};
use crate::{Expr, decimal};

/// An operand, in parentheses unless it binds at least as tightly as this.
struct Operand<'a>(&'a Expr, Precedence);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if precedence(self.0) >= self.1 { self.0.fmt(f) } else { write!(f, "({})", self.0) }
    }
}

fn precedence(expr: &Expr) -> Precedence {
    match expr {
        Expr::Or(_) => Precedence::Or,
        Expr::And(_) => Precedence::And,
        Expr::Not(_) => Precedence::Not,
        Expr::IsNull(_) | Expr::Between { .. } | Expr::In { .. } => Precedence::Predicate,
        Expr::Compare { .. } => Precedence::Comparison,
        Expr::Call { name, args } => match (name.as_str(), args.len()) {
            ("like" | "ilike" | "rlike", 2) | ("like" | "ilike", 3) => Precedence::Predicate,
            ("+" | "-" | "~", 1) => Precedence::Sign,
            (name, 2) => operator_precedence(name).unwrap_or(Precedence::Postfix),
            _ => Precedence::Postfix,
        },
        _ => Precedence::Postfix,
    }
}

fn join(f: &mut Formatter<'_>, items: &[Expr], separator: &str, least: Precedence) -> fmt::Result {
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{}", if index == 0 { "" } else { separator }, Operand(item, least))?;
    }
    Ok(())
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let value = |expr| Operand(expr, Precedence::BitOr);
        match self {
            Self::Column(path) => column(f, path),
            Self::Literal(scalar) => literal(f, scalar),
            Self::DoubleQuoted(text) => {
                write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Self::Interval { months, micros, has_time } => interval(f, *months, *micros, *has_time),
            Self::And(operands) if operands.is_empty() => f.write_str("TRUE"),
            Self::Or(operands) if operands.is_empty() => f.write_str("FALSE"),
            Self::And(operands) => join(f, operands, " AND ", Precedence::And),
            Self::Or(operands) => join(f, operands, " OR ", Precedence::Or),
            Self::Not(operand) => match &**operand {
                Self::IsNull(operand) => write!(f, "{} IS NOT NULL", value(operand)),
                _ => write!(f, "NOT {}", Operand(operand, Precedence::BitOr)),
            },
            Self::IsNull(operand) => write!(f, "{} IS NULL", value(operand)),
            Self::Compare { op, left, right } => {
                let (symbol, _) =
                    COMPARISONS.iter().find(|(_, known)| known == op).ok_or(fmt::Error)?;
                write!(f, "{} {symbol} {}", value(left), value(right))
            }
            Self::Between { value: tested, low, high } => {
                write!(f, "{} BETWEEN {} AND {}", value(tested), value(low), value(high))
            }
            Self::In { list, .. } if list.is_empty() => f.write_str("FALSE"),
            Self::In { value: tested, list } => {
                write!(f, "{} IN (", value(tested))?;
                join(f, list, ", ", Precedence::Lowest)?;
                f.write_char(')')
            }
            Self::Cast { value, to, or_null: false }
                if let (Self::Literal(Scalar::TimestampNtz(local)), DataType::Timestamp) =
                    (&**value, &**to) =>
            {
                write!(f, "TIMESTAMP '{}'", Timestamp(*local))
            }
            Self::Cast { value, to, or_null } => {
                write!(f, "{}CAST({value} AS {to})", if *or_null { "TRY_" } else { "" })
            }
            Self::Case { operand, branches, otherwise } => {
                f.write_str("CASE")?;
                operand.iter().try_for_each(|operand| write!(f, " {operand}"))?;
                branches
                    .iter()
                    .try_for_each(|(when, then)| write!(f, " WHEN {when} THEN {then}"))?;
                otherwise.iter().try_for_each(|otherwise| write!(f, " ELSE {otherwise}"))?;
                f.write_str(" END")
            }
            Self::Call { name, args } => call(f, name, args, precedence(self)),
        }
    }
}

fn call(f: &mut Formatter<'_>, name: &str, args: &[Expr], own: Precedence) -> fmt::Result {
    match (own, args) {
        (Precedence::Postfix, [container, key]) if name == "[]" => {
            write!(f, "{}[{key}]", Operand(container, own))
        }
        (Precedence::Sign, [column @ Expr::Column(_)]) => write!(f, "{name}{column}"),
        (Precedence::Sign, [operand]) => write!(f, "{name}({operand})"),
        (Precedence::Predicate, [text, pattern, escape @ ..]) => {
            let value = |expr| Operand(expr, Precedence::BitOr);
            write!(f, "{} {} {}", value(text), name.to_uppercase(), value(pattern))?;
            escape.iter().try_for_each(|escape| write!(f, " ESCAPE {escape}"))
        }
        (_, [left, right]) if own != Precedence::Postfix => {
            // Operators group to the left, so an equal one on the right needs its parentheses.
            let least = if precedence(right) > own { own } else { Precedence::Postfix };
            write!(f, "{} {name} {}", Operand(left, own), Operand(right, least))
        }
        _ => {
            write!(f, "{name}(")?;
            join(f, args, ", ", Precedence::Lowest)?;
            f.write_char(')')
        }
    }
}

fn column(f: &mut Formatter<'_>, path: &ColumnPath) -> fmt::Result {
    let is_keyword = |word: &str| {
        is_reserved(word)
            || ["interval", "default", "both", "leading", "trailing", "from"]
                .contains(&&*word.to_lowercase())
    };
    match path.parts() {
        [first] if is_keyword(first) => write!(f, "`{first}`"),
        [first, rest @ ..] if is_keyword(first) => write!(f, "`{first}`.{}", ColumnPath::new(rest)),
        _ => path.fmt(f),
    }
}

fn interval(f: &mut Formatter<'_>, months: i32, micros: i64, has_time: bool) -> fmt::Result {
    f.write_str("INTERVAL")?;
    if months != 0 {
        write!(f, " {months} MONTHS")?;
    }
    match (months, micros) {
        _ if has_time => write!(f, " {} SECONDS", decimal::format(micros.into(), 6)),
        (_, 0) if months != 0 => Ok(()),
        _ => write!(f, " {} DAYS", micros / DAY),
    }
}

fn literal(f: &mut Formatter<'_>, scalar: &Scalar) -> fmt::Result {
    let special = |f: &mut Formatter<'_>, value: f64| {
        write!(
            f,
            "CAST('{}' AS {})",
            value.to_string().replace("inf", "Infinity"),
            scalar.data_type()
        )
    };
    match scalar {
        Scalar::Null => f.write_str("NULL"),
        Scalar::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
        Scalar::Byte(value) => write!(f, "{value}Y"),
        Scalar::Short(value) => write!(f, "{value}S"),
        Scalar::Integer(value) => write!(f, "{value}"),
        Scalar::Long(value) => write!(f, "{value}L"),
        Scalar::Float(value) if value.is_finite() => write!(f, "{value:?}F"),
        Scalar::Double(value) if value.is_finite() => write!(f, "{value:?}D"),
        Scalar::Float(value) => special(f, (*value).into()),
        Scalar::Double(value) => special(f, *value),
        Scalar::Decimal { value, precision, scale } => {
            let digits = decimal::format(*value, *scale) + if *scale == 0 { "BD" } else { "" };
            if *precision == decimal::digit_count(*value).max(*scale) {
                f.write_str(&digits)
            } else {
                write!(f, "CAST({digits} AS {})", scalar.data_type())
            }
        }
        Scalar::String(text) => write!(f, "'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        Scalar::Binary(bytes) => write!(f, "X'{}'", crate::functions::hex(bytes)),
        Scalar::Date(days) => write!(f, "DATE '{}'", Date::from_days((*days).into())),
        Scalar::Timestamp(micros) => write!(f, "TIMESTAMP '{}Z'", Timestamp(*micros)),
        Scalar::TimestampNtz(micros) => write!(f, "TIMESTAMP_NTZ '{}'", Timestamp(*micros)),
    }
}

impl Expr {
    /// The start of the SQL, for messages: a list of keys can run to megabytes.
    pub(crate) fn abbreviated(&self) -> String {
        const MOST_BYTES: usize = 200;
        struct Limited(String);
        impl Write for Limited {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let kept = text.floor_char_boundary(MOST_BYTES - self.0.len());
                self.0.push_str(&text[..kept]);
                if kept == text.len() { Ok(()) } else { Err(fmt::Error) }
            }
        }
        let mut start = Limited(String::new());
        if write!(start, "{self}").is_ok() { start.0 } else { start.0 + "…" }
    }
}
