//! Delta Lake file statistics and data skipping.
