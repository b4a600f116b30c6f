//! Delta Sharing, Unity Catalog and AWS Glue clients for deltaic.

pub mod http;
pub mod sharing;
