//! Unity Catalog.
//!
//! `client` makes the calls to the `server`, and `vending` gets credentials for a table's storage.
//! `committer` commits to a catalog-managed table, and `updates` tells the catalog what a commit
//! changes about the table.

mod client;
mod committer;
mod server;
mod updates;
mod vending;

use std::sync::Arc;

use deltaic_commit::TableLog;
use deltaic_protocol::{Result, bail};
use deltaic_storage::{Context, StorageOptions, has_own_credentials};

use self::client::Client;
use self::committer::UnityCommitter;
use self::vending::Vendor;
use super::{Located, name_parts};

/// How the catalog's copy of the properties shows the table feature, by its two names.
const MANAGED_PROPERTIES: [&str; 2] =
    ["delta.feature.catalogManaged", "delta.feature.catalogOwned-preview"];

pub(super) async fn locate(
    name: &str,
    options: &StorageOptions,
    context: &Context,
) -> Result<Located> {
    let vend = match options.get("unity_vend_credentials").map(str::to_ascii_lowercase).as_deref() {
        None | Some("true") => true,
        Some("false") => false,
        Some(other) => {
            bail!(InvalidInput, "`unity_vend_credentials` is `{other}`, not true or false")
        }
    };
    let client =
        Arc::new(Client::new(name_parts(name, "uc://catalog.schema.table")?, options, context)?);
    let table = client.table().await?;
    let format = table.data_source_format.as_deref().or(table.table_type.as_deref());
    let (Some("DELTA"), Some(location)) = (format, &table.storage_location) else {
        bail!(
            Unsupported,
            "the catalog has this as {}, not as a stored Delta table",
            format.unwrap_or("a view")
        );
    };
    let mut located = Located::from_catalog(location, options)?;
    if vend && !has_own_credentials(location, &located.options)? {
        let vendor = Vendor {
            client: client.clone(),
            table_id: table.table_id.clone(),
            location: location.clone(),
            write_refusal: Default::default(),
        };
        located.options = vendor.add_to(located.options);
    }
    let properties = table.properties.unwrap_or_default();
    if MANAGED_PROPERTIES.iter().any(|name| properties.contains_key(*name)) {
        located.managed = Some(Arc::new(move |store| {
            let committer = UnityCommitter {
                client: client.clone(),
                table_id: table.table_id.clone(),
                store: store.clone(),
            };
            TableLog::with_committer(store, Arc::new(committer))
        }));
    }
    Ok(located)
}
