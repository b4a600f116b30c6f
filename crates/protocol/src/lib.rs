//! Delta Lake log actions, schemas, table features and properties, with no I/O.
