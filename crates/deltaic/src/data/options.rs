//! How to read records.

use std::path::PathBuf;

use arrow::datatypes::TimeUnit;
use deltaic_protocol::ResultExt;
use deltaic_records::{Data, DateOrder, DecimalMark, Format, Options, Storage, Wording};

use crate::{Remedy, Result, StorageOptions};

/// How to read a [`Data`](crate::Data). Whatever is not set is detected; where the input leaves two
/// readings, the error names the option that decides.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DataOptions {
    inner: Options,
    ddl: Option<String>,
}

impl DataOptions {
    /// Options that detect everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// The format of files and of standard input.
    pub fn format(mut self, format: Format) -> Self {
        self.inner.format = Some(format);
        self
    }

    /// Declares the types of some columns or all, in Spark's DDL: `zip STRING, price DECIMAL(9,2)`.
    /// A new table also takes NOT NULL, defaults and generated columns from it.
    pub fn schema(mut self, ddl: impl Into<String>) -> Self {
        self.ddl = Some(ddl.into());
        self
    }

    /// Appends the records that do not fit to this file, each as a JSON object with its place and
    /// the reason, and lets the others land. Without it, one such record fails the operation.
    ///
    /// A URL names a folder, in which each commit that has rejects makes a new object.
    pub fn rejects(mut self, path: impl Into<PathBuf>) -> Self {
        self.inner.rejects = Some(path.into());
        self
    }

    /// Fails the operation, or stops the ingest, once more records than this are
    /// [rejected](Self::rejects).
    pub fn max_rejects(mut self, records: u64) -> Self {
        self.inner.max_rejects = Some(records);
        self
    }

    /// How the reason of a [reject](Self::rejects) names a setting, in a program that has its own
    /// names for them. By default it is the Rust call.
    pub fn word_remedies(mut self, word: fn(Remedy<'_>) -> String) -> Self {
        self.inner.wording = Wording(word);
        self
    }

    /// How to reach the URLs of files and of [rejects](Self::rejects), where the environment does not say.
    pub fn storage(mut self, options: StorageOptions) -> Self {
        self.inner.storage = Storage(options);
        self
    }

    /// Keeps each value that does not fit, and each field that the table lacks, in this column, and
    /// lets the rest of its row land. The column holds a JSON object of such values by their paths.
    /// A write adds it as a string if the table lacks it; it may also be a variant.
    pub fn rescue(mut self, column: impl Into<String>) -> Self {
        self.inner.rescue = Some(column.into());
        self
    }

    /// Puts each record whole in this column, which is a string unless it is declared as a variant.
    /// A row of CSV, Parquet or Arrow becomes a JSON object.
    pub fn record_column(mut self, column: impl Into<String>) -> Self {
        self.inner.record_column = Some(column.into());
        self
    }

    /// Says that a file or a pipe is complete. Otherwise an ingest refuses a last line that has no
    /// end, and an input whose last line has no end and does not fit replaces no rows.
    pub fn finished(mut self, finished: bool) -> Self {
        self.inner.finished = finished;
        self
    }

    /// Lets text without records, or an input whose records are all rejected, replace rows. That is
    /// refused by default, because a failed export looks the same.
    pub fn allow_empty(mut self, allow: bool) -> Self {
        self.inner.allow_empty = allow;
        self
    }

    /// Whether the folders in a file's path that are named like `country=NO` give its rows columns,
    /// as they do by default.
    pub fn folder_columns(mut self, columns: bool) -> Self {
        self.inner.no_folder_columns = !columns;
        self
    }

    /// Adds a text that means null in a column of any type. An empty CSV field always does. Until
    /// this is called, so do `NULL`, `NA` and the like in CSV columns that are not strings.
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.inner.nulls.push(text.into());
        self
    }

    /// The zone of timestamps written without one: `Europe/Berlin`, or `+01:00`. UTC by default.
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.inner.timezone = Some(zone.into());
        self
    }

    /// How to read `01/02/2024`, where no other value of the column proves it.
    pub fn date_order(mut self, order: DateOrder) -> Self {
        self.inner.date_order = Some(order);
        self
    }

    /// How to read `1,234` and `1.234` in CSV, where no other number proves it.
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.inner.decimal_mark = Some(mark);
        self
    }

    /// Lets timestamps lose their digits beyond microseconds, which Delta cannot hold.
    pub fn truncate_nanos(mut self, truncate: bool) -> Self {
        self.inner.truncate_nanos = truncate;
        self
    }

    /// Lets timestamp columns take numbers, which count this unit since 1970, and date columns
    /// integers, which count days. Debezium writes them so.
    pub fn epoch_unit(mut self, unit: TimeUnit) -> Self {
        self.inner.epoch_unit = Some(unit);
        self
    }

    /// The [unit](Self::epoch_unit) of one column, which wins over that of all.
    pub fn epoch_unit_of(mut self, column: impl Into<String>, unit: TimeUnit) -> Self {
        self.inner.epoch_units.push((column.into(), unit));
        self
    }

    /// Whether a CSV field that starts with a quote runs to the closing quote, as it does by default.
    pub fn quotes(mut self, quotes: bool) -> Self {
        self.inner.no_quotes = !quotes;
        self
    }

    /// The delimiter of CSV. By default a comma, a semicolon, a tab or `|` is detected.
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.inner.delimiter = Some(delimiter);
        self
    }

    /// Passes over this many lines at the top of each text file, and takes the next for the header.
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.inner.skip_lines = Some(lines);
        self
    }

    /// Names the columns of CSV that has no header.
    pub fn header(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inner.header = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The encoding of text, by its WHATWG label, such as `windows-1251` or `shift_jis`. By default
    /// it is UTF-8. A byte-order mark always decides.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.inner.encoding = Some(label.into());
        self
    }

    /// The column that takes the path or URL of each record's file.
    pub fn file_column(mut self, column: impl Into<String>) -> Self {
        self.inner.file_column = Some(column.into());
        self
    }

    pub(crate) fn apply_to(self, data: Data) -> Data {
        match self.into_inner() {
            Ok(options) => data.with_options(options),
            Err(error) => error.into(),
        }
    }

    pub(crate) fn into_inner(self) -> Result<Options> {
        let schema = self.ddl.as_deref().map(deltaic_expr::parse_schema).transpose();
        Ok(Options { schema: schema.context(|| "the declared schema")?, ..self.inner })
    }
}
