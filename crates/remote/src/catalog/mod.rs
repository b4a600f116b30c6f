//! From a table's name in a catalog to its location, its storage options and its committer.

#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "unity")]
mod unity;

use std::sync::Arc;

use deltaic_commit::TableLog;
use deltaic_protocol::{Result, bail};
use deltaic_storage::{Context, StorageOptions, TableStore};
use futures::future::BoxFuture;

/// The options that catalogs read, and that a store never sees: each with deltalake's names for it.
const OPTIONS: [&[&str]; 8] = [
    &["unity_url", "unity_workspace_url", "databricks_workspace_url", "databricks_host"],
    &["unity_token", "unity_access_token", "databricks_access_token", "databricks_token"],
    &["unity_client_id", "databricks_client_id"],
    &["unity_client_secret", "databricks_client_secret"],
    &["unity_oauth_url"],
    &["unity_vend_credentials"],
    &["glue_endpoint"],
    &["glue_catalog_id"],
];

type MakeLog = Arc<dyn Fn(TableStore) -> TableLog + Send + Sync>;

/// Where a table is, and how to reach it.
#[derive(Clone)]
pub struct Located {
    /// A path or a URL.
    pub location: String,
    /// The caller's options for the store, with the catalog's credentials if it has none.
    pub options: StorageOptions,
    /// Set if the catalog decides on commits.
    managed: Option<MakeLog>,
}

impl Located {
    fn at(location: &str, options: &StorageOptions) -> Self {
        let mut options = options.clone();
        for name in OPTIONS.concat() {
            options.remove(name);
        }
        Self { location: location.to_owned(), options, managed: None }
    }

    /// The location that a catalog gave. Only a URL or a whole path is one: anything else would be
    /// taken for a folder below the working directory.
    fn from_catalog(location: &str, options: &StorageOptions) -> Result<Self> {
        let mut located = Self::at(location, options);
        located.options = located.options.for_catalog_location(location)?;
        if !location.contains(":/") && !std::path::Path::new(location).is_absolute() {
            bail!(Unsupported, "the catalog's location `{location}` is not a URL");
        }
        Ok(located)
    }

    /// Whether commits must go through the catalog.
    pub fn is_catalog_managed(&self) -> bool {
        self.managed.is_some()
    }

    /// The table's log. Nothing is read yet.
    pub fn connect(&self, context: &Context) -> Result<TableLog> {
        let store = TableStore::open(&self.location, &self.options, context)?;
        Ok(match &self.managed {
            Some(make_log) => make_log(store),
            None => TableLog::new(store),
        })
    }
}

/// Looks up `uc://catalog.schema.table` or `glue://database.table`. Anything else is a location.
pub fn locate<'a>(
    table: &'a str,
    options: &'a StorageOptions,
    context: &'a Context,
) -> BoxFuture<'a, Result<Located>> {
    Box::pin(async move {
        let located: Result<Located> = match table.split_once("://") {
            #[cfg(feature = "unity")]
            Some(("uc", name)) => unity::locate(name, options, context).await,
            #[cfg(feature = "glue")]
            Some(("glue", name)) => glue::locate(name, options, context).await,
            // Without its feature, a catalog's scheme is refused when the store is opened.
            _ => return Ok(Located::at(table, options)),
        };
        located.map_err(|error| error.context(table))
    })
}

/// The `N` parts of a dotted name, each of which may stand in backticks.
fn name_parts<'a, const N: usize>(name: &'a str, form: &str) -> Result<[&'a str; N]> {
    let parts: Vec<_> =
        name.trim_end_matches('/').split('.').map(|part| part.trim_matches('`')).collect();
    match <[&str; N]>::try_from(parts) {
        Ok(parts) if !parts.contains(&"") => Ok(parts),
        _ => bail!(InvalidInput, "a name in this catalog has the form `{form}`"),
    }
}
