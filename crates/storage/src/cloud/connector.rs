//! Puts `object_store`'s requests through our HTTP layer, so that its retries and redirects apply.

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{Error, ErrorKind, Result, bail, err};
use http::{Method, StatusCode};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions, RetryConfig};

use super::replies;
use crate::Context;
use crate::http::{
    ConditionalWrite, Connections, Failure, Http, MAX_REPLY_BYTES, Retry, RetryPolicy, Secrets,
    collect,
};
use crate::object_error::{root_cause, summarize};
use crate::settings::Settings;

/// The headers that make a put conditional, on S3 and Azure and on GCS.
const CONDITIONS: [&str; 2] = ["if-none-match", "x-goog-if-generation-match"];

#[derive(Clone, Debug)]
pub(super) struct Connector {
    http: Http,
    policy: RetryPolicy,
    allows_http: bool,
}

impl Connector {
    pub fn new(client: HttpClient, settings: &Settings, context: &Context) -> Result<Self> {
        Self::with_policy(client, RetryPolicy::of(settings)?, settings, context)
    }

    /// Off a cloud machine there is no metadata service, and the user should hear so at once.
    #[cfg(any(feature = "azure", feature = "gcp"))]
    pub fn to_metadata(settings: &Settings, context: &Context) -> Result<Self> {
        let policy = RetryPolicy { brief_retries: 1, ..RetryPolicy::of(settings)? };
        Self::with_policy(Connections::to_metadata(settings, context), policy, settings, context)
    }

    fn with_policy(
        client: HttpClient,
        policy: RetryPolicy,
        settings: &Settings,
        context: &Context,
    ) -> Result<Self> {
        Ok(Self {
            http: Http::for_store(client, policy, context),
            policy,
            allows_http: settings.is_on("allow_http")?,
        })
    }

    pub fn retry_config(&self) -> RetryConfig {
        self.policy.for_downloads()
    }

    /// A reply that `object_store` would retry comes back as an error, which it does not retry.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        if request.uri().scheme_str() == Some("http") && !self.allows_http {
            bail!(InvalidInput, "the address is not HTTPS, and `allow_http` is not set");
        }
        let is_conditional = request.method() == Method::PUT
            && CONDITIONS.iter().any(|name| request.headers().contains_key(*name));
        let reply = if is_conditional {
            self.send_conditional(&request).await
        } else {
            self.http.retry(|| self.attempt(&request)).await
        };
        reply.map_err(|error| match error.kind() {
            ErrorKind::Transport | ErrorKind::Request => error.with_kind(ErrorKind::Storage),
            _ => error,
        })
    }

    async fn send_conditional(&self, request: &HttpRequest) -> Result<HttpResponse> {
        let write = ConditionalWrite::default();
        let attempt = || async { self.attempt(request).await.map_err(|it| write.judge(it)) };
        let reply = self.http.retry(attempt).await.map_err(|error| write.conclude(error))?;
        let status = reply.status();
        let is_taken = matches!(status, StatusCode::CONFLICT | StatusCode::PRECONDITION_FAILED);
        if write.may_have_landed() && !status.is_success() && !is_taken {
            return Err(refusal(status, ""));
        }
        Ok(reply)
    }

    async fn attempt(&self, request: &HttpRequest) -> Result<HttpResponse, Failure> {
        let reply = self.http.call(request.clone()).await?;
        let method = request.method();
        let status = reply.status();
        let is_listing = request.uri().query().is_some_and(is_listing);
        if status.is_success() && !is_listing && method != Method::POST {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = collect(body.bytes_stream(), &head.headers, MAX_REPLY_BYTES).await;
        let body = body.map_err(|error| {
            let error = err!(Storage, "the reply is cut short: {}", root_cause(&error));
            Failure::new(error, Retry::Patiently)
        })?;
        let text = String::from_utf8_lossy(&body);
        let mended = if !status.is_success() {
            let text = Secrets::of(request).scrub(&text);
            let failure =
                self.http.refused(refusal(status, &text), status.as_u16(), &head.headers, &text);
            if failure.retry != Retry::Never || status.is_server_error() {
                return Err(failure);
            }
            Some(text)
        } else if is_listing {
            if !replies::is_whole_listing(&text) {
                let error = err!(Storage, "the reply is not a whole listing");
                return Err(Failure::new(error, Retry::Briefly));
            }
            replies::without_unusable_names(&text)
        } else if replies::reports_passing_fault(&text) {
            return Err(Failure::new(refusal(status, &text), Retry::Patiently));
        } else {
            replies::with_fault_words_escaped(&text)
        };
        let body = mended.map_or_else(|| body.clone(), Bytes::from);
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

fn is_listing(query: &str) -> bool {
    query.split('&').any(|pair| matches!(pair, "list-type=2" | "comp=list"))
}

fn refusal(status: StatusCode, body: &str) -> Error {
    let gist = summarize(body);
    let separator = if gist.is_empty() { "" } else { ": " };
    err!(Storage, "the store answers {status}{separator}{gist}").with_reply(status.as_u16(), gist)
}

impl HttpConnector for Connector {
    /// Of `options`, only one is `object_store`'s own: it allows HTTP for emulators and metadata.
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let allowed = options.get_config_value(&ClientConfigKey::AllowHttp);
        let allows_http = self.allows_http || allowed.as_deref() == Some("true");
        Ok(HttpClient::new(Self { allows_http, ..self.clone() }))
    }
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.send(request).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}
