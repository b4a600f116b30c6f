//! The library's warnings, passed to Python's `logging` by the thread that next waits.
//!
//! The library's own threads never take the GIL, which its holder may be waiting on them with.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use deltaic::{Error, ErrorKind};
use pyo3::prelude::*;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::errors::keyword;

static PENDING: Mutex<Vec<Error>> = Mutex::new(Vec::new());

pub fn collect() {
    // It is set already after a fork.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Collector));
}

pub fn log(py: Python<'_>) -> PyResult<()> {
    let pending = PENDING.try_lock().map(|mut pending| std::mem::take(&mut *pending));
    for warning in pending.unwrap_or_default() {
        let logger = py.import("logging")?.call_method1("getLogger", ("deltaic",))?;
        logger.call_method1("warning", ("%s", warning.worded(|remedy| keyword(py, remedy))))?;
    }
    Ok(())
}

struct Collector;

impl<S: Subscriber> Layer<S> for Collector {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        *metadata.level() <= Level::WARN && metadata.target().starts_with("deltaic")
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        event.record(&mut Collector);
    }
}

impl Visit for Collector {
    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        keep(Error::new(ErrorKind::InvalidData, format!("{value:?}")));
    }

    fn record_error(&mut self, field: &Field, value: &(dyn std::error::Error + 'static)) {
        match value.downcast_ref::<Error>() {
            Some(ours) => keep(ours.clone()),
            None => self.record_debug(field, &format_args!("{value}")),
        }
    }
}

fn keep(warning: Error) {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
}
