//! NDJSON and CSV: one line a row.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use arrow::json::writer::{LineDelimited, WriterBuilder};
use deltaic::Result;

use super::cells::{self, Lossless};

pub fn ndjson(batch: &RecordBatch) -> Result<Vec<u8>> {
    let builder = WriterBuilder::new().with_explicit_nulls(true);
    let mut writer =
        builder.with_encoder_factory(Arc::new(Lossless)).build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(writer.into_inner())
}

pub fn csv_header(schema: &Schema) -> Vec<u8> {
    let rules = csv_core::Writer::new();
    let mut out = Vec::new();
    for (place, field) in schema.fields().iter().enumerate() {
        if place > 0 {
            out.push(b',');
        }
        push_field(&rules, field.name().as_bytes(), &mut out);
    }
    out.push(b'\n');
    out
}

pub fn csv(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut columns = cells::of_batch(batch)?;
    // Readers pass over a line without a value, so a row of nulls gets one `""`: if possible, in a
    // column where that cannot be a value.
    let may_be_empty =
        |data_type: &DataType| matches!(data_type, DataType::Utf8 | DataType::Binary);
    let marked = batch.columns().iter().position(|c| !may_be_empty(c.data_type())).unwrap_or(0);
    let rules = csv_core::Writer::new();
    let (mut text, mut out) = (Vec::new(), Vec::new());
    for row in 0..batch.num_rows() {
        let is_blank = columns.iter().all(|column| column.is_null(row));
        for (place, column) in columns.iter_mut().enumerate() {
            if place > 0 {
                out.push(b',');
            }
            if !column.is_null(row) {
                text.clear();
                column.encode(row, &mut text);
                push_field(&rules, &text, &mut out);
            } else if is_blank && place == marked {
                push_field(&rules, b"", &mut out);
            }
        }
        out.push(b'\n');
    }
    Ok(out)
}

/// Quotes as the csv crate does, and also an empty text, which its writer cannot tell from a null, and
/// one that would mislead a reader who has to find out the delimiter.
fn push_field(rules: &csv_core::Writer, text: &[u8], out: &mut Vec<u8>) {
    let misleads = text.starts_with(b" ") || text.iter().any(|byte| b";|\t".contains(byte));
    if !text.is_empty() && !misleads && !rules.should_quote(text) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    let start = out.len();
    out.resize(start + 2 * text.len(), 0);
    let (_, _, written) = csv_core::quote(text, &mut out[start..], b'"', b'\\', true);
    out.truncate(start + written);
    out.push(b'"');
}
