//! Requests to a name node: authentication, the redirect to a data node, retries and errors.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use deltaic_protocol::{Error, ErrorKind, Result, bail, err};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{Method, Response, StatusCode, header};
use serde_json::Value;
use url::Url;

use crate::credentials::{Renewing, Secret};
use crate::object_error::summarize;
use crate::settings::{DEFAULT_READ_TIMEOUT, DEFAULT_TIMEOUT, Settings};
use crate::{Context, location};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF_MS: u64 = 5_000;

/// One operation on one path.
pub(super) struct Call<'a> {
    pub method: Method,
    pub op: &'static str,
    pub path: &'a str,
    pub parameters: &'a [(&'a str, &'a str)],
    /// Sent only to where the name node redirects.
    pub body: Option<Bytes>,
}

impl<'a> Call<'a> {
    pub fn new(
        method: Method,
        op: &'static str,
        path: &'a str,
        parameters: &'a [(&'a str, &'a str)],
    ) -> Self {
        Self { method, op, path, parameters, body: None }
    }
}

struct Failure {
    error: Error,
    retry: bool,
}

pub(super) struct Client {
    /// `http://host:port/webhdfs/v1`.
    base: String,
    name: String,
    user: Option<String>,
    token: Option<String>,
    renewing: Option<Arc<Renewing>>,
    timeouts: [Duration; 3],
    retries: (usize, Duration),
    /// Built on first use, and again in a forked child.
    http: Mutex<Option<(u32, reqwest::Client)>>,
    pub context: Context,
}

impl Client {
    pub fn new(url: &Url, settings: &Settings, context: &Context) -> Result<Self> {
        let (scheme, port) =
            if url.scheme() == "swebhdfs" { ("https", 9871) } else { ("http", 9870) };
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(port));
        let in_url = percent_decode_str(url.username()).decode_utf8_lossy();
        let user = Some(&*in_url).filter(|user| !user.is_empty()).or(settings.get("webhdfs_user"));
        Ok(Self {
            base: format!("{scheme}://{host}:{port}/webhdfs/v1"),
            name: location::bucket(url),
            user: user.or(settings.variable("HADOOP_USER_NAME")).map(str::to_owned),
            token: settings.get("webhdfs_delegation_token").map(str::to_owned),
            renewing: settings.provider.clone().map(|provider| Renewing::new(provider, context)),
            timeouts: [
                settings.duration("connect_timeout")?.unwrap_or(CONNECT_TIMEOUT),
                settings.duration("read_timeout")?.unwrap_or(DEFAULT_READ_TIMEOUT),
                settings.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            ],
            retries: settings.retries()?,
            http: Mutex::new(None),
            context: context.clone(),
        })
    }

    /// The URL of `path`, for messages.
    pub fn name(&self, path: &str) -> String {
        format!("{}/{path}", self.name)
    }

    /// The body of the reply. A missing path is `NotFound`.
    pub async fn call(&self, call: Call<'_>) -> Result<Bytes> {
        let (max_retries, patience) = self.retries;
        let started = tokio::time::Instant::now();
        let mut retries = 0;
        loop {
            let url = self.url(&call).await?;
            let failure = match self.attempt(&call, url, self.http()?).await {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            if !failure.retry || retries == max_retries || started.elapsed() > patience {
                return Err(failure.error);
            }
            let longest = LONGEST_BACKOFF_MS.min(100 << retries.min(10));
            self.context.sleep(Duration::from_millis(self.context.random_u64() % longest)).await;
            retries += 1;
        }
    }

    pub async fn json<T: serde::de::DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        let op = call.op;
        serde_json::from_slice(&self.call(call).await?).map_err(|cause| {
            err!(Storage, "the reply of {} to {op} is not that of WebHDFS: {cause}", self.name)
        })
    }

    async fn url(&self, call: &Call<'_>) -> Result<Url> {
        let token = match &self.renewing {
            None => self.token.clone(),
            Some(renewing) => match renewing.secret().await? {
                Secret::Token(token) => Some(token),
                _ => {
                    bail!(InvalidInput, "WebHDFS takes `Credentials::token`, and got another kind")
                }
            },
        };
        let path = utf8_percent_encode(call.path.trim_end_matches('/'), ESCAPED);
        let mut url = format!("{}/{path}?op={}", self.base, call.op);
        let identity = match &token {
            Some(token) => Some(("delegation", token.as_str())),
            None => self.user.as_deref().map(|user| ("user.name", user)),
        };
        for (name, value) in call.parameters.iter().copied().chain(identity) {
            url += &format!("&{name}={}", utf8_percent_encode(value, ESCAPED));
        }
        Url::parse(&url).map_err(|cause| err!(InvalidInput, "{} is not usable: {cause}", self.name))
    }

    async fn attempt(
        &self,
        call: &Call<'_>,
        url: Url,
        http: reqwest::Client,
    ) -> Result<Bytes, Failure> {
        let lost = |error| self.lost(call, error);
        let first =
            http.request(call.method.clone(), url.clone()).header(header::CONTENT_LENGTH, 0);
        let reply = first.send().await.map_err(lost)?;
        if reply.status() != StatusCode::TEMPORARY_REDIRECT {
            if reply.status().is_success() && (call.body.is_some() || call.op == "OPEN") {
                // Whatever answered has not seen the data, or is not sending it.
                return Err(self.failure(
                    call,
                    ErrorKind::Storage,
                    "no redirect to a data node",
                    false,
                ));
            }
            return self.body(call, reply).await;
        }
        let mut second = http.request(call.method.clone(), self.redirect(call, &url, &reply)?);
        if let Some(body) = &call.body {
            second = second
                .header(header::CONTENT_TYPE, "application/octet-stream")
                .header(header::CONTENT_LENGTH, body.len())
                .body(body.clone());
        }
        let result = async { self.body(call, second.send().await.map_err(lost)?).await }.await;
        // An append that reaches the data node twice doubles its bytes.
        result.map_err(|failure| Failure { retry: failure.retry && call.op != "APPEND", ..failure })
    }

    async fn body(&self, call: &Call<'_>, reply: Response) -> Result<Bytes, Failure> {
        let status = reply.status();
        let body = reply.bytes().await.map_err(|error| self.lost(call, error))?;
        if status.is_success() { Ok(body) } else { Err(self.refusal(call, status, &body)) }
    }

    fn redirect(&self, call: &Call<'_>, from: &Url, reply: &Response) -> Result<Url, Failure> {
        let location = reply.headers().get(header::LOCATION).map(|value| value.as_bytes());
        let to = location.and_then(|bytes| from.join(std::str::from_utf8(bytes).ok()?).ok());
        to.filter(|to| to.scheme() == "https" || to.scheme() == from.scheme()).ok_or_else(|| {
            let cause = "the redirect has no address, or leads from HTTPS to HTTP";
            self.failure(call, ErrorKind::Storage, cause, false)
        })
    }

    fn lost(&self, call: &Call<'_>, error: reqwest::Error) -> Failure {
        // The host tells a name node from a data node. The rest of the URL holds the token.
        let host = error.url().map(|url| url.authority().to_owned()).unwrap_or_default();
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&e| e.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let retry = !cause.contains("certificate");
        self.failure(call, ErrorKind::Storage, &format!("no reply from {host}: {cause}"), retry)
    }

    fn refusal(&self, call: &Call<'_>, status: StatusCode, body: &[u8]) -> Failure {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let field = |name: &str| reply["RemoteException"][name].as_str().unwrap_or_default();
        let (exception, message) = (field("exception"), field("message").lines().next());
        let cause = format!("{status} {exception} {}", message.unwrap_or_default());
        let (kind, advice, retry) = match (exception, status.as_u16()) {
            ("FileNotFoundException", _) => {
                let error = err!(NotFound, "the file {} does not exist", self.name(call.path));
                return Failure { error, retry: false };
            }
            ("StandbyException", _) => (ErrorKind::Storage, ". Use the active name node", false),
            ("RetriableException" | "SafeModeException", _) => (ErrorKind::Storage, "", true),
            ("AccessControlException" | "SecurityException" | "InvalidToken", _)
            | (_, 401)
            | ("", 403) => (
                ErrorKind::PermissionDenied,
                ". Set `webhdfs_user` or `webhdfs_delegation_token` for a user with this access",
                false,
            ),
            (_, 400) => (ErrorKind::InvalidInput, "", false),
            (_, code) => (ErrorKind::Storage, "", code >= 500 || code == 429 || code == 408),
        };
        // The text of a rejected token is the secret's identifier, so it is left out.
        let cause = if cause.to_ascii_lowercase().contains("token") {
            format!("{status} {exception}: the delegation token is not accepted")
        } else {
            summarize(&cause)
        };
        self.failure(call, kind, &format!("{cause}{advice}"), retry)
    }

    fn failure(&self, call: &Call<'_>, kind: ErrorKind, cause: &str, retry: bool) -> Failure {
        let message = format!("{} of {} failed: {cause}", call.op, self.name(call.path));
        Failure { error: Error::new(kind, message), retry }
    }

    fn http(&self) -> Result<reqwest::Client> {
        let mut slot = self.http.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        if let Some((_, client)) = slot.as_ref().filter(|(owner, _)| *owner == process) {
            return Ok(client.clone());
        }
        std::mem::forget(slot.take());
        let [connect, read, whole] = self.timeouts;
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(connect)
            .read_timeout(read)
            .timeout(whole);
        if self.base.starts_with("http:") {
            builder = builder.tls_certs_only([]);
        }
        let client =
            builder.build().map_err(|e| err!(Storage, "cannot make an HTTP client: {e}"))?;
        Ok(slot.insert((process, client)).1.clone())
    }
}
