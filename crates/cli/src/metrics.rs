//! The figures of a running ingest, for Prometheus, and its health.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deltaic::{Error, ErrorKind, IngestEvent, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const MAX_REQUEST_BYTES: u64 = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Metrics(Mutex<Figures>);

#[derive(Default)]
struct Figures {
    commits: u64,
    commit_ms: u64,
    rows_written: u64,
    rows_deleted: u64,
    rows_rejected: u64,
    changes_ignored: u64,
    version: u64,
    lag: u64,
    is_waiting: bool,
}

impl Metrics {
    pub fn note(&self, event: &IngestEvent) {
        let mut figures = self.figures();
        figures.is_waiting = matches!(event, IngestEvent::Waiting(_));
        match event {
            IngestEvent::Committed(commit) => {
                figures.commits += 1;
                figures.commit_ms += commit.duration_ms;
                figures.rows_written += commit.rows_written;
                figures.rows_deleted += commit.rows_deleted;
                figures.rows_rejected += commit.rows_rejected;
                figures.changes_ignored += commit.changes_ignored;
                figures.version = commit.version;
            }
            IngestEvent::Behind(lag) => figures.lag = *lag,
            _ => {}
        }
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The status and the body for a path.
    fn reply(&self, path: &str) -> (&'static str, String) {
        let figures = self.figures();
        match path {
            "/metrics" => ("200 OK", figures.text()),
            "/health" | "/healthz" if figures.is_waiting => {
                ("503 Service Unavailable", "waiting for the source\n".to_owned())
            }
            "/health" | "/healthz" => ("200 OK", "ok\n".to_owned()),
            _ => ("404 Not Found", "try /metrics or /health\n".to_owned()),
        }
    }
}

impl Figures {
    fn text(&self) -> String {
        let mut text = String::new();
        for (name, help, value) in [
            ("commits_total", "Versions made.", self.commits),
            ("rows_written_total", "Rows added or updated.", self.rows_written),
            ("rows_deleted_total", "Rows deleted by changes.", self.rows_deleted),
            ("rows_rejected_total", "Records set aside.", self.rows_rejected),
            ("changes_ignored_total", "Changes that were old or repeated.", self.changes_ignored),
            ("table_version", "The last version made.", self.version),
            ("source_lag", "Messages, files or versions not yet read.", self.lag),
            ("source_up", "Whether the source answers.", u64::from(!self.is_waiting)),
        ] {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let name = format!("deltaic_{name}");
            _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}");
        }
        let name = "deltaic_commit_seconds";
        let seconds = self.commit_ms as f64 / 1000.0;
        _ = writeln!(
            text,
            "# HELP {name} From a batch's delivery to its commit.\n# TYPE {name} summary"
        );
        _ = writeln!(text, "{name}_sum {seconds}\n{name}_count {}", self.commits);
        text
    }
}

/// Answers on `address`, and on no other, until the process ends.
pub async fn serve(address: &str, metrics: Arc<Metrics>) -> Result<()> {
    let listener = TcpListener::bind(address).await.map_err(|cause| {
        let message = format!("cannot serve metrics on {address}: {cause}; give a free HOST:PORT");
        Error::new(ErrorKind::InvalidInput, message)
    })?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((client, _)) => {
                    let answered = answer(client, metrics.clone());
                    tokio::spawn(tokio::time::timeout(REQUEST_TIMEOUT, answered));
                }
                // Such as too many open files, which may pass.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    });
    Ok(())
}

async fn answer(mut client: TcpStream, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let (reader, mut writer) = client.split();
    let mut lines = BufReader::new(reader.take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let (status, body) = metrics.reply(request.split([' ', '?']).nth(1).unwrap_or_default());
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    let body = if request.starts_with("HEAD ") { "" } else { &body };
    writer.write_all((head + body).as_bytes()).await
}
