//! The Delta log: listing, replay, snapshots, checkpoints, checksums, compaction and clean-up.
//!
//! A [`Snapshot`] is a small header and a lazy index of files. Loading one takes four steps:
//!
//! 1. [`Listing`] names the log's files, from the checkpoint that `_last_checkpoint` points to.
//! 2. `segment` picks the newest checkpoint and the commits after it, the *tail*.
//! 3. `header` gets protocol, metadata, application ids and domains, from a [`Checksum`] if it can.
//! 4. Only when files are asked for, `replay` hashes the tail and streams the checkpoint against it.
//!
//! Checkpoints, compaction files and the hint are shortcuts: a broken one is passed over with a
//! warning (`damage`). Commits are the truth: a missing or broken one is an error. In a folder where
//! a table was reset, `strays` first takes the old table's late files out of the listing.

mod after_commit;
mod checkpoint;
mod checksum;
mod checksum_writer;
mod clean_up;
mod clustering;
mod commit;
mod compaction;
mod damage;
mod files;
mod follow;
mod header;
mod history;
mod index;
mod listing;
mod load;
mod manifests;
mod name;
mod net_effect;
mod replay;
mod retired;
mod segment;
mod snapshot;
mod strays;
mod stretch;

pub use after_commit::{after_commit, needs_upkeep};
pub use checkpoint::{CheckpointReader, Hint, WrittenCheckpoint, write_checkpoint};
pub use checksum::{Checksum, Totals, same_metadata, same_protocol};
pub use checksum_writer::write_checksum_of;
pub use clean_up::{Cleaned, clean_up, clean_up_older_than, delete_history, protected_version};
pub use commit::{Commit, TABLE_ID_FIELD, if_found, parse_actions, read_commit, table_id_in};
pub use compaction::write_compaction;
pub use follow::follow;
pub use history::{HistoryEntry, commits_at_once};
pub use listing::{CatalogTail, Checkpoint, Listing, RatifiedCommit};
pub use load::LoadOptions;
pub use manifests::refresh_manifests;
pub use name::{HINT_KEY, LOG_DIRECTORY, STAGED_DIRECTORY, commit_key, file_name};
pub use net_effect::NetEffect;
pub use retired::{is_retirement_key, retirement_key};
pub use snapshot::{PURGE_FENCE, Snapshot};
pub use strays::find_strays;
