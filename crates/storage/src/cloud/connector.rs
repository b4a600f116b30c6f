//! HTTP clients that load the system's TLS roots only when they first need them.
//!
//! Loading takes tens of milliseconds, and a store's builder asks for several clients.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, Result};

#[derive(Debug)]
pub(super) struct LazyConnector;

impl HttpConnector for LazyConnector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let client = LazyClient { options: options.clone(), built: Mutex::default() };
        // Cheap, and it reports a bad option now.
        client.build(false)?;
        Ok(HttpClient::new(client))
    }
}

#[derive(Debug)]
struct LazyClient {
    options: ClientOptions,
    /// The client, the process that built it, and whether it has the roots.
    built: Mutex<Option<(HttpClient, u32, bool)>>,
}

impl LazyClient {
    fn build(&self, with_roots: bool) -> Result<HttpClient> {
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        match &*built {
            // A forked child must not use, or close, its parent's connections.
            Some((_, owner, _)) if *owner != process => std::mem::forget(built.take()),
            Some((client, _, has_roots)) if *has_roots || !with_roots => return Ok(client.clone()),
            _ => {}
        }
        let mut options = self.options.clone();
        if !with_roots {
            options = options.with_no_system_certificates(true);
        }
        let client = ReqwestConnector::default().connect(&options)?;
        Ok(built.insert((client, process, with_roots)).0.clone())
    }
}

#[async_trait]
impl HttpService for LazyClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let needs_roots = request.uri().scheme_str() != Some("http")
            || self.options.get_config_value(&ClientConfigKey::ProxyUrl).is_some();
        let client = self.build(needs_roots);
        client
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?
            .execute(request)
            .await
    }
}
