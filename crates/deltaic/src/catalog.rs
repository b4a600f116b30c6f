//! Tables that are known by a name in a catalog.

use std::fmt;

use deltaic_commit::TableLog;
#[cfg(any(feature = "glue", feature = "unity"))]
use deltaic_remote::catalog::locate;

use crate::{Context, Result, StorageOptions};

/// Where a named table is stored: see [`resolve_table`].
#[derive(Clone)]
pub struct ResolvedTable {
    location: String,
    options: StorageOptions,
    is_catalog_managed: bool,
}

impl ResolvedTable {
    /// The path or URL of the table's root.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// The caller's storage options. If those hold no credentials and the catalog vends some, these
    /// fetch and renew them.
    pub fn options(&self) -> &StorageOptions {
        &self.options
    }

    /// Whether the catalog decides on commits. Such a table opens only by its name.
    pub fn is_catalog_managed(&self) -> bool {
        self.is_catalog_managed
    }
}

/// Leaves out the query of a URL, which may be a signature.
impl fmt::Debug for ResolvedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ResolvedTable({})", self.location.split('?').next().unwrap_or_default())
    }
}

/// Finds the location and storage options of `uc://catalog.schema.table` or
/// `glue://database.table`. A path or URL resolves to itself, without a request.
///
/// [`Table::at`](crate::Table::at) does this itself; call it to learn where a table is.
///
/// ```
/// # use deltaic::{Context, StorageOptions, resolve_table};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// let options = StorageOptions::new().with("aws_region", "eu-west-1");
/// let sales = resolve_table("s3://bucket/sales", &options, &Context::default()).await?;
/// assert_eq!(sales.location(), "s3://bucket/sales");
/// # Ok(()) }
/// ```
///
/// # Errors
/// `NotFound` if the catalog has no such table, and `Unsupported` if it is not a Delta table.
pub async fn resolve_table(
    table: &str,
    options: &StorageOptions,
    context: &Context,
) -> Result<ResolvedTable> {
    #[cfg(any(feature = "glue", feature = "unity"))]
    {
        let found = locate(table, options, context).await?;
        let is_catalog_managed = found.is_catalog_managed();
        Ok(ResolvedTable { location: found.location, options: found.options, is_catalog_managed })
    }
    #[cfg(not(any(feature = "glue", feature = "unity")))]
    {
        // Refuses a catalog's name, and says which feature it needs.
        deltaic_storage::TableStore::open(table, options, context)?;
        let location = table.to_owned();
        let options = options.clone();
        Ok(ResolvedTable { location, options, is_catalog_managed: false })
    }
}

/// The log of the table at a location or with a name. Only a catalog is asked anything.
pub(crate) async fn connect(
    table: &str,
    options: &StorageOptions,
    context: &Context,
) -> Result<TableLog> {
    #[cfg(any(feature = "glue", feature = "unity"))]
    return locate(table, options, context).await?.connect(context);
    #[cfg(not(any(feature = "glue", feature = "unity")))]
    deltaic_storage::TableStore::open(table, options, context).map(TableLog::new)
}
