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
        let client =
            self.build(needs_roots).map_err(|e| HttpError::new(HttpErrorKind::Unknown, e))?;
        let is_repeatable = request.uri().query().is_some_and(is_repeatable_post);
        client.execute(request).await.map_err(|error| match error.kind() {
            HttpErrorKind::Interrupted | HttpErrorKind::Timeout if is_repeatable => {
                HttpError::new(HttpErrorKind::Request, error)
            }
            _ => error,
        })
    }
}

/// Bulk deletes and the start of an upload. object_store does not repeat a POST whose connection
/// was reset, and MinIO resets the connection that carried a refused put.
fn is_repeatable_post(query: &str) -> bool {
    query
        .split('&')
        .any(|pair| matches!(pair.trim_end_matches('='), "delete" | "uploads" | "comp=batch"))
}
