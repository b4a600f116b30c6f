//! The arguments of every command that reads records.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use deltaic::arrow::datatypes::TimeUnit;
use deltaic::{Data, DataOptions, DateOrder, DecimalMark, Error, ErrorKind, Format, Result};

use super::set;
use crate::session::Session;

const HEADING: &str = "Reading the input";

/// The files to read, and how.
#[derive(Args)]
pub struct InputArgs {
    /// Files, folders, globs or URLs of NDJSON, a JSON array, CSV, TSV, Parquet or Arrow IPC; plain, .gz
    /// or .zst; - is standard input
    #[arg(value_name = "SOURCE", required = true)]
    files: Vec<PathBuf>,

    /// The files' format, where neither their content nor their extension tells it; 'lines' is a plain log
    #[arg(long, value_enum, ignore_case = true, help_heading = HEADING)]
    format: Option<FormatArg>,

    /// Declare some columns or all instead of inferring them: 'zip STRING, price DECIMAL(9,2)'
    #[arg(long, value_name = "DDL", help_heading = HEADING)]
    schema: Option<String>,

    /// Set the records that do not fit aside in this file, or under this URL, and land the rest
    #[arg(long, value_name = "FILE|URL", help_heading = HEADING)]
    rejects: Option<PathBuf>,

    /// Fail once more than N records are rejected
    #[arg(long, value_name = "N", requires = "rejects", help_heading = HEADING)]
    max_rejects: Option<u64>,

    /// Keep values that do not fit, and fields that the table lacks, in this column as JSON
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    rescue: Option<String>,

    /// Put each record whole in this string or VARIANT column
    #[arg(long, value_name = "COLUMN", conflicts_with = "rescue", help_heading = HEADING)]
    record_column: Option<String>,

    /// The input is complete, even if its last line has no end
    #[arg(long, help_heading = HEADING)]
    finished: bool,

    /// Let an input without records replace rows
    #[arg(long, help_heading = HEADING)]
    allow_empty: bool,

    /// Take no columns from folders named like country=NO
    #[arg(long, help_heading = HEADING)]
    no_folder_columns: bool,

    /// Put the path or URL of each record's file in this column
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    file_column: Option<String>,

    /// A text that means null in any column; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = HEADING)]
    null: Vec<String>,

    /// The zone of timestamps that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = HEADING)]
    timezone: Option<String>,

    /// How to read 01/02/2024, where no other value of the column proves it
    #[arg(long, value_enum, value_name = "ORDER", ignore_case = true, help_heading = HEADING)]
    date_order: Option<OrderArg>,

    /// The decimal mark of CSV, where no number proves it
    #[arg(long, value_enum, value_name = "MARK", help_heading = HEADING)]
    decimal: Option<MarkArg>,

    /// Let timestamps lose their digits beyond microseconds
    #[arg(long, help_heading = HEADING)]
    truncate_nanos: bool,

    /// Let timestamp columns take numbers since 1970 in s, ms, us or ns, and date columns days.
    /// For single columns: created=ms,updated=us
    #[arg(long, value_name = "UNIT", value_parser = epoch_unit, value_delimiter = ',', help_heading = HEADING)]
    epoch_unit: Vec<(Option<String>, TimeUnit)>,

    /// Take quotes in CSV or TSV for ordinary characters
    #[arg(long, help_heading = HEADING)]
    no_quotes: bool,

    /// The delimiter of CSV: a character, or 'tab' [default: detected among , ; tab |]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = HEADING)]
    delimiter: Option<char>,

    /// Pass over N lines at the top of each file [default: a title is detected]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    skip_lines: Option<usize>,

    /// The column names of CSV that has no header
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = HEADING)]
    header: Option<Vec<String>>,

    /// The text's encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL", help_heading = HEADING)]
    encoding: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatArg {
    #[value(alias = "jsonl")]
    Ndjson,
    Json,
    Csv,
    Tsv,
    Parquet,
    Arrow,
    Lines,
}

#[derive(Clone, Copy, ValueEnum)]
enum OrderArg {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, ValueEnum)]
enum MarkArg {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

fn epoch_unit(text: &str) -> Result<(Option<String>, TimeUnit), &'static str> {
    let (column, unit) = match text.rsplit_once('=') {
        Some((column, unit)) => (Some(column.trim().to_owned()), unit),
        None => (None, text),
    };
    let unit = match unit.trim() {
        "s" => TimeUnit::Second,
        "ms" => TimeUnit::Millisecond,
        "us" => TimeUnit::Microsecond,
        "ns" => TimeUnit::Nanosecond,
        _ => return Err("expected s, ms, us or ns, or COLUMN=UNIT"),
    };
    Ok((column, unit))
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "expected one character, or 'tab'"),
    }
}

impl InputArgs {
    /// The files as one input, which moves the session's progress bar.
    pub fn data(&self, session: &Session) -> Result<Data> {
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        if self.files.iter().filter(|path| is_stdin(path)).count() > 1 {
            let message = "standard input (-) can be read only once";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if self.kafka_address()?.is_some() {
            let message = "Kafka is a source only for `ingest`, which records its offsets";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let mut data = Data::empty();
        for path in &self.files {
            data = data.chain(if is_stdin(path) { Data::stdin() } else { Data::file(path) });
        }
        Ok(data.options(self.options(session)).on_progress(session.byte_progress()))
    }

    /// The address of the topics, if the input is Kafka.
    pub fn kafka_address(&self) -> Result<Option<&str>> {
        let mut texts = self.files.iter().filter_map(|path| path.to_str());
        let address = texts.find(|text| text.starts_with("kafka://"));
        if address.is_some() && self.files.len() > 1 {
            let message = "Kafka must be the only source; put commas between its topics";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(address)
    }

    pub fn options(&self, session: &Session) -> DataOptions {
        let format = self.format.map(|format| match format {
            FormatArg::Ndjson | FormatArg::Json => Format::Json,
            FormatArg::Csv => Format::Csv,
            FormatArg::Tsv => Format::Tsv,
            FormatArg::Parquet => Format::Parquet,
            FormatArg::Arrow => Format::Arrow,
            FormatArg::Lines => Format::Lines,
        });
        let order = self.date_order.map(|order| match order {
            OrderArg::Dmy => DateOrder::DayFirst,
            OrderArg::Mdy => DateOrder::MonthFirst,
        });
        let mark = self.decimal.map(|mark| match mark {
            MarkArg::Point => DecimalMark::Point,
            MarkArg::Comma => DecimalMark::Comma,
        });
        let mut options = DataOptions::new()
            .storage(session.options().clone())
            .word_remedies(crate::remedies::flag)
            .truncate_nanos(self.truncate_nanos)
            .quotes(!self.no_quotes)
            .folder_columns(!self.no_folder_columns)
            .finished(self.finished)
            .allow_empty(self.allow_empty);
        for (column, unit) in &self.epoch_unit {
            options = match column {
                Some(column) => options.epoch_unit_of(column, *unit),
                None => options.epoch_unit(*unit),
            };
        }
        options = set(options, self.max_rejects, DataOptions::max_rejects);
        options = set(options, self.file_column.as_ref(), DataOptions::file_column);
        options = set(options, self.rescue.as_ref(), DataOptions::rescue);
        options = set(options, self.record_column.as_ref(), DataOptions::record_column);
        options = set(options, format, DataOptions::format);
        options = set(options, self.schema.as_ref(), DataOptions::schema);
        options = set(options, self.rejects.as_ref(), DataOptions::rejects);
        options = self.null.iter().fold(options, DataOptions::null);
        options = set(options, self.timezone.as_ref(), DataOptions::timezone);
        options = set(options, order, DataOptions::date_order);
        options = set(options, mark, DataOptions::decimal_mark);
        options = set(options, self.delimiter, DataOptions::delimiter);
        options = set(options, self.skip_lines, DataOptions::skip_lines);
        options = set(options, self.header.as_ref(), DataOptions::header);
        set(options, self.encoding.as_ref(), DataOptions::encoding)
    }
}
