//! The life of a Delta Lake table: create, convert, clone, alter, optimize, restore, verify, repair,
//! vacuum and purge.

mod alter;
mod barrier;
mod clone;
mod clustering;
mod convert;
mod create;
mod domain;
mod drop_feature;
mod footers;
mod garbage;
pub mod optimize;
mod purge;
mod repair;
mod restore;
mod rewrite;
mod row_counts;
mod scanning;
mod vacuum;
pub mod verify;

pub use alter::alter;
pub use clone::{CloneOptions, Cloned, clone};

pub use convert::{ConvertOptions, Converted, add_files, convert};
pub use create::{Definition, create};
pub use domain::{is_system_domain, set_domain};
pub use purge::{Purged, plan_purge, purge};
pub use repair::{Lost, find_lost, repair};
pub use restore::{Restored, restore};
pub use vacuum::{VacuumOptions, Vacuumed, vacuum};
