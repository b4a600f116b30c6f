//! The library's warnings, passed to Python's `logging` by the thread that next waits.
//!
//! The library's own threads never take the GIL, which its holder may be waiting on them with.

use std::fmt::{self, Write};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

static PENDING: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn collect() {
    // It is set already after a fork.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Collector));
}

pub fn log(py: Python<'_>) -> PyResult<()> {
    let pending = PENDING.try_lock().map(|mut pending| std::mem::take(&mut *pending));
    for warning in pending.unwrap_or_default() {
        let logger = py.import("logging")?.call_method1("getLogger", ("deltaic",))?;
        logger.call_method1("warning", ("%s", warning))?;
    }
    Ok(())
}

struct Collector;

impl<S: Subscriber> Layer<S> for Collector {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        *metadata.level() <= Level::WARN && metadata.target().starts_with("deltaic")
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            let _ = write!(text, "{value:?}");
        });
        PENDING.lock().unwrap_or_else(PoisonError::into_inner).push(text);
    }
}
