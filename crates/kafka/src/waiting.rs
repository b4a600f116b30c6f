//! Waits for a broker or a registry that is down.

use std::time::Duration;

use deltaic::{Error, ErrorKind, IngestEvent, Result, Run};

/// How long a run that does not follow waits: it is a step of some job, and must end.
const PATIENCE_MS: i64 = 300_000;
const WARN_EVERY_MS: i64 = 60_000;
const PAUSE: Duration = Duration::from_millis(500);

/// One outage.
#[derive(Default)]
pub(crate) struct Outage {
    /// When it began, and when it was last warned of.
    times_ms: Option<(i64, i64)>,
}

impl Outage {
    /// Returns `error` unless it is one to wait for.
    pub fn endure(&mut self, error: Error, run: &Run) -> Result<()> {
        let now_ms = run.context().now_ms();
        let (began_ms, warned_ms) = self.times_ms.get_or_insert((now_ms, now_ms - WARN_EVERY_MS));
        let has_given_up = !run.follows() && now_ms - *began_ms > PATIENCE_MS;
        if error.kind() != ErrorKind::Transport || has_given_up {
            return Err(error);
        }
        if now_ms - *warned_ms >= WARN_EVERY_MS {
            *warned_ms = now_ms;
            tracing::warn!("waiting for {error}");
        }
        run.report(&IngestEvent::Waiting(error.to_string()));
        Ok(())
    }
}

/// The first outcome of `attempt` that is no outage, or `None` if the ingest is stopped before.
pub(crate) async fn patiently<T, F>(run: &Run, mut attempt: impl FnMut() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<T>>,
{
    let mut outage = Outage::default();
    loop {
        match attempt().await {
            Ok(value) => return Ok(Some(value)),
            Err(error) => outage.endure(error, run)?,
        }
        run.pause(PAUSE).await;
        if run.is_stopped() {
            return Ok(None);
        }
    }
}
