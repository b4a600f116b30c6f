//! Optimize, vacuum, restore, alter and verify for Delta Lake tables.

pub mod optimize;
pub mod verify;
