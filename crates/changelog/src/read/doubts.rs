//! New columns whose type a message without a schema leaves in doubt.
//!
//! Debezium sends a date as a plain integer and a decimal as plain text. A column made from such
//! values would keep them so for ever, so one that looks like that is refused until it is declared.

use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic_protocol::{Result, bail, remedy};

use crate::columns::find;
use crate::types::undeclared::SEND_SCHEMAS;

/// The years 2000 to 2039.
const DAYS: Range<i64> = 10_957..25_567;
/// What a day counts in days, milliseconds, microseconds and nanoseconds.
const UNITS: [i64; 4] = [1, 86_400_000, 86_400_000_000, 86_400_000_000_000];

/// What the values of one new column look like.
#[derive(Default)]
pub(super) struct Doubt {
    name: String,
    is_key: bool,
    values: usize,
    times: usize,
    base64: usize,
    is_padded: bool,
}

impl Doubt {
    pub fn new(name: &str, is_key: bool) -> Self {
        Self { name: name.to_owned(), is_key, ..Self::default() }
    }

    pub fn see(&mut self, batch: &RecordBatch) {
        let Some(values) = find(batch, &self.name) else { return };
        self.values += values.len() - values.null_count();
        match values.data_type() {
            // Ids pass through every range.
            DataType::Int64 if !self.is_key => {
                let is_time = |count: &i64| UNITS.iter().any(|unit| DAYS.contains(&(count / unit)));
                self.times +=
                    values.as_primitive::<Int64Type>().iter().flatten().filter(is_time).count();
            }
            DataType::Utf8 => {
                for text in values.as_string::<i32>().iter().flatten() {
                    self.base64 += usize::from(STANDARD.decode(text).is_ok());
                    self.is_padded |= text.ends_with('=');
                }
            }
            _ => {}
        }
    }

    pub fn check(&self) -> Result<()> {
        let (looks_like, setting) = if self.times * 2 > self.values {
            ("dates or timestamps", "time.precision.mode=isostring")
        } else if self.is_padded && self.base64 == self.values {
            ("decimals or bytes in Base64", "decimal.handling.mode=string")
        } else {
            return Ok(());
        };
        bail!(
            InvalidInput,
            "the messages have no schema, and the values of the new column `{}` may be {looks_like}; \
             declare its type with {}, set the connector's `{setting}`, or {SEND_SCHEMAS}",
            self.name,
            remedy!(schema(..))
        )
    }
}
