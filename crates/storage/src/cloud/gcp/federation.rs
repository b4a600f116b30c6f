//! Workload identity federation: a token from elsewhere is exchanged for one of Google's.
//!
//! The steps are those of <https://google.aip.dev/auth/4117>.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltaic_protocol::{Error, ErrorKind, Result, bail, err};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::credentials::Provider;
use crate::http::{Connections, Http, Request, RetryPolicy};
use crate::settings::Settings;
use crate::{Context, Credentials};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const DEFAULT_LIFE_SECONDS: i64 = 3600;

/// A credentials file of the type `external_account`.
#[derive(Deserialize)]
struct Account {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: CredentialSource,
    service_account_impersonation_url: Option<String>,
    #[serde(default)]
    service_account_impersonation: Value,
    workforce_pool_user_project: Option<String>,
}

#[derive(Deserialize)]
struct CredentialSource {
    environment_id: Option<String>,
    #[cfg(feature = "aws")]
    regional_cred_verification_url: Option<String>,
    file: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: Value,
}

#[derive(Deserialize)]
struct Exchanged {
    access_token: String,
    expires_in: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Impersonated {
    access_token: String,
}

struct Federation {
    account: Account,
    settings: Settings,
    http: Http,
}

pub(super) fn provider(file: Value, settings: &Settings, context: &Context) -> Result<Provider> {
    // The parser's own message may quote a secret.
    let account = serde_json::from_value(file).map_err(|_| {
        err!(
            InvalidInput,
            "Google credentials of the type `external_account` need `audience`, \
             `subject_token_type`, `token_url` and `credential_source`"
        )
    })?;
    let http = Http::for_service(settings, context)?;
    let federation = Arc::new(Federation { account, settings: settings.clone(), http });
    Ok(Arc::new(move || {
        let federation = federation.clone();
        Box::pin(async move { federation.credentials().await.map_err(explain) })
    }))
}

impl Federation {
    async fn credentials(&self) -> Result<Credentials> {
        let now = self.http.context().now_ms();
        let lasting = |token, seconds: Option<i64>| {
            let life_ms = seconds.unwrap_or(DEFAULT_LIFE_SECONDS).saturating_mul(1000);
            Credentials::token(token).expiring_at_ms(now.saturating_add(life_ms))
        };
        let exchanged = self.exchange(&self.subject_token().await?).await?;
        let Some(url) = &self.account.service_account_impersonation_url else {
            return Ok(lasting(exchanged.access_token, exchanged.expires_in));
        };
        let seconds = self.account.service_account_impersonation["token_lifetime_seconds"].as_i64();
        let lifetime = format!("{}s", seconds.unwrap_or(DEFAULT_LIFE_SECONDS));
        let request = Request::post(url).bearer(&exchanged.access_token);
        let request = request.json(&json!({ "scope": [SCOPE], "lifetime": lifetime }))?;
        let Impersonated { access_token } = self.http.fetch_json(&request).await?;
        Ok(lasting(access_token, seconds))
    }

    async fn exchange(&self, subject_token: &str) -> Result<Exchanged> {
        let account = &self.account;
        let project = account.workforce_pool_user_project.as_ref();
        let options = project.map(|project| json!({ "userProject": project }).to_string());
        let fields = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("audience", &account.audience),
            ("scope", SCOPE),
            ("subject_token_type", &account.subject_token_type),
            ("subject_token", subject_token),
        ];
        let fields = fields.into_iter().chain(options.as_deref().map(|it| ("options", it)));
        self.http.fetch_json(&Request::post(&account.token_url).form(fields)).await
    }

    /// Fetched each time, since its issuer replaces it.
    async fn subject_token(&self) -> Result<String> {
        let source = &self.account.credential_source;
        let bytes = match (source.environment_id.as_deref(), &source.file, &source.url) {
            #[cfg(feature = "aws")]
            (Some("aws1"), ..) => return self.proof_of_aws_identity().await,
            (None, Some(path), _) => std::fs::read(path).map_err(|cause| {
                err!(InvalidInput, "cannot read the file in `credential_source`: {cause}")
            })?,
            (None, None, Some(url)) => self.fetch_subject_token(url).await?,
            _ => bail!(
                Unsupported,
                "the `credential_source` must be a `file`, a `url` or `aws1`: have the token \
                 written to a file"
            ),
        };
        if source.format["type"] != "json" {
            return Ok(String::from_utf8_lossy(&bytes).trim().to_owned());
        }
        let field = source.format["subject_token_field_name"].as_str().unwrap_or_default();
        match &serde_json::from_slice::<Value>(&bytes).unwrap_or_default()[field] {
            Value::String(token) => Ok(token.clone()),
            _ => {
                bail!(InvalidInput, "the `credential_source` gave no JSON with the field `{field}`")
            }
        }
    }

    async fn fetch_subject_token(&self, url: &str) -> Result<Vec<u8>> {
        let mut request = Request::get(url);
        for (name, value) in &self.account.credential_source.headers {
            request = request.header(name, value).secret(value);
        }
        let mut http = self.http.clone();
        // Without TLS it is a service of this machine.
        if url.starts_with("http:") {
            let client = Connections::to_metadata(&self.settings, http.context());
            http = Http::over(client, RetryPolicy::of(&self.settings)?, http.context());
        }
        Ok(http.fetch(&request).await?.body.into())
    }

    /// A signed call of `GetCallerIdentity`, which Google makes to learn who signed it.
    #[cfg(feature = "aws")]
    async fn proof_of_aws_identity(&self) -> Result<String> {
        use crate::cloud::aws::Signer;

        let Some(url) = &self.account.credential_source.regional_cred_verification_url else {
            bail!(InvalidInput, "the `credential_source` has no `regional_cred_verification_url`");
        };
        let signer =
            Signer::of_environment(self.settings.environment.clone(), self.http.context())?;
        let url = url.replace("{region}", &signer.region);
        let host = url::Url::parse(&url).map(|url| url.authority().to_owned()).unwrap_or_default();
        let headers = [("host", &*host), ("x-goog-cloud-target-resource", &self.account.audience)];
        let mut listed = Vec::new();
        for (name, value) in signer.signed_headers("sts", &url, &headers, &[]).await? {
            let name = if name == "authorization" { "Authorization".to_owned() } else { name };
            listed.push(json!({ "key": name, "value": value }));
        }
        let proof = json!({ "url": url, "method": "POST", "headers": listed }).to_string();
        let encoded =
            percent_encoding::utf8_percent_encode(&proof, percent_encoding::NON_ALPHANUMERIC);
        Ok(encoded.to_string())
    }
}

fn explain(error: Error) -> Error {
    let error = error.context("workload identity federation failed");
    match error.status() {
        Some(400 | 401 | 403) => error.with_kind(ErrorKind::PermissionDenied),
        _ => error,
    }
}
