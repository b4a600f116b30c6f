//! The parts of a message that can become columns beside its value's.

use std::io::Write;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use arrow::datatypes::{Field, Schema};
use chrono::{DateTime, SecondsFormat};
use deltaic::{Error, Result};
use deltaic_protocol::bail;
use serde_json::Value;

/// A part of each message that lands in a column of its own, such as `_kafka_key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Column {
    /// Text. A key with a registered schema is JSON, and one that is no text is `base64:...`.
    Key,
    /// A JSON object, as text.
    Headers,
    /// The topic's name.
    Topic,
    /// The partition's number.
    Partition,
    /// The offset.
    Offset,
    /// The time that the producer or the broker gave it.
    Timestamp,
}

/// In the order of the variants, which index it.
const NAMES: [(Column, &str); 6] = [
    (Column::Key, "_kafka_key"),
    (Column::Headers, "_kafka_headers"),
    (Column::Topic, "_kafka_topic"),
    (Column::Partition, "_kafka_partition"),
    (Column::Offset, "_kafka_offset"),
    (Column::Timestamp, "_kafka_timestamp"),
];

impl Column {
    fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

/// From `key`, `headers`, `topic`, `partition`, `offset` or `timestamp`.
impl FromStr for Column {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = format!("_kafka_{}", text.trim().to_ascii_lowercase());
        match NAMES.iter().find(|(_, known)| *known == name) {
            Some((column, _)) => Ok(*column),
            None => bail!(
                InvalidInput,
                "{text:?} is not one of key, headers, topic, partition, offset and timestamp"
            ),
        }
    }
}

/// What there is to know of a message apart from its value.
pub(super) struct Facts<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub time_ms: Option<i64>,
    pub key: Option<String>,
    pub headers: Option<&'a str>,
}

impl Facts<'_> {
    fn text(&self, column: Column) -> Option<&str> {
        match column {
            Column::Key => self.key.as_deref(),
            Column::Headers => self.headers,
            _ => Some(self.topic),
        }
    }

    fn number(&self, column: Column) -> i64 {
        if column == Column::Offset { self.offset } else { self.partition.into() }
    }

    /// Appends `json` with the columns as its last fields. What is no object stays as it is.
    pub fn extend_json(&self, json: &[u8], columns: &[Column], out: &mut Vec<u8>) {
        let open = json.trim_ascii().strip_suffix(b"}").filter(|open| open.starts_with(b"{"));
        let Some(open) = open else { return out.extend_from_slice(json) };
        out.extend_from_slice(open);
        let mut separator = if open.trim_ascii() == b"{" { "" } else { "," };
        for &column in columns {
            let value = match column {
                Column::Partition | Column::Offset => Value::from(self.number(column)),
                Column::Timestamp => {
                    let time = self.time_ms.and_then(DateTime::from_timestamp_millis);
                    Value::from(time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)))
                }
                _ => Value::from(self.text(column)),
            };
            _ = write!(out, "{separator}\"{}\":{value}", column.name());
            separator = ",";
        }
        out.push(b'}');
    }
}

/// `batch` with the columns after its own.
pub(super) fn extend_batch(
    batch: RecordBatch,
    columns: &[Column],
    rows: &[&Facts<'_>],
) -> Result<RecordBatch> {
    if columns.is_empty() {
        return Ok(batch);
    }
    let (schema, mut arrays, _) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for &column in columns {
        let array: ArrayRef = match column {
            Column::Partition | Column::Offset => {
                Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.number(column))))
            }
            Column::Timestamp => {
                let times =
                    TimestampMillisecondArray::from_iter(rows.iter().map(|row| row.time_ms));
                Arc::new(times.with_timezone("UTC"))
            }
            _ => Arc::new(StringArray::from_iter(rows.iter().map(|row| row.text(column)))),
        };
        fields.push(Field::new(column.name(), array.data_type().clone(), true).into());
        arrays.push(array);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}
