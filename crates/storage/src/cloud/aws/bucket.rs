//! From a URL and settings to one bucket: its endpoint, its kind and its encryption.

use deltaic_protocol::{Result, bail, remedy};
use object_store::aws::{AmazonS3Builder, AwsCredential};
use url::Url;

use super::identity::Identity;
use super::region::RegionFinder;
use super::{DUAL_STACK, ENDPOINT, FIPS, REGION, S3_ENDPOINT};
use crate::Context;
use crate::cloud::connector::Connector;
use crate::cloud::{self, misconfigured, plain_name};
use crate::credentials::Secret;
use crate::http::Connections;
use crate::object::ObjectBackend;
use crate::settings::Settings;

const EXPRESS: &str = "aws_s3_express";
const VIRTUAL_HOSTED: &str = "aws_virtual_hosted_style_request";
const ENCRYPTION: &str = "aws_server_side_encryption";
const R2_DOMAIN: &str = ".r2.cloudflarestorage.com";

pub(crate) fn open(url: &Url, mut settings: Settings, context: &Context) -> Result<ObjectBackend> {
    let bucket = take_in_url(url, &mut settings)?;
    let identity = Identity::choose(&mut settings)?;
    let own_endpoint = settings.has(ENDPOINT) || settings.has(S3_ENDPOINT);
    if !own_endpoint {
        choose_amazons_endpoint(bucket, &mut settings)?;
    }
    complete_encryption(&mut settings)?;
    let credentials = cloud::renewing(identity.provider(&settings, context)?, context, convert);
    let mut client = Connections::open(&settings, context)?;
    // A directory bucket's zone is in its name, and it takes no offset in a listing.
    let is_express = settings.is_on(EXPRESS)?;
    if !is_express {
        let region = settings.get(REGION).unwrap_or_default();
        client = RegionFinder::around(client, region, credentials.clone());
    }
    let connector = Connector::new(client, &settings, context)?;
    let store = settings
        .known()
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_bucket_name(bucket)
        .with_credentials(credentials)
        .with_retry(connector.retry_config())
        .with_http_connector(connector)
        .build()
        .map_err(|error| misconfigured(url, &error))?;
    let mut backend = cloud::backend(store, url, own_endpoint, &settings, context);
    if is_express {
        backend.pages = None;
    }
    Ok(backend)
}

/// Reads `s3://bucket` or `r2://bucket@account.r2.cloudflarestorage.com`, and returns the bucket.
fn take_in_url<'a>(url: &'a Url, settings: &mut Settings) -> Result<&'a str> {
    let host = url.host_str().unwrap_or_default();
    if url.scheme() != "r2" {
        return plain_name("bucket name", host);
    }
    if url.username().is_empty() || !host.ends_with(R2_DOMAIN) {
        bail!(InvalidInput, "an R2 URL has the form `r2://BUCKET@ACCOUNT{R2_DOMAIN}/...`");
    }
    if !settings.has(ENDPOINT) && !settings.has(S3_ENDPOINT) {
        settings.set(S3_ENDPOINT, format!("https://{}", plain_name("host", host)?));
        settings.take("aws_default_region");
        settings.set(REGION, "auto");
    }
    plain_name("bucket name", url.username())
}

pub(super) fn choose_amazons_endpoint(bucket: &str, settings: &mut Settings) -> Result<()> {
    if bucket.ends_with("--x-s3") || bucket.ends_with("--xa-s3") {
        settings.set_default(EXPRESS, "true");
    }
    let is_fips = settings.is_on(FIPS)?;
    if settings.is_on(EXPRESS)? {
        if is_fips {
            bail!(Unsupported, "deltaic has no FIPS endpoint for the directory bucket `{bucket}`");
        }
        return Ok(());
    }
    let region = settings.get(REGION).unwrap_or_default();
    let service = if is_fips { "s3-fips" } else { "s3" };
    let stack = if settings.is_on(DUAL_STACK)? { ".dualstack" } else { "" };
    let mut host = format!("{service}{stack}.{region}.{}", super::domain(region));
    // The FIPS endpoints take a bucket only in the host's name.
    if is_fips || settings.is_on(VIRTUAL_HOSTED)? {
        host = format!("{bucket}.{host}");
        settings.set(VIRTUAL_HOSTED, "true");
    }
    settings.set(S3_ENDPOINT, format!("https://{host}"));
    Ok(())
}

/// A key implies its kind of encryption. Without the kind, `object_store` would ignore the key.
fn complete_encryption(settings: &mut Settings) -> Result<()> {
    for (key, kind) in [("aws_sse_kms_key_id", "aws:kms"), ("aws_sse_customer_key_base64", "sse-c")]
    {
        if !settings.has(key) {
            continue;
        }
        settings.set_default(ENCRYPTION, kind);
        let chosen = settings.get(ENCRYPTION).unwrap_or_default();
        if !chosen.starts_with(kind) {
            bail!(InvalidInput, "`{key}` does not go with the encryption `{chosen}`");
        }
    }
    if settings.has("aws_sse_bucket_key_enabled") && !settings.has(ENCRYPTION) {
        bail!(
            InvalidInput,
            "`aws_sse_bucket_key_enabled` is for a key in KMS: name it in {}",
            remedy!(option("aws_sse_kms_key_id", ..))
        );
    }
    Ok(())
}

fn convert(secret: Secret) -> Result<AwsCredential> {
    let (key_id, secret_key, token) = secret.into_aws()?;
    Ok(AwsCredential { key_id, secret_key, token })
}
