//! Delta Sharing, Unity Catalog and AWS Glue clients for deltaic.

pub mod http;
