//! The one way to make a change a version of a table.
//!
//! An [`Operation`] says how to stage itself on a snapshot, and how to rebase on a newer one. A
//! [`Landing`] holds what is asked of the commit, and [runs](Landing::run) the operation:
//!
//! 1. `admission` skips work that has landed, and refuses work whose conditions no longer hold;
//! 2. the operation writes its files and gives a transaction;
//! 3. if others have committed in its way, it is kept, extended or done again, within one deadline;
//! 4. `presence` makes sure that its files are there, and out of vacuum's reach;
//! 5. the transaction is tried at the next version;
//! 6. checksums and checkpoints follow, and the [`NewFiles`] that no commit names are deleted.
//!
//! A [`Staged`] change stops after step 2, to be stored and landed by any process. [`State`] is
//! progress that is too large for a `txn` action.

mod admission;
mod driver;
mod files;
mod folder;
mod landing;
mod operation;
mod patience;
mod presence;
mod staged;
mod state;
mod state_name;

pub use deltaic_commit::{
    Ahead, Epoch, Follows, OWN_DIRECTORY, ReadSet, Relay, TableLog, Transaction,
};
pub use files::NewFiles;
pub use folder::{
    STAGING_DIRECTORY, check_holds_nothing_else, is_named_as_ours, is_of_delta_kind,
    is_unfinished_log_file,
};
pub use landing::{CommitOptions, Landing, Outcome, PlanMark, REJECTS_METRIC, Scanned, Start};
pub use operation::{Fixed, Operation, Overtaken, Rebase, existing};
pub use presence::{SHORTEST_SAFE_RETENTION, first_missing, safe_until_ms};
pub use staged::Staged;
pub use state::{State, Update, live_state_files, state_names};
pub use state_name::is_state_file;
