//! The keywords that say how records are read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use deltaic::arrow::datatypes::TimeUnit;
use deltaic::{DataOptions, DateOrder, DecimalMark, Format};
use serde::Deserialize;

use crate::json::Set;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    schema: Option<String>,
    rejects: Option<PathBuf>,
    max_rejects: Option<u64>,
    rescue: Option<String>,
    record_column: Option<String>,
    file_column: Option<String>,
    finished: bool,
    allow_empty: bool,
    folder_columns: Option<bool>,
    timezone: Option<String>,
    truncate_nanos: bool,
    epoch_unit: Option<Units>,
    format: Option<FormatName>,
    null: Vec<String>,
    quotes: Option<bool>,
    delimiter: Option<char>,
    encoding: Option<String>,
    header: Option<Vec<String>>,
    skip_lines: Option<usize>,
    day_first: Option<bool>,
    decimal_comma: Option<bool>,
    storage_options: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FormatName {
    #[serde(alias = "ndjson")]
    Json,
    Csv,
    Tsv,
    Parquet,
    Arrow,
    Lines,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "epoch_unit must be s, ms, us or ns, or a dictionary of those by column"
)]
enum Units {
    All(Unit),
    Each(BTreeMap<String, Unit>),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl From<Unit> for TimeUnit {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::S => Self::Second,
            Unit::Ms => Self::Millisecond,
            Unit::Us => Self::Microsecond,
            Unit::Ns => Self::Nanosecond,
        }
    }
}

impl From<FormatName> for Format {
    fn from(name: FormatName) -> Self {
        match name {
            FormatName::Json => Self::Json,
            FormatName::Csv => Self::Csv,
            FormatName::Tsv => Self::Tsv,
            FormatName::Parquet => Self::Parquet,
            FormatName::Arrow => Self::Arrow,
            FormatName::Lines => Self::Lines,
        }
    }
}

fn with_units(options: DataOptions, units: Units) -> DataOptions {
    match units {
        Units::All(unit) => options.epoch_unit(unit.into()),
        Units::Each(units) => units
            .into_iter()
            .fold(options, |options, (column, unit)| options.epoch_unit_of(column, unit.into())),
    }
}

impl From<Options> for DataOptions {
    fn from(options: Options) -> Self {
        let order = options
            .day_first
            .map(|day| if day { DateOrder::DayFirst } else { DateOrder::MonthFirst });
        let mark = options
            .decimal_comma
            .map(|comma| if comma { DecimalMark::Comma } else { DecimalMark::Point });
        (options.null.into_iter().fold(Self::new(), Self::null))
            .set(options.schema, Self::schema)
            .set(options.rejects, Self::rejects)
            .set(options.max_rejects, Self::max_rejects)
            .set(options.rescue, Self::rescue)
            .set(options.record_column, Self::record_column)
            .set(options.file_column, Self::file_column)
            .finished(options.finished)
            .allow_empty(options.allow_empty)
            .set(options.folder_columns, Self::folder_columns)
            .set(options.timezone, Self::timezone)
            .truncate_nanos(options.truncate_nanos)
            .set(options.epoch_unit, with_units)
            .set(options.format.map(Format::from), Self::format)
            .set(options.quotes, Self::quotes)
            .set(options.delimiter, Self::delimiter)
            .set(options.encoding, Self::encoding)
            .set(options.header, Self::header)
            .set(options.skip_lines, Self::skip_lines)
            .set(order, Self::date_order)
            .set(mark, Self::decimal_mark)
            .storage(options.storage_options.into_iter().collect())
    }
}
