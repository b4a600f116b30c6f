//! The writer engine, judged by what its files and descriptors hold.

mod engine;
mod features;
mod fixture;
mod partitions;
mod statistics;
mod types;
