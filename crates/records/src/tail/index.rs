//! Lists the records of a piece, each with a hash, without converting them.
//!
//! Hashes are stored in tables and compared by later runs, so they must never change.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic_protocol::{DataType, Result, ResultExt, same_name};
use deltaic_write::cast_lossless;
use encoding_rs::WINDOWS_1252;
use twox_hash::XxHash3_64;

use crate::location::Location;
use crate::options::Settings;
use crate::read::{Framing, Piece, Rows, TextBlock, encoding, frame, lines};
use crate::split::{Cell, Records, json};
use crate::value::number::plain_integer;

#[derive(Clone, Default)]
pub(super) struct Record {
    pub hash: u64,
    /// Its text, with the blank lines before it. Zero for a row of a batch.
    pub bytes: usize,
    /// About how much memory it takes.
    pub memory: usize,
    /// Its value in the position column.
    pub value: Option<i64>,
    /// It will land, so it must have such a value. Text has this only with a position column.
    pub well_formed: bool,
}

/// A piece from which records are taken off the front.
pub(super) struct Indexed {
    piece: Piece,
    records: Vec<Record>,
    taken: usize,
}

impl Indexed {
    pub fn new(piece: Piece, position_column: Option<&str>, settings: &Settings) -> Result<Self> {
        let records = match &piece {
            Piece::Text(block) => text_records(block, position_column, settings)?,
            Piece::Rows(rows) => row_records(&rows.batch, position_column)?,
        };
        Ok(Self { piece, records, taken: 0 })
    }

    /// The records that are left.
    pub fn rest(&self) -> &[Record] {
        &self.records[self.taken..]
    }

    fn text_length(&self, count: usize) -> usize {
        self.rest()[..count].iter().map(|record| record.bytes).sum()
    }

    /// Takes the first `count` of the records that are left.
    pub fn take(&mut self, count: usize) -> Piece {
        let length = self.text_length(count);
        self.taken += count;
        match &mut self.piece {
            Piece::Text(block) => {
                let bytes = block.bytes.split_to(length);
                let taken = TextBlock { bytes, ..block.clone() };
                block.first_line += lines::count(&taken.bytes);
                Piece::Text(taken)
            }
            Piece::Rows(rows) => {
                let taken = Rows { batch: rows.batch.slice(0, count), ..rows.clone() };
                rows.batch = rows.batch.slice(count, rows.batch.num_rows() - count);
                rows.first_row += count as u64;
                Piece::Rows(taken)
            }
        }
    }

    /// Whether its record may be incomplete, and the input may go on.
    pub fn may_grow(&self) -> bool {
        matches!(&self.piece, Piece::Text(block) if block.unfinished && !block.origin.finished)
    }

    /// Whether it is a last record that nothing shows to be complete.
    pub fn is_unfinished(&self) -> bool {
        matches!(&self.piece, Piece::Text(block) if block.unfinished)
    }

    /// The hashes of the next `count` records as they were saved, if that was in Windows-1252.
    /// Tables hold positions in such files that were hashed before the text was decoded.
    pub fn saved_hashes(&self, count: usize) -> Option<Vec<u64>> {
        let Piece::Text(block) = &self.piece else { return None };
        if block.origin.encoding != WINDOWS_1252 {
            return None;
        }
        let framing = &block.origin.framing;
        let hash = |span: Range<usize>| {
            let text = String::from_utf8_lossy(&block.bytes[span]);
            hash_record(&WINDOWS_1252.encode(&text).0, hash_header(framing))
        };
        Some(frame::records(framing, &block.bytes).take(count).map(hash).collect())
    }

    /// Where one of the records that are left ends.
    pub fn location(&self, index: usize) -> Location {
        match &self.piece {
            Piece::Text(block) => {
                let before = lines::count(&block.bytes[..self.text_length(index + 1)]);
                block.location(block.first_line + before)
            }
            Piece::Rows(rows) => rows.location(index),
        }
    }
}

fn hash_names<'a>(names: impl Iterator<Item = &'a str>) -> u64 {
    names.fold(0, |seed, name| XxHash3_64::oneshot_with_seed(seed, name.as_bytes()))
}

/// The same values under another header are other records.
fn hash_header(framing: &Framing) -> u64 {
    match framing {
        Framing::Delimited(dialect) => {
            hash_names(dialect.names.iter().map(|name| name.text.as_str()))
        }
        _ => 0,
    }
}

fn hash_record(record: &[u8], header: u64) -> u64 {
    XxHash3_64::oneshot(record.trim_ascii_end()) ^ header
}

fn text_records(
    block: &TextBlock,
    position_column: Option<&str>,
    settings: &Settings,
) -> Result<Vec<Record>> {
    let framing = &block.origin.framing;
    let header = hash_header(framing);
    let mut end = 0;
    let record = |span: Range<usize>| {
        let bytes = span.end - std::mem::replace(&mut end, span.end);
        let hash = hash_record(&block.bytes[span], header);
        Record { hash, bytes, memory: bytes, ..Record::default() }
    };
    let mut records: Vec<Record> = frame::records(framing, &block.bytes).map(record).collect();
    let Some(name) = position_column else { return Ok(records) };

    let text = encoding::decode(block).0;
    let split = Records::split(block, &text, settings)?;
    let column = split.columns.iter().find(|column| same_name(&column.name, name));
    let mut rows = split.spans.iter().enumerate().peekable();
    for (record, span) in records.iter_mut().zip(frame::records(framing, &block.bytes)) {
        if let Some((row, _)) = rows.next_if(|(_, row)| (row.start as usize) < span.end) {
            let cell = column.map_or(Cell::NULL, |column| column.cells[row]);
            record.value = plain_integer(cell.bytes(&text).trim_ascii());
            record.well_formed = true;
        } else if settings.options.record_column.is_some()
            && !matches!(framing, Framing::Delimited(_))
        {
            // JSON that is no object lands too, so it cannot do without a position either.
            let value = text[span].trim_ascii();
            record.well_formed = value != "null" && json::check_value(value).is_ok();
        }
    }
    Ok(records)
}

fn row_records(batch: &RecordBatch, position_column: Option<&str>) -> Result<Vec<Record>> {
    let fields = batch.schema_ref().fields();
    let hash = hash_names(fields.iter().map(|field| field.name().as_str()));
    let memory = batch.get_array_memory_size() / batch.num_rows().max(1);
    let mut records =
        vec![Record { hash, memory, well_formed: true, ..Record::default() }; batch.num_rows()];
    for array in batch.columns() {
        hash_column(array, &mut records)?;
    }
    let position = position_column
        .and_then(|name| fields.iter().position(|field| same_name(field.name(), name)));
    if let Some(position) = position {
        let values = cast_lossless(batch.column(position), &DataType::Long)
            .context(|| format!("the position column `{}`", fields[position].name()))?;
        let values = values.as_primitive::<Int64Type>();
        records.iter_mut().zip(values).for_each(|(record, value)| record.value = value);
    }
    Ok(records)
}

/// Mixes a column's values into the hashes of their rows: their bytes if flat, else their text.
fn hash_column(array: &ArrayRef, records: &mut [Record]) -> Result<()> {
    let nulls = array.logical_nulls();
    let mut mix = |row: usize, bytes: &[u8]| {
        let hash = &mut records[row].hash;
        let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        *hash = if is_null {
            hash.rotate_left(1) ^ 1
        } else {
            XxHash3_64::oneshot_with_seed(*hash, bytes)
        };
    };
    if let Some(width) = array.data_type().primitive_width() {
        let data = array.to_data();
        let values = data.buffers()[0][data.offset() * width..].chunks(width).take(array.len());
        values.enumerate().for_each(|(row, bytes)| mix(row, bytes));
    } else if let Some(strings) = array.as_string_opt::<i32>() {
        (0..array.len()).for_each(|row| mix(row, strings.value(row).as_bytes()));
    } else {
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        let mut text = String::new();
        for row in 0..array.len() {
            text.clear();
            _ = write!(text, "{}", formatter.value(row));
            mix(row, text.as_bytes());
        }
    }
    Ok(())
}
