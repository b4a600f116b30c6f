//! Requests to a name node or to HttpFS: who we are, the step to a data node, and errors.

use std::sync::Arc;

use bytes::Bytes;
use deltaic_protocol::{Error, ErrorKind, Result, bail, err, remedy};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::credentials::Secret;
use crate::http::{Connections, Failure, Http, Method, Reply, Request, Retry, RetryPolicy};
use crate::object_error::summarize;
use crate::renewing::Renewing;
use crate::settings::Settings;
use crate::{Context, FileMeta, location};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

const ANOTHER_USER: &str = concat!(
    ". For a user with this access, set ",
    remedy!(option("webhdfs_user", ..)),
    " or ",
    remedy!(option("webhdfs_delegation_token", ..))
);

const NOT_TRUSTED: &str = concat!(
    ". A log or a catalog named this host, so it gets a delegation token only if it is in ",
    remedy!(option("trusted_hosts", ..))
);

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileStatus {
    pub path_suffix: String,
    #[serde(rename = "type")]
    pub kind: String,
    length: u64,
    modification_time: i64,
    file_id: Option<u64>,
    /// Whether it is erasure-coded.
    #[serde(default)]
    pub ec_bit: bool,
}

impl FileStatus {
    pub fn file(self, key: String) -> Option<FileMeta> {
        let tag = self.file_id.filter(|id| *id != 0).map(|id| id.to_string());
        let meta = FileMeta { key, size: self.length, modified_ms: self.modification_time, tag };
        (self.kind == "FILE").then_some(meta)
    }
}

#[derive(Deserialize)]
pub(super) struct InStatus<T> {
    #[serde(rename = "FileStatus")]
    pub inner: T,
}

pub(super) struct Client {
    /// `http://host:port/webhdfs/v1`.
    base: String,
    name: String,
    user: Option<String>,
    token: Option<String>,
    renewing: Option<Arc<Renewing>>,
    is_token_withheld: bool,
    http: Http,
}

impl Client {
    pub fn new(url: &Url, settings: &Settings, context: &Context) -> Result<Self> {
        let in_url = percent_decode_str(url.username()).decode_utf8_lossy();
        let user = Some(&*in_url).filter(|user| !user.is_empty()).or(settings.get("webhdfs_user"));
        let connections = Connections::open(settings, context)?;
        Ok(Self {
            base: format!("{}/webhdfs/v1", location::webhdfs_server(url)),
            name: location::bucket(url),
            user: user.or(settings.variable("HADOOP_USER_NAME")).map(str::to_owned),
            token: settings.get("webhdfs_delegation_token").map(str::to_owned),
            renewing: settings.provider.clone().map(|provider| Renewing::new(provider, context)),
            is_token_withheld: settings.is_withheld,
            http: Http::for_store(connections, RetryPolicy::of(settings)?, context),
        })
    }

    /// A name beside `path` that listings leave out and no other writer takes.
    pub fn temporary_name(&self, path: &str) -> String {
        format!("{path}#{}", self.http.context().random_u64())
    }

    /// The URL of `path`, for messages.
    pub fn name(&self, path: &str) -> String {
        format!("{}/{path}", self.name)
    }

    /// The body of the reply. A missing path is `NotFound`.
    pub async fn call(&self, call: Call<'_>) -> Result<Bytes> {
        let attempt = || async {
            let url = self.url(&call).await?;
            let attempted = match (call.op, &call.body) {
                ("OPEN", _) | (_, Some(_)) => self.transfer(&call, url).await,
                _ => self.send(&call, request(&call, url)).await,
            };
            Ok(attempted?.body)
        };
        self.http.retry(attempt).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => error,
            _ => error.context(format_args!("{} of {} failed", call.op, self.name(call.path))),
        })
    }

    pub async fn json<T: serde::de::DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        let op = call.op;
        serde_json::from_slice(&self.call(call).await?).map_err(|cause| {
            err!(Storage, "the reply of {} to {op} is not that of WebHDFS: {cause}", self.name)
        })
    }

    pub async fn status(&self, path: &str) -> Result<FileStatus> {
        let call = Call::new(Method::GET, "GETFILESTATUS", path, &[]);
        Ok(self.json::<InStatus<FileStatus>>(call).await?.inner)
    }

    /// Not recursive, so a directory that holds anything stays.
    pub async fn remove(&self, path: &str) -> Result<()> {
        let call = Call::new(Method::DELETE, "DELETE", path, &[("recursive", "false")]);
        if_present(self.call(call).await).map(drop)
    }

    pub async fn head(&self, path: &str) -> Result<Option<FileMeta>> {
        Ok(if_present(self.status(path).await)?.and_then(|status| status.file(path.to_owned())))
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

    /// Moves a file's bytes. The name node hands that to a data node, at an address into which it
    /// puts the token itself: we use the address as it stands, and add nothing.
    async fn transfer(&self, call: &Call<'_>, url: Url) -> Result<Reply, Failure> {
        let reply = self.send(call, request(call, url.clone()).expecting_redirect()).await?;
        if reply.status != 307 {
            // HttpFS sends a file itself. A page is a gateway's, such as its form to sign in.
            let is_page = reply.header("content-type").is_some_and(|it| it.contains("html"));
            if call.body.is_some() || is_page {
                return Err(err!(Storage, "no redirect to a data node").into());
            }
            return Ok(reply);
        }
        let node = reply.header("location").and_then(|location| url.join(location).ok());
        let Some(node) = node.filter(|it| it.scheme() == "https" || it.scheme() == url.scheme())
        else {
            let error = err!(Storage, "the redirect has no address, or leads from HTTPS to HTTP");
            return Err(error.into());
        };
        let second = match &call.body {
            None => request(call, node),
            Some(body) => Request::new(call.method.clone(), node)
                .header("content-length", body.len().to_string())
                .body("application/octet-stream", body.clone()),
        };
        // An append that reaches the data node twice doubles its bytes.
        let sent = self.send(call, second).await;
        if call.op == "APPEND" { sent.map_err(Failure::at_most_once) } else { sent }
    }

    async fn send(&self, call: &Call<'_>, request: Request) -> Result<Reply, Failure> {
        let failure = match self.http.try_fetch(&request).await {
            Ok(reply) => return Ok(reply),
            Err(failure) => failure,
        };
        let failure = match failure.error.status() {
            Some(status @ 400..) => self.refusal(call, status, failure),
            _ => Failure { error: failure.error.with_kind(ErrorKind::Storage), ..failure },
        };
        Err(if call.op == "CONCAT" { failure.at_most_once() } else { failure })
    }

    /// The exception decides, since HttpFS sends most of them with the status 500.
    fn refusal(&self, call: &Call<'_>, status: u16, failure: Failure) -> Failure {
        let body = failure.error.body().unwrap_or_default();
        let reply: Value = serde_json::from_str(body).unwrap_or_default();
        let field = |name: &str| reply["RemoteException"][name].as_str().unwrap_or_default();
        let (exception, message) = (field("exception"), field("message"));
        let cause =
            summarize(&format!("{status} {exception} {}", message.lines().next().unwrap_or("")));
        let is_about_token = exception.contains("InvalidToken")
            || (matches!(exception, "SecurityException" | "AuthenticationException")
                && message.to_ascii_lowercase().contains("token"));
        let advice = if self.is_token_withheld { NOT_TRUSTED } else { ANOTHER_USER };
        let fatal = |error: Error| Failure::new(error, Retry::Never);
        match (exception, status) {
            ("FileNotFoundException", _) => {
                fatal(err!(NotFound, "the file {} does not exist", self.name(call.path)))
            }
            // The message holds the secret's identifier, so it is left out.
            _ if is_about_token => {
                fatal(err!(PermissionDenied, "{exception}: the delegation token is not accepted"))
            }
            ("AccessControlException" | "SecurityException", _) | (_, 401) | ("", 403) => {
                fatal(err!(PermissionDenied, "{cause}{advice}"))
            }
            ("StandbyException", _) => fatal(err!(Storage, "{cause}. Use the active name node")),
            ("RetriableException" | "SafeModeException", _) => {
                Failure::turned_away(err!(Storage, "{cause}"))
            }
            (_, 400) => fatal(err!(InvalidInput, "{cause}")),
            ("EOFException", _) => fatal(err!(Storage, "{cause}")),
            // A named exception is seldom a passing one.
            (_, 500) if !exception.is_empty() => {
                Failure::new(err!(Storage, "{cause}"), Retry::Briefly)
            }
            _ => Failure { error: err!(Storage, "{cause}"), ..failure },
        }
    }
}

/// A request without a body.
fn request(call: &Call<'_>, url: Url) -> Request {
    Request::new(call.method.clone(), url).header("content-length", "0").max_reply_bytes(usize::MAX)
}

pub(super) fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
