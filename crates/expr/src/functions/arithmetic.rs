//! Arithmetic and bitwise operators. Overflow and division by zero are errors, and decimals get the
//! precision and scale that Spark gives them.

use arrow::array::ArrayRef;
use arrow::compute::kernels::numeric;
use arrow::datatypes::i256;
use arrow::error::ArrowError;
use deltaic_protocol::{DataType, Error, Result, bail, err};

use super::definition::{Definition, Param, conform, custom, find_among, number, wrong_type};
use crate::arrays::Broadcast;
use crate::cells::{Cell, overflow};
use crate::coerce::{as_decimal, is_floating, is_temporal};
use crate::decimal::{self, MAX_PRECISION, Rounding};
use crate::node::Node;
use crate::unify::{unify, widen_all};

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("+", 1..=2, |name, args| signed_or(Operator::Add, name, args)),
    custom("-", 1..=2, |name, args| signed_or(Operator::Subtract, name, args)),
    custom("*", 2..=2, |name, args| binary(Operator::Multiply, name, args)),
    custom("/", 2..=2, |name, args| binary(Operator::Divide, name, args)),
    custom("div", 2..=2, |name, args| binary(Operator::Quotient, name, args)),
    custom("% mod", 2..=2, |name, args| binary(Operator::Remainder, name, args)),
    custom("pmod", 2..=2, |name, args| binary(Operator::PositiveRemainder, name, args)),
    custom("&", 2..=2, |name, args| bitwise(name, args, |a, b| a & b)),
    custom("|", 2..=2, |name, args| bitwise(name, args, |a, b| a | b)),
    custom("^", 2..=2, |name, args| bitwise(name, args, |a, b| a ^ b)),
    custom("~", 1..=1, |name, args| bitwise(name, args, |a, _| !a)),
    custom("abs", 1..=1, |name, args| change_sign(name, args, true)),
];

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
    PositiveRemainder,
}

fn division_by_zero() -> Error {
    err!(InvalidData, "division by zero; divide by nullif(x, 0) to get null instead")
}

fn signed_or(operator: Operator, name: &str, mut args: Vec<Node>) -> Result<Node> {
    match (args.len(), operator) {
        (1, Operator::Add) => number(name, args.remove(0)),
        (1, _) => change_sign(name, args, false),
        _ if args.iter().any(|arg| is_temporal(arg.data_type())) => add_days(operator, name, args),
        _ => binary(operator, name, args),
    }
}

fn change_sign(name: &str, mut args: Vec<Node>, only_negative: bool) -> Result<Node> {
    let arg = number(name, args.remove(0))?;
    let data_type = arg.data_type().clone();
    Node::by_row(name, vec![arg], data_type, move |row| {
        Ok(match row.cell(0) {
            Cell::Int(value) if value < 0 || !only_negative => {
                Cell::Int(value.checked_neg().ok_or_else(|| overflow(&DataType::Long))?)
            }
            Cell::Float(value) if value.is_sign_negative() || !only_negative => Cell::Float(-value),
            Cell::Decimal(value) if value < 0 || !only_negative => Cell::Decimal(-value),
            unchanged => unchanged,
        })
    })
}

fn add_days(operator: Operator, name: &str, mut args: Vec<Node>) -> Result<Node> {
    if operator == Operator::Add && *args[1].data_type() == DataType::Date {
        args.swap(0, 1);
    }
    if *args[0].data_type() != DataType::Date
        || !(args[1].data_type().is_integer() || *args[1].data_type() == DataType::Void)
    {
        bail!(
            InvalidInput,
            "`{name}` takes a date and a number of days, or an INTERVAL; for a difference use datediff()"
        );
    }
    let args = conform(name, args, &[Param::Date, Param::Int])?;
    let function = if operator == Operator::Add { "date_add" } else { "date_sub" };
    find_among(super::time::FUNCTIONS, function)?.bind(name, args)
}

fn bitwise(name: &str, args: Vec<Node>, apply: fn(i64, i64) -> i64) -> Result<Node> {
    let (args, data_type) = unify(args, "combine the bits of")?;
    if !data_type.is_integer() {
        return Err(wrong_type(name, &data_type));
    }
    Node::by_row(name, args, data_type, move |row| {
        Ok(Cell::Int(apply(row.int(0), row.int_or(1, 0))))
    })
}

fn binary(operator: Operator, name: &str, args: Vec<Node>) -> Result<Node> {
    let is_decimal = |arg: &Node| matches!(arg.data_type(), DataType::Decimal { .. });
    if args.iter().any(is_decimal)
        && let (Some(left), Some(right)) = (digits(&args[0]), digits(&args[1]))
    {
        return decimals(operator, name, args, left, right);
    }
    let (args, common) = unify(args, "compute with")?;
    let data_type = match (operator, common) {
        (_, DataType::Decimal { .. }) => return binary(operator, name, args),
        (_, common)
            if !common.is_numeric() && !matches!(common, DataType::String | DataType::Void) =>
        {
            return Err(wrong_type(name, &common));
        }
        (Operator::Quotient, common) if is_floating(&common) => {
            return Err(wrong_type(name, &common));
        }
        (Operator::Quotient, _) => DataType::Long,
        (Operator::Divide, _) | (_, DataType::String | DataType::Void) => DataType::Double,
        (_, common) => common,
    };
    let args = widen_all(args, &data_type)?;
    let kernel = match operator {
        Operator::Add => numeric::add,
        Operator::Subtract => numeric::sub,
        Operator::Multiply => numeric::mul,
        _ => {
            return Node::by_row(name, args, data_type, move |row| {
                divide(operator, row.cell(0), row.cell(1))
            });
        }
    };
    Node::call(name, args, data_type.clone(), move |args: &[ArrayRef]| {
        kernel(&Broadcast(&args[0]), &Broadcast(&args[1])).map_err(|error| match error {
            ArrowError::ArithmeticOverflow(_) => overflow(&data_type),
            other => other.into(),
        })
    })
}

fn divide(operator: Operator, left: Cell, right: Cell) -> Result<Cell<'static>> {
    Ok(match (left, right) {
        (_, Cell::Int(0) | Cell::Float(0.0)) => return Err(division_by_zero()),
        (Cell::Int(a), Cell::Int(b)) => Cell::Int(match (operator, a.wrapping_rem(b)) {
            (Operator::Quotient, _) => a.checked_div(b).ok_or_else(|| overflow(&DataType::Long))?,
            (Operator::PositiveRemainder, rest @ ..0) => rest.wrapping_add(b).wrapping_rem(b),
            (_, rest) => rest,
        }),
        (Cell::Float(a), Cell::Float(b)) => Cell::Float(match operator {
            Operator::Divide => a / b,
            Operator::PositiveRemainder if a % b < 0.0 => (a % b + b) % b,
            _ => a % b,
        }),
        other => bail!(Internal, "cannot divide {other:?}"),
    })
}

/// The precision and scale of an operand. An integer literal counts only the digits that it has.
fn digits(arg: &Node) -> Option<(u8, u8)> {
    match arg.constant_integer() {
        Some(value) if arg.is_literal && *arg.data_type() != DataType::Byte => {
            Some((decimal::digit_count(value.into()), 0))
        }
        _ => as_decimal(arg.data_type()),
    }
}

fn decimals(
    operator: Operator,
    name: &str,
    args: Vec<Node>,
    (p1, s1): (u8, u8),
    (p2, s2): (u8, u8),
) -> Result<Node> {
    let (whole, exact_scale) = match operator {
        Operator::Add | Operator::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Operator::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operator::Divide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
        Operator::Quotient | Operator::Remainder | Operator::PositiveRemainder => {
            ((p1 - s1).min(p2 - s2), s1.max(s2))
        }
    };
    // Past 38 digits, the whole part is kept at the cost of all but six digits of the fraction.
    let scale = exact_scale.min(MAX_PRECISION.saturating_sub(whole).max(6));
    let data_type = match operator {
        Operator::Quotient => DataType::Long,
        _ => DataType::Decimal { precision: (whole + scale).min(MAX_PRECISION), scale },
    };
    let (left_shift, right_shift) = match operator {
        Operator::Multiply => (0, 0),
        Operator::Divide => (scale + s2 - s1, 0),
        _ => (exact_scale - s1, exact_scale - s2),
    };
    let factors = [left_shift, right_shift].map(|shift| decimal::power_of_ten(shift.into()));
    let round = move |exact| {
        decimal::shift_wide(exact, i32::from(scale) - i32::from(exact_scale), Rounding::HalfUp)
    };
    let compute = move |left: i128, right: i128| {
        let left = i256::from_i128(left).checked_mul(factors[0]?)?;
        let right = i256::from_i128(right).checked_mul(factors[1]?)?;
        Some(Cell::Decimal(match operator {
            Operator::Add => round(left.checked_add(right)?)?,
            Operator::Subtract => round(left.checked_sub(right)?)?,
            Operator::Multiply => round(left.checked_mul(right)?)?,
            Operator::Divide => decimal::divide(left, right, Rounding::HalfUp)?.to_i128()?,
            Operator::Quotient => {
                return Some(Cell::Int(left.checked_div(right)?.to_i128()?.try_into().ok()?));
            }
            Operator::PositiveRemainder if left.checked_rem(right)?.is_negative() => {
                round(left.checked_rem(right)?.checked_add(right)?.checked_rem(right)?)?
            }
            Operator::Remainder | Operator::PositiveRemainder => round(left.checked_rem(right)?)?,
        }))
    };
    Node::by_row(name, args, data_type.clone(), move |row| match (row.decimal(0), row.decimal(1)) {
        (_, 0) if !matches!(operator, Operator::Add | Operator::Subtract | Operator::Multiply) => {
            Err(division_by_zero())
        }
        (left, right) => compute(left, right).ok_or_else(|| overflow(&data_type)),
    })
}
