//! Faulty and counting stores, generators and the table model for deltaic's tests.

pub mod generate;
pub mod http;
pub mod manual;
pub mod model;
pub mod store;
