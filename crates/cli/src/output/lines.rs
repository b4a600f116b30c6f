//! NDJSON and CSV: one line a row.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use deltaic::Result;

use super::cells::{self, Object};

pub fn ndjson(batch: &RecordBatch) -> Result<String> {
    let object = Object::new(batch.schema_ref().fields(), batch.columns())?;
    let mut out = String::new();
    for row in 0..batch.num_rows() {
        object.push_json(row, &mut out)?;
        out.push('\n');
    }
    Ok(out)
}

pub fn csv_header(schema: &Schema) -> String {
    let mut out = String::new();
    for (place, field) in schema.fields().iter().enumerate() {
        out.extend((place > 0).then_some(','));
        let start = out.len();
        out.push_str(field.name());
        quote_from(start, &mut out);
    }
    out + "\n"
}

pub fn csv(batch: &RecordBatch) -> Result<String> {
    let columns = cells::of_batch(batch)?;
    // Readers pass over a line without a value, so a row of nulls gets one `""`: if possible, in a
    // column where that cannot be a value.
    let may_be_empty =
        |data_type: &DataType| matches!(data_type, DataType::Utf8 | DataType::Binary);
    let marked = batch.columns().iter().position(|c| !may_be_empty(c.data_type())).unwrap_or(0);
    let mut out = String::new();
    for row in 0..batch.num_rows() {
        let is_blank = columns.iter().all(|column| column.is_null(row));
        for (place, column) in columns.iter().enumerate() {
            out.extend((place > 0).then_some(','));
            if !column.is_null(row) {
                let start = out.len();
                column.push_plain(row, &mut out)?;
                quote_from(start, &mut out);
            } else if is_blank && place == marked {
                out.push_str("\"\"");
            }
        }
        out.push('\n');
    }
    Ok(out)
}

/// Quotes the end of `out` if CSV needs it, or to tell an empty string from a null.
fn quote_from(start: usize, out: &mut String) {
    let text = &out[start..];
    if text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        let quoted = format!("\"{}\"", text.replace('"', "\"\""));
        out.replace_range(start.., &quoted);
    }
}
