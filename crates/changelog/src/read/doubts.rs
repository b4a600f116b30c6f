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

    fn may_be_times(&self) -> bool {
        self.times * 2 > self.values
    }

    fn may_be_base64(&self) -> bool {
        self.is_padded && self.base64 == self.values
    }
}

/// Names all columns that are in doubt, so that one more run can declare them.
pub(super) fn check(doubts: &[Doubt]) -> Result<()> {
    let names = |is_in_doubt: fn(&Doubt) -> bool| {
        let chosen = doubts.iter().filter(|doubt| is_in_doubt(doubt));
        chosen.map(|doubt| format!("`{}`", doubt.name)).collect::<Vec<_>>().join(", ")
    };
    let times = names(Doubt::may_be_times);
    let base64 = names(Doubt::may_be_base64);
    let mut findings = Vec::new();
    if !times.is_empty() {
        findings.push(format!(
            "{times} may be dates or timestamps (give timestamps their units with {}, or set the \
             connector's `time.precision.mode=isostring`)",
            remedy!(epoch_unit_of(..))
        ));
    }
    if !base64.is_empty() {
        findings.push(format!(
            "{base64} may be decimals or bytes in Base64 (the connector's \
             `decimal.handling.mode=string` sends decimals as text)"
        ));
    }
    if findings.is_empty() {
        return Ok(());
    }
    bail!(
        InvalidInput,
        "the messages have no schema, and of their new columns {}. Declare the types with {}, or \
         {SEND_SCHEMAS}",
        findings.join(", and "),
        remedy!(schema(..))
    )
}
