//! The remote stores, their URL schemes and the names of their options.

use deltaic_protocol::{Result, bail};
use url::Url;

use crate::StorageOptions;

/// Options of every remote store that deltaic itself reads.
const RETRY_OPTIONS: [&str; 2] = ["max_retries", "retry_timeout"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Azure,
    Gcs,
    WebHdfs,
}

impl Service {
    const ALL: [Self; 4] = [Self::S3, Self::Azure, Self::Gcs, Self::WebHdfs];

    /// The service behind `url`, or `None` for local disk.
    pub fn of(url: &Url) -> Result<Option<Self>> {
        Ok(Some(match url.scheme() {
            "file" => return Ok(None),
            "s3" | "s3a" | "s3n" => Self::S3,
            "az" | "azure" | "abfs" | "abfss" | "wasb" | "wasbs" => Self::Azure,
            "gs" => Self::Gcs,
            "webhdfs" | "swebhdfs" => Self::WebHdfs,
            "hdfs" => bail!(
                Unsupported,
                "`hdfs` URLs are not supported: use `webhdfs://` with the name node's HTTP port"
            ),
            catalog @ ("uc" | "glue") => bail!(
                Unsupported,
                "this build of deltaic has no `{catalog}` names: turn on the Cargo feature `{}`",
                if catalog == "uc" { "unity" } else { "glue" }
            ),
            other => bail!(
                Unsupported,
                "`{other}` URLs are not supported: use a path, or a `file`, `s3`, `gs`, `az`, \
                 `abfss`, `webhdfs` or `swebhdfs` URL"
            ),
        }))
    }

    pub fn feature(self) -> &'static str {
        match self {
            Self::S3 => "aws",
            Self::Azure => "azure",
            Self::Gcs => "gcp",
            Self::WebHdfs => "webhdfs",
        }
    }

    /// How its options and, in capitals, its environment variables begin.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::S3 => "aws_",
            Self::Azure => "azure_",
            Self::Gcs => "google_",
            Self::WebHdfs => "webhdfs_",
        }
    }

    /// The one name of an option that has several, or `None` if this service has no such option.
    pub fn canonical(self, name: &str) -> Option<String> {
        let bare = name.strip_prefix(self.prefix()).unwrap_or(name);
        if RETRY_OPTIONS.contains(&bare) {
            return Some(bare.to_owned());
        }
        match self {
            #[cfg(feature = "aws")]
            Self::S3 => crate::cloud::aws::canonical(name),
            #[cfg(feature = "azure")]
            Self::Azure => crate::cloud::azure::canonical(name),
            #[cfg(feature = "gcp")]
            Self::Gcs => crate::cloud::gcp::canonical(name),
            #[cfg(feature = "webhdfs")]
            Self::WebHdfs => crate::webhdfs::canonical(bare),
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }

    /// Whether the option with this canonical name says who we are.
    pub fn is_credential(self, name: &str) -> bool {
        let names: &[&str] = match self {
            Self::S3 => &[
                "aws_access_key_id",
                "aws_secret_access_key",
                "aws_session_token",
                "aws_profile",
                "aws_web_identity_token_file",
                "aws_container_credentials_relative_uri",
                "aws_container_credentials_full_uri",
                "aws_skip_signature",
            ],
            Self::Azure => &[
                "azure_storage_connection_string",
                "azure_storage_account_key",
                "azure_storage_sas_key",
                "azure_storage_token",
                "azure_storage_client_secret",
                "azure_federated_token_file",
                "azure_use_azure_cli",
                "azure_skip_signature",
            ],
            Self::Gcs => &[
                "google_service_account",
                "google_service_account_key",
                "google_application_credentials",
                "google_bearer_token",
                "google_skip_signature",
            ],
            Self::WebHdfs => &["webhdfs_user", "webhdfs_delegation_token"],
        };
        names.contains(&name)
    }

    pub fn has_credentials_in(self, options: &StorageOptions) -> bool {
        let is_credential = |(name, value): (&str, &str)| {
            !matches!(value, "" | "false")
                && self.canonical(name).is_some_and(|name| self.is_credential(&name))
        };
        options.provider.is_some() || options.iter().any(is_credential)
    }
}

/// Whether `options` say who we are to the store behind `location`, or it needs nobody's leave.
pub fn has_own_credentials(location: &str, options: &StorageOptions) -> Result<bool> {
    let service = Service::of(&crate::location::parse(location)?)?;
    Ok(service.is_none_or(|s| s == Service::WebHdfs || s.has_credentials_in(options)))
}

/// Refuses unknown options. Those of another store pass if they carry its prefix, since a catalog
/// or an absolute path in the log may lead there.
pub(crate) fn check_options(url: &Url, options: &StorageOptions) -> Result<()> {
    let home = Service::of(url)?;
    for (name, _) in options.iter() {
        let applies = |service: Service| {
            (home.is_none_or(|home| home == service) || name.starts_with(service.prefix()))
                && service.canonical(name).is_some()
        };
        if !Service::ALL.into_iter().any(applies) {
            bail!(
                InvalidInput,
                "`{name}` is not a storage option for `{}` tables: docs/storage.md lists them",
                url.scheme()
            );
        }
    }
    Ok(())
}

/// The options for a file at `abroad`, which the log of the table at `home` names.
///
/// Whoever wrote the log chose that URL, so a secret goes only to the service that it is for.
pub(crate) fn options_abroad(home: &Url, abroad: &Url, options: &StorageOptions) -> StorageOptions {
    let service = |url| Service::of(url).ok().flatten();
    match service(abroad) {
        Some(Service::WebHdfs) | None => StorageOptions::new(),
        same if same == service(home) => options.clone(),
        Some(other) => {
            options.iter().filter(|(name, _)| name.starts_with(other.prefix())).collect()
        }
    }
}
