//! Checks anyone's table against the protocol, and changes nothing.
//!
//! `walk` replays every commit into a plain `state` of its own, so that checkpoints, checksums and
//! compaction files are held to something other than the code that reads them. `commit` has the
//! rules for one commit, `files` looks at the newest version's files, and `rows` inside them.

mod commit;
mod files;
mod report;
mod rows;
mod shortcuts;
mod state;
mod walk;

use deltaic_log::{CatalogTail, Listing, LoadOptions, Snapshot};
use deltaic_protocol::{ErrorKind, Result};
use deltaic_storage::TableStore;

pub use self::report::{Finding, Rule, Verification};

/// How much of a table to check.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// Also read every row, to check statistics and deletion vectors.
    pub data: bool,
    /// What its catalog says of a catalog-managed table's log.
    pub catalog_tail: Option<CatalogTail>,
}

/// Checks the whole log and the newest version's files. Damage is a finding; an error means that
/// there is no table, that it needs a feature we lack, or that the store failed.
pub async fn verify(store: &TableStore, options: VerifyOptions) -> Result<Verification> {
    let VerifyOptions { data, catalog_tail } = options;
    let load = LoadOptions { version: None, catalog_tail: catalog_tail.clone() };
    let snapshot = match Snapshot::load(store.clone(), load).await {
        Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
        loaded => loaded,
    };
    let listing = Listing::read(store, 0, catalog_tail.as_ref()).await?;
    let version = listing.latest().unwrap_or(0);
    let mut report = Verification { version, ..Verification::default() };
    let state = walk::check_log(store, &listing, &mut report).await?;

    let checked = match snapshot {
        Ok(snapshot) => files::check_files(&snapshot, state.as_ref(), data, &mut report).await,
        Err(error) => Err(error),
    };
    match checked {
        // The walk has usually named the cause already.
        Err(error) if error.kind() == ErrorKind::Corrupt && !report.is_sound() => {}
        Err(error) => {
            let at = report::Place { version, file: deltaic_log::LOG_DIRECTORY };
            report.damage(at, Rule::Unreadable, error)?;
        }
        Ok(()) => {}
    }
    Ok(report)
}
