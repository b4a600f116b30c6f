//! The log, through the crate's public interface.

mod checkpoints;
mod clean_up;
mod common;
mod cost;
mod damage;
mod history;
mod model;
mod replay;
