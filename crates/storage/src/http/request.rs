//! A request that can be sent any number of times, and its reply.

use std::fmt;

use bytes::Bytes;
use deltaic_protocol::{Result, bail, err};
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use object_store::client::HttpRequest;
use serde::Serialize;
use url::Url;

use super::secrets::{Secrets, public_url};

/// The largest reply that is held whole, unless the request allows more.
pub const MAX_REPLY_BYTES: usize = 256 << 20;

/// A request that can be sent any number of times.
#[derive(Clone)]
pub struct Request {
    method: Method,
    url: String,
    headers: Vec<(String, String)>,
    body: Bytes,
    /// Secrets that stand in the request only in another form.
    encoded_secrets: Vec<String>,
    pub(super) is_signed: bool,
    pub(super) expects_redirect: bool,
    pub(super) max_reply_bytes: usize,
}

impl Request {
    /// A request without a body. The URL is sent as it stands.
    pub fn new(method: Method, url: impl Into<String>) -> Self {
        Self {
            method,
            url: url.into(),
            headers: Vec::new(),
            body: Bytes::new(),
            encoded_secrets: Vec::new(),
            is_signed: false,
            expects_redirect: false,
            max_reply_bytes: MAX_REPLY_BYTES,
        }
    }

    /// A GET.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new(Method::GET, url)
    }

    /// A POST.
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
        self.encoded_secrets.push(text.to_owned());
        self
    }

    /// Marks the URL as signed. A refusal's body is dropped, since stores quote the signature.
    pub fn signed(self) -> Self {
        Self { is_signed: true, ..self }
    }

    /// Makes the status 307 a success, for a caller that goes on from there itself.
    pub fn expecting_redirect(self) -> Self {
        Self { expects_redirect: true, ..self }
    }

    /// Sets the body and its type.
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        self.header("content-type", content_type).bytes(body)
    }

    /// Sets the body alone.
    pub fn bytes(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(|cause| err!(Internal, "{self}: {cause}"))?;
        Ok(self.body("application/json; charset=utf-8", body))
    }

    /// Sets a form as the body.
    pub fn form<'a>(self, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.body("application/x-www-form-urlencoded", form)
    }

    /// Sets the largest body that is held whole.
    pub fn max_reply_bytes(self, max_reply_bytes: usize) -> Self {
        Self { max_reply_bytes, ..self }
    }

    /// `text`, from a server or a client, without this request's secrets.
    pub fn scrub(&self, text: &str) -> String {
        let mut secrets = self.build().map(|built| Secrets::of(&built)).unwrap_or_default();
        self.encoded_secrets.iter().for_each(|secret| secrets.add(secret));
        if self.is_signed {
            secrets.add(self.url.split_once('?').map_or("", |(_, query)| query));
        }
        secrets.scrub(text)
    }

    pub(super) fn build(&self) -> Result<HttpRequest> {
        let is_http =
            Url::parse(&self.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let (true, Ok(uri)) = (is_http, self.url.parse()) else {
            bail!(InvalidInput, "{self}: this is not an http or https URL");
        };
        let mut request = HttpRequest::new(self.body.clone().into());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = uri;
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
}

/// The method, and the URL without its user and query.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, public_url(&self.url))
    }
}

/// A successful reply, with its body whole or as a stream.
pub struct Reply<B = Bytes> {
    /// A status from 200 to 299, or an expected 307.
    pub status: u16,
    pub(super) headers: HeaderMap,
    /// The body.
    pub body: B,
}

/// A body that is still arriving.
pub type BodyStream = BoxStream<'static, Result<Bytes>>;

impl<B> Reply<B> {
    /// The first header of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }
}
