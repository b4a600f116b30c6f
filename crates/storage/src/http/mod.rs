//! The one HTTP layer, under the stores, their credentials, the catalogs and Sharing.
//!
//! `connections` carries a request, `redirect` decides where it may go next, and `retry` how often
//! and for how long, with `conditional` for commits. `request` is what callers other than
//! `object_store` send, and `secrets` keeps credentials out of errors.
//!
//! A failure to get a whole reply is a `Transport` error; a reply that is not a success is a
//! `Request` error with its status and body. Logs and errors name a URL without its query.

mod client;
mod conditional;
mod connections;
mod pace;
mod redirect;
mod request;
mod retry;
mod secrets;

pub use http::Method;

#[cfg(feature = "cloud")]
pub(crate) use self::client::collect;
pub use self::client::{Http, HttpOptions};
pub use self::conditional::ConditionalWrite;
#[cfg(any(feature = "cloud", feature = "webhdfs"))]
pub(crate) use self::connections::Connections;
pub use self::request::{BodyStream, MAX_REPLY_BYTES, Reply, Request};
#[cfg(any(feature = "cloud", feature = "webhdfs"))]
pub(crate) use self::retry::RetryPolicy;
pub use self::retry::{Failure, Retry};
#[cfg(feature = "cloud")]
pub(crate) use self::secrets::Secrets;
pub use self::secrets::public_url;
