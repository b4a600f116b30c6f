//! Faulty and counting stores, generators and the table model for deltaic's tests.

pub mod model;
pub mod generate;
pub mod store;
pub mod http;
