//! The one retry policy: exponential back-off with jitter, `Retry-After`, and a deadline.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use deltaic_protocol::{Error, ErrorKind, Result};
use tokio::time::Instant;

use crate::Context;
use crate::settings::Settings;
use crate::xml::element;

/// Jitter makes each pause up to twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

const DEFAULT_DEADLINE: Duration = Duration::from_secs(180);
const BRIEF_RETRIES: usize = 5;

/// Once a request has waited out the deadline, those that follow at once, to read a commit back or
/// to clean up, must not each wait as long again.
const RETRIES_AFTER_GIVING_UP: usize = 2;
const GIVING_UP_LASTS: Duration = Duration::from_secs(30);

/// Parts of the error codes by which AWS and Azure say that they did not take a request on.
const TURNED_AWAY_CODES: [&str; 6] = [
    "RequestLimitExceeded",
    "RequestTimeout",
    "ServerBusy",
    "SlowDown",
    "Throttl",
    "TooManyRequests",
];

/// Parts of the codes of passing faults that come with the status 400.
const PASSING_CODES: [&str; 3] = ["IDPCommunicationError", "InternalService", "OperationTimeout"];

/// Whether a failed request is worth sending again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The answer will not change.
    Never,
    /// A few times: this is as likely a wrong address or a bug as an outage.
    Briefly,
    /// Until the deadline.
    Patiently,
}

/// The failure of one attempt.
#[derive(Debug)]
pub struct Failure {
    /// What the caller gets if there is no further attempt.
    pub error: Error,
    /// Whether there is one.
    pub retry: Retry,
    /// Whether the server certainly did nothing.
    pub had_no_effect: bool,
    /// The wait that the server asked for.
    pub asked_wait: Option<Duration>,
}

impl Failure {
    /// A failure that may have had an effect.
    pub fn new(error: Error, retry: Retry) -> Self {
        Self { error, retry, had_no_effect: false, asked_wait: None }
    }

    /// The server was too busy to do anything.
    pub fn turned_away(error: Error) -> Self {
        Self { had_no_effect: true, ..Self::new(error, Retry::Patiently) }
    }

    pub(crate) fn of_reply(error: Error, status: u16, body: &str) -> Self {
        let json: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
        let code = element(body, "Code").or(json["__type"].as_str()).unwrap_or_default();
        let is_one_of = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
        match status {
            429 => Self::turned_away(error),
            400 | 503 if is_one_of(&TURNED_AWAY_CODES) => Self::turned_away(error),
            400 if is_one_of(&PASSING_CODES) => Self::new(error, Retry::Briefly),
            408 | 502..=504 => Self::new(error, Retry::Patiently),
            501 | 505 => Self::new(error, Retry::Never),
            500.. => Self::new(error, Retry::Briefly),
            _ => Self::new(error, Retry::Never),
        }
    }

    /// For a request whose effect must not be repeated: final, unless it certainly had none.
    #[must_use]
    pub fn at_most_once(self) -> Self {
        if self.had_no_effect { self } else { Self { retry: Retry::Never, ..self } }
    }
}

/// A reply that is cut short may be asked for again. Any other error is final.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_cut = error.kind() == ErrorKind::Transport;
        Self::new(error, if is_cut { Retry::Briefly } else { Retry::Never })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryPolicy {
    pub max_retries: usize,
    pub brief_retries: usize,
    /// No attempt starts later than this after the first.
    pub deadline: Duration,
}

impl RetryPolicy {
    /// A limit that the user sets holds for every failure, even those otherwise retried briefly.
    pub fn new(max_retries: Option<usize>, deadline: Option<Duration>) -> Self {
        let is_set = max_retries.is_some() || deadline.is_some();
        Self {
            max_retries: max_retries.unwrap_or(usize::MAX),
            brief_retries: if is_set { usize::MAX } else { BRIEF_RETRIES },
            deadline: deadline.unwrap_or(DEFAULT_DEADLINE),
        }
    }

    pub fn of(settings: &Settings) -> Result<Self> {
        Ok(Self::new(settings.number("max_retries")?, settings.duration("retry_timeout")?))
    }

    /// The same for `object_store`, to which only one thing is left: resuming a cut download.
    #[cfg(feature = "cloud")]
    pub fn for_downloads(&self) -> object_store::RetryConfig {
        object_store::RetryConfig {
            backoff: object_store::BackoffConfig {
                init_backoff: FIRST_PAUSE,
                max_backoff: LONGEST_PAUSE,
                base: 2.0,
            },
            max_retries: self.max_retries,
            retry_timeout: self.deadline,
        }
    }
}

/// Repeats the requests of one client.
#[derive(Debug)]
pub(super) struct Retrier {
    policy: RetryPolicy,
    gave_up_at: Mutex<Option<Instant>>,
}

impl Retrier {
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy, gave_up_at: Mutex::default() }
    }

    pub async fn run<T, F>(&self, context: &Context, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let RetryPolicy { mut max_retries, mut brief_retries, deadline } = self.policy;
        let started = Instant::now();
        let gave_up_at = *self.gave_up_at.lock().unwrap_or_else(PoisonError::into_inner);
        let has_given_up =
            gave_up_at.is_some_and(|at| at.elapsed() < GIVING_UP_LASTS.min(deadline));
        if has_given_up {
            max_retries = max_retries.min(RETRIES_AFTER_GIVING_UP);
        }
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .with_max_times(max_retries)
            .with_jitter()
            .with_jitter_seed(context.random_u64());
        let pause = |failure: &Failure, backoff: Option<Duration>| {
            if failure.retry == Retry::Briefly {
                brief_retries = brief_retries.checked_sub(1)?;
            }
            let left = deadline.saturating_sub(started.elapsed());
            let asked = failure.asked_wait.unwrap_or_default();
            if asked >= left {
                return None;
            }
            Some(backoff?.clamp(asked, left))
        };
        let outcome = attempt
            .retry(backoff)
            .sleep(tokio::time::sleep)
            .when(|failure: &Failure| failure.retry != Retry::Never)
            .adjust(pause)
            .notify(|failure: &Failure, pause: Duration| {
                tracing::debug!("trying again in {pause:.1?}: {}", failure.error);
            })
            .await;
        outcome.map_err(|failure| {
            if failure.retry != Retry::Never && (has_given_up || started.elapsed() >= deadline) {
                *self.gave_up_at.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some(Instant::now());
            }
            failure.error
        })
    }
}

#[cfg(test)]
mod tests {
    use deltaic_protocol::err;

    use super::*;

    fn reply(status: u16, body: &str) -> Failure {
        Failure::of_reply(err!(Request, "refused"), status, body)
    }

    /// The time of each attempt, in seconds of the paused clock.
    async fn attempts(retrier: &Retrier, failure: impl Fn() -> Failure) -> Vec<f64> {
        let start = Instant::now();
        let mut times = Vec::new();
        let attempt = || {
            times.push(start.elapsed().as_secs_f64());
            std::future::ready(Err::<(), _>(failure()))
        };
        retrier.run(&Context::default(), attempt).await.unwrap_err();
        times
    }

    fn retrier(max_retries: Option<usize>, seconds: Option<u64>) -> Retrier {
        Retrier::new(RetryPolicy::new(max_retries, seconds.map(Duration::from_secs)))
    }

    #[tokio::test(start_paused = true)]
    async fn throttling_is_endured_until_the_deadline_with_growing_and_random_pauses() {
        let throttled = [
            (429, ""),
            (503, ""),
            (400, "<Error><Code>RequestTimeout</Code></Error>"),
            (400, r#"{"__type": "ThrottlingException"}"#),
        ];
        let mut runs = Vec::new();
        for (status, body) in throttled {
            let times = attempts(&retrier(None, None), || reply(status, body)).await;
            assert_eq!(times.last().unwrap().round(), 180.0);
            assert!(times[1] < 0.21 && (15..32).contains(&times.len()), "{times:?}");
            assert!(!runs.contains(&times));
            runs.push(times);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_likely_lasting_failure_gets_few_tries_unless_a_limit_is_set() {
        assert_eq!(attempts(&retrier(None, None), || reply(500, "")).await.len(), 6);
        assert_eq!(attempts(&retrier(Some(8), None), || reply(500, "")).await.len(), 9);
        assert_eq!(attempts(&retrier(Some(0), None), || reply(429, "")).await.len(), 1);
        let times = attempts(&retrier(None, Some(600)), || reply(500, "")).await;
        assert_eq!(times.last().unwrap().round(), 600.0);
        for status in [400, 403, 404, 501] {
            let failure = || reply(status, "<Key>SlowDown</Key>");
            assert_eq!(attempts(&retrier(None, None), failure).await.len(), 1);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_that_the_server_asks_for_is_kept_if_it_ends_in_time() {
        let asking = || Failure { asked_wait: Some(Duration::from_secs(70)), ..reply(429, "") };
        assert_eq!(attempts(&retrier(None, None), asking).await, [0.0, 70.0, 140.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn what_follows_a_missed_deadline_does_not_wait_as_long_again() {
        let retrier = retrier(None, None);
        attempts(&retrier, || reply(503, "")).await;
        assert_eq!(attempts(&retrier, || reply(503, "")).await.len(), 3);
        tokio::time::sleep(GIVING_UP_LASTS).await;
        assert_eq!(attempts(&retrier, || reply(503, "")).await.last().unwrap().round(), 180.0);
    }

    #[test]
    fn only_what_was_turned_away_may_repeat_an_effect() {
        let repeats = |status, body| reply(status, body).at_most_once().retry != Retry::Never;
        assert!(repeats(429, "") && repeats(503, "<Code>SlowDown</Code>"));
        assert!(!repeats(500, "") && !repeats(503, "") && !repeats(504, ""));
    }
}
