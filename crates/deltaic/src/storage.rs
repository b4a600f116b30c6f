//! How a table's store is reached, and what work on it may use.
//!
//! ```
//! use deltaic::{Context, Credentials, StorageOptions, Table};
//!
//! # async fn ask_the_vault() -> deltaic::Result<(String, String, i64)> { Ok(Default::default()) }
//! let options = StorageOptions::new().with("aws_region", "eu-west-1").with_credentials(|| async {
//!     let (key, secret, expiry_ms) = ask_the_vault().await?;
//!     Ok(Credentials::aws(key, secret, None).expiring_at_ms(expiry_ms))
//! });
//! let context = Context::builder().threads(4).memory_budget(256 << 20).build();
//! let sales = Table::at("s3://bucket/sales").options(options).context(context);
//! ```

pub use deltaic_storage::{Context, ContextBuilder, Credentials, StorageOptions};
