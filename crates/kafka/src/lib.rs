//! Kafka topics as a [`Source`](deltaic::Source): each message lands in a Delta table exactly once.
//!
//! ```no_run
//! # async fn example(table: deltaic::Table) -> deltaic::Result<()> {
//! let topic = deltaic_kafka::Kafka::new("kafka://localhost:9092/clicks")?;
//! table.ingest_from(topic).writer_id("clicks").follow(true).await?;
//! # Ok(()) }
//! ```
//!
//! Offsets are committed to the table with the rows, each only if the table still has the offset
//! before it. So the consumer group only shares out the work, and nothing relies on it.
//!
//! `client` polls, `session` keeps the place in each partition under the names of `positions`, and
//! `decode` makes records of the messages, with schemas from a `registry` or a file.

mod client;
mod decode;
mod fetched;
mod positions;
mod registry;
mod session;
mod settings;
mod source;
mod waiting;

pub use self::decode::Column;
pub use self::source::Kafka;
