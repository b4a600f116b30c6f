//! Delta Lake tables in Rust: exactly-once writes, merges and fast scans.
