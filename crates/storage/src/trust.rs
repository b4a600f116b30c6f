//! Which credentials a URL gets. A secret goes only to the host that it was given for.
//!
//! A URL of Azure, R2 or WebHDFS can name a host, and whoever wrote a log or a catalog's entry chose
//! that URL. So credentials go to the host in the URL that the user gave, to the one in their
//! settings, and to those in `trusted_hosts`. Other URLs name only a bucket behind such a host.

use deltaic_protocol::{Result, bail, remedy};
use url::Url;

use crate::service::Service;
use crate::settings::{Settings, Variables};
use crate::{StorageOptions, location, names};

/// The settings for `url`, which is the root of the table at `home` or a file that its log names.
pub(crate) fn settings_for(
    service: Service,
    url: &Url,
    home: &Url,
    options: &StorageOptions,
    environment: Variables,
) -> Result<Settings> {
    let is_same_service = Service::of(home).ok().flatten() == Some(service);
    let is_same_host = is_same_service && host(url) == host(home);
    let is_from_catalog = options.catalog_location.as_ref() == Some(home);
    let is_vended = options.write_refusal.is_some();
    let mut options = options.clone();
    if !is_same_service {
        let applies = |name: &str| name.starts_with(service.prefix()) || names::is_general(name);
        options = options.iter().filter(|(name, _)| applies(name)).collect();
    } else if is_vended && !is_same_host {
        options.provider = None;
    }
    let mut settings = Settings::new(service, &options, environment)?;

    let typed_host = if is_same_service && !is_from_catalog { host(home) } else { None };
    let is_given = match (service, host(url), typed_host) {
        (Service::Azure, None, _) => true,
        (_, named, Some(typed)) => named == Some(typed),
        (_, None, None) => true,
        (_, Some(_), None) => is_in_settings(service, url, &settings)?,
    };
    if is_given || is_trusted(url, &settings) {
        return Ok(settings);
    }

    // Of all providers, only a catalog's may stay: its credentials are for the host that it named.
    if !is_vended {
        settings.provider = None;
    }
    if service == Service::WebHdfs {
        // A cluster without Kerberos needs no more than the user's name.
        settings.take("webhdfs_delegation_token");
        settings.provider = None;
        settings.is_withheld = true;
        return Ok(settings);
    }
    let unsigned = format!("{}skip_signature", service.prefix());
    if settings.provider.is_none() && !settings.is_on(&unsigned)? {
        bail!(
            PermissionDenied,
            "{} names {}, which is not the host that the credentials were given for. To send them \
             there, name it in {}",
            if is_from_catalog && is_same_host { "the catalog" } else { "the table's log" },
            location::bucket(url),
            remedy!(option("trusted_hosts", ..))
        );
    }
    settings.retain(|name| names::is_general(name) || name == unsigned);
    Ok(settings)
}

/// The server that `url` itself names, the same for all its spellings.
fn host(url: &Url) -> Option<String> {
    let name = url.host_str()?.to_ascii_lowercase();
    match url.scheme() {
        "webhdfs" | "swebhdfs" => Some(location::webhdfs_server(url)),
        "s3" | "s3a" | "s3n" | "gs" => None,
        _ if url.username().is_empty() => None,
        _ => Some(name.replacen(".dfs.", ".blob.", 1)),
    }
}

/// Whether the settings name the host of `url`, or an endpoint that takes its place.
#[cfg_attr(not(feature = "azure"), allow(unused_variables))]
fn is_in_settings(service: Service, url: &Url, settings: &Settings) -> Result<bool> {
    Ok(match service {
        Service::S3 => settings.has("aws_endpoint") || settings.has("aws_endpoint_url_s3"),
        #[cfg(feature = "azure")]
        Service::Azure => crate::cloud::azure::is_for_account_in(url, settings.clone())?,
        _ => false,
    })
}

fn is_trusted(url: &Url, settings: &Settings) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = url.port().map(|port| format!("{host}:{port}")).unwrap_or_default();
    let trusted = settings.get("trusted_hosts").unwrap_or_default().split(',').map(str::trim);
    trusted
        .filter(|name| !name.is_empty())
        .any(|name| name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(&with_port))
}

#[cfg(test)]
#[cfg(all(feature = "aws", feature = "azure"))]
mod tests {
    use super::*;

    const SECRETS: [&str; 3] =
        ["aws_session_token", "azure_storage_token", "webhdfs_delegation_token"];

    /// Whether `url` gets a secret from the environment. A `home` that begins with `!` is a catalog's.
    fn gets_secret(home: &str, url: &str, options: &[(&str, &str)]) -> bool {
        let mut options: StorageOptions = options.iter().copied().collect();
        if let Some(location) = home.strip_prefix('!') {
            options = options.for_catalog_location(location).unwrap();
        }
        let [home, url] =
            [home.trim_start_matches('!'), url].map(|it| location::parse(it).unwrap());
        let environment = SECRETS.map(|name| (name.to_uppercase(), "secret".to_owned())).into();
        let service = Service::of(&url).unwrap().unwrap();
        settings_for(service, &url, &home, &options, environment)
            .is_ok_and(|settings| SECRETS.iter().any(|name| settings.has(name)))
    }

    #[test]
    fn a_secret_follows_only_a_host_that_the_user_named() {
        let a = "abfss://c@a.dfs.core.windows.net/t";
        let b = "abfss://c@b.dfs.core.windows.net/t";
        let a_in_china = "abfss://c@a.dfs.core.chinacloudapi.cn/t";
        let r2 = "r2://b@a.r2.cloudflarestorage.com/t";
        let account = [("azure_storage_account_name", "a")];
        let cases: [(&str, &str, &[_], bool); 21] = [
            (a, a, &[], true),
            (a, "wasbs://other@A.blob.core.windows.net/t", &[], true),
            (a, b, &[], false),
            (a, b, &[("trusted_hosts", "x, b.dfs.core.windows.net")], true),
            (a, a_in_china, &[], false),
            (a_in_china, a, &account, false),
            ("az://c/t", a, &account, true),
            ("az://c/t", a_in_china, &account, false),
            ("/t", b, &[], false),
            ("s3://b/t", b, &account, false),
            (&format!("!{a}"), a, &[], false),
            (&format!("!{a}"), a, &account, true),
            ("s3://b/t", "s3a://other/t", &[], true),
            ("s3://b/t", r2, &[], false),
            (r2, r2, &[], true),
            (r2, "s3://b/t", &[], false),
            ("webhdfs://nn/t", "webhdfs://alice@NN:9870/u", &[], true),
            ("webhdfs://nn/t", "webhdfs://nn:1/t", &[], false),
            ("swebhdfs://nn:1/t", "webhdfs://nn:1/t", &[], false),
            ("!webhdfs://nn/t", "webhdfs://nn/t", &[], false),
            ("!webhdfs://nn:1/t", "webhdfs://nn:1/t", &[("trusted_hosts", "nn:1")], true),
        ];
        for (home, url, options, expected) in cases {
            assert_eq!(gets_secret(home, url, options), expected, "{home} {url} {options:?}");
        }
    }
}
