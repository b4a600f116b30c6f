//! The settings of a store.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use deltaic_protocol::{Error, Result};
use url::Url;

use crate::Credentials;
use crate::credentials::Provider;

/// Settings for the store that holds a table, such as its endpoint, region and keys.
///
/// They win over the environment. Names are matched whatever their case, and an unknown one is an
/// error when the table is opened. `Debug` shows no values.
#[derive(Clone, Default)]
pub struct StorageOptions {
    values: BTreeMap<String, String>,
    pub(crate) provider: Option<Provider>,
    /// The table's location, if a catalog chose it and not the user.
    #[cfg_attr(not(feature = "network"), allow(dead_code))]
    pub(crate) catalog_location: Option<Url>,
    /// Set if `provider` is a catalog's.
    pub(crate) write_refusal: Option<WriteRefusal>,
}

/// Gives the reason if a catalog's credentials are only for reading.
pub(crate) type WriteRefusal = Arc<dyn Fn() -> Option<Error> + Send + Sync>;

impl StorageOptions {
    /// No settings: the environment decides.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting, replacing an earlier one of that name.
    #[must_use]
    pub fn with(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.set(name, value);
        self
    }

    /// Adds a setting in place.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl Into<String>) {
        self.values.insert(name.as_ref().to_ascii_lowercase(), value.into());
    }

    /// Takes credentials from `provider`, in place of any in the settings or the environment.
    ///
    /// It is called before the first request, and again shortly before its credentials expire.
    #[must_use]
    pub fn with_credentials<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials>> + Send + 'static,
    {
        self.provider = Some(Arc::new(move || Box::pin(provider())));
        self.write_refusal = None;
        self
    }

    /// Notes that a catalog named `location`, so that its host is not taken for the user's choice.
    pub fn for_catalog_location(self, location: &str) -> Result<Self> {
        Ok(Self { catalog_location: Some(crate::location::parse(location)?), ..self })
    }

    /// Takes the credentials that a catalog vends for the location that it named. `write_refusal`
    /// gives its reason if they are only for reading.
    #[must_use]
    pub fn with_vended_credentials<F>(
        self,
        provider: impl Fn() -> F + Send + Sync + 'static,
        write_refusal: impl Fn() -> Option<Error> + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Credentials>> + Send + 'static,
    {
        Self { write_refusal: Some(Arc::new(write_refusal)), ..self.with_credentials(provider) }
    }

    /// Removes a setting, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.values.remove(&name.to_ascii_lowercase())
    }

    /// The value of a setting.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    /// Every setting, with its name in lower case.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<K: AsRef<str>, V: Into<String>> FromIterator<(K, V)> for StorageOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |options, (name, value)| options.with(name, value))
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StorageOptions").field(&self.values.keys()).finish()
    }
}
