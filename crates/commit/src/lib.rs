//! Delta Lake transactions, conflict rules and the conditional put.
