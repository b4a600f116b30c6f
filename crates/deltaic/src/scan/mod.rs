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
pub(crate) use self::changes::changed_config;
pub use self::plan::{ScanPlan, ScanTask};
pub(crate) use self::predicate::literal;
pub use self::predicate::{Comparison, Predicate};
#[cfg(feature = "sharing")]
pub(crate) use self::range::VersionRange;
