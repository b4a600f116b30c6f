//! Variants from JSON text, with every digit of their numbers.

use std::collections::BTreeMap;

use arrow::error::ArrowError;
use parquet_variant::{
    MAX_NESTING_DEPTH, ObjectFieldBuilder, VariantBuilder, VariantBuilderExt, VariantDecimal16,
};
use parquet_variant_json::JsonToVariant;
use serde::Deserialize;
use serde_json::value::RawValue;

/// A double keeps every number of at most this many digits.
const DOUBLE_DIGITS: usize = 15;

/// The variant that a JSON text spells. A number that a double would round becomes a decimal.
pub fn from_json(text: &str) -> Result<VariantBuilder, ArrowError> {
    let mut builder = VariantBuilder::new();
    append(text.trim(), 0, &mut builder)?;
    Ok(builder)
}

fn append(json: &str, depth: usize, out: &mut impl VariantBuilderExt) -> Result<(), ArrowError> {
    if depth > MAX_NESTING_DEPTH {
        return Err(ArrowError::JsonError("it nests too deep".into()));
    }
    // The crate's parser makes a double of each number that is not a long.
    let mut runs = json.as_bytes().split(|byte| !matches!(byte, b'0'..=b'9' | b'.'));
    if runs.all(|run| run.len() <= DOUBLE_DIGITS) {
        return out.append_json(json);
    }
    if json.starts_with('{') {
        let mut object = out.try_new_object()?;
        for (name, value) in parse::<BTreeMap<String, &RawValue>>(json)? {
            append(value.get(), depth + 1, &mut ObjectFieldBuilder::new(&name, &mut object))?;
        }
        object.finish();
    } else if json.starts_with('[') {
        let mut list = out.try_new_list()?;
        for value in parse::<Vec<&RawValue>>(json)? {
            append(value.get(), depth + 1, &mut list)?;
        }
        list.finish();
    } else if let Some(decimal) = needed_decimal(parse::<&RawValue>(json)?.get())? {
        out.append_value(decimal);
    } else {
        out.append_json(json)?;
    }
    Ok(())
}

/// The decimal for a number that neither a long nor a double keeps. As in Spark, one with an exponent
/// is a double, and so is a fraction of more digits than a decimal has.
fn needed_decimal(json: &str) -> Result<Option<VariantDecimal16>, ArrowError> {
    let Ok(double) = json.parse::<f64>() else { return Ok(None) };
    let fraction = json.split_once('.').map(|(_, fraction)| fraction);
    let is_kept = match fraction {
        Some(_) => double.to_string() == json,
        None => json.parse::<i64>().is_ok(),
    };
    if is_kept || json.contains(['e', 'E']) {
        return Ok(None);
    }
    let digits = json.replace('.', "").parse().ok();
    let scale = u8::try_from(fraction.map_or(0, str::len)).ok();
    let decimal =
        digits.zip(scale).and_then(|(digits, scale)| VariantDecimal16::try_new(digits, scale).ok());
    if decimal.is_none() && fraction.is_none() {
        return Err(ArrowError::JsonError(
            "an integer has over 38 digits; put it in quotes".into(),
        ));
    }
    Ok(decimal)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ArrowError> {
    serde_json::from_str(json).map_err(|cause| ArrowError::JsonError(cause.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::variant;

    #[test]
    fn no_digit_of_a_number_is_lost() {
        for text in [
            r#"{"a":[12345678901234567891,{"b":-123456789012345678.91}],"c":"1234567890123456789"}"#,
            "0.1234567890123456789",
            "0.30000000000000004",
            "9223372036854775807",
        ] {
            let (metadata, value) = from_json(text).unwrap().finish();
            assert_eq!(variant::json(&variant::parse(&metadata, &value).unwrap()).unwrap(), text);
        }
        let deep = format!("{}12345678901234567891{}", "[".repeat(999), "]".repeat(999));
        for refused in ["9".repeat(39), "012345678901234567891".into(), deep] {
            assert!(from_json(&refused).is_err(), "{refused}");
        }
    }
}
