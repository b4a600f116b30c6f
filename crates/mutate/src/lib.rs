//! Merge, changelog, delete and update on Delta Lake tables.
