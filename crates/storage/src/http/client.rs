//! Sends requests: one attempt, through any redirects, or as many as the retry policy allows.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use deltaic_protocol::{Error, Result, err};
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use serde::de::DeserializeOwned;

use super::connections::Connections;
use super::pace::Pace;
use super::redirect;
use super::request::{BodyStream, Reply, Request};
use super::retry::{Failure, Retrier, Retry, RetryPolicy};
use super::secrets::Secrets;
use crate::object_error::{causes, root_cause};
use crate::settings::Settings;
use crate::xml::element;
use crate::{Context, StorageOptions};

const MAX_REDIRECTS: usize = 10;

/// How much of a refusal's body is kept.
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// How much of it goes into the message.
const QUOTED_CHARS: usize = 500;

/// The most memory that is set aside because a reply states that length.
const MAX_RESERVED_BYTES: usize = 64 << 20;

/// How a client that has no storage options makes its requests.
#[derive(Clone, Debug)]
pub struct HttpOptions {
    /// The longest wait for a reply to start, and then for each part of its body.
    pub timeout: Duration,
    /// How often a request is repeated at most.
    pub max_retries: Option<usize>,
    /// The time after which it is not repeated.
    pub retry_timeout: Option<Duration>,
    /// The caller's own client.
    pub client: Option<HttpClient>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(120);
        Self { timeout, max_retries: None, retry_timeout: None, client: None }
    }
}

/// Sends requests. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Http(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    client: HttpClient,
    /// The longest wait for a reply or a part of it, where `client` may have no limit of its own.
    silence: Option<Duration>,
    /// A store is known to recover from its faults, so more of them are endured.
    is_store: bool,
    retrier: Retrier,
    pace: Pace,
    /// The hosts that have answered. One that never has is more likely misspelt than down.
    answered: Mutex<HashSet<String>>,
    context: Context,
}

impl Inner {
    fn new(client: HttpClient, policy: RetryPolicy, context: &Context) -> Self {
        Self {
            client,
            silence: None,
            is_store: false,
            retrier: Retrier::new(policy),
            pace: Pace::default(),
            answered: Mutex::default(),
            context: context.clone(),
        }
    }
}

impl Http {
    /// Makes no request and opens nothing.
    pub fn new(options: HttpOptions, context: &Context) -> Self {
        let ours = || HttpClient::new(Connections::new(Settings::default(), context));
        let client = options.client.unwrap_or_else(ours);
        let policy = RetryPolicy::new(options.max_retries, options.retry_timeout);
        Self(Arc::new(Inner {
            silence: Some(options.timeout),
            ..Inner::new(client, policy, context)
        }))
    }

    /// A catalog's client, with the time limits, retries and certificates that `options` give.
    pub fn for_catalog(options: &StorageOptions, context: &Context) -> Result<Self> {
        Self::for_service(&Settings::for_catalog(options)?, context)
    }

    pub(crate) fn for_service(settings: &Settings, context: &Context) -> Result<Self> {
        Ok(Self::over(Connections::open(settings, context)?, RetryPolicy::of(settings)?, context))
    }

    pub(crate) fn over(client: HttpClient, policy: RetryPolicy, context: &Context) -> Self {
        Self(Arc::new(Inner::new(client, policy, context)))
    }

    #[cfg(any(feature = "cloud", feature = "webhdfs"))]
    pub(crate) fn for_store(client: HttpClient, policy: RetryPolicy, context: &Context) -> Self {
        Self(Arc::new(Inner { is_store: true, ..Inner::new(client, policy, context) }))
    }

    /// The context, whose clock and randomness pace the retries.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Repeats `attempt` until it succeeds, or its failure is final, or the policy's limit is met.
    pub async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.0.retrier.run(self.context(), attempt).await
    }

    /// Gets the whole reply to a request that is safe to repeat.
    pub fn fetch<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move { self.retry(|| self.try_fetch(request)).await })
    }

    /// Gets a reply and parses it as JSON.
    pub async fn fetch_json<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let reply = self.fetch(request).await?;
        // The parser's own message may quote the reply, which may hold credentials.
        serde_json::from_slice(&reply.body).map_err(|cause| {
            let place = format!("line {}, column {}", cause.line(), cause.column());
            err!(Corrupt, "{request}: the reply is not the JSON that was expected, at {place}")
        })
    }

    /// One attempt at a whole reply.
    pub async fn try_fetch(&self, request: &Request) -> Result<Reply, Failure> {
        let Reply { status, headers, body } = self.try_start(request).await?;
        let limit = request.max_reply_bytes;
        let body = collect(body, &headers, limit).await?;
        if body.len() > limit {
            let error = err!(LimitExceeded, "{request}: the reply is longer than {limit} bytes");
            return Err(error.into());
        }
        Ok(Reply { status, headers, body })
    }

    /// One attempt at the start of a reply.
    pub fn try_start<'a>(
        &'a self,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Reply<BodyStream>, Failure>> {
        Box::pin(async move {
            let built = request.build()?;
            tracing::debug!("{request}");
            let reply = if request.expects_redirect {
                self.send(built).await
            } else {
                self.call(built).await
            };
            let in_context =
                |failure: Failure| Failure { error: failure.error.context(request), ..failure };
            let (head, body) = reply.map_err(in_context)?.into_parts();
            let state = (body.bytes_stream(), self.clone(), request.to_string());
            let body = futures::stream::try_unfold(state, |(mut body, http, name)| async move {
                let part = http.unless_silent(body.next()).await.map_err(|e| e.context(&name))?;
                let part = part.transpose().map_err(|error| no_reply(&error).context(&name))?;
                Ok(part.map(|part| (part, (body, http, name))))
            });
            let reply =
                Reply { status: head.status.as_u16(), headers: head.headers, body: body.boxed() };
            if head.status.is_success() || (request.expects_redirect && reply.status == 307) {
                return Ok(reply);
            }
            let body =
                collect(reply.body, &reply.headers, MAX_REFUSAL_BYTES).await.unwrap_or_default();
            let body = String::from_utf8_lossy(&body);
            let error = refusal(request, reply.status, &body);
            Err(self.refused(error, reply.status, &reply.headers, &body))
        })
    }

    /// One attempt, through any redirects. A refusal is a reply like any other.
    pub(crate) async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(request.clone()).await?;
            let with_status = |error: Error| error.with_reply(reply.status().as_u16(), "");
            match redirect::follow(&request, &reply).map_err(with_status)? {
                Some(next) => request = next,
                None => return Ok(reply),
            }
        }
        Err(err!(Request, "the server redirects more than {MAX_REDIRECTS} times").into())
    }

    /// What a reply that is not a success means for another attempt.
    pub(crate) fn refused(
        &self,
        error: Error,
        status: u16,
        headers: &HeaderMap,
        body: &str,
    ) -> Failure {
        let mut failure = Failure::of_reply(error, status, body);
        failure.asked_wait = self.asked_wait(headers);
        if failure.retry == Retry::Briefly && (self.0.is_store || failure.asked_wait.is_some()) {
            failure.retry = Retry::Patiently;
        }
        failure
    }

    /// A store's read that is slow to begin is sent again, and the first reply counts.
    async fn execute(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Inner { client, pace, context, .. } = &*self.0;
        // Only ranged reads take a like time: a listing or a whole file may be of any size.
        let is_read = request.method() == http::Method::GET
            && request.headers().contains_key(http::header::RANGE);
        if !self.0.is_store || !is_read {
            return client.execute(request).await;
        }
        pace.hedged(context, || client.execute(request.clone())).await
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let secrets = Secrets::of(&request);
        let error = match self.unless_silent(self.execute(request)).await? {
            Ok(reply) => {
                self.answered().insert(host);
                return Ok(reply);
            }
            Err(error) => error,
        };
        if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
            return Err(Failure::new(ours.clone(), Retry::Never));
        }
        let was_not_sent = error.kind() == HttpErrorKind::Connect
            || causes(&error).filter_map(|it| it.downcast_ref()).any(reqwest::Error::is_connect);
        let cause = secrets.scrub(&no_reply(&error).to_string());
        let retry = if cause.contains("certificate") {
            Retry::Never
        } else if (was_not_sent || self.0.is_store) && self.answered().contains(&host) {
            Retry::Patiently
        } else {
            Retry::Briefly
        };
        let mut error = err!(Transport, "{cause}");
        // A store's errors name its files, which do not show where its endpoint is.
        if self.0.is_store && was_not_sent {
            error = error.context(host.rsplit('@').next().unwrap_or_default());
        }
        Err(Failure { had_no_effect: was_not_sent, ..Failure::new(error, retry) })
    }

    async fn unless_silent<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let Some(limit) = self.0.silence else { return Ok(wait.await) };
        let waited = tokio::time::timeout(limit, wait).await;
        waited.map_err(|_| err!(Transport, "nothing came for {limit:?}"))
    }

    fn answered(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.answered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `Retry-After` is a number of seconds, or a date.
    fn asked_wait(&self, headers: &HeaderMap) -> Option<Duration> {
        let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        if let Ok(seconds) = text.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let until = chrono::DateTime::parse_from_rfc2822(text).ok()?.timestamp_millis();
        Some(Duration::from_millis((until - self.context().now_ms()).max(0) as u64))
    }
}

fn no_reply(error: &HttpError) -> Error {
    err!(Transport, "no whole reply came: {}", root_cause(error))
}

/// A body up to its end, or to just past `limit`.
pub(crate) async fn collect<E>(
    mut body: impl Stream<Item = Result<Bytes, E>> + Unpin,
    headers: &HeaderMap,
    limit: usize,
) -> Result<Bytes, E> {
    let stated = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let mut whole = Vec::new();
    while whole.len() <= limit
        && let Some(part) = body.next().await
    {
        if whole.is_empty() {
            whole.reserve(stated.unwrap_or(0).min(limit).min(MAX_RESERVED_BYTES));
        }
        whole.extend_from_slice(&part?);
    }
    Ok(whole.into())
}

fn refusal(request: &Request, status: u16, body: &str) -> Error {
    let body = if request.is_signed { element(body, "Code").unwrap_or_default() } else { body };
    let body = request.scrub(body);
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let quoted: String = body.trim().chars().take(QUOTED_CHARS).map(printable).collect();
    let separator = if quoted.is_empty() { "" } else { ": " };
    err!(Request, "{request}: refused with status {status}{separator}{quoted}")
        .with_reply(status, body)
}
