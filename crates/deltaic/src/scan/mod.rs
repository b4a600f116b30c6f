//! Reading rows: of a version, of the change feed, or of a shared table.

mod batches;
mod builder;
mod changes;
mod plan;
mod predicate;
mod range;
mod summary;

pub use self::batches::{Batches, ScanReport};
pub use self::builder::Scan;
pub use self::plan::{ScanPlan, ScanTask};
#[cfg(feature = "sharing")]
pub(crate) use self::range::VersionRange;
pub(crate) use predicate::literal;
pub use predicate::{Comparison, Predicate};
