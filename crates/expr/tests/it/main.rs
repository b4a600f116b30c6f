//! Tests of parsing and evaluation through the crate's public interface.

mod clauses;
mod common;
mod limits;
mod rows;
mod spark_cases;
