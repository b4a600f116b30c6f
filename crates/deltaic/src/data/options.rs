//! How to read records.

use std::path::PathBuf;

use arrow::datatypes::TimeUnit;
use deltaic_protocol::ResultExt;
use deltaic_records::{DateOrder, DecimalMark, Format, Options};

use crate::Result;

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
    pub fn rejects(mut self, path: impl Into<PathBuf>) -> Self {
        self.inner.rejects = Some(path.into());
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

    /// Lets timestamps in text lose their digits beyond microseconds, which Delta cannot hold.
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

    /// Passes over this many lines at the top of each text file, and looks for no further title.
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
    /// UTF-8, UTF-16 and Windows-1252 are detected.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.inner.encoding = Some(label.into());
        self
    }

    pub(crate) fn into_inner(self) -> Result<Options> {
        let schema = self.ddl.as_deref().map(deltaic_expr::parse_schema).transpose();
        Ok(Options { schema: schema.context(|| "the declared schema")?, ..self.inner })
    }
}
