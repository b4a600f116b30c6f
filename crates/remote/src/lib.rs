//! Delta Sharing, Unity Catalog and AWS Glue clients for deltaic.

#[cfg(any(feature = "glue", feature = "unity"))]
pub mod catalog;
#[cfg(feature = "sharing")]
pub mod sharing;
#[cfg(any(feature = "sharing", feature = "unity"))]
mod token;
