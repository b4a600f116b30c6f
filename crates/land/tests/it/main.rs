//! Commits against stores that race, fail and lie. No data files are needed: the log only names them.

mod common;
mod conflicts;
mod outcomes;
mod stamps;
mod state;
