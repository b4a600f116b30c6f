//! Errors, warnings and debug logs, on standard error.

use std::fmt::{self, Write as _};
use std::io::Write;

use deltaic::Error;
use serde_json::json;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::progress::Progress;
use crate::remedies::flag;

pub fn print_error(error: &Error, is_json: bool) {
    let message = error.worded(flag);
    if is_json {
        print(format_args!("{}", json!({"error": message, "kind": format!("{:?}", error.kind())})));
    } else {
        print(format_args!("error: {message}"));
    }
}

/// Unlike `eprintln!`, does not panic when standard error is closed.
fn print(line: fmt::Arguments) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn log_to_stderr(verbose: bool, is_json: bool, progress: Progress) {
    let level = if verbose { Level::DEBUG } else { Level::WARN };
    let subscriber = tracing_subscriber::registry().with(Lines { level, is_json, progress });
    // A host program may have set its own.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Lines {
    level: Level,
    is_json: bool,
    progress: Progress,
}

impl<S: Subscriber> Layer<S> for Lines {
    /// Other crates' logs are left out, since they may print signed URLs.
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        *metadata.level() <= self.level && metadata.target().starts_with("deltaic")
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let is_warning = *event.metadata().level() <= Level::WARN;
        let label = if is_warning { "warning" } else { "debug" };
        let mut line = Line(String::new());
        event.record(&mut line);
        let text = line.0.trim_start();
        let text = if self.is_json {
            json!({label: text}).to_string()
        } else {
            format!("{label}: {text}")
        };
        self.progress.suspend(|| print(format_args!("{text}")));
    }
}

/// The fields of an event, one after another.
struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.0, " {value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }

    fn record_error(&mut self, field: &Field, value: &(dyn std::error::Error + 'static)) {
        let text = match value.downcast_ref::<Error>() {
            Some(ours) => ours.worded(flag),
            None => value.to_string(),
        };
        self.record_debug(field, &format_args!("{text}"));
    }
}
