//! [`ObjectStore`](object_store::ObjectStore) wrappers that count requests or make them fail.

mod counting;
mod faulty;
mod intercept;

pub use counting::{CountingStore, Counts};
pub use faulty::FaultyStore;
pub use intercept::{Fault, Op, Request};
