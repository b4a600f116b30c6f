//! Aligned columns. Their widths come from the first rows, so a table of any length streams.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use arrow::json::writer::NullableEncoder;
use deltaic::{Batches, Result};
use unicode_width::UnicodeWidthStr;

use super::cells;
use super::destination::Destination;

/// How many rows are seen before the widths are fixed.
const MEASURED_ROWS: usize = 1000;

/// A longer value is printed whole, and pushes the rest of its own row to the right.
pub const MAX_WIDTH: usize = 60;

const COLUMN_GAP: usize = 2;

pub async fn print(batches: &mut Batches, out: &mut Destination<'_>) -> Result<()> {
    let schema = batches.schema();
    let header: Vec<_> =
        schema.fields().iter().map(|field| printable(field.name()).into_owned()).collect();
    let mut rows = vec![header];
    while rows.len() <= MEASURED_ROWS
        && let Some(batch) = batches.next_batch().await?
    {
        rows.extend(texts(&batch)?);
    }
    let column = |(place, field): (usize, &arrow::datatypes::FieldRef)| ColumnStyle {
        width: rows.iter().map(|row| row[place].width()).max().unwrap_or(0).min(MAX_WIDTH),
        is_number: field.data_type().is_numeric(),
    };
    let columns: Vec<_> = schema.fields().iter().enumerate().map(column).collect();
    rows.insert(1, columns.iter().map(|column| "-".repeat(column.width)).collect());
    loop {
        out.send(aligned(&rows, &columns).into_bytes()).await?;
        match batches.next_batch().await? {
            Some(batch) => rows = texts(&batch)?,
            None => return Ok(()),
        }
    }
}

struct ColumnStyle {
    width: usize,
    is_number: bool,
}

fn texts(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let mut columns = cells::of_batch(batch)?;
    let text = |column: &mut NullableEncoder, row| {
        if column.is_null(row) {
            return "null".to_owned();
        }
        let mut text = Vec::new();
        column.encode(row, &mut text);
        printable(&String::from_utf8_lossy(&text)).into_owned()
    };
    let rows = 0..batch.num_rows();
    Ok(rows.map(|row| columns.iter_mut().map(|column| text(column, row)).collect()).collect())
}

fn aligned(rows: &[Vec<String>], columns: &[ColumnStyle]) -> String {
    let mut out = String::new();
    for row in rows {
        // Spaces are written only before the next value, so that no line ends in them.
        let mut owed = 0;
        for (text, column) in row.iter().zip(columns) {
            let padding = column.width.saturating_sub(text.width());
            let before = if column.is_number { padding } else { 0 };
            out.extend(std::iter::repeat_n(' ', owed + before));
            out.push_str(text);
            owed = padding - before + COLUMN_GAP;
        }
        out.push('\n');
    }
    out
}

/// Escapes control characters, which would break a line or steer the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let escaped = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escaped).collect()
}
