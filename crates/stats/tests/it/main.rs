//! Tests of collecting statistics and of skipping by them.

mod collecting;
mod common;
mod properties;
mod skipping;
