//! The one deadline of an operation, and its pauses.

use std::time::Duration;

use deltaic_storage::Context;

const LONGEST_PAUSE_MS: u64 = 5_000;

/// How often the longest possible pause doubles.
const MAX_DOUBLINGS: u32 = 5;

/// Losing a version to a harmless commit is no conflict: the next is tried for at least this long.
const SHORTEST_RACE: Duration = Duration::from_mins(10);

/// Random, growing pauses, up to a deadline rather than a number of attempts.
///
/// The time runs from the first setback: a first attempt may take hours and still deserves a second.
#[derive(Debug)]
pub(crate) struct Patience {
    context: Context,
    conflict_timeout: Duration,
    first_setback_ms: Option<i64>,
    /// The pauses so far, which end the waiting even where the clock stands still.
    paused: Duration,
    pauses: u32,
}

impl Patience {
    pub fn new(context: &Context, conflict_timeout: Duration) -> Self {
        Self {
            context: context.clone(),
            conflict_timeout,
            first_setback_ms: None,
            paused: Duration::ZERO,
            pauses: 0,
        }
    }

    /// Whether there is time to rebase or redo.
    pub fn has_time_after_conflict(&mut self) -> bool {
        self.spent() < self.conflict_timeout
    }

    /// Whether there is time to try the next version.
    pub fn has_time_after_lost_race(&mut self) -> bool {
        self.spent() < self.conflict_timeout.max(SHORTEST_RACE)
    }

    /// Waits before repeating the work that began at `began_ms`.
    pub async fn pause(&mut self, began_ms: i64) {
        // Racing writers spread out best over a few times the length of one attempt.
        let attempt_ms = (self.context.now_ms() - began_ms).max(1) as u64;
        let window_ms =
            attempt_ms.saturating_mul(1 << self.pauses.min(MAX_DOUBLINGS)).min(LONGEST_PAUSE_MS);
        let pause = Duration::from_millis(self.context.random_u64() % (window_ms + 1));
        self.context.sleep(pause).await;
        self.paused += pause;
        self.pauses += 1;
    }

    fn spent(&mut self) -> Duration {
        let now_ms = self.context.now_ms();
        let by_clock_ms = now_ms - *self.first_setback_ms.get_or_insert(now_ms);
        Duration::from_millis(by_clock_ms.max(0) as u64).max(self.paused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_and_end_by_time_rather_than_by_count() {
        let context = Context::simulated(1);
        let mut patience = Patience::new(&context, Duration::from_secs(60));
        let mut pauses_ms = Vec::new();
        while patience.has_time_after_conflict() {
            let began_ms = context.now_ms();
            context.sleep(Duration::from_millis(10)).await;
            patience.pause(began_ms).await;
            pauses_ms.push(context.now_ms() - began_ms - 10);
        }
        assert!(pauses_ms.len() > 100, "{pauses_ms:?}");
        assert!(pauses_ms[0] < 20 && pauses_ms.iter().any(|&ms| ms > 200), "{pauses_ms:?}");
        assert!(patience.has_time_after_lost_race());
    }
}
