//! Scans of files that the plain Parquet writer made, as another engine's would be.

mod changes;
mod columns;
mod fixture;
mod random;
mod rows;
