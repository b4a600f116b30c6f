//! One store's options merged with the environment, under their canonical names.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use deltaic_protocol::{Result, bail, err, remedy};

use crate::credentials::Provider;
use crate::options::WriteRefusal;
use crate::service::Service;
use crate::{StorageOptions, names, porting};

/// A whole request may carry 16 MiB over a slow line. The other two are for a silent server.
const TIME_LIMITS: [(&str, &str); 3] =
    [("timeout", "5m"), ("connect_timeout", "5s"), ("read_timeout", "60s")];

/// The options that a catalog's requests share with the store's. A proxy, or skipping the check of
/// certificates, is not among them: that was chosen for the store alone.
const SHARED_WITH_CATALOGS: [&str; 3] = ["ca_bundle", "max_retries", "retry_timeout"];

pub(crate) type Variables = BTreeMap<String, String>;

/// The variables of this process that are text and not empty.
pub(crate) fn environment() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

#[derive(Clone, Default)]
#[allow(dead_code, reason = "each store uses a part, and stores are features")]
pub(crate) struct Settings {
    values: BTreeMap<String, String>,
    /// The canonical names that came from options.
    explicit: Vec<String>,
    pub environment: Variables,
    pub provider: Option<Provider>,
    pub write_refusal: Option<WriteRefusal>,
    /// Whether the credentials were taken out, since they are for another host.
    pub is_withheld: bool,
}

#[allow(dead_code, reason = "each store uses a part, and stores are features")]
impl Settings {
    /// Options win. If they hold any credential, the environment's are ignored as a whole: its
    /// session token does not go with their keys.
    pub fn new(service: Service, options: &StorageOptions, environment: Variables) -> Result<Self> {
        let options = &porting::translated(options)?;
        let mut values = BTreeMap::<String, String>::new();
        for (name, value) in options.iter() {
            let value = value.trim();
            if !value.is_empty()
                && let Some(name) = names::canonical(service, name)
                && let Some(other) = values.insert(name.clone(), value.to_owned())
                && other != value
            {
                bail!(InvalidInput, "the option `{name}` has two values, under two of its names");
            }
        }
        let explicit = values.keys().cloned().collect();
        let own_credentials = names::has_credentials(service, options);
        for (variable, value) in &environment {
            let name = variable.to_ascii_lowercase();
            if name.starts_with(service.prefix())
                && let Some(name) = names::canonical(service, &name)
                && !(own_credentials && names::is_credential(&name))
            {
                values.entry(name).or_insert_with(|| value.trim().to_owned());
            }
        }
        for name in ["google_service_account", "google_application_credentials"] {
            if values.get(name).is_some_and(|value| value.starts_with('{')) {
                bail!(
                    InvalidInput,
                    "`{name}` is a file's path: give JSON in {}",
                    remedy!(option("google_service_account_key", ..))
                );
            }
        }
        // These two hold whole files. The rest go into headers, where a line break is a panic.
        let is_document =
            |name: &str| name.ends_with("certificate") || name.ends_with("service_account_key");
        let mut in_headers = values.iter().filter(|(name, _)| !is_document(name));
        if let Some((name, _)) = in_headers.find(|(_, value)| value.contains(char::is_control)) {
            bail!(InvalidInput, "the value of `{name}` holds a line break or a control character");
        }
        for (name, limit) in TIME_LIMITS {
            values.entry(name.to_owned()).or_insert_with(|| limit.to_owned());
        }
        let (provider, write_refusal) = (options.provider.clone(), options.write_refusal.clone());
        Ok(Self { values, explicit, environment, provider, write_refusal, is_withheld: false })
    }

    pub fn for_catalog(options: &StorageOptions) -> Result<Self> {
        let options = porting::translated(options)?;
        let mut settings = Self::default();
        let given = |name| options.get(name).map(str::trim).filter(|value| !value.is_empty());
        for name in SHARED_WITH_CATALOGS {
            if let Some(value) = given(name) {
                settings.set(name, value);
            }
        }
        for (name, limit) in TIME_LIMITS {
            settings.set(name, given(name).unwrap_or(limit));
        }
        Ok(settings)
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

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.values.retain(|name, _| keep(name));
    }

    /// Whether a flag is true.
    pub fn is_on(&self, name: &str) -> Result<bool> {
        Ok(self.flag(name)? == Some(true))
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

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, "a whole number", |text| text.parse().ok())
    }

    /// The file that a setting names. No error quotes the path: it may be a key, pasted in its place.
    pub fn file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let unreadable = |cause| {
            err!(
                InvalidInput,
                "`{name}` must be the path of a file, and reading it failed: {cause}"
            )
        };
        self.get(name).map(|path| std::fs::read(path).map_err(unreadable)).transpose()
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
