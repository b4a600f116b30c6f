//! Whose AWS credentials to use. The SDK fetches them, and is told only what it needs for that.

use std::sync::Arc;

use aws_config::profile::Profile;
use deltaic_protocol::{Result, bail, remedy};

use super::profile::Profiles;
use super::sdk::{Chain, Role};
use super::{DUAL_STACK, ENDPOINT, FIPS, REGION, S3_ENDPOINT, STS_ENDPOINT};
use crate::credentials::Provider;
use crate::settings::Settings;
use crate::{Context, Credentials, cloud};

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
const TOKEN_FILE: &str = "aws_web_identity_token_file";
const ROLE: &str = "aws_role_arn";
const SESSION_NAME: &str = "aws_role_session_name";

const CONTAINER: [&str; 4] = [
    "aws_container_credentials_relative_uri",
    "aws_container_credentials_full_uri",
    "aws_container_authorization_token",
    "aws_container_authorization_token_file",
];

/// The variables that have no option, and go to the SDK as they are.
const PASSED_ON: [&str; 5] = [
    "HOME",
    "USERPROFILE",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
    "AWS_ENDPOINT_URL_SSO",
    "AWS_ENDPOINT_URL_SSO_OIDC",
];

const NONE_FOUND: &str = concat!(
    "no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
     AWS_PROFILE, or ",
    remedy!(option("aws_skip_signature", "true")),
    " for a public bucket"
);

pub(super) enum Identity {
    Provider(Provider),
    Keys(Credentials),
    Fetched(Box<Chain>),
}

impl Identity {
    /// Also fills in what the profile and the defaults add to `settings`.
    pub fn choose(settings: &mut Settings) -> Result<Self> {
        let profiles = Profiles::load(settings)?;
        complete(settings, &profiles)?;
        if let Some(provider) = &settings.provider {
            return Ok(Self::Provider(provider.clone()));
        }
        let mut chain = Chain::new(Profiles::none(), NONE_FOUND);
        // AWS_ROLE_ARN in the environment belongs to a web identity, and not to keys beside it.
        let mut role = match settings.get(ROLE) {
            Some(arn) if settings.is_explicit(ROLE) => Some(Role {
                arn: arn.to_owned(),
                session_name: settings.get(SESSION_NAME).map(str::to_owned),
                external_id: settings.get("aws_external_id").map(str::to_owned),
            }),
            _ => None,
        };
        let mut has_own_keys = false;
        match KEYS.map(|name| settings.get(name)) {
            [Some(id), Some(secret), token] if role.is_none() => {
                return Ok(Self::Keys(Credentials::aws(id, secret, token.map(str::to_owned))));
            }
            [Some(_), Some(_), _] => {
                has_own_keys = true;
                chain.copy(&KEYS, settings);
            }
            [None, None, None] if settings.is_on("aws_skip_signature")? => {}
            [None, None, None] if settings.has(TOKEN_FILE) => {
                use_web_identity(&mut chain, settings, &mut role)?;
            }
            [None, None, None] if CONTAINER[..2].iter().any(|uri| settings.is_explicit(uri)) => {
                chain.copy(&CONTAINER, settings);
            }
            [None, None, None] => has_own_keys = use_profile(&mut chain, settings, &profiles)?,
            _ => bail!(
                InvalidInput,
                "give both `aws_access_key_id` and `aws_secret_access_key`, or neither"
            ),
        }
        chain.roles.extend(role);
        // A store with an STS of its own issued the keys. It must not see a token from Amazon.
        let own_sts = if has_own_keys { settings.get(ENDPOINT) } else { None };
        chain.set(STS_ENDPOINT, settings.get(STS_ENDPOINT).or(own_sts));
        describe_machine(&mut chain, settings)?;
        Ok(Self::Fetched(Box::new(chain)))
    }

    /// Fetches nothing until it is called.
    pub fn provider(self, settings: &Settings, context: &Context) -> Result<Provider> {
        Ok(match self {
            Self::Provider(provider) => provider,
            Self::Keys(keys) => Arc::new(move || Box::pin(std::future::ready(Ok(keys.clone())))),
            Self::Fetched(chain) => chain.into_provider(settings, context)?,
        })
    }
}

fn complete(settings: &mut Settings, profiles: &Profiles) -> Result<()> {
    if settings.is_explicit(ENDPOINT) && !settings.is_explicit(S3_ENDPOINT) {
        settings.take(S3_ENDPOINT);
    }
    if let Some(region) = settings.take("aws_default_region") {
        if settings.is_explicit("aws_default_region") && !settings.is_explicit(REGION) {
            settings.take(REGION);
        }
        settings.set_default(REGION, region);
    }
    let for_s3 = if settings.has(ENDPOINT) { None } else { profiles.endpoint_of("s3") };
    let defaults = [
        (REGION, profiles.get("region").or(Some("us-east-1"))),
        (ENDPOINT, profiles.get("endpoint_url")),
        (S3_ENDPOINT, for_s3),
        (STS_ENDPOINT, profiles.endpoint_of("sts")),
        (FIPS, profiles.get("use_fips_endpoint")),
        (DUAL_STACK, profiles.get("use_dualstack_endpoint")),
        ("ca_bundle", profiles.get("ca_bundle")),
        ("glue_endpoint", profiles.endpoint_of("glue")),
    ];
    for (name, value) in defaults {
        if let Some(value) = value {
            settings.set_default(name, value);
        }
    }
    cloud::plain_name("region", settings.get(REGION).unwrap_or_default())?;
    for name in [ENDPOINT, S3_ENDPOINT, STS_ENDPOINT] {
        cloud::take_in_endpoint(settings, name)?;
    }
    Ok(())
}

/// A pod's token is for the pod's role, from which a role in the options is then assumed.
fn use_web_identity(chain: &mut Chain, settings: &Settings, role: &mut Option<Role>) -> Result<()> {
    let of_pod =
        if settings.is_explicit(TOKEN_FILE) { None } else { settings.variable("AWS_ROLE_ARN") };
    let Some(arn) = of_pod.or(settings.get(ROLE)) else {
        bail!(InvalidInput, "a web identity token needs {}", remedy!(option("aws_role_arn", ..)));
    };
    role.take_if(|role| role.arn == arn);
    chain.set(ROLE, Some(arn));
    chain.set(TOKEN_FILE, settings.get(TOKEN_FILE));
    chain.set(SESSION_NAME, settings.get(SESSION_NAME).or(Some("deltaic")));
    chain.advice = format!("cannot use the web identity token in `{TOKEN_FILE}`");
    Ok(())
}

/// Returns whether the profile leads to keys that are kept on this machine.
fn use_profile(chain: &mut Chain, settings: &Settings, profiles: &Profiles) -> Result<bool> {
    let lineage = profiles.lineage(settings.has("aws_profile"))?;
    chain.files = profiles.for_sdk();
    chain.set("aws_profile", Some(&profiles.name));
    chain.copy(&CONTAINER, settings);
    let Some(root) = lineage.last() else { return Ok(false) };
    let name = root.name();
    let has = |key| root.get(key).is_some();
    let has_own_keys = has("aws_access_key_id") || has("credential_process");
    if has_own_keys || has("role_arn") {
        chain.advice = format!("the AWS profile `{}` gave no credentials", profiles.name);
    }
    if has("login_session") && !has_own_keys {
        bail!(
            Unsupported,
            "the AWS profile `{name}` signs in with `aws login`: use a second profile with \
             `credential_process = aws configure export-credentials --profile {name}`"
        );
    }
    if has("sso_session") || has("sso_start_url") {
        let names_role = has("sso_account_id") && has("sso_role_name");
        if !has_own_keys && !names_role {
            bail!(
                InvalidInput,
                "the AWS profile `{name}` needs `sso_account_id` and `sso_role_name`"
            );
        }
        chain.advice = format!("single sign-on failed: run `aws sso login --profile {name}`");
        return Ok(false);
    }
    // A profile in the options hides the environment's credentials, unless it asks for them.
    let restore = |chain: &mut Chain, name: &str| {
        chain.set(name, settings.get(name).or(settings.variable(&name.to_ascii_uppercase())));
    };
    match root.get("credential_source").map(str::to_ascii_lowercase).as_deref() {
        Some("ecscontainer") => CONTAINER.iter().for_each(|name| restore(chain, name)),
        Some("environment") if settings.variable("AWS_ACCESS_KEY_ID").is_some() => {
            // The SDK stops at keys in the environment, so the roles are assumed after it.
            KEYS.iter().for_each(|name| restore(chain, name));
            chain.roles.extend(lineage.iter().rev().copied().filter_map(role_of));
            return Ok(true);
        }
        _ => {}
    }
    Ok(has_own_keys && !has("web_identity_token_file"))
}

fn role_of(profile: &Profile) -> Option<Role> {
    let get = |key| profile.get(key).map(str::to_owned);
    Some(Role {
        arn: get("role_arn")?,
        session_name: get("role_session_name"),
        external_id: get("external_id"),
    })
}

fn describe_machine(chain: &mut Chain, settings: &Settings) -> Result<()> {
    PASSED_ON.iter().for_each(|name| chain.set(name, settings.variable(name)));
    chain.set("aws_ec2_metadata_service_endpoint", settings.get("aws_metadata_endpoint"));
    for name in ["aws_ec2_metadata_disabled", FIPS, DUAL_STACK] {
        // The SDK refuses to choose among Amazon's endpoints when it is given one.
        let applies = !name.ends_with("endpoint") || chain.get(STS_ENDPOINT).is_none();
        chain.set(name, Some(if applies && settings.is_on(name)? { "true" } else { "false" }));
    }
    chain.set(REGION, settings.get(REGION));
    Ok(())
}
