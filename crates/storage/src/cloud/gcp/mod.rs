//! Google Cloud Storage. `federation` adds the one kind of credentials that `object_store` lacks.

mod federation;

use std::path::Path;

use deltaic_protocol::{Result, bail, remedy};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use serde_json::Value;
use url::Url;

use super::connector::Connector;
use super::misconfigured;
use crate::Context;
use crate::credentials::Secret;
use crate::http::Connections;
use crate::object::ObjectBackend;
use crate::settings::Settings;

const KEY: &str = "google_service_account_key";
const KEY_FILE: &str = "google_service_account";
const DEFAULT_FILE: &str = "google_application_credentials";

const ADVICE: &str = concat!(
    "no Google credentials were found: set GOOGLE_APPLICATION_CREDENTIALS or ",
    remedy!(option("google_service_account", ..)),
    ", or ",
    remedy!(option("google_skip_signature", "true")),
    " for a public bucket"
);

pub(crate) fn open(url: &Url, mut settings: Settings, context: &Context) -> Result<ObjectBackend> {
    let endpoint = super::take_in_endpoint(&mut settings, "google_base_url")?;
    let is_unsigned = settings.is_on("google_skip_signature")?;
    if is_unsigned {
        // Never sent. It keeps `object_store` from looking for other credentials.
        settings.set("google_bearer_token", "none");
    }
    let mut provider = settings.provider.clone();
    let mut is_known = provider.is_some() || settings.has("google_bearer_token");
    if !is_known && let Some(document) = credentials_document(&mut settings)? {
        is_known = true;
        match document["type"].as_str() {
            Some("external_account") => {
                provider = Some(federation::provider(document, &settings, context)?);
            }
            Some(other @ ("external_account_authorized_user" | "impersonated_service_account")) => {
                bail!(
                    Unsupported,
                    "Google credentials of the type `{other}` are not read: pass the output of \
                     `gcloud auth print-access-token` in GOOGLE_BEARER_TOKEN"
                )
            }
            _ => {}
        }
    }
    if provider.is_some() || is_unsigned {
        settings.retain(|name| ![KEY, KEY_FILE, DEFAULT_FILE].contains(&name));
    }
    let unusable = |error| misconfigured(url, &error);
    let connected = |builder: GoogleCloudStorageBuilder, connector: Connector| {
        builder.with_retry(connector.retry_config()).with_http_connector(connector)
    };
    let mut builder = settings
        .known()
        .fold(GoogleCloudStorageBuilder::new(), |it, (key, value)| it.with_config(key, value))
        .with_bucket_name(super::plain_name("bucket name", url.host_str().unwrap_or_default())?);
    if let Some(provider) = provider {
        builder = builder.with_credentials(super::renewing(provider, context, convert));
    } else if !is_known {
        let metadata = connected(builder.clone(), Connector::to_metadata(&settings, context)?);
        let machine = metadata.build().map_err(unusable)?.credentials().clone();
        builder = builder.with_credentials(super::last_resort(machine, ADVICE));
    }
    let connector = Connector::new(Connections::open(&settings, context)?, &settings, context)?;
    let store = connected(builder, connector).build().map_err(unusable)?;
    Ok(super::backend(store, url, endpoint.is_some(), &settings, context))
}

/// The JSON of the credentials, from the settings or from `gcloud`'s own file.
///
/// No error quotes a setting, since a key is often pasted in place of its path.
fn credentials_document(settings: &mut Settings) -> Result<Option<Value>> {
    let of_gcloud = |(variable, folder): (&str, &str)| {
        let folder = Path::new(settings.variable(variable)?).join(folder);
        let file = folder.join("application_default_credentials.json");
        file.exists().then(|| file.to_string_lossy().into_owned())
    };
    let places = [("CLOUDSDK_CONFIG", ""), ("HOME", ".config/gcloud"), ("APPDATA", "gcloud")];
    if let Some(file) = places.into_iter().find_map(of_gcloud) {
        settings.set_default(DEFAULT_FILE, file);
    }
    let Some(name) = [KEY_FILE, KEY, DEFAULT_FILE].into_iter().find(|name| settings.has(name))
    else {
        return Ok(None);
    };
    let bytes = match name {
        KEY => settings.get(KEY).map(|text| text.as_bytes().to_vec()),
        _ => settings.file(name)?,
    };
    match serde_json::from_slice(&bytes.unwrap_or_default()) {
        Ok(document @ Value::Object(_)) => Ok(Some(document)),
        _ => bail!(
            InvalidInput,
            "what `{name}` gives is not a JSON object: if it is Base64, decode it"
        ),
    }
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
