//! [`Sink`]: exactly-once writes for stream processors.
//!
//! `ledger` decides, `stage` does the I/O, and `shared` shares both between threads. `prepared` is
//! an epoch between the two halves of its commit, and `format_1` reads those of an earlier release.

mod format_1;
mod ledger;
mod prepared;
mod shared;
mod stage;
mod stored;

pub use self::ledger::Limits;
pub use self::shared::Sink;
pub use self::stored::Prepared;
