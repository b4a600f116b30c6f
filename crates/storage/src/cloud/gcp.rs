//! Google Cloud Storage.

use std::path::Path;

use deltaic_protocol::{Result, bail};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use url::Url;

use super::{LazyConnector, misconfigured};
use crate::Context;
use crate::credentials::Secret;
use crate::object::ObjectBackend;
use crate::settings::Settings;

const ADVICE: &str = "no Google credentials were found: set GOOGLE_APPLICATION_CREDENTIALS or \
                      `google_service_account`, or `google_skip_signature=true` for a public bucket";

pub(crate) fn canonical(name: &str) -> Option<String> {
    Some(name.parse::<GoogleConfigKey>().ok()?.as_ref().to_owned())
}

pub(crate) fn open(url: &Url, mut settings: Settings, context: &Context) -> Result<ObjectBackend> {
    let endpoint = super::take_in_endpoint(&mut settings, "google_base_url")?;
    let builder = GoogleCloudStorageBuilder::new()
        .with_client_options(super::client_options(&settings)?)
        .with_retry(super::retry_config(&settings)?)
        .with_http_connector(LazyConnector);
    let mut builder = settings
        .known()
        .fold(builder, |builder, (key, value)| builder.with_config(key, value))
        .with_bucket_name(super::plain_name("bucket name", url.host_str().unwrap_or_default())?);
    if let Some(provider) = settings.provider.clone() {
        builder = builder.with_credentials(super::renewing(provider, context, convert));
    } else if !has_credentials(&settings)? {
        let machine = builder.clone().with_retry(super::metadata_retry_config()).build();
        let machine = machine.map_err(|error| misconfigured(url, &error))?.credentials().clone();
        builder = builder.with_credentials(super::last_resort(machine, ADVICE));
    }
    let store = builder.build().map_err(|error| misconfigured(url, &error))?;
    Ok(super::backend(store, url, endpoint.is_some(), context))
}

fn has_credentials(settings: &Settings) -> Result<bool> {
    let names = [
        "google_service_account",
        "google_service_account_key",
        "google_application_credentials",
        "google_bearer_token",
    ];
    let logged_in = |(variable, dir): (&str, &str)| {
        settings.variable(variable).is_some_and(|home| {
            Path::new(home).join(dir).join("application_default_credentials.json").exists()
        })
    };
    Ok(names.into_iter().any(|name| settings.has(name))
        || settings.flag("google_skip_signature")? == Some(true)
        || [("HOME", ".config/gcloud"), ("APPDATA", "gcloud")].into_iter().any(logged_in))
}

fn convert(secret: Secret) -> Result<GcpCredential> {
    let Secret::Token(bearer) = secret else {
        bail!(
            InvalidInput,
            "Google Cloud Storage takes `Credentials::token`, and got another kind"
        );
    };
    Ok(GcpCredential { bearer })
}
