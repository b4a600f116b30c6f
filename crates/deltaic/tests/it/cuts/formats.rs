//! Random rows in every format, and what each prefix of their bytes can show.

use std::io::Write;
use std::sync::Arc;

use deltaic::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use deltaic::arrow::ipc::writer::{FileWriter, StreamWriter};
use rand::RngExt;
use rand::rngs::StdRng;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub id: i64,
    pub part: &'static str,
    pub name: &'static str,
    pub amount: i64,
}

impl Row {
    pub fn random(id: i64, chance: &mut StdRng) -> Self {
        let names = ["Ann", "José", "Łódź", "a,b", "two\nlines", "say \"hi\"", "{x}", "東京"];
        Self {
            id,
            part: ["a", "b"][chance.random_range(0..2)],
            name: names[chance.random_range(0..names.len())],
            amount: chance.random_range(10_000..1_000_000),
        }
    }

    /// As [`rows`](crate::rows::rows) prints it.
    pub fn printed(&self) -> String {
        format!("{},{},{},{}", self.id, self.part, self.name, self.amount)
    }
}

/// Some rows as a file.
pub struct Saved {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    /// `None` for a format with an end of its own, in which every cut shows.
    lines: Option<Vec<Line>>,
}

/// Where one record of plain text is.
struct Line {
    /// From here on, CSV has all of the record's fields, though the last may lack digits.
    last_field: usize,
    end: usize,
    /// After its line end.
    next: usize,
}

/// What a prefix of a file amounts to.
#[derive(Debug, PartialEq)]
pub enum Cut {
    /// It is no valid file.
    Shows,
    /// It is a valid file of this many rows.
    Between(usize),
    /// It is a valid file of this many rows and one more, whose amount may lack digits.
    InLastField(usize),
}

impl Saved {
    pub fn is_plain(&self) -> bool {
        self.lines.is_some()
    }

    pub fn cut_at(&self, length: usize) -> Cut {
        let is_in_wide_character = self.bytes.starts_with(&[0xff, 0xfe]) && length % 2 == 1;
        if is_in_wide_character {
            return Cut::Shows;
        }
        let Some(lines) = &self.lines else { return Cut::Shows };
        // The first is the header.
        for (rows, line) in lines.iter().enumerate() {
            if length > 0 && (line.end..=line.next).contains(&length) {
                return Cut::Between(rows);
            }
            if rows > 0 && (line.last_field..line.end).contains(&length) {
                return Cut::InLastField(rows - 1);
            }
        }
        Cut::Shows
    }
}

pub fn every_format(rows: &[Row]) -> Vec<Saved> {
    let csv = delimited("rows.csv", rows, ",", "\n", |text| text.into());
    let ndjson = json("rows.ndjson", rows, |row| serde_json::to_string(row).unwrap());
    let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&csv.bytes).unwrap();
    let [parquet, arrow_file, arrow_stream] = columnar(rows);
    let closed = [
        ("array.json", serde_json::to_vec_pretty(rows).unwrap()),
        ("rows.csv.gz", gzip.finish().unwrap()),
        ("rows.ndjson.zst", zstd::encode_all(&ndjson.bytes[..], 1).unwrap()),
        ("rows.parquet", parquet),
        ("rows.arrow", arrow_file),
        ("rows.arrows", arrow_stream),
    ];
    let plain = [
        csv,
        ndjson,
        delimited("rows.tsv", rows, "\t", "\r\n", |text| text.into()),
        delimited("utf-16.csv", rows, ";", "\n", utf_16),
        json("objects.json", rows, |row| serde_json::to_string_pretty(row).unwrap()),
    ];
    plain
        .into_iter()
        .chain(closed.map(|(name, bytes)| Saved { name, bytes, lines: None }))
        .collect()
}

fn delimited(
    name: &'static str,
    rows: &[Row],
    delimiter: &str,
    line_end: &str,
    encode: fn(&str) -> Vec<u8>,
) -> Saved {
    let is_wide = encode("a").len() > 1;
    let mark = if is_wide { "\u{feff}" } else { "" };
    let mut records = vec![(format!("{mark}id|part|name|"), "amount".to_owned())];
    for Row { id, part, name, amount } in rows {
        let quoted = name.replace('"', "\"\"");
        records.push((format!("{id}|{part}|\"{quoted}\"|"), amount.to_string()));
    }
    let (mut bytes, mut lines) = (Vec::new(), Vec::new());
    for (first_fields, last) in records {
        let mut add = |text: &str| {
            bytes.extend(encode(text));
            bytes.len()
        };
        let last_field = add(&first_fields.replace('|', delimiter));
        lines.push(Line { last_field, end: add(&last), next: add(line_end) });
    }
    Saved { name, bytes, lines: Some(lines) }
}

fn json(name: &'static str, rows: &[Row], spell: fn(&Row) -> String) -> Saved {
    let (mut bytes, mut lines) = (Vec::new(), vec![Line { last_field: 0, end: 0, next: 0 }]);
    for row in rows {
        bytes.extend(spell(row).bytes());
        lines.push(Line { last_field: bytes.len(), end: bytes.len(), next: bytes.len() + 1 });
        bytes.push(b'\n');
    }
    Saved { name, bytes, lines: Some(lines) }
}

fn batch(rows: &[Row]) -> RecordBatch {
    let numbers = |of: fn(&Row) -> i64| {
        Arc::new(Int64Array::from_iter_values(rows.iter().map(of))) as ArrayRef
    };
    let texts = |of: fn(&Row) -> &'static str| {
        Arc::new(StringArray::from_iter_values(rows.iter().map(of))) as ArrayRef
    };
    RecordBatch::try_from_iter([
        ("id", numbers(|row| row.id)),
        ("part", texts(|row| row.part)),
        ("name", texts(|row| row.name)),
        ("amount", numbers(|row| row.amount)),
    ])
    .unwrap()
}

/// A Parquet file, an Arrow file and an Arrow stream, each of several batches.
fn columnar(rows: &[Row]) -> [Vec<u8>; 3] {
    let schema = batch(rows).schema();
    let mut parquet =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &schema).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &schema).unwrap();
    for batch in rows.chunks(2).map(batch) {
        parquet.write(&batch).unwrap();
        parquet.flush().unwrap();
        file.write(&batch).unwrap();
        stream.write(&batch).unwrap();
    }
    [parquet.into_inner().unwrap(), file.into_inner().unwrap(), stream.into_inner().unwrap()]
}
