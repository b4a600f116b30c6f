//! Signed calls to an AWS service other than S3.

use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use deltaic_protocol::{Error, Result, err};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest};

use crate::cloud::{self, LazyConnector};
use crate::object_error::summarize;
use crate::service::Service;
use crate::settings::{Settings, environment};
use crate::{Context, StorageOptions};

/// These calls stand before a user's first result, so they give up sooner than a store does.
const MAX_RETRIES: usize = 4;

/// A client of one AWS service, with the same credentials and region as S3 would use.
#[derive(Clone)]
pub struct AwsClient {
    service: &'static str,
    endpoint: String,
    region: String,
    /// `None` for the few calls that are not signed.
    signer: Option<AwsCredentialProvider>,
    http: HttpClient,
    retries: usize,
    context: Context,
}

impl AwsClient {
    /// Without an `endpoint`, uses `AWS_ENDPOINT_URL_<SERVICE>`, `aws_endpoint` or the region's.
    pub fn new(
        service: &'static str,
        endpoint: Option<&str>,
        options: &StorageOptions,
        context: &Context,
    ) -> Result<Self> {
        let mut settings = Settings::new(Service::S3, options, environment())?;
        let identity = super::complete(&mut settings)?;
        let variable = format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase());
        let name = format!("{service}_endpoint");
        if let Some(endpoint) = endpoint.or(settings.variable(&variable)).map(str::to_owned) {
            settings.set(&name, endpoint);
        }
        let endpoint = cloud::take_in_endpoint(&mut settings, &name)?;
        let endpoint = endpoint.as_deref().or(settings.get(super::ENDPOINT));
        let signer = identity.credentials(&settings, context)?;
        Self::from_parts(service, endpoint, Some(signer), &settings, context)
    }

    pub(super) fn from_parts(
        service: &'static str,
        endpoint: Option<&str>,
        signer: Option<AwsCredentialProvider>,
        settings: &Settings,
        context: &Context,
    ) -> Result<Self> {
        let region = settings.get(super::REGION).unwrap_or_default().to_owned();
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint =
            endpoint.map_or_else(|| format!("https://{service}.{region}.{domain}"), Into::into);
        let http = LazyConnector.connect(&cloud::client_options(settings)?).map_err(|error| {
            err!(InvalidInput, "the AWS settings are not usable: {}", summarize(&error.to_string()))
        })?;
        let retries = settings.retries()?.0.min(MAX_RETRIES);
        Ok(Self { service, endpoint, region, signer, http, retries, context: context.clone() })
    }

    /// Posts a call that is safe to repeat, and returns the status and text of the last reply.
    pub async fn post(&self, headers: &[(&str, &str)], body: Bytes) -> Result<(u16, String)> {
        let mut attempt = 0;
        loop {
            let reply = self.send(self.request(headers, body.clone()).await?).await;
            let passing = reply.as_ref().map_or(true, |(status, text)| {
                *status >= 500 || *status == 429 || (*status == 400 && text.contains("Throttling"))
            });
            if !passing || attempt == self.retries {
                return reply.map_err(|error| {
                    let cause = std::iter::successors(error.source(), |&e| e.source()).last();
                    let cause = summarize(&cause.unwrap_or(&error).to_string());
                    err!(Transport, "cannot reach {} at {}: {cause}", self.service, self.endpoint)
                });
            }
            let longest = 200 << attempt;
            self.context.sleep(Duration::from_millis(self.context.random_u64() % longest)).await;
            attempt += 1;
        }
    }

    async fn request(&self, headers: &[(&str, &str)], body: Bytes) -> Result<HttpRequest> {
        let invalid = |cause: &dyn std::fmt::Display| {
            err!(InvalidInput, "cannot make a request to {}: {cause}", self.endpoint)
        };
        let request = http::Request::post(format!("{}/", self.endpoint));
        let request = headers.iter().fold(request, |r, (name, value)| r.header(*name, *value));
        let mut request = request.body(body.into()).map_err(|cause| invalid(&cause))?;
        if let Some(signer) = &self.signer {
            let credential = signer.get_credential().await.map_err(|error| {
                let ours = error.source().and_then(|source| source.downcast_ref::<Error>());
                ours.cloned().unwrap_or_else(|| invalid(&summarize(&error.to_string())))
            })?;
            AwsAuthorizer::new(&credential, self.service, &self.region)
                .try_authorize(&mut request, None)
                .map_err(|cause| invalid(&cause))?;
        }
        Ok(request)
    }

    async fn send(&self, request: HttpRequest) -> Result<(u16, String), HttpError> {
        let (head, body) = self.http.execute(request).await?.into_parts();
        Ok((head.status.as_u16(), String::from_utf8_lossy(&body.bytes().await?).into_owned()))
    }
}
