//! The keywords that say how records are read.

use std::path::PathBuf;

use deltaic::arrow::datatypes::TimeUnit;
use deltaic::{DataOptions, DateOrder, DecimalMark, Format};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::errors::keyword_on_any_thread;
use crate::keywords::{Keywords, Properties, Set, invalid};

pub fn data_options(keywords: &Keywords<'_>) -> PyResult<DataOptions> {
    let format = keywords.text("format")?.map(|name| format_named(&name)).transpose()?;
    let date_order = keywords
        .take("day_first")?
        .map(|day_first| if day_first { DateOrder::DayFirst } else { DateOrder::MonthFirst });
    let decimal_mark = keywords
        .take("decimal_comma")?
        .map(|comma| if comma { DecimalMark::Comma } else { DecimalMark::Point });
    let options = DataOptions::new()
        .word_remedies(keyword_on_any_thread)
        .set(keywords.text("schema")?, DataOptions::schema)
        .set(keywords.take::<PathBuf>("rejects")?, DataOptions::rejects)
        .set(keywords.take("max_rejects")?, DataOptions::max_rejects)
        .set(keywords.text("rescue")?, DataOptions::rescue)
        .set(keywords.text("record_column")?, DataOptions::record_column)
        .set(keywords.text("file_column")?, DataOptions::file_column)
        .finished(keywords.flag("finished")?)
        .allow_empty(keywords.flag("allow_empty")?)
        .set(keywords.take("folder_columns")?, DataOptions::folder_columns)
        .set(keywords.text("timezone")?, DataOptions::timezone)
        .truncate_nanos(keywords.flag("truncate_nanos")?)
        .set(format, DataOptions::format)
        .set_each(keywords.names("null")?, DataOptions::null)
        .set(keywords.take("quotes")?, DataOptions::quotes)
        .set(keywords.take("delimiter")?, DataOptions::delimiter)
        .set(keywords.text("encoding")?, DataOptions::encoding)
        .set(keywords.take::<Vec<String>>("header")?, DataOptions::header)
        .set(keywords.take("skip_lines")?, DataOptions::skip_lines)
        .set(date_order, DataOptions::date_order)
        .set(decimal_mark, DataOptions::decimal_mark)
        .storage(keywords.properties("storage_options")?.into_iter().collect());
    match keywords.take("epoch_unit")? {
        Some(units) => with_units(options, &units),
        None => Ok(options),
    }
}

fn format_named(name: &str) -> PyResult<Format> {
    match name {
        "ndjson" | "json" => Ok(Format::Json),
        "csv" => Ok(Format::Csv),
        "tsv" => Ok(Format::Tsv),
        "parquet" => Ok(Format::Parquet),
        "arrow" => Ok(Format::Arrow),
        "lines" => Ok(Format::Lines),
        _ => Err(invalid(format!(
            "format={name:?} is not ndjson, json, csv, tsv, parquet, arrow or lines"
        ))),
    }
}

/// One unit for all columns, or a mapping from columns to theirs.
fn with_units(mut options: DataOptions, units: &Bound<'_, PyAny>) -> PyResult<DataOptions> {
    if units.is_instance_of::<PyString>() {
        return Ok(options.epoch_unit(unit_named(units.extract()?)?));
    }
    let Properties(by_column) = units.extract().map_err(|_| not_a_unit())?;
    for (column, unit) in by_column {
        options = options.epoch_unit_of(column, unit_named(&unit)?);
    }
    Ok(options)
}

fn unit_named(name: &str) -> PyResult<TimeUnit> {
    match name {
        "s" => Ok(TimeUnit::Second),
        "ms" => Ok(TimeUnit::Millisecond),
        "us" => Ok(TimeUnit::Microsecond),
        "ns" => Ok(TimeUnit::Nanosecond),
        _ => Err(not_a_unit()),
    }
}

fn not_a_unit() -> PyErr {
    invalid("epoch_unit must be s, ms, us or ns, or a dictionary of those by column")
}
