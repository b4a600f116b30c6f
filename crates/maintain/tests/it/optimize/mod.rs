//! Optimize: what it rewrites, what it keeps, and how it fares beside other writers.

mod compaction;
mod ordering;
mod races;
