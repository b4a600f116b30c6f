//! Rounding, and functions of doubles.

use deltaic_protocol::{DataType, Result};

use super::definition::Param::Double;
use super::definition::{Definition, Returns, custom, not_constant, number, rows};
use crate::cells::{Cell, overflow};
use crate::decimal::{self, MAX_PRECISION, Rounding};
use crate::node::Node;

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("round", 1..=2, |name, args| round(name, args, Rounding::HalfUp)),
    custom("bround", 1..=2, |name, args| round(name, args, Rounding::HalfEven)),
    custom("floor", 1..=1, |name, args| to_whole(name, args, Rounding::Floor)),
    custom("ceil ceiling", 1..=1, |name, args| to_whole(name, args, Rounding::Ceiling)),
    rows("sign signum", &[Double], Returns::Double, |row| {
        float(if row.float(0) == 0.0 { row.float(0) } else { row.float(0).signum() })
    }),
    rows("sqrt", &[Double], Returns::Double, |row| float(row.float(0).sqrt())),
    rows("cbrt", &[Double], Returns::Double, |row| float(row.float(0).cbrt())),
    rows("exp", &[Double], Returns::Double, |row| float(row.float(0).exp())),
    rows("pow power", &[Double, Double], Returns::Double, |row| {
        float(power(row.float(0), row.float(1)))
    }),
    rows("ln", &[Double], Returns::Double, |row| logarithm(row.float(0), f64::ln)),
    rows("log10", &[Double], Returns::Double, |row| logarithm(row.float(0), f64::log10)),
    rows("log2", &[Double], Returns::Double, |row| {
        logarithm(row.float(0), |x| x.ln() / std::f64::consts::LN_2)
    }),
    rows("log", &[Double, Double], Returns::Double, |row| match row.count() {
        1 => logarithm(row.float(0), f64::ln),
        _ if row.float(0) <= 0.0 => Ok(Cell::Null),
        _ => logarithm(row.float(1), |x| x.ln() / row.float(0).ln()),
    })
    .last_optional(),
    rows("sin", &[Double], Returns::Double, |row| float(row.float(0).sin())),
    rows("cos", &[Double], Returns::Double, |row| float(row.float(0).cos())),
    rows("tan", &[Double], Returns::Double, |row| float(row.float(0).tan())),
    rows("radians", &[Double], Returns::Double, |row| float(row.float(0).to_radians())),
    rows("degrees", &[Double], Returns::Double, |row| float(row.float(0).to_degrees())),
    rows("pi", &[], Returns::Double, |_| float(std::f64::consts::PI)),
];

fn float(value: f64) -> Result<Cell<'static>> {
    Ok(Cell::Float(value))
}

/// Java has NaN where C, and so Rust, has 1.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
}

fn logarithm(value: f64, log: impl Fn(f64) -> f64) -> Result<Cell<'static>> {
    if value <= 0.0 { Ok(Cell::Null) } else { float(log(value)) }
}

fn to_whole(name: &str, mut args: Vec<Node>, rounding: Rounding) -> Result<Node> {
    let arg = number(name, args.remove(0))?;
    match *arg.data_type() {
        DataType::Decimal { scale: 0, .. } => Ok(arg),
        DataType::Decimal { .. } => round(name, vec![arg], rounding),
        ref integral if integral.is_integer() => arg.widen(&DataType::Long),
        _ if rounding == Rounding::Floor => Node::by_row(name, vec![arg], DataType::Long, |row| {
            Ok(Cell::Int(row.float(0).floor() as i64))
        }),
        _ => Node::by_row(name, vec![arg], DataType::Long, |row| {
            Ok(Cell::Int(row.float(0).ceil() as i64))
        }),
    }
}

fn round(name: &str, mut args: Vec<Node>, rounding: Rounding) -> Result<Node> {
    let arg = number(name, args.remove(0))?;
    let places = args.first().map_or(Some(0), Node::constant_integer);
    // No double has digits further from the point than this.
    let places =
        places.ok_or_else(|| not_constant(name, "number of digits"))?.clamp(-400, 400) as i32;
    let (from_scale, to_scale, data_type) = match *arg.data_type() {
        DataType::Decimal { precision, scale } => {
            let kept = places.clamp(0, scale.into());
            let whole = i32::from(precision - scale + 1).max(1 - places);
            let precision = (whole + kept).min(MAX_PRECISION.into()) as u8;
            (i32::from(scale), kept, DataType::Decimal { precision, scale: kept as u8 })
        }
        ref other => (0, 0, other.clone()),
    };
    let exact = move |unscaled: i128| {
        let places = places.min(from_scale);
        decimal::shift(
            decimal::shift(unscaled, places - from_scale, rounding)?,
            (to_scale - places).min(76),
            rounding,
        )
    };
    Node::by_row(name, vec![arg], data_type.clone(), move |row| {
        let rounded = match row.cell(0) {
            Cell::Float(value) => Some(Cell::Float(round_float(value, places, rounding))),
            Cell::Int(value) => {
                exact(value.into()).and_then(|value| value.try_into().ok()).map(Cell::Int)
            }
            _ => exact(row.decimal(0)).map(Cell::Decimal),
        };
        rounded.ok_or_else(|| overflow(&data_type))
    })
}

/// Rounds the shortest decimal form, as Spark does: 2.675 becomes 2.68 although its double is less.
fn round_float(value: f64, places: i32, rounding: Rounding) -> f64 {
    let digits = decimal::parse(format!("{value:e}").as_bytes(), places, rounding);
    // It fails for NaN, for infinities, and when every digit is kept anyway.
    digits.and_then(|digits| format!("{digits}e{}", -places).parse().ok()).unwrap_or(value)
}
