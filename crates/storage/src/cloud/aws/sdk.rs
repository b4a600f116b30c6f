//! Has the AWS SDK fetch credentials, through our HTTP layer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use aws_types::os_shim_internal::Env;
use bytes::Bytes;
use deltaic_protocol::{Error, ErrorKind, Result, err};
use object_store::client::HttpClient;

use crate::credentials::Provider;
use crate::http::{Connections, Http, Request, RetryPolicy};
use crate::object_error::{causes, summarize};
use crate::settings::Settings;
use crate::{Context, Credentials};

/// The one header of a reply that the SDK needs: how long an instance's token lasts.
const TOKEN_LIFETIME: &str = "x-aws-ec2-metadata-token-ttl-seconds";

pub(super) struct Role {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
}

/// All that the SDK's chain of providers gets to see.
pub(super) struct Chain {
    /// In place of the process's environment.
    variables: HashMap<String, String>,
    pub files: EnvConfigFiles,
    /// Assumed one from another, after the chain.
    pub roles: Vec<Role>,
    /// What a failure means, in terms of the source that was chosen.
    pub advice: String,
}

impl Chain {
    pub fn new(files: EnvConfigFiles, advice: &str) -> Self {
        Self { variables: HashMap::new(), files, roles: Vec::new(), advice: advice.to_owned() }
    }

    /// Sets the variable that is `name` in capitals.
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        self.variables.extend(value.map(|value| (name.to_ascii_uppercase(), value.to_owned())));
    }

    /// Passes these settings on as they are.
    pub fn copy(&mut self, names: &[&str], settings: &Settings) {
        names.iter().for_each(|name| self.set(name, settings.get(name)));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(&name.to_ascii_uppercase()).map(String::as_str)
    }

    pub fn into_provider(self, settings: &Settings, context: &Context) -> Result<Provider> {
        let remote = Connections::open(settings, context)?;
        self.through(remote, Connections::to_metadata(settings, context), settings, context)
    }

    /// A provider that reaches services through `remote`, and the machine's own through `local`.
    pub fn through(
        self,
        remote: HttpClient,
        local: HttpClient,
        settings: &Settings,
        context: &Context,
    ) -> Result<Provider> {
        let remote = Http::over(remote, RetryPolicy::of(settings)?, context);
        let local = Http::over(local, RetryPolicy::new(Some(0), None), context);
        let chain = Arc::new(self);
        let client = sdk_client(remote, local);
        Ok(Arc::new(move || {
            let (chain, client) = (chain.clone(), client.clone());
            Box::pin(async move { chain.fetch(client).await.map_err(|it| chain.explain(&it)) })
        }))
    }

    async fn fetch(&self, client: SharedHttpClient) -> Result<Credentials, CredentialsError> {
        let config = aws_config::defaults(BehaviorVersion::latest())
            .env(Env::from(self.variables.clone()))
            .profile_files(self.files.clone())
            .region(Region::new(self.get(super::REGION).unwrap_or_default().to_owned()))
            .http_client(client)
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::disabled())
            .load()
            .await;
        let mut provider =
            config.credentials_provider().ok_or_else(CredentialsError::not_loaded_no_source)?;
        for role in &self.roles {
            let mut builder = AssumeRoleProvider::builder(&role.arn)
                .configure(&config)
                .session_name(role.session_name.as_deref().unwrap_or("deltaic"));
            if let Some(id) = &role.external_id {
                builder = builder.external_id(id);
            }
            provider = SharedCredentialsProvider::new(builder.build_from_provider(provider).await);
        }
        let keys = provider.provide_credentials().await?;
        let token = keys.session_token().map(str::to_owned);
        let credentials = Credentials::aws(keys.access_key_id(), keys.secret_access_key(), token);
        Ok(match keys.expiry().and_then(|expiry| expiry.duration_since(UNIX_EPOCH).ok()) {
            Some(expiry) => credentials.expiring_at_ms(expiry.as_millis() as i64),
            None => credentials,
        })
    }

    fn explain(&self, error: &CredentialsError) -> Error {
        let ours = causes(error).find_map(|cause| cause.downcast_ref::<Error>());
        let is_of_http =
            |it: &Error| matches!(it.kind(), ErrorKind::Request | ErrorKind::Transport);
        if let Some(about_role) = ours.filter(|ours| !is_of_http(ours)) {
            return about_role.clone();
        }
        let details = causes(error).filter(|cause| !cause.is::<CredentialsError>());
        let details = ours.map_or_else(
            || summarize(&Vec::from_iter(details.map(ToString::to_string)).join(": ")),
            ToString::to_string,
        );
        match (error, ours.map(Error::status)) {
            (CredentialsError::CredentialsNotLoaded(_), _) => {
                tracing::debug!("{details}");
                err!(PermissionDenied, "{}", self.advice)
            }
            (_, Some(None | Some(429 | 500..))) => err!(Storage, "{details}"),
            _ => err!(PermissionDenied, "{} ({details})", self.advice),
        }
    }
}

fn sdk_client(remote: Http, local: Http) -> SharedHttpClient {
    http_client_fn(move |limits, _| {
        // Only the instance's and the container's providers ask for a time limit on reads.
        let is_metadata = limits.read_timeout().is_some();
        let http = if is_metadata { local.clone() } else { remote.clone() };
        SharedHttpConnector::new(SdkConnector { http, is_metadata })
    })
}

#[derive(Clone, Debug)]
struct SdkConnector {
    http: Http,
    /// The SDK reads the statuses of a metadata service, and retries it, by rules of that service.
    is_metadata: bool,
}

impl HttpConnector for SdkConnector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.clone();
        HttpConnectorFuture::new(async move {
            connector.send(request).await.map_err(|error| ConnectorError::io(error.into()))
        })
    }
}

impl SdkConnector {
    async fn send(&self, theirs: HttpRequest) -> Result<HttpResponse> {
        let unusable =
            |cause: &dyn std::fmt::Display| err!(Internal, "the AWS SDK's call: {cause}");
        let method = theirs.method().parse().map_err(|cause| unusable(&cause))?;
        let mut request = Request::new(method, theirs.uri());
        for (name, value) in theirs.headers().iter().filter(|(name, _)| *name != "content-length") {
            request = request.header(name, value);
        }
        let body = ByteStream::new(theirs.into_body()).collect().await;
        let body = body.map_err(|cause| unusable(&cause))?.into_bytes();
        let mut body = String::from_utf8_lossy(&body).into_owned();
        // The SDK sends a token's file as it is, with any line break at its end.
        while body.contains("&WebIdentityToken=")
            && (body.ends_with("%0A") || body.ends_with("%0D"))
        {
            body.truncate(body.len() - "%0A".len());
        }
        let request = request.header("content-length", body.len().to_string()).bytes(body.clone());
        let (status, reply, lifetime) = match self.http.fetch(&request).await {
            Ok(reply) => {
                let lifetime = reply.header(TOKEN_LIFETIME).map(str::to_owned);
                (reply.status, without_role_user(reply.body), lifetime)
            }
            Err(error) => match error.status() {
                Some(status) if self.is_metadata && status >= 400 => {
                    (status, error.body().unwrap_or_default().to_owned().into(), None)
                }
                _ => return Err(about_role(error, &body)),
            },
        };
        let status = status.try_into().map_err(|cause| unusable(&cause))?;
        let mut response = HttpResponse::new(status, SdkBody::from(reply));
        if let Some(seconds) = lifetime {
            let headers = response.headers_mut();
            headers.try_insert(TOKEN_LIFETIME, seconds).map_err(|cause| unusable(&cause))?;
        }
        Ok(response)
    }
}

/// MinIO's STS gives that user an empty ARN, which the SDK refuses. We have no use for it.
fn without_role_user(reply: Bytes) -> Bytes {
    let parts = str::from_utf8(&reply).ok().and_then(|text| {
        let (before, rest) = text.split_once("<AssumedRoleUser>")?;
        Some([before, rest.split_once("</AssumedRoleUser>")?.1].concat())
    });
    parts.map_or(reply, Bytes::from)
}

/// Names the role and the permission, if `form` is a call to STS that it refused.
fn about_role(error: Error, form: &str) -> Error {
    let fields: HashMap<_, _> = url::form_urlencoded::parse(form.as_bytes()).collect();
    let (Some(action), Some(role)) = (fields.get("Action"), fields.get("RoleArn")) else {
        return error;
    };
    let cause = summarize(error.body().unwrap_or_default());
    match error.status() {
        Some(400 | 401 | 403) if !cause.contains("Throttl") => {
            err!(
                PermissionDenied,
                "STS refused the role {role} ({cause}): it must allow sts:{action}"
            )
        }
        _ => err!(
            Storage,
            "STS gave no credentials for the role {role}: {}",
            summarize(&error.to_string())
        ),
    }
}
