//! Deletes blobs one by one.
//!
//! `object_store` deletes only through Blob Batch, which OneLake lacks, and which is a request to
//! the container: credentials for one folder, as catalogs vend them, do not reach that far.

use async_trait::async_trait;
use deltaic_protocol::{Result, err};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{HttpClient, HttpRequestBody};
use object_store::path::Path;
use url::Url;

use crate::object::DeleteOne;

pub(super) struct Deleter {
    pub container: Url,
    pub account: String,
    /// `None` if requests are not signed.
    pub credentials: Option<AzureCredentialProvider>,
    pub client: HttpClient,
}

#[async_trait]
impl DeleteOne for Deleter {
    async fn delete(&self, path: &Path) -> object_store::Result<()> {
        let mut request = self.request(path).map_err(generic)?;
        if let Some(credentials) = &self.credentials {
            let credential = credentials.get_credential().await?;
            AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        }
        let reply = self.client.execute(request).await.map_err(generic)?;
        let status = reply.status();
        if status.is_success() || status == http::StatusCode::NOT_FOUND {
            return Ok(());
        }
        let body = reply.into_body().bytes().await.unwrap_or_default();
        // In the words of `object_store`, from which the reporter reads a denial.
        let source = format!("status code: {status}: {}", String::from_utf8_lossy(&body)).into();
        Err(object_store::Error::Generic { store: "Azure", source })
    }
}

impl Deleter {
    fn request(&self, path: &Path) -> Result<http::Request<HttpRequestBody>> {
        let unusable = || err!(InvalidInput, "the name does not fit in a URL");
        let mut url = self.container.clone();
        url.path_segments_mut().map_err(|()| unusable())?.extend(path.parts());
        http::Request::delete(url.as_str()).body(HttpRequestBody::empty()).map_err(|_| unusable())
    }
}

fn generic(error: impl std::error::Error + Send + Sync + 'static) -> object_store::Error {
    object_store::Error::Generic { store: "Azure", source: Box::new(error) }
}
