//! A table's definition and upkeep: create, alter, metadata domains, restore and vacuum.

mod alter;
mod create;
mod domain;
mod restore;
mod vacuum;

pub use alter::{Alter, AlterReport};
pub use create::{Columns, Create, CreateReport};
pub use restore::{Restore, RestoreReport};
pub use vacuum::{Vacuum, VacuumReport};
