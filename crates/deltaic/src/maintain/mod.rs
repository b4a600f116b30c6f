//! A table's definition and its life, from create, convert and clone to vacuum and purge.

mod alter;
mod clone;
mod convert;
mod create;
mod domain;
mod purge;
mod repair;
mod restore;
mod vacuum;

pub use alter::{Alter, AlterReport};
pub use clone::{CloneReport, CloneTo};
pub use convert::{AddFiles, Convert, ConvertReport};
pub use create::{Columns, Create, CreateReport};
pub use purge::{Purge, PurgeReport};
pub use repair::{LostFile, Repair, RepairReport};
pub use restore::{Restore, RestoreReport};
pub use vacuum::{Vacuum, VacuumReport};
