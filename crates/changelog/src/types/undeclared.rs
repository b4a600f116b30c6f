//! Values in a message that has no schema. The column's type says what they are.

use std::sync::atomic::{AtomicBool, Ordering};

use deltaic_protocol::{DataType, remedy};
use deltaic_records::Json;
use serde::{Deserialize, Serialize};

use super::declared::{self, inner_type, is_composite, push_object, push_shortest};
use super::logical::{Logical, SECOND};
use super::{Rewritten, decimal, push_list, push_quoted, shown, time};

pub(crate) const SEND_SCHEMAS: &str = "set the converter's `schemas.enable=true`";

const YEAR: i128 = 365 * 86_400 * SECOND as i128;

/// The unit of a column's times, as a count of nanoseconds.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Unknown,
    /// Given for all columns, although the connector chooses one for each.
    General(i64),
    Own(i64),
}

/// How a connector writes decimals in strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Spelling {
    Digits,
    Base64,
}

/// Reads decimals, and notes what they show. `1234` is valid in both spellings.
#[derive(Default)]
pub(crate) struct Decimals {
    /// How to read such a value. Without it they are refused.
    assumed: Option<Spelling>,
    was_assumed: AtomicBool,
    saw_digits: AtomicBool,
    saw_base64: AtomicBool,
}

impl Decimals {
    pub fn assuming(assumed: Option<Spelling>) -> Self {
        Self { assumed, ..Self::default() }
    }

    /// The spelling of the values that have only one reading, or else the one known from before.
    pub fn evident(&self, before: Option<Spelling>) -> Option<Spelling> {
        // An earlier pass has found no one spelling. This one saw less, since it left each row at
        // its first doubtful value, and going by that would repeat the two passes for ever.
        self.assumed?;
        match (self.saw_digits.load(Ordering::Relaxed), self.saw_base64.load(Ordering::Relaxed)) {
            (true, false) => Some(Spelling::Digits),
            (false, true) => Some(Spelling::Base64),
            (false, false) => before,
            (true, true) => None,
        }
    }

    /// Whether any value would have been read otherwise in this spelling.
    pub fn contradicts(&self, spelling: Option<Spelling>) -> bool {
        self.was_assumed.load(Ordering::Relaxed) && spelling != self.assumed
    }

    fn push(&self, value: Json<'_>, precision: u8, scale: u8, out: &mut String) -> Rewritten {
        let text = value.text();
        // That word happens to be valid Base64.
        let unpacked = if text == "Infinity" { None } else { decimal::digits(&text, scale.into()) };
        let Some(unpacked) = unpacked else {
            note(&self.saw_digits, text.parse::<f64>().is_ok());
            out.push_str(value.raw());
            return Ok(());
        };
        let whole_digits = |number: &str| {
            number.trim_start_matches(['-', '0']).bytes().take_while(u8::is_ascii_digit).count()
        };
        let fits = |number| whole_digits(number) <= usize::from(precision - scale);
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        note(&self.saw_base64, !is_digits);
        let spelling = if !is_digits || !fits(&text) && fits(&unpacked) {
            Some(Spelling::Base64)
        } else if !fits(&unpacked) {
            Some(Spelling::Digits)
        } else {
            note(&self.was_assumed, true);
            self.assumed
        };
        match spelling {
            Some(Spelling::Digits) => out.push_str(value.raw()),
            Some(Spelling::Base64) => push_quoted(out, unpacked),
            None => {
                return Err(format!(
                    "{} is {text} in digits and {unpacked} in Base64: {SEND_SCHEMAS}, or, if the \
                     connector has `decimal.handling.mode=string`, pass {}",
                    shown(value),
                    remedy!(decimal_mark(DecimalMark::Point))
                ));
            }
        }
        Ok(())
    }
}

/// All threads share the flag, so it is written only once.
fn note(flag: &AtomicBool, holds: bool) {
    if holds && !flag.load(Ordering::Relaxed) {
        flag.store(true, Ordering::Relaxed);
    }
}

/// Appends `value` for a column of the type `target`, if the column has one yet.
pub(crate) fn push(
    value: Json<'_>,
    target: Option<&DataType>,
    unit: Unit,
    decimals: &Decimals,
    out: &mut String,
) -> Rewritten {
    use DataType::{Date, Decimal, Double, Float, Map, Timestamp, TimestampNtz, Variant};
    if value.is_number() {
        match (target, unit) {
            (Some(Date), _) => return declared::push(value, &Logical::Days, target, out),
            (Some(target @ (Timestamp | TimestampNtz)), _) => {
                return push_timestamp(value, *target == Timestamp, unit, out);
            }
            (Some(DataType::String), Unit::Own(unit)) => {
                return declared::push(value, &Logical::Time(unit), target, out);
            }
            (Some(Float), _) if is_java_float(value.raw(), 9) => push_shortest::<f32>(value, out),
            (Some(Double), _) if is_java_float(value.raw(), 18) => push_shortest::<f64>(value, out),
            _ => out.push_str(value.raw()),
        }
    } else if value.is_string() {
        match target {
            Some(&Decimal { precision, scale }) => decimals.push(value, precision, scale, out)?,
            Some(Date | TimestampNtz) => declared::push_without_zone(value, out),
            Some(Variant) if !value.text().starts_with(['{', '[']) => out.push_str(value.raw()),
            Some(target) if is_composite(target) => declared::push_embedded(value, out),
            Some(target) if target.is_numeric() && value.text().parse::<f64>().is_err() => {
                return Err(format!(
                    "{} is not a valid {target}. If it is a decimal in Base64, its scale is not \
                     known: set the connector's `decimal.handling.mode=string`, or {SEND_SCHEMAS}",
                    shown(value)
                ));
            }
            _ => out.push_str(value.raw()),
        }
    } else if value.is_array() {
        let plain = Logical::Plain(DataType::String);
        if let Some(Map { .. }) = target {
            return declared::push_map(value, &plain, &plain, None, out);
        }
        let target = inner_type(target, "");
        let push_item = |item, out: &mut String| push(item, target, unit, decimals, out);
        push_list(out, ['[', ']'], value.members().values(), push_item)?;
    } else if value.is_object() {
        let text = match target {
            Some(target) if is_composite(target) => None,
            Some(Date | Timestamp | TimestampNtz) => time::structured(&value.members()),
            _ => declared::variable_decimal(value),
        };
        match text {
            Some(text) => push_quoted(out, text),
            None => push_object(value, out, |name, value, out| {
                push(value, inner_type(target, name), unit, decimals, out)
            })?,
        }
    } else {
        out.push_str(value.raw());
    }
    Ok(())
}

/// Whether Java may have printed this for a type of so many digits, and with more than it needs.
fn is_java_float(number: &str, most_digits: usize) -> bool {
    let mantissa = number.split('E').next().unwrap_or(number).trim_start_matches(['-', '0', '.']);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
    number.contains('.') && (most_digits - 2..=most_digits).contains(&digits)
}

fn push_timestamp(value: Json<'_>, is_zoned: bool, unit: Unit, out: &mut String) -> Rewritten {
    let refusal = |cause: &str| {
        format!(
            "{} {cause}: give the column its unit with {}, set the connector's \
             `time.precision.mode=isostring`, or {SEND_SCHEMAS}",
            shown(value),
            remedy!(epoch_unit_of(..))
        )
    };
    let (Unit::General(nanos) | Unit::Own(nanos)) = unit else {
        return Err(refusal("has no known unit"));
    };
    let Ok(count) = value.raw().parse::<i64>() else {
        out.push_str(value.raw());
        return Ok(());
    };
    // Read in too fine a unit, any time within centuries of now comes out near the start of 1970.
    let since_1970 = (i128::from(count) * i128::from(nanos)).abs();
    if matches!(unit, Unit::General(_)) && count != 0 && since_1970 < YEAR / 4 {
        return Err(refusal(
            "would be about New Year 1970 in the unit that was given for all columns",
        ));
    }
    if since_1970 > 10_000 * YEAR {
        return Err(refusal("is out of range in this unit"));
    }
    let zone = if is_zoned { "Z" } else { "" };
    push_quoted(out, time::timestamp(count, nanos) + zone);
    Ok(())
}

/// The type of a new column that has this value, where inference would guess another.
///
/// The connector ends its dates and times in `Z`, so any other string is text in the database.
pub(crate) fn evident_type(value: Json<'_>) -> Option<DataType> {
    if value.is_array() {
        return value.members().values().find_map(evident_type).map(DataType::array);
    }
    let is_text = value.is_string() && !value.raw().ends_with("Z\"");
    let is_decimal = value.is_object() && declared::variable_decimal(value).is_some();
    (is_text || is_decimal).then_some(DataType::String)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_that_refuses_doubtful_decimals_is_the_last() {
        let rows = [[r#""1234""#, r#""B88=""#], [r#""1.5""#, r#""2.5""#]];
        let pass = |assumed| {
            let decimals = Decimals::assuming(assumed);
            let push = |text| decimals.push(Json::parse(text).unwrap(), 10, 2, &mut String::new());
            let refused = rows.iter().filter(|row| row.iter().any(|text| push(text).is_err()));
            let refused = refused.count();
            let evident = decimals.evident(None);
            (refused, evident, decimals.contradicts(evident))
        };
        assert_eq!(pass(Some(Spelling::Digits)), (0, None, true));
        assert_eq!(pass(None), (1, None, false));
    }
}
