//! Writer state: progress that is too large for a `txn` action, committed atomically with the rows.
//!
//! A state maps keys to values, both bytes. It is a list of immutable Parquet files under
//! `_deltaic/`, each sorted by key, in which a key's newest entry counts. A commit adds one file
//! and names it in a `txn`; that file's footer has the `manifest` of all the others, with bounds that
//! spare most reads. Now and then the new file takes in the last few, which vacuum then removes.

mod entries;
mod file;
mod handle;
mod lookup;
mod manifest;

pub use self::handle::{State, Update, live_state_files, state_names};
