//! Work that goes on whether or not its caller is polled.

use deltaic_protocol::{Result, err};
use futures::FutureExt;

/// Starts `work` as a task of its own. Whatever waits for a lock that operations share must.
///
/// A stream that reads ahead stops polling its futures while its consumer is busy. One that held
/// the lock then, or was next in line for it, would keep everyone else waiting for ever.
pub fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let stopped = |error| Err(err!(Internal, "a task stopped: {error}"));
    tokio::spawn(work).map(move |done| done.unwrap_or_else(stopped))
}
