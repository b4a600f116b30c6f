//! Whose AWS credentials to use, in the order that the AWS CLI looks for them.

use std::process::{Command, Stdio};
use std::sync::Arc;

use deltaic_protocol::{Result, bail, err};
use futures::future::BoxFuture;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use serde::Deserialize;

use super::client::AwsClient;
use super::profile::{self, Profiles};
use crate::credentials::{Provider, Secret};
use crate::object_error::{element, summarize};
use crate::settings::Settings;
use crate::{Context, Credentials, cloud};

/// How many roles may be assumed one from another, which also ends a loop of profiles.
const MAX_ROLE_CHAIN: usize = 8;

const ADVICE: &str = "no AWS credentials were found: set AWS_ACCESS_KEY_ID and \
                      AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or `aws_skip_signature=true` for a public bucket";

pub(super) enum Identity {
    Provider(Provider),
    Keys(Credentials),
    /// A command that prints credentials.
    Process(String),
    Web {
        role: Role,
        token_file: String,
    },
    Assumed {
        role: Role,
        source: Box<Identity>,
    },
    /// The container's or the instance's own.
    Machine,
}

/// The parameters of a call to STS.
#[derive(Clone)]
pub(super) struct Role(Vec<(&'static str, String)>);

impl Role {
    /// `get` takes the names that a profile uses.
    fn read(get: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        let session = get("role_session_name").unwrap_or_else(|| "deltaic".to_owned());
        let mut parameters = vec![("RoleArn", get("role_arn")?), ("RoleSessionName", session)];
        parameters.extend(get("external_id").map(|id| ("ExternalId", id)));
        Some(Self(parameters))
    }

    async fn assume(
        &self,
        sts: &AwsClient,
        action: &str,
        token: Option<&str>,
    ) -> Result<Credentials> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", "2011-06-15")])
            .extend_pairs(&self.0)
            .extend_pairs(token.map(|token| ("WebIdentityToken", token)))
            .finish();
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let (status, reply) = sts.post(&headers, form.into()).await?;
        let field = |name| element(&reply, name).map(str::trim);
        let arn = &self.0[0].1;
        match (field("AccessKeyId"), field("SecretAccessKey"), field("Expiration")) {
            (Some(id), Some(secret), Some(expiry)) if status == 200 => expiring(
                Credentials::aws(id, secret, field("SessionToken").map(Into::into)),
                expiry,
            ),
            _ if status == 200 => bail!(Storage, "STS gave no credentials for the role {arn}"),
            _ if status >= 500 => bail!(Storage, "STS failed with {status}: {}", summarize(&reply)),
            _ => bail!(
                PermissionDenied,
                "STS refused the role {arn} ({}): it must allow sts:{action}",
                summarize(&reply)
            ),
        }
    }
}

impl Identity {
    /// Also takes the region and endpoint from the profile, where `settings` have none.
    pub fn choose(settings: &mut Settings) -> Result<Self> {
        let profiles = profile::load(settings)?;
        let named = settings.get("aws_profile").map(str::to_owned);
        let name =
            named.as_deref().or(settings.variable("AWS_PROFILE")).unwrap_or("default").to_owned();
        for (key, setting) in [("region", super::REGION), ("endpoint_url", super::ENDPOINT)] {
            if let Some(value) = profiles.get(&name).and_then(|profile| profile.get(key)) {
                settings.set_default(setting, value);
            }
        }
        if let Some(provider) = &settings.provider {
            return Ok(Self::Provider(provider.clone()));
        }
        if settings.flag("aws_skip_signature")? == Some(true) {
            return Ok(Self::Machine);
        }
        let get = |key: &str| {
            let name = format!("aws_{}", key.trim_start_matches("aws_"));
            settings.get(&name).map(str::to_owned)
        };
        let role = Role::read(&get);
        let source = match (keys(&get)?, get("web_identity_token_file"), role.clone()) {
            (Some(keys), ..) => keys,
            (None, Some(token_file), Some(role)) => {
                return Ok(Self::Web { role, token_file });
            }
            (None, Some(_), None) => {
                bail!(InvalidInput, "a web identity token needs `aws_role_arn`")
            }
            _ if named.is_some() || profiles.contains_key(&name) => {
                Self::of_profile(&profiles, &name, 0)?
            }
            _ => Self::Machine,
        };
        // AWS_ROLE_ARN in the environment belongs to a web identity, and not to keys beside it.
        Ok(match role.filter(|_| settings.is_explicit("aws_role_arn")) {
            Some(role) => Self::Assumed { role, source: Box::new(source) },
            None => source,
        })
    }

    fn of_profile(profiles: &Profiles, name: &str, depth: usize) -> Result<Self> {
        let Some(profile) = profiles.get(name) else {
            bail!(
                InvalidInput,
                "the AWS profile `{name}` is in neither the config nor the credentials file"
            );
        };
        if depth > MAX_ROLE_CHAIN {
            bail!(
                LimitExceeded,
                "the `source_profile` settings of the AWS profile `{name}` form a loop, or a chain \
                 of more than {MAX_ROLE_CHAIN} roles"
            );
        }
        let get = |key: &str| profile.get(key).cloned();
        let keys = keys(&get)?;
        if let Some(role) = Role::read(&get).filter(|_| depth == 0 || keys.is_none()) {
            if let Some(token_file) = get("web_identity_token_file") {
                return Ok(Self::Web { role, token_file });
            }
            let source = match (get("source_profile"), get("credential_source")) {
                (Some(source), _) => Self::of_profile(profiles, &source, depth + 1)?,
                (None, Some(source)) if source != "Environment" => Self::Machine,
                _ => bail!(
                    InvalidInput,
                    "the role in the AWS profile `{name}` needs a `source_profile`"
                ),
            };
            return Ok(Self::Assumed { role, source: Box::new(source) });
        }
        match (keys, get("credential_process")) {
            (Some(keys), _) => Ok(keys),
            (None, Some(command)) => Ok(Self::Process(command)),
            _ if profile.keys().any(|key| key.starts_with("sso_") || key == "login_session") => {
                bail!(
                    Unsupported,
                    "the AWS profile `{name}` signs in through a browser: use a second profile with \
                 `credential_process = aws configure export-credentials --profile {name}`"
                )
            }
            _ => Ok(Self::Machine),
        }
    }

    /// Fetches nothing until the first request.
    pub fn credentials(
        self,
        settings: &Settings,
        context: &Context,
    ) -> Result<AwsCredentialProvider> {
        let sts = |signer| {
            let endpoint = settings.get(super::STS_ENDPOINT).or(settings.get(super::ENDPOINT));
            AwsClient::from_parts("sts", endpoint, signer, settings, context)
        };
        let provider: Provider = match self {
            Self::Machine => return machine(settings, context),
            Self::Provider(provider) => provider,
            Self::Keys(keys) => provider(keys, |keys| Box::pin(async move { Ok(keys) })),
            Self::Process(command) => provider((command, context.clone()), |(command, context)| {
                Box::pin(async move { context.blocking(move || run_process(&command)).await })
            }),
            Self::Assumed { role, source } => {
                let sts = sts(Some(source.credentials(settings, context)?))?;
                provider((role, sts), |(role, sts)| {
                    Box::pin(async move { role.assume(&sts, "AssumeRole", None).await })
                })
            }
            Self::Web { role, token_file } => {
                provider((role, sts(None)?, token_file), |(role, sts, file)| {
                    Box::pin(async move {
                        // Read each time: Kubernetes replaces the token.
                        let token = std::fs::read_to_string(&file).map_err(|cause| {
                            err!(InvalidInput, "cannot read the web identity token {file}: {cause}")
                        })?;
                        role.assume(&sts, "AssumeRoleWithWebIdentity", Some(token.trim())).await
                    })
                })
            }
        };
        Ok(cloud::renewing(provider, context, convert))
    }
}

fn provider<S: Clone + Send + Sync + 'static>(
    state: S,
    fetch: fn(S) -> BoxFuture<'static, Result<Credentials>>,
) -> Provider {
    Arc::new(move || fetch(state.clone()))
}

fn keys(get: &dyn Fn(&str) -> Option<String>) -> Result<Option<Identity>> {
    match (get("aws_access_key_id"), get("aws_secret_access_key"), get("aws_session_token")) {
        (Some(id), Some(secret), token) => {
            Ok(Some(Identity::Keys(Credentials::aws(id, secret, token))))
        }
        (None, None, None) => Ok(None),
        _ => bail!(
            InvalidInput,
            "give both `aws_access_key_id` and `aws_secret_access_key`, or neither"
        ),
    }
}

fn machine(settings: &Settings, context: &Context) -> Result<AwsCredentialProvider> {
    let in_container = settings.has("aws_container_credentials_relative_uri")
        || (settings.has("aws_container_credentials_full_uri")
            && settings.has("aws_container_authorization_token_file"));
    if !in_container && settings.flag("aws_ec2_metadata_disabled")? == Some(true) {
        let none = provider((), |()| Box::pin(async { bail!(PermissionDenied, "{ADVICE}") }));
        return Ok(cloud::renewing(none, context, convert));
    }
    // object_store hands out its providers only as part of a store.
    let mut settings = settings.clone();
    for name in ["aws_access_key_id", "aws_secret_access_key", "aws_role_arn", "aws_s3_express"] {
        settings.take(name);
    }
    let builder = super::builder(&settings)?.with_retry(cloud::metadata_retry_config());
    let store = builder.with_bucket_name("unused").build().map_err(|error| {
        err!(InvalidInput, "the AWS settings are not usable: {}", summarize(&error.to_string()))
    })?;
    Ok(cloud::last_resort(store.credentials().clone(), ADVICE))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProcessOutput {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

/// Neither the command nor its output is quoted in an error, since both may hold secrets.
fn run_process(command: &str) -> Result<Credentials> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut process = Command::new(shell);
    process.args([flag, command]).stdin(Stdio::null()).stderr(Stdio::inherit());
    let failed = |cause: &dyn std::fmt::Display| {
        err!(PermissionDenied, "the AWS profile's `credential_process` failed: {cause}")
    };
    let output = process.output().map_err(|cause| failed(&cause))?;
    if !output.status.success() {
        return Err(failed(&output.status));
    }
    let printed: ProcessOutput = serde_json::from_slice(&output.stdout)
        .map_err(|_| failed(&"it printed no JSON with AccessKeyId and SecretAccessKey"))?;
    let keys =
        Credentials::aws(printed.access_key_id, printed.secret_access_key, printed.session_token);
    match printed.expiration {
        Some(expiry) => expiring(keys, &expiry),
        None => Ok(keys),
    }
}

fn expiring(credentials: Credentials, expiry: &str) -> Result<Credentials> {
    let time = chrono::DateTime::parse_from_rfc3339(expiry).map_err(|_| {
        err!(InvalidInput, "the credentials' expiry `{expiry}` is not an ISO 8601 time")
    })?;
    Ok(credentials.expiring_at_ms(time.timestamp_millis()))
}

fn convert(secret: Secret) -> Result<AwsCredential> {
    let Secret::Aws { key_id, secret_key, session_token } = secret else {
        bail!(InvalidInput, "AWS takes `Credentials::aws`, and got another kind");
    };
    Ok(AwsCredential { key_id, secret_key, token: session_token })
}
