//! Amazon S3 and stores that speak its protocol.
//!
//! `identity` decides whose credentials to use, with `profile` for the files in `~/.aws`, and
//! `client` makes signed calls to other services: STS here, Glue elsewhere.

mod client;
mod identity;
mod profile;
#[cfg(test)]
mod tests;

use deltaic_protocol::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use url::Url;

pub use self::client::AwsClient;
use self::identity::Identity;
use super::{LazyConnector, misconfigured};
use crate::Context;
use crate::object::ObjectBackend;
use crate::settings::Settings;

const REGION: &str = "aws_region";
const ENDPOINT: &str = "aws_endpoint";
const S3_ENDPOINT: &str = "aws_endpoint_url_s3";
const STS_ENDPOINT: &str = "aws_endpoint_url_sts";

pub(crate) fn canonical(name: &str) -> Option<String> {
    let name = match name {
        "aws_profile" | "profile" => "aws_profile",
        "aws_shared_credentials_file" | "aws_config_file" | "aws_ec2_metadata_disabled" => name,
        "aws_external_id" | "external_id" => "aws_external_id",
        "aws_ec2_metadata_service_endpoint" => "aws_metadata_endpoint",
        _ => return Some(name.parse::<AmazonS3ConfigKey>().ok()?.as_ref().to_owned()),
    };
    Some(name.to_owned())
}

pub(crate) fn open(url: &Url, mut settings: Settings, context: &Context) -> Result<ObjectBackend> {
    let identity = complete(&mut settings)?;
    let own_endpoint = settings.has(ENDPOINT) || settings.has(S3_ENDPOINT);
    let store = builder(&settings)?
        .with_bucket_name(super::plain_name("bucket name", url.host_str().unwrap_or_default())?)
        .with_credentials(identity.credentials(&settings, context)?)
        .build()
        .map_err(|error| misconfigured(url, &error))?;
    let backend = super::backend(store, url, own_endpoint, context);
    // A directory bucket takes no offset.
    Ok(if settings.flag("aws_s3_express")? == Some(true) {
        backend.with_pages(None)
    } else {
        backend
    })
}

/// Fills in what the profile and the defaults add to `settings`, and decides who we are.
fn complete(settings: &mut Settings) -> Result<Identity> {
    if settings.is_explicit(ENDPOINT) && !settings.is_explicit(S3_ENDPOINT) {
        settings.take(S3_ENDPOINT);
    }
    if settings.is_explicit("aws_default_region") && !settings.is_explicit(REGION) {
        settings.take(REGION);
    }
    if let Some(region) = settings.take("aws_default_region") {
        settings.set_default(REGION, region);
    }
    let identity = Identity::choose(settings)?;
    settings.set_default(REGION, "us-east-1");
    super::plain_name("region", settings.get(REGION).unwrap_or_default())?;
    for name in [ENDPOINT, S3_ENDPOINT, STS_ENDPOINT] {
        super::take_in_endpoint(settings, name)?;
    }
    Ok(identity)
}

fn builder(settings: &Settings) -> Result<AmazonS3Builder> {
    let builder = AmazonS3Builder::new()
        .with_client_options(super::client_options(settings)?)
        .with_retry(super::retry_config(settings)?)
        .with_http_connector(LazyConnector);
    Ok(settings.known().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}
