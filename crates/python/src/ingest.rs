//! The keywords of an ingest, and of its Kafka topics.

use std::path::PathBuf;

use deltaic::{Ingest, IngestEvent, StartAt, Table};
use deltaic_kafka::Kafka;
use pyo3::prelude::*;

use crate::commit::with_commit;
use crate::errors::OrRaise;
use crate::json::Report;
use crate::keywords::{Keywords, Set, invalid};
use crate::options::data_options;
use crate::write::with_stream;

pub fn from_kafka(table: &Table, topics: Keywords<'_>) -> PyResult<Ingest> {
    let mut source = Kafka::new(&topics.required::<String>("address")?)
        .or_raise()?
        .set_pairs(topics.properties("config")?, Kafka::kafka)
        .set(topics.text("registry")?, Kafka::registry)
        .set(topics.take::<PathBuf>("message_schema")?, Kafka::message_schema);
    for column in topics.names("columns")?.unwrap_or_default() {
        source = source.column(column.parse().or_raise()?);
    }
    let options = data_options(&topics)?;
    topics.finish()?;
    Ok(table.ingest_from(source).options(options))
}

pub fn configure(ingest: Ingest, keywords: Keywords<'_>) -> PyResult<Ingest> {
    let ingest = with_stream!(ingest, keywords)
        .set(keywords.text("writer_id")?, Ingest::writer_id)
        .set(keywords.take("rows_per_commit")?, Ingest::rows_per_commit)
        .set(keywords.text("position_column")?, Ingest::position_column)
        .follow(keywords.flag("follow")?)
        .set(keywords.duration("interval")?, Ingest::interval)
        .start(start(&keywords)?)
        .set(keywords.take::<Py<PyAny>>("on_commit")?, |ingest, function| {
            ingest.on_event(move |event| tell(&function, event))
        });
    Ok(with_commit!(ingest, keywords))
}

fn start(keywords: &Keywords<'_>) -> PyResult<StartAt> {
    if let Some(time_ms) = keywords.take("start_ms")? {
        return Ok(StartAt::Time(time_ms));
    }
    let Some(start) = keywords.take::<Bound<'_, PyAny>>("start")? else {
        return Ok(StartAt::Earliest);
    };
    match (start.extract::<&str>(), start.extract()) {
        (Ok("earliest"), _) => Ok(StartAt::Earliest),
        (Ok("latest"), _) => Ok(StartAt::Latest),
        (_, Ok(position)) => Ok(StartAt::Position(position)),
        _ => {
            Err(invalid(format!("start={start:?} is not earliest, latest, a number or a datetime")))
        }
    }
}

/// The commit stands, whatever the function raises.
fn tell(function: &Py<PyAny>, event: &IngestEvent) {
    let IngestEvent::Committed(commit) = event else { return };
    Python::attach(|py| {
        if let Err(raised) = Report::of(commit).and_then(|commit| function.call1(py, (commit,))) {
            raised.write_unraisable(py, Some(function.bind(py)));
        }
    });
}
