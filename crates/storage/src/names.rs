//! The names of storage options: which exist, their aliases, and which say who we are.

use deltaic_protocol::{Result, bail};
use url::Url;

use crate::service::Service;
use crate::{StorageOptions, porting};

/// Options of every remote store, besides those of `object_store`'s HTTP client.
const GENERAL: [&str; 4] = ["ca_bundle", "max_retries", "retry_timeout", "trusted_hosts"];

/// The one name of an option that has several, or `None` if `service` has no such option.
pub(crate) fn canonical(service: Service, name: &str) -> Option<String> {
    let bare = name.strip_prefix(service.prefix()).unwrap_or(name);
    if is_general(bare) {
        return Some(bare.to_owned());
    }
    match service {
        #[cfg(feature = "aws")]
        Service::S3 => of_s3(name),
        #[cfg(feature = "azure")]
        Service::Azure => of_azure(name),
        #[cfg(feature = "gcp")]
        Service::Gcs => known_as::<object_store::gcp::GoogleConfigKey>(name),
        Service::WebHdfs if matches!(bare, "user" | "delegation_token") => {
            Some(format!("webhdfs_{bare}"))
        }
        _ => None,
    }
}

/// Whether the option is about requests, whichever store they go to.
pub(crate) fn is_general(name: &str) -> bool {
    #[cfg(feature = "network")]
    if name.parse::<object_store::ClientConfigKey>().is_ok() {
        return true;
    }
    GENERAL.contains(&name)
}

#[cfg(feature = "aws")]
fn of_s3(name: &str) -> Option<String> {
    let name = match name {
        "profile" => "aws_profile",
        "external_id" => "aws_external_id",
        "aws_ec2_metadata_service_endpoint" => "aws_metadata_endpoint",
        "aws_config_file"
        | "aws_container_authorization_token"
        | "aws_ec2_metadata_disabled"
        | "aws_external_id"
        | "aws_profile"
        | "aws_shared_credentials_file"
        | "aws_use_dualstack_endpoint"
        | "aws_use_fips_endpoint" => name,
        _ => return known_as::<object_store::aws::AmazonS3ConfigKey>(name),
    };
    Some(name.to_owned())
}

#[cfg(feature = "azure")]
fn of_azure(name: &str) -> Option<String> {
    let name = match name {
        "azure_storage_connection_string" | "azure_connection_string" | "connection_string" => {
            "azure_storage_connection_string"
        }
        // The names that the Azure CLI reads.
        "azure_storage_account" => "azure_storage_account_name",
        "azure_storage_key" => "azure_storage_account_key",
        _ => return known_as::<object_store::azure::AzureConfigKey>(name),
    };
    Some(name.to_owned())
}

#[cfg(feature = "cloud")]
fn known_as<Key: std::str::FromStr + AsRef<str>>(name: &str) -> Option<String> {
    Some(name.parse::<Key>().ok()?.as_ref().to_owned())
}

/// Whether the option with this canonical name says who we are.
pub(crate) fn is_credential(name: &str) -> bool {
    matches!(
        name,
        "aws_access_key_id"
            | "aws_secret_access_key"
            | "aws_session_token"
            | "aws_profile"
            | "aws_web_identity_token_file"
            | "aws_container_credentials_relative_uri"
            | "aws_container_credentials_full_uri"
            | "aws_skip_signature"
            | "azure_storage_connection_string"
            | "azure_storage_account_key"
            | "azure_storage_sas_key"
            | "azure_storage_token"
            | "azure_storage_client_secret"
            | "azure_federated_token_file"
            | "azure_use_azure_cli"
            | "azure_skip_signature"
            | "google_service_account"
            | "google_service_account_key"
            | "google_application_credentials"
            | "google_bearer_token"
            | "google_skip_signature"
            | "webhdfs_user"
            | "webhdfs_delegation_token"
    )
}

pub(crate) fn has_credentials(service: Service, options: &StorageOptions) -> bool {
    let says_who = |(name, value): (&str, &str)| {
        !matches!(value.to_ascii_lowercase().as_str(), "" | "false")
            && canonical(service, name).is_some_and(|name| is_credential(&name))
    };
    options.provider.is_some() || options.iter().any(says_who)
}

/// Whether `options` say who we are to the store behind `location`, or it needs no credentials.
pub fn has_own_credentials(location: &str, options: &StorageOptions) -> Result<bool> {
    Ok(match Service::of(&crate::location::parse(location)?)? {
        None | Some(Service::WebHdfs) => true,
        Some(service) => has_credentials(service, options),
    })
}

/// The options under our own names, if all are known. Those of another store pass if they carry its
/// prefix, since a catalog or an absolute path in the log may lead there.
pub(crate) fn checked(url: &Url, options: &StorageOptions) -> Result<StorageOptions> {
    let home = Service::of(url)?;
    let options = porting::translated(options)?;
    for (name, _) in options.iter() {
        let applies = |service: Service| {
            (home.is_none_or(|home| home == service) || name.starts_with(service.prefix()))
                && canonical(service, name).is_some()
        };
        if !Service::ALL.into_iter().any(applies) {
            bail!(
                InvalidInput,
                "`{name}` is not a storage option for `{}` tables: docs/storage.md lists them",
                url.scheme()
            );
        }
    }
    Ok(options)
}
