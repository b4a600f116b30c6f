//! Delta Sharing, Unity Catalog and AWS Glue clients for deltaic.

#[cfg(any(feature = "glue", feature = "unity"))]
pub mod catalog;
pub mod http;
#[cfg(feature = "sharing")]
pub mod sharing;
