//! The pool of connections. It follows no redirect and repeats nothing.
//!
//! The system's TLS roots take tens of milliseconds to load, so that waits until they are needed.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use deltaic_protocol::{Error, Result, err};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy};

use crate::Context;
use crate::object_error::root_cause;
use crate::settings::Settings;

const USER_AGENT: &str = concat!("deltaic/", env!("CARGO_PKG_VERSION"));

pub(crate) struct Connections {
    settings: Settings,
    /// Whether proxies are passed by.
    is_direct: bool,
    context: Context,
    built: Mutex<Option<ProcessClient>>,
}

struct ProcessClient {
    client: HttpClient,
    process: u32,
    has_roots: bool,
}

impl Connections {
    /// Reports a bad setting now, and connects to nothing.
    pub fn open(settings: &Settings, context: &Context) -> Result<HttpClient> {
        let connections = Self::new(settings.clone(), context);
        connections.client(false)?;
        Ok(HttpClient::new(connections))
    }

    /// For a service of the machine itself, which is near or absent, and which no proxy can reach.
    #[cfg(feature = "cloud")]
    pub fn to_metadata(settings: &Settings, context: &Context) -> HttpClient {
        let mut settings = settings.clone();
        settings.set("connect_timeout", "1s");
        settings.set("read_timeout", "10s");
        HttpClient::new(Self { is_direct: true, ..Self::new(settings, context) })
    }

    pub(super) fn new(settings: Settings, context: &Context) -> Self {
        Self { settings, is_direct: false, context: context.clone(), built: Mutex::default() }
    }

    fn client(&self, needs_roots: bool) -> Result<HttpClient> {
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        match &*built {
            // A forked child must not use, or close, its parent's connections.
            Some(held) if held.process != process => std::mem::forget(built.take()),
            Some(held) if held.has_roots || !needs_roots => return Ok(held.client.clone()),
            _ => {}
        }
        let builder = ClientBuilder::new()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(self.settings.get("user_agent").unwrap_or(USER_AGENT))
            // A program may turn these on for all its clients, and they would hide a file's size.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate();
        let builder = self.with_tls(self.with_proxy(self.with_tuning(builder)?)?, needs_roots)?;
        let client = HttpClient::new(builder.build().map_err(unusable)?);
        *built = Some(ProcessClient { client: client.clone(), process, has_roots: needs_roots });
        Ok(client)
    }

    fn with_tls(&self, builder: ClientBuilder, needs_roots: bool) -> Result<ClientBuilder> {
        let settings = &self.settings;
        let mut roots = Vec::new();
        if let Some(bundle) = settings.file("ca_bundle")? {
            roots = Certificate::from_pem_bundle(&bundle).map_err(unusable)?;
            if roots.is_empty() {
                return Err(err!(InvalidInput, "the file in `ca_bundle` has no PEM certificate"));
            }
        }
        if let Some(pem) = settings.get("proxy_ca_certificate") {
            roots.push(Certificate::from_pem(pem.as_bytes()).map_err(unusable)?);
        }
        let builder = if needs_roots && !settings.is_on("disable_system_certificates")? {
            builder.tls_certs_merge(roots)
        } else {
            builder.tls_certs_only(roots)
        };
        Ok(builder.danger_accept_invalid_certs(settings.is_on("allow_invalid_certificates")?))
    }

    fn with_proxy(&self, builder: ClientBuilder) -> Result<ClientBuilder> {
        if self.is_direct {
            return Ok(builder.no_proxy());
        }
        let Some(url) = self.settings.get("proxy_url") else { return Ok(builder) };
        let excluded = self.settings.get("proxy_excludes").and_then(NoProxy::from_string);
        Ok(builder.proxy(Proxy::all(url).map_err(unusable)?.no_proxy(excluded)))
    }

    fn with_tuning(&self, mut builder: ClientBuilder) -> Result<ClientBuilder> {
        type SetTime = fn(ClientBuilder, std::time::Duration) -> ClientBuilder;
        let times: [(&str, SetTime); 6] = [
            ("timeout", ClientBuilder::timeout),
            ("connect_timeout", ClientBuilder::connect_timeout),
            ("read_timeout", ClientBuilder::read_timeout),
            ("pool_idle_timeout", ClientBuilder::pool_idle_timeout),
            ("http2_keep_alive_interval", ClientBuilder::http2_keep_alive_interval),
            ("http2_keep_alive_timeout", ClientBuilder::http2_keep_alive_timeout),
        ];
        let settings = &self.settings;
        for (name, set) in times {
            if let Some(time) = settings.duration(name)? {
                builder = set(builder, time);
            }
        }
        if let Some(count) = settings.number("pool_max_idle_per_host")? {
            builder = builder.pool_max_idle_per_host(count);
        }
        if settings.flag("randomize_addresses")? != Some(false) {
            builder = builder.dns_resolver(Arc::new(Shuffled(self.context.clone())));
        }
        // Many HTTP/1 connections move more bytes than one of HTTP/2.
        if settings.is_on("http2_only")? {
            builder = builder.http2_prior_knowledge();
        } else if settings.flag("http1_only")? != Some(false) {
            builder = builder.http1_only();
        }
        Ok(builder
            .http2_keep_alive_while_idle(settings.is_on("http2_keep_alive_while_idle")?)
            .http2_max_frame_size(settings.number::<u32>("http2_max_frame_size")?))
    }
}

fn unusable(error: reqwest::Error) -> Error {
    let cause = root_cause(&error.without_url());
    err!(InvalidInput, "the settings for connections are not usable: {cause}")
}

#[async_trait]
impl HttpService for Connections {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let needs_roots = request.uri().scheme_str() != Some("http")
            || self.settings.get("proxy_url").is_some_and(|url| url.starts_with("https"));
        let unusable = |error| HttpError::new(HttpErrorKind::Unknown, error);
        self.client(needs_roots).map_err(unusable)?.execute(request).await
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connections")
    }
}

/// Spreads connections over all the addresses of a host, as S3 advises.
struct Shuffled(Context);

impl Resolve for Shuffled {
    fn resolve(&self, name: Name) -> Resolving {
        let context = self.0.clone();
        Box::pin(async move {
            let mut addresses = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            addresses.sort_by_cached_key(|_| context.random_u64());
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
