//! Following a database.

mod debezium;
mod forms;
mod model;
mod order;
mod streams;
mod types;
