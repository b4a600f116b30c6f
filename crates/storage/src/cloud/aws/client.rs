//! Signed calls to an AWS service other than S3.

use std::sync::Arc;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use deltaic_protocol::{Result, err};

use super::identity::Identity;
use super::{ENDPOINT, FIPS, REGION};
use crate::http::{Http, Request};
use crate::renewing::Renewing;
use crate::service::Service;
use crate::settings::{Settings, environment};
use crate::{Context, StorageOptions, cloud};

/// Signs with the same credentials and region as S3 would use.
#[derive(Clone)]
pub(crate) struct Signer {
    credentials: Arc<Renewing>,
    pub region: String,
}

impl Signer {
    fn new(settings: &mut Settings, context: &Context) -> Result<Self> {
        let provider = Identity::choose(settings)?.provider(settings, context)?;
        let region = settings.get(REGION).unwrap_or_default().to_owned();
        Ok(Self { credentials: Renewing::new(provider, context), region })
    }

    #[cfg(feature = "gcp")]
    pub fn of_environment(
        variables: crate::settings::Variables,
        context: &Context,
    ) -> Result<Self> {
        Self::new(&mut Settings::new(Service::S3, &StorageOptions::new(), variables)?, context)
    }

    /// The `headers` of a POST, with those that sign it.
    #[expect(clippy::disallowed_methods, reason = "AWS compares with the true time")]
    pub async fn signed_headers(
        &self,
        service: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Vec<(String, String)>> {
        let unsigned = |cause: &dyn std::fmt::Display| {
            err!(InvalidInput, "cannot sign a request to {service}: {cause}")
        };
        let (id, secret, token) = self.credentials.secret().await?.into_aws()?;
        let identity =
            aws_credential_types::Credentials::new(id, secret, token, None, "deltaic").into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|cause| unsigned(&cause))?;
        let request =
            SignableRequest::new("POST", url, headers.iter().copied(), SignableBody::Bytes(body));
        let signed = request.and_then(|request| sign(request, &parameters.into()));
        let (added, _) = signed.map_err(|cause| unsigned(&cause))?.into_parts();
        let all = headers.iter().copied().chain(added.headers());
        Ok(all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

/// A client of one AWS service.
#[derive(Clone)]
pub struct AwsClient {
    service: &'static str,
    url: String,
    signer: Signer,
    http: Http,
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
        let variable = format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase());
        let name = format!("{service}_endpoint");
        if let Some(endpoint) = endpoint.or(settings.variable(&variable)).map(str::to_owned) {
            settings.set(&name, endpoint);
        }
        let signer = Signer::new(&mut settings, context)?;
        let endpoint = cloud::take_in_endpoint(&mut settings, &name)?;
        let url = match endpoint.as_deref().or(settings.get(ENDPOINT)) {
            Some(endpoint) => format!("{endpoint}/"),
            None => {
                let fips = if settings.is_on(FIPS)? { "-fips" } else { "" };
                let region = &signer.region;
                format!("https://{service}{fips}.{region}.{}/", super::domain(region))
            }
        };
        Ok(Self { service, url, signer, http: Http::for_service(&settings, context)? })
    }

    /// Posts a call that is safe to repeat. A refusal is an error with its status and body.
    pub async fn post(&self, headers: &[(&str, &str)], body: Bytes) -> Result<Bytes> {
        let mut request = Request::post(&self.url).bytes(body.clone());
        let signed = self.signer.signed_headers(self.service, &self.url, headers, &body).await?;
        for (name, value) in signed {
            request = request.header(name, value);
        }
        Ok(self.http.fetch(&request).await?.body)
    }
}
