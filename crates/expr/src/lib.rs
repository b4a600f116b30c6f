//! Spark SQL expressions, parsed and evaluated on Arrow arrays.
