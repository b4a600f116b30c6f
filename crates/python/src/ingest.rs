//! The arguments of an ingest.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use deltaic::{Ingest, IngestEvent, Result, StartAt, Table};
use deltaic_kafka::Kafka;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::commit::{Commit, with_commit};
use crate::input::Input;
use crate::json::{Json, Set, to_json};
use crate::options::Options;
use crate::write::{ChangelogArguments, Layout, with_layout};

/// Where the records come from.
#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "a call has one")]
pub enum Origin<'py> {
    Rows(PyRef<'py, Input>),
    Kafka(Json<Topics>),
    Table(Bound<'py, PyAny>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Topics {
    address: String,
    config: BTreeMap<String, String>,
    registry: Option<String>,
    message_schema: Option<PathBuf>,
    columns: Vec<String>,
    options: Options,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    layout: Layout,
    writer_id: Option<String>,
    rows_per_commit: usize,
    position_column: Option<String>,
    follow: bool,
    start: Start,
    interval_ms: Option<u64>,
    changelog: Option<ChangelogArguments>,
    compact: bool,
    commit: Commit,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Start {
    Earliest,
    Latest,
    Position(i64),
    Time(i64),
}

impl Topics {
    pub fn ingest(self, table: &Table) -> Result<Ingest> {
        let mut source = Kafka::new(&self.address)?
            .set(self.registry, Kafka::registry)
            .set(self.message_schema, Kafka::message_schema);
        for (name, value) in self.config {
            source = source.kafka(name, value);
        }
        for column in self.columns {
            source = source.column(column.parse()?);
        }
        Ok(table.ingest_from(source).options(self.options.into()))
    }
}

impl Arguments {
    pub fn apply_to(self, ingest: Ingest, on_commit: Option<Py<PyAny>>) -> Ingest {
        let start = match self.start {
            Start::Earliest => StartAt::Earliest,
            Start::Latest => StartAt::Latest,
            Start::Position(position) => StartAt::Position(position),
            Start::Time(time_ms) => StartAt::Time(time_ms),
        };
        with_layout!(with_commit!(ingest, self.commit), self.layout)
            .set(self.writer_id, Ingest::writer_id)
            .set(self.position_column, Ingest::position_column)
            .set(self.interval_ms.map(Duration::from_millis), Ingest::interval)
            .set(self.changelog.map(Into::into), Ingest::changelog)
            .set(on_commit, |ingest, function| ingest.on_event(move |event| tell(&function, event)))
            .follow(self.follow)
            .start(start)
            .rows_per_commit(self.rows_per_commit)
            .compact(self.compact)
    }
}

/// The commit stands, whatever the function raises.
fn tell(function: &Py<PyAny>, event: &IngestEvent) {
    if let IngestEvent::Committed(commit) = event
        && let Ok(commit) = to_json(commit)
    {
        Python::attach(|py| {
            if let Err(raised) = function.call1(py, (commit,)) {
                raised.write_unraisable(py, Some(function.bind(py)));
            }
        });
    }
}
