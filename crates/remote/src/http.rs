//! HTTP with time-outs and bounded retries, over our client or the caller's own.
//!
//! A failure to get a whole reply is a `Transport` error; a reply that is not a success is a
//! `Request` error with its status and body. Logs and errors name a URL without its query.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use deltaic_protocol::{Error, ErrorKind, Result, bail, err};
use deltaic_storage::Context;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::client::{HttpClient, HttpError, HttpRequest};
pub use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

/// The largest reply that is held whole, unless the request allows more.
pub const MAX_REPLY_BYTES: usize = 256 << 20;

/// How much of a refusal's body is kept.
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// How much of it goes into the message.
const QUOTED_CHARS: usize = 500;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(15);

/// A server that asks for a longer wait gets no further attempt.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// How requests are made.
#[derive(Clone, Debug)]
pub struct HttpOptions {
    /// The longest wait for a reply to start, and then for each part of its body.
    pub timeout: Duration,
    /// How often a request is repeated after a transport failure, 408, 429 or 5xx.
    pub retries: u32,
    /// The caller's own client.
    pub client: Option<HttpClient>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), retries: 5, client: None }
    }
}

/// A request that can be sent any number of times.
#[derive(Clone)]
pub struct Request {
    method: Method,
    url: String,
    headers: Vec<(String, String)>,
    body: Bytes,
    /// Texts that no error may repeat.
    secrets: Vec<String>,
    is_signed: bool,
    is_repeatable: bool,
    max_reply_bytes: usize,
}

impl Request {
    /// A request without a body. The URL is sent as it stands.
    pub fn new(method: Method, url: impl Into<String>) -> Self {
        Self {
            method,
            url: url.into(),
            headers: Vec::new(),
            body: Bytes::new(),
            secrets: Vec::new(),
            is_signed: false,
            is_repeatable: true,
            max_reply_bytes: MAX_REPLY_BYTES,
        }
    }

    /// A GET.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new(Method::GET, url)
    }

    /// A POST. It is retried like any other, unless it is sent only [`once`](Self::once).
    pub fn post(url: impl Into<String>) -> Self {
        Self::new(Method::POST, url)
    }

    /// Adds a header. One that HTTP cannot carry fails the request before it is sent.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a bearer token.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}")).secret(token)
    }

    /// Keeps `text` out of errors, even if the server echoes it.
    pub fn secret(mut self, text: &str) -> Self {
        self.secrets.extend(Some(text.to_owned()).filter(|text| !text.is_empty()));
        self
    }

    /// Marks the URL as signed. A refusal's body is dropped, since stores quote the signature.
    pub fn signed(self) -> Self {
        Self { is_signed: true, ..self }
    }

    /// Sets the body.
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header("content-type", content_type) }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(|cause| err!(Internal, "{self}: {cause}"))?;
        Ok(self.body("application/json; charset=utf-8", body))
    }

    /// Turns retries off, for a request whose effect must not be repeated.
    pub fn once(self) -> Self {
        Self { is_repeatable: false, ..self }
    }

    /// Sets the largest body that [`Http::fetch`] accepts.
    pub fn max_reply_bytes(self, max_reply_bytes: usize) -> Self {
        Self { max_reply_bytes, ..self }
    }

    /// `text`, from a server or a client, without this request's secrets.
    pub fn scrub(&self, text: &str) -> String {
        let query = self.url.split_once('?').filter(|_| self.is_signed).map(|(_, query)| query);
        let secrets =
            self.secrets.iter().map(String::as_str).chain(query.filter(|q| !q.is_empty()));
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    fn build(&self) -> Result<HttpRequest> {
        let is_http =
            Url::parse(&self.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let Some(uri) = self.url.parse().ok().filter(|_| is_http) else {
            bail!(InvalidInput, "{self}: this is not an http or https URL");
        };
        let mut request = HttpRequest::new(self.body.clone().into());
        (*request.method_mut(), *request.uri_mut()) = (self.method.clone(), uri);
        for (name, value) in &self.headers {
            let (Ok(key), Ok(mut value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                bail!(
                    InvalidInput,
                    "{self}: the `{name}` header holds a character that HTTP forbids"
                );
            };
            value.set_sensitive(key == "authorization");
            request.headers_mut().append(key, value);
        }
        Ok(request)
    }

    fn transport_error(&self, error: &HttpError) -> Error {
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        err!(Transport, "{self}: no whole reply came: {}", self.scrub(&cause.to_string()))
    }
}

/// The method, and the URL without its user and query.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, public_url(&self.url))
    }
}

/// A URL without the parts that may be secret.
pub fn public_url(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) if url.has_host() => {
            let host = &url[url::Position::BeforeHost..url::Position::AfterPath];
            format!("{}://{host}", url.scheme())
        }
        _ => url.split(['?', '#']).next().unwrap_or_default().to_owned(),
    }
}

/// A successful reply, with its body whole or as a stream.
pub struct Reply<B = Bytes> {
    /// A status from 200 to 299.
    pub status: u16,
    headers: HeaderMap,
    /// The body.
    pub body: B,
}

/// A body that is still arriving.
pub type BodyStream = BoxStream<'static, Result<Bytes>>;

impl<B> Reply<B> {
    /// The first header of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// Sends requests. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Http {
    options: HttpOptions,
    /// Built on first use, since loading the trusted certificates takes a while.
    own_client: Arc<OnceLock<Result<HttpClient>>>,
    context: Context,
}

impl Http {
    /// Makes no request and opens nothing.
    pub fn new(options: HttpOptions, context: &Context) -> Self {
        Self { options, own_client: Arc::default(), context: context.clone() }
    }

    /// The context, whose clock and randomness pace the retries.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Gets a whole reply. One that is cut short is asked for again.
    pub async fn fetch(&self, request: &Request) -> Result<Reply> {
        let mut retries = self.retries(request);
        loop {
            let Reply { status, headers, body } = self.start(request, &mut retries).await?;
            match collect(body, request.max_reply_bytes).await {
                (body, None) if body.len() <= request.max_reply_bytes => {
                    return Ok(Reply { status, headers, body });
                }
                (_, None) => bail!(
                    LimitExceeded,
                    "{request}: the reply is longer than {} bytes",
                    request.max_reply_bytes
                ),
                (_, Some(error)) => retries.wait_after(error, None).await?,
            }
        }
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

    /// Gets the start of a reply. Nothing is retried once its body has begun.
    pub async fn stream(&self, request: &Request) -> Result<Reply<BodyStream>> {
        self.start(request, &mut self.retries(request)).await
    }

    /// The attempts that `request` is allowed, for a caller that reads a stream again itself.
    pub fn retries(&self, request: &Request) -> Retries {
        let allowed = if request.is_repeatable { self.options.retries } else { 0 };
        Retries { context: self.context.clone(), allowed, made: 0 }
    }

    /// Sends the request until a reply is a success, or `retries` are used up.
    pub async fn start(
        &self,
        request: &Request,
        retries: &mut Retries,
    ) -> Result<Reply<BodyStream>> {
        loop {
            let (error, asked_wait) = match self.attempt(request).await {
                Ok(reply) if (200..300).contains(&reply.status) => return Ok(reply),
                Ok(reply) => {
                    let wait = reply.header("retry-after").and_then(|text| self.retry_after(text));
                    (refusal(request, reply).await, wait)
                }
                Err(error) => (error, None),
            };
            retries.wait_after(error, asked_wait).await?;
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Reply<BodyStream>> {
        let (built, client, limit) = (request.build()?, self.client()?, self.options.timeout);
        tracing::debug!("{request}");
        let silent =
            move |request: &Request| err!(Transport, "{request}: nothing came for {limit:?}");
        let reply = tokio::time::timeout(limit, client.execute(built)).await;
        let reply = reply.map_err(|_| silent(request))?.map_err(|e| request.transport_error(&e))?;
        let (head, body) = reply.into_parts();
        let state = (body.bytes_stream(), request.clone());
        let body = futures::stream::try_unfold(state, move |(mut body, request)| async move {
            let part =
                tokio::time::timeout(limit, body.next()).await.map_err(|_| silent(&request))?;
            let part = part.transpose().map_err(|error| request.transport_error(&error))?;
            Ok(part.map(|part| (part, (body, request))))
        });
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.boxed() })
    }

    fn client(&self) -> Result<HttpClient> {
        let build = || {
            // A referer would hand a signed URL to the target of a redirect.
            let builder = reqwest::Client::builder().referer(false);
            let built = builder.user_agent(concat!("deltaic/", env!("CARGO_PKG_VERSION"))).build();
            built.map(HttpClient::new).map_err(|e| err!(Unsupported, "no HTTP client: {e:?}"))
        };
        self.options.client.clone().map_or_else(|| self.own_client.get_or_init(build).clone(), Ok)
    }

    /// Reads a number of seconds, or a date.
    fn retry_after(&self, text: &str) -> Option<Duration> {
        text.trim().parse().ok().map(Duration::from_secs).or_else(|| {
            let until = chrono::DateTime::parse_from_rfc2822(text).ok()?.timestamp_millis();
            Some(Duration::from_millis((until - self.context.now_ms()).max(0) as u64))
        })
    }
}

/// Counts and paces the repeats of one request.
pub struct Retries {
    context: Context,
    allowed: u32,
    made: u32,
}

impl Retries {
    /// Waits before the next attempt, or returns `error` if it is final.
    pub async fn wait_after(&mut self, error: Error, asked_wait: Option<Duration>) -> Result<()> {
        let may_pass = error.kind() == ErrorKind::Transport
            || matches!(error.status(), Some(408 | 429 | 500 | 502..=504));
        if !may_pass || self.made >= self.allowed || asked_wait > Some(MAX_RETRY_AFTER) {
            return Err(error);
        }
        let ceiling = (FIRST_BACKOFF * 2u32.pow(self.made.min(10))).min(MAX_BACKOFF);
        let jitter = 0.5 + (self.context.random_u64() % 512) as f64 / 1024.0;
        self.made += 1;
        self.context.sleep(asked_wait.unwrap_or(ceiling.mul_f64(jitter))).await;
        Ok(())
    }
}

/// The body up to just past `limit`, and the error that ended it.
async fn collect(mut body: BodyStream, limit: usize) -> (Bytes, Option<Error>) {
    let mut whole = Vec::new();
    while whole.len() <= limit {
        match body.next().await {
            Some(Ok(part)) => whole.extend_from_slice(&part),
            Some(Err(error)) => return (whole.into(), Some(error)),
            None => break,
        }
    }
    (whole.into(), None)
}

async fn refusal(request: &Request, reply: Reply<BodyStream>) -> Error {
    let (body, _) = collect(reply.body, MAX_REFUSAL_BYTES).await;
    let mut body = request.scrub(&String::from_utf8_lossy(&body));
    if request.is_signed {
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        body = code.map(|(code, _)| code.to_owned()).unwrap_or_default();
    }
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let quoted: String = body.trim().chars().take(QUOTED_CHARS).map(printable).collect();
    let separator = if quoted.is_empty() { "" } else { ": " };
    let status = reply.status;
    err!(Request, "{request}: refused with status {status}{separator}{quoted}")
        .with_reply(status, body)
}
