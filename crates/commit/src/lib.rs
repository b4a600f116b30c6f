//! Transactions, the conflict rules, and the conditional put that makes a version.
//!
//! A [`Transaction`] is data: what it read, and its actions. [`TableLog::commit`] then loops:
//!
//! 1. `conflict` checks it against the commits that won since its snapshot, and against its epoch;
//! 2. `stamp` gives it a version, row ids and a time;
//! 3. `put` stores it through a [`Committer`], and finds out whether it was won, lost or unknown;
//! 4. `freed` makes sure that the version was not free because clean-up or a reset had deleted it.
//!
//! Checksums and checkpoints follow a won commit and cannot fail it. [`Reset`] replaces a whole log.

mod commit;
mod committer;
mod conflict;
mod freed;
mod put;
mod reset;
mod retry;
mod stamp;
mod table_log;
mod transaction;

pub use commit::Outcome;
pub use committer::{Committer, Proposal};
pub use reset::Reset;
pub use retry::Retry;
pub use table_log::TableLog;
pub use transaction::{
    Epoch, PLAN_PARAMETER, ReadSet, Transaction, check_not_append_only, plan_of,
};
