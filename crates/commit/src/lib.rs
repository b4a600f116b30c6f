//! Transactions, the conflict rules, and the conditional put that makes a version.
//!
//! A [`Transaction`] is data: what it read, and its actions. This crate has the steps of one
//! [`attempt`] at a version, and repeats none of them; the crate `land` drives them.
//!
//! 1. [`Winners`] checks the transaction against the commits that won since its snapshot;
//! 2. `stamp` gives it a version, row ids and a time;
//! 3. `put` stores it through a [`Committer`], and finds out whether it was won, lost or unknown;
//! 4. `freed` makes sure that the version was not free because clean-up or a reset had deleted it.
//!
//! A [`Relay`] lets a stream's next commit be sent during step 4.
//!
//! [`Reset`] replaces a whole log, and [`remove_strays`] what the old table leaves in it later.

mod attempt;
mod committer;
mod conflict;
mod epoch;
mod expiry;
mod fence;
mod freed;
mod named;
mod put;
mod relay;
mod reset;
mod stamp;
mod strays;
mod table_log;
mod transaction;

pub use attempt::{Won, attempt};
pub use committer::{Committer, Proposal};
pub use conflict::{Conflict, Winners};
pub use epoch::{Epoch, Follows};
pub use put::LONGEST_REQUEST;
pub use relay::{Ahead, Relay};
pub use reset::Reset;
pub use stamp::is_reserved_field;
pub use strays::{OWN_DIRECTORY, remove_strays};
pub use table_log::TableLog;
pub use transaction::{ReadSet, Transaction, check_not_append_only};
