//! Waiting between attempts.

use std::time::Duration;

use deltaic_storage::Context;

const LONGEST_PAUSE_MS: u64 = 5_000;

/// Random, growing pauses, up to a deadline rather than a number of attempts.
#[derive(Debug)]
pub struct Retry {
    context: Context,
    left: Duration,
    attempt_started_ms: i64,
    failures: u32,
}

impl Retry {
    /// Starts the first attempt, with `patience` for all of them.
    pub fn new(context: &Context, patience: Duration) -> Self {
        let attempt_started_ms = context.now_ms();
        Self { context: context.clone(), left: patience, attempt_started_ms, failures: 0 }
    }

    /// Waits before the next attempt, or returns false if the time is up.
    pub async fn pause(&mut self) -> bool {
        // Racing writers spread out best over a few times the length of one attempt.
        let attempt_ms = (self.context.now_ms() - self.attempt_started_ms).max(1) as u64;
        let window_ms = attempt_ms.saturating_mul(1 << self.failures.min(5)).min(LONGEST_PAUSE_MS);
        let pause = Duration::from_millis(self.context.random_u64() % (window_ms + 1));
        // A first attempt may take hours and still deserves a second.
        let spent = if self.failures == 0 { 1 } else { attempt_ms };
        let Some(left) = self.left.checked_sub(pause + Duration::from_millis(spent)) else {
            return false;
        };
        self.context.sleep(pause).await;
        (self.left, self.failures) = (left, self.failures + 1);
        self.attempt_started_ms = self.context.now_ms();
        true
    }
}
