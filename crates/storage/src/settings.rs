//! One store's options merged with the environment, under their canonical names.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use deltaic_protocol::{Result, bail, err};

use crate::StorageOptions;
use crate::credentials::Provider;
use crate::service::Service;

pub(crate) const DEFAULT_MAX_RETRIES: usize = 10;
pub(crate) const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(180);

/// For a whole request, which may carry 16 MiB over a slow line.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// For a server that has gone silent.
pub(crate) const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) type Variables = BTreeMap<String, String>;

/// The variables of this process that are text and not empty.
pub(crate) fn environment() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

#[derive(Clone)]
#[allow(dead_code, reason = "each store uses a part, and stores are features")]
pub(crate) struct Settings {
    values: BTreeMap<String, String>,
    /// The canonical names that came from options.
    explicit: Vec<String>,
    pub environment: Variables,
    pub provider: Option<Provider>,
}

#[allow(dead_code, reason = "each store uses a part, and stores are features")]
impl Settings {
    /// Options win. If they hold any credential, the environment's are ignored as a whole: its
    /// session token does not go with their keys.
    pub fn new(service: Service, options: &StorageOptions, environment: Variables) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (name, value) in options.iter().filter(|(_, value)| !value.trim().is_empty()) {
            let Some(name) = service.canonical(name) else { continue };
            if values
                .insert(name.clone(), value.trim().to_owned())
                .is_some_and(|v| v != value.trim())
            {
                bail!(InvalidInput, "the option `{name}` has two values, under two of its names");
            }
        }
        let explicit = values.keys().cloned().collect();
        let own_credentials = service.has_credentials_in(options);
        for (variable, value) in &environment {
            let name = variable.to_ascii_lowercase();
            if name.starts_with(service.prefix())
                && let Some(name) = service.canonical(&name)
                && !(own_credentials && service.is_credential(&name))
            {
                values.entry(name).or_insert_with(|| value.trim().to_owned());
            }
        }
        // The error for a missing file would quote the key that was pasted in place of its path.
        for name in ["google_service_account", "google_application_credentials"] {
            if values.get(name).is_some_and(|value| value.starts_with('{')) {
                bail!(
                    InvalidInput,
                    "`{name}` is a file's path: give JSON as `google_service_account_key`"
                );
            }
        }
        // These two hold whole files. The rest go into headers, where a line break is a panic.
        let is_document =
            |name: &str| name.ends_with("certificate") || name.ends_with("service_account_key");
        if let Some((name, _)) = values
            .iter()
            .find(|(name, value)| !is_document(name) && value.contains(char::is_control))
        {
            bail!(InvalidInput, "the value of `{name}` holds a line break or a control character");
        }
        Ok(Self { values, explicit, environment, provider: options.provider.clone() })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn is_explicit(&self, name: &str) -> bool {
        self.explicit.iter().any(|explicit| explicit == name)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.values.insert(name.to_owned(), value.into());
    }

    pub fn set_default(&mut self, name: &str, value: impl Into<String>) {
        self.values.entry(name.to_owned()).or_insert_with(|| value.into());
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.read(name, "true or false", |text| match text.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" | "y" | "on" => Some(true),
            "false" | "0" | "no" | "n" | "off" => Some(false),
            _ => None,
        })
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        self.read(name, "a duration such as 30s", |text| humantime::parse_duration(text).ok())
    }

    /// How often, and for how long, a failed request is repeated.
    pub fn retries(&self) -> Result<(usize, Duration)> {
        let count = self.read("max_retries", "a whole number", |text| text.parse().ok())?;
        let timeout = self.duration("retry_timeout")?;
        Ok((count.unwrap_or(DEFAULT_MAX_RETRIES), timeout.unwrap_or(DEFAULT_RETRY_TIMEOUT)))
    }

    /// The settings that a builder with keys of type `K` knows.
    pub fn known<K: FromStr>(&self) -> impl Iterator<Item = (K, &str)> {
        self.values.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.as_str())))
    }

    fn read<T>(
        &self,
        name: &str,
        expected: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let invalid = |text| err!(InvalidInput, "the option `{name}` is `{text}`, not {expected}");
        self.get(name).map(|text| parse(text).ok_or_else(|| invalid(text))).transpose()
    }
}
