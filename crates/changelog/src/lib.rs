//! Applies a database's inserts, updates and deletes to a Delta Lake table.
//!
//! The table ends as if every change had been applied once, in the order of its position, however
//! the changes were cut into batches, shuffled or repeated. An [`Apply`] takes these steps:
//!
//! 1. `read` brings each form of message into one, with `types` for the values of Debezium's.
//! 2. `schema` decides the table's columns, and `layout` what each shape of change says of them.
//! 3. `resolve` replays the changes among the `marks` that earlier commits left in `memory`, cell
//!    by cell, and so finds the one thing that is to happen to each row.
//! 4. `statement` makes a merge of that, which lands together with the new marks.

mod apply;
mod columns;
mod forget;
mod header;
mod key;
mod layout;
mod marks;
mod memory;
mod position;
mod read;
mod resolve;
mod schema;
mod spec;
mod statement;
mod stored;
mod types;

pub use apply::{Apply, Configure};
pub use forget::forget_keys;
pub use memory::Memory;
pub use spec::Changelog;
