//! Reads inputs into text that tests can compare.

use std::io::Cursor;

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic_protocol::{Result, Schema};
use deltaic_records::{Data, Format, Options, Source, Target};
use deltaic_storage::Context;
use futures::TryStreamExt;

/// Everything that came of reading an input.
#[derive(Debug, PartialEq)]
pub struct Read {
    /// As DDL.
    pub schema: String,
    pub table_schema: String,
    /// Values joined by `|`, with `~` for null.
    pub rows: Vec<String>,
    pub passes: usize,
    pub rejected: u64,
}

pub async fn read_async(data: Data, target: &Target) -> Result<Read> {
    let mut source = Source::new(data, &Context::default())?;
    for passes in 1..=2 {
        let input = source.open(target).await?;
        let batches: Vec<RecordBatch> = match input.batches.try_collect().await {
            Err(_) if source.must_restart() => continue,
            done => done?,
        };
        for batch in &batches {
            assert_eq!(batch.schema(), input.schema.to_arrow());
            batch.columns().iter().for_each(|array| array.to_data().validate_full().unwrap());
        }
        return Ok(Read {
            schema: input.schema.to_string(),
            table_schema: input.table_schema.to_string(),
            rows: batches.iter().flat_map(rows).collect(),
            passes,
            rejected: source.rejected(),
        });
    }
    panic!("the second pass must be the last");
}

pub fn rows(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("~");
    let columns =
        batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap());
    let columns: Vec<_> = columns.collect();
    let row = |row| {
        columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(row).collect()
}

pub fn read(data: Data, target: &Target) -> Result<Read> {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(read_async(data, target))
}

#[track_caller]
pub fn infer(data: Data) -> Read {
    read(data, &new_table()).unwrap()
}

#[track_caller]
pub fn error(data: Data, target: &Target) -> String {
    read(data, target).unwrap_err().to_string()
}

#[track_caller]
pub fn assert_has(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

pub fn json(text: impl Into<Vec<u8>>) -> Data {
    Data::bytes(text.into().into(), Format::Json)
}

pub fn csv(text: impl Into<Vec<u8>>) -> Data {
    Data::bytes(text.into().into(), Format::Csv)
}

/// An input whose format must be detected.
pub fn piped(bytes: impl Into<Vec<u8>>) -> Data {
    Data::pipe("pipe", Box::new(Cursor::new(bytes.into())))
}

pub fn with(data: Data, change: impl FnOnce(&mut Options)) -> Data {
    let mut options = Options::default();
    change(&mut options);
    data.with_options(options)
}

pub fn ddl(text: &str) -> Schema {
    deltaic_expr::parse_schema(text).unwrap()
}

pub fn new_table() -> Target {
    Target::new(None, false)
}

pub fn table(schema: &str) -> Target {
    Target::new(Some(&ddl(schema)), false)
}

pub fn evolving(schema: &str) -> Target {
    Target::new(Some(&ddl(schema)), true)
}

/// More lines than the start that is looked at first, each `line` with a long pad for its `_`.
pub fn many(line: &str) -> String {
    format!("{}\n", line.replace('_', &"x".repeat(2000))).repeat(MANY)
}

pub const MANY: usize = 280;
