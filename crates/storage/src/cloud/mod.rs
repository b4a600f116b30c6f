//! Builds the object stores of the three clouds from settings. This file has what they share.

#[cfg(feature = "aws")]
pub(crate) mod aws;
#[cfg(feature = "azure")]
pub(crate) mod azure;
mod connector;
#[cfg(feature = "gcp")]
pub(crate) mod gcp;
mod replies;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use deltaic_protocol::{Error, Result, bail, err};
use futures::future::BoxFuture;
use object_store::list::PaginatedListStore;
use object_store::{CredentialProvider, ObjectStore};
use url::Url;

use crate::credentials::{Provider, Secret};
use crate::object::ObjectBackend;
use crate::object_error::summarize;
use crate::renewing::Renewing;
use crate::settings::Settings;
use crate::{Context, location};

type StoreCredentials<T> = Arc<dyn CredentialProvider<Credential = T>>;

/// Checks the endpoint in the setting `name`, if any. One that says `http://` allows HTTP.
fn take_in_endpoint(settings: &mut Settings, name: &str) -> Result<Option<String>> {
    let Some(text) = settings.get(name) else { return Ok(None) };
    let url = Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.username().is_empty()
            && url.as_str().parse::<http::Uri>().is_ok()
    });
    let Some(url) = url else {
        bail!(
            InvalidInput,
            "`{name}` must be a URL like `https://host:port`, with no user or query"
        );
    };
    if url.scheme() == "http" {
        if settings.flag("allow_http")? == Some(false) {
            bail!(InvalidInput, "`{name}` is an `http://` URL, but `allow_http` is false");
        }
        settings.set("allow_http", "true");
    }
    let endpoint = url.as_str().trim_end_matches('/').to_owned();
    settings.set(name, endpoint.clone());
    Ok(Some(endpoint))
}

/// Checks a name that becomes part of a request's URL.
fn plain_name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c)) {
        bail!(InvalidInput, "`{name}` is not a valid {what}");
    }
    Ok(name)
}

fn misconfigured(url: &Url, error: &object_store::Error) -> Error {
    let cause = summarize(&error.to_string());
    err!(InvalidInput, "the settings for {} are not usable: {cause}", location::bucket(url))
}

/// The clouds themselves honour conditional puts; whatever stands at another endpoint must prove it.
fn backend(
    store: impl ObjectStore + PaginatedListStore,
    url: &Url,
    own_endpoint: bool,
    settings: &Settings,
    context: &Context,
) -> ObjectBackend {
    let store = Arc::new(store);
    let mut backend = ObjectBackend::new(store.clone(), url);
    backend.pages = Some(store);
    backend.reporter.write_refusal = settings.write_refusal.clone();
    if own_endpoint { backend.distrusted(context) } else { backend }
}

/// Gives a store credentials from a function, whose errors come out of the store as they went in.
struct Adapter<T>(Box<dyn Fn() -> BoxFuture<'static, Result<Arc<T>>> + Send + Sync>);

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Adapter<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let generic = |e| object_store::Error::Generic { store: "deltaic", source: Box::new(e) };
        (self.0)().await.map_err(generic)
    }
}

impl<T> fmt::Debug for Adapter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}

/// A provider's credentials, renewed in time and in the form that one store takes.
fn renewing<T: Send + Sync + 'static>(
    provider: Provider,
    context: &Context,
    convert: fn(Secret) -> Result<T>,
) -> StoreCredentials<T> {
    let renewing = Renewing::new(provider, context);
    Arc::new(Adapter(Box::new(move || {
        let renewing = renewing.clone();
        Box::pin(async move { convert(renewing.secret().await?).map(Arc::new) })
    })))
}

/// The machine's own identity, whose absence is reported with the `advice`.
#[cfg(any(feature = "azure", feature = "gcp"))]
fn last_resort<T: Send + Sync + 'static>(
    machine: StoreCredentials<T>,
    advice: &'static str,
) -> StoreCredentials<T> {
    Arc::new(Adapter(Box::new(move || {
        let machine = machine.clone();
        Box::pin(async move {
            machine.get_credential().await.map_err(|error| {
                let cause = summarize(&crate::object_error::root_cause(&error));
                err!(
                    PermissionDenied,
                    "{advice}. The machine's metadata service gave none: {cause}"
                )
            })
        })
    })))
}
