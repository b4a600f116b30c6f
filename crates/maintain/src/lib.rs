//! Optimize, vacuum, restore, alter and verify for Delta Lake tables.

mod alter;
mod clustering;
mod create;
mod domain;
pub mod optimize;
mod restore;
mod row_counts;
mod vacuum;
pub mod verify;

pub use alter::alter;
pub use clustering::MAX_CLUSTERING_COLUMNS;
pub use create::{Definition, create};
pub use domain::{MAX_DOMAIN_BYTES, is_system_domain, set_domain};
pub use restore::{Restored, restore};
pub use vacuum::{VacuumOptions, Vacuumed, vacuum};
