//! Writes statistics as JSON, with every digit of every number.

use std::collections::BTreeMap;

use deltaic_protocol::calendar::{DAY, Date, HOUR, MINUTE, SECOND};
use deltaic_protocol::{ColumnPath, DataType, decimal};
use serde_json::Value;
use serde_json::value::RawValue;

use super::sections::{NUM_RECORDS, TIGHT_BOUNDS, key_path};
use crate::Extreme;

/// A JSON object, written value by value. Values in the same nested object must come together.
pub(crate) struct Document<'a> {
    text: String,
    open: Vec<&'a str>,
}

impl<'a> Document<'a> {
    pub(crate) fn new() -> Self {
        Self { text: String::from("{"), open: Vec::new() }
    }

    pub(crate) fn set(&mut self, key: &str, json: &str) {
        self.move_to(&[]);
        self.key(key);
        self.text.push_str(json);
    }

    /// Starts a section, so that it is there even if it gets no values.
    pub(crate) fn section(&mut self, section: &'a str) {
        self.move_to(&[section]);
    }

    pub(crate) fn set_in(&mut self, section: &'a str, path: &'a ColumnPath, json: &str) {
        let Some((name, parents)) = path.parts().split_last() else { return };
        self.move_to(&key_path(section, parents));
        self.key(name);
        self.text.push_str(json);
    }

    fn move_to(&mut self, objects: &[&'a str]) {
        while !objects.starts_with(&self.open) {
            self.open.pop();
            self.text.push('}');
        }
        for name in &objects[self.open.len()..] {
            self.key(name);
            self.text.push('{');
            self.open.push(name);
        }
    }

    fn key(&mut self, name: &str) {
        if !self.text.ends_with('{') {
            self.text.push(',');
        }
        self.text.push_str(&Value::from(name).to_string());
        self.text.push(':');
    }

    pub(crate) fn finish(mut self) -> String {
        self.move_to(&[]);
        self.text + "}"
    }
}

/// The JSON of a bound, or `None` for one that not every reader could parse: NaN, or a year that
/// has not four digits.
pub(crate) fn render(bound: &Extreme, data_type: &DataType) -> Option<String> {
    let date = |days: i64| Some(Date::from_days(days)).filter(|it| (1..=9999).contains(&it.year));
    Some(match (bound, data_type) {
        (Extreme::Text(text), DataType::String) => Value::from(text.as_str()).to_string(),
        // JSON has no number for these. Spark spells them out.
        (Extreme::Float(f64::INFINITY), _) => r#""Infinity""#.to_owned(),
        (Extreme::Float(f64::NEG_INFINITY), _) => r#""-Infinity""#.to_owned(),
        // A float is written as the double that it equals, which stays right if the column is widened.
        (Extreme::Float(value), _) => serde_json::Number::from_f64(*value)?.to_string(),
        (Extreme::Integer(unscaled), DataType::Decimal { scale, .. }) => {
            decimal::format(*unscaled, *scale)
        }
        (Extreme::Integer(bit), DataType::Boolean) => (*bit != 0).to_string(),
        (Extreme::Integer(days), DataType::Date) => {
            format!("\"{}\"", date(i32::try_from(*days).ok()?.into())?)
        }
        (Extreme::Integer(micros), DataType::Timestamp | DataType::TimestampNtz) => {
            let micros = i64::try_from(*micros).ok()?;
            let (day, time) = (date(micros.div_euclid(DAY))?, micros.rem_euclid(DAY));
            let (hour, minute, second) = (time / HOUR, time / MINUTE % 60, time / SECOND % 60);
            let milli = time % SECOND / 1000;
            let zone = if *data_type == DataType::Timestamp { "Z" } else { "" };
            format!("\"{day}T{hour:02}:{minute:02}:{second:02}.{milli:03}{zone}\"")
        }
        (Extreme::Integer(value), _) if data_type.is_integer() => value.to_string(),
        _ => return None,
    })
}

/// The statistics of a file that gets a deletion vector: the same bounds, marked as no longer
/// tight, and the count of physical rows that the protocol then requires.
pub fn with_wide_bounds(stats: Option<&str>, num_records: u64) -> String {
    let old: BTreeMap<String, &RawValue> =
        stats.and_then(|stats| serde_json::from_str(stats).ok()).unwrap_or_default();
    let mut document = Document::new();
    document.set(NUM_RECORDS, &num_records.to_string());
    for (key, value) in &old {
        if key != NUM_RECORDS && key != TIGHT_BOUNDS {
            document.set(key, value.get());
        }
    }
    document.set(TIGHT_BOUNDS, "false");
    document.finish()
}
