//! Finds a bucket's region from S3's answer to a request that was meant for another.
//!
//! A store is built for one region. From then on, each of its requests is readdressed and signed again.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use crate::http::collect;
use crate::xml::element;

const MAX_REFUSAL_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct RegionFinder {
    client: HttpClient,
    credentials: AwsCredentialProvider,
    configured: String,
    current: Mutex<String>,
}

impl RegionFinder {
    pub fn around(
        client: HttpClient,
        region: &str,
        credentials: AwsCredentialProvider,
    ) -> HttpClient {
        let current = Mutex::new(region.to_owned());
        HttpClient::new(Self { client, credentials, configured: region.to_owned(), current })
    }

    async fn send(
        &self,
        mut request: HttpRequest,
        region: &str,
    ) -> Result<HttpResponse, HttpError> {
        if region != self.configured {
            self.readdress(&mut request, region);
            let signed = self.sign_again(&mut request, region).await;
            signed.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        self.client.execute(request).await
    }

    /// Only among Amazon's own hosts: the reply chooses a region, and never a host.
    fn readdress(&self, request: &mut HttpRequest, region: &str) {
        let ending = |region: &str| format!(".{region}.{}", super::domain(&self.configured));
        let host = request.uri().host().unwrap_or_default();
        let Some(service) = host.strip_suffix(&ending(&self.configured)) else { return };
        let new_host = format!("{service}{}", ending(region));
        if let Ok(uri) = request.uri().to_string().replacen(host, &new_host, 1).parse() {
            *request.uri_mut() = uri;
        }
    }

    async fn sign_again(
        &self,
        request: &mut HttpRequest,
        region: &str,
    ) -> object_store::Result<()> {
        // What came unsigned, as after a redirect to another server, stays so.
        if request.headers_mut().remove(AUTHORIZATION).is_none() {
            return Ok(());
        }
        request.headers_mut().remove("x-amz-security-token");
        let digest =
            request.headers().get("x-amz-content-sha256").and_then(|it| from_hex(it.as_bytes()));
        let credential = self.credentials.get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", region)
            .with_sign_payload(digest.is_some())
            .try_authorize(request, digest.as_deref())
    }
}

#[async_trait]
impl HttpService for RegionFinder {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let tried = self.current.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let reply = self.send(request.clone(), &tried).await?;
        if !matches!(reply.status().as_u16(), 301 | 307 | 400) {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = collect(body.bytes_stream(), &head.headers, MAX_REFUSAL_BYTES).await?;
        let in_header = head.headers.get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
        let named = in_header.or_else(|| element(std::str::from_utf8(&body).ok()?, "Region"));
        let Some(region) = named.filter(|name| *name != tried && is_region(name)) else {
            return Ok(HttpResponse::from_parts(head, body.into()));
        };
        let reply = self.send(request, region).await?;
        if !matches!(reply.status().as_u16(), 301 | 400) {
            tracing::debug!("the bucket is in {region}, not in {tried}");
            region.clone_into(&mut self.current.lock().unwrap_or_else(PoisonError::into_inner));
        }
        Ok(reply)
    }
}

/// Such as `eu-west-1`.
fn is_region(name: &str) -> bool {
    name.contains('-') && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    text.chunks(2)
        .map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok())
        .collect()
}
