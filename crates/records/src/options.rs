//! How the caller wants records read. Whatever is left unset is detected.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

use arrow::array::timezone::Tz;
use arrow::datatypes::TimeUnit;
use deltaic_protocol::{Remedy, Result, Schema, bail, err, remedy, same_name};
use deltaic_storage::StorageOptions;
use encoding_rs::Encoding;

/// The format of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// JSON objects: one a line, one after another, or in an array.
    Json,
    /// Delimited text with a header. The delimiter is detected.
    Csv,
    /// Tab-separated text with a header.
    Tsv,
    /// A Parquet file.
    Parquet,
    /// An Arrow IPC file or stream.
    Arrow,
    /// Plain text such as a log. Each line that is not blank is a row of the column `line`.
    Lines,
}

/// Which comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// The first of February.
    DayFirst,
    /// The second of January.
    MonthFirst,
}

/// What separates a number's whole part from its fraction in delimited text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// The settings of one input. `deltaic::DataOptions` documents them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The format of files and standard input.
    pub format: Option<Format>,
    /// The delimiter of CSV.
    pub delimiter: Option<char>,
    /// The lines to pass over at the top of each text file.
    pub skip_lines: Option<usize>,
    /// The column names of CSV that has no header.
    pub header: Option<Vec<String>>,
    /// The label of the text's encoding.
    pub encoding: Option<String>,
    /// The texts that mean null in a column of any type.
    pub nulls: Vec<String>,
    /// The zone of timestamps that name none.
    pub timezone: Option<String>,
    /// The order of day and month.
    pub date_order: Option<DateOrder>,
    /// The decimal mark of CSV.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether the digits of a timestamp beyond microseconds may be dropped.
    pub truncate_nanos: bool,
    /// The unit of integers that stand for timestamps.
    pub epoch_unit: Option<TimeUnit>,
    /// The same for single columns, by their names.
    pub epoch_units: Vec<(String, TimeUnit)>,
    /// Whether a quote in CSV is a character like any other.
    pub no_quotes: bool,
    /// Whether folders named `name=value` are folders like any other.
    pub no_folder_columns: bool,
    /// The column that takes the path or URL of each record's file.
    pub file_column: Option<String>,
    /// The columns whose types are declared rather than inferred.
    pub schema: Option<Schema>,
    /// The file, or the URL of the folder, that takes the records that do not fit.
    pub rejects: Option<PathBuf>,
    /// The most records that may be rejected.
    pub max_rejects: Option<u64>,
    /// The column that takes the values that do not fit.
    pub rescue: Option<String>,
    /// The column that takes each record whole.
    pub record_column: Option<String>,
    /// Whether the input is known to be complete, even if its last line has no end.
    pub finished: bool,
    /// Whether an input without rows may replace rows.
    pub allow_empty: bool,
    /// How URLs are reached.
    pub storage: Storage,
    /// How a reject's reason names a setting.
    pub wording: Wording,
}

impl Options {
    /// The unit of integers that stand for timestamps in a column.
    pub(crate) fn epoch_unit_of(&self, column: &str) -> Option<TimeUnit> {
        let own = self.epoch_units.iter().rfind(|(name, _)| same_name(name, column));
        own.map(|(_, unit)| *unit).or(self.epoch_unit)
    }
}

/// Storage options that can be compared, by their settings.
#[derive(Clone, Debug, Default)]
pub struct Storage(pub StorageOptions);

impl PartialEq for Storage {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().eq(other.0.iter())
    }
}

/// Words a remedy. It does not bear on what is read, so all are equal.
#[derive(Clone, Copy, Debug)]
pub struct Wording(pub fn(Remedy<'_>) -> String);

impl Default for Wording {
    fn default() -> Self {
        Self(|remedy| remedy.to_string())
    }
}

impl PartialEq for Wording {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Options that have been checked, with their names resolved.
#[derive(Debug)]
pub(crate) struct Settings {
    pub options: Options,
    pub zone: Option<Tz>,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    /// The rejects of all that is read with these settings, as the chunks of one input are.
    pub rejected: AtomicU64,
}

impl Settings {
    pub fn new(options: Options) -> Result<Self> {
        let zone = options.timezone.as_deref().map(zone_named).transpose()?;
        let encoding = options.encoding.as_deref().map(encoding_named).transpose()?;
        let delimiter = match options.delimiter {
            Some(c) if !c.is_ascii() || matches!(c, '"' | '\n' | '\r') => bail!(
                InvalidInput,
                "{c:?} cannot be a delimiter: use an ASCII character other than a quote or a line end"
            ),
            other => other.map(|c| c as u8),
        };
        if options.header.as_ref().is_some_and(Vec::is_empty) {
            bail!(InvalidInput, "a header needs at least one column name");
        }
        if options.max_rejects.is_some() && options.rejects.is_none() {
            bail!(
                InvalidInput,
                "{} needs a place for the rejects: name one with {}",
                remedy!(max_rejects(..)),
                remedy!(rejects(..))
            );
        }
        if options.rescue.is_some() && options.record_column.is_some() {
            bail!(
                InvalidInput,
                "with {} every record lands whole, so there is nothing for {}: leave one out",
                remedy!(record_column(..)),
                remedy!(rescue(..))
            );
        }
        if options.file_column.is_some() && options.record_column.is_some() {
            bail!(
                InvalidInput,
                "with {} a row has only that column, so there is no room for {}: leave one out",
                remedy!(record_column(..)),
                remedy!(file_column(..))
            );
        }
        Ok(Self { options, zone, encoding, delimiter, rejected: AtomicU64::new(0) })
    }
}

fn zone_named(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        err!(
            InvalidInput,
            "unknown time zone {name:?}: use a name such as Europe/Berlin or an offset such as +01:00"
        )
    })
}

fn encoding_named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        err!(
            InvalidInput,
            "unknown encoding {label:?}: use a label such as utf-8, windows-1251 or shift_jis"
        )
    })
}
