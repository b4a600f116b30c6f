//! A client of the [Delta Sharing protocol](https://github.com/delta-io/delta-sharing/blob/main/PROTOCOL.md).
//!
//! A [`Client`] lists what a [`Profile`] may see. A [`SharedTable`] answers a [`Query`] with a
//! [`Manifest`] of files at signed URLs, and [`SharedTable::read`] runs those through the same
//! scanner as any table's, asking for new URLs when they expire.

mod client;
mod hints;
mod manifest;
mod page;
mod profile;
mod query;
mod read;
mod signed;
mod table;
mod wire;

pub use self::client::{Client, Listed};
pub use self::manifest::{FileAction, Manifest, SharedFile};
pub use self::profile::Profile;
pub use self::query::{Moment, Query};
pub use self::read::SharedScan;
pub use self::table::{SharedTable, TableName};
