//! Reading on a thread of its own. A pipe can block for ever, and must not hold up a runtime's
//! shutdown.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use deltaic_protocol::{Result, err};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;

/// Says whether the stream that a thread reads for has been dropped.
pub(crate) struct Gone(Weak<()>);

impl Gone {
    pub fn is_set(&self) -> bool {
        self.0.strong_count() == 0
    }
}

/// Runs a blocking iterator on a new thread, a little ahead of the stream's consumer.
pub(crate) fn on_thread<T, I>(
    start: impl FnOnce(Gone) -> Result<I> + Send + 'static,
) -> BoxStream<'static, Result<T>>
where
    T: Send + 'static,
    I: Iterator<Item = Result<T>>,
{
    let (sender, mut receiver) = mpsc::channel(2);
    let alive = Arc::new(());
    let gone = Gone(Arc::downgrade(&alive));
    let read = move || {
        let send_all = AssertUnwindSafe(|| {
            for item in start(gone)? {
                if sender.blocking_send(Ok(item?)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        // A decoder that panics on a damaged file must not look like the end of the input.
        let panicked = |_| Err(err!(InvalidData, "the input is damaged: its decoder gave up"));
        if let Err(error) = catch_unwind(send_all).unwrap_or_else(panicked) {
            _ = sender.blocking_send(Err(error));
        }
    };
    if let Err(error) = std::thread::Builder::new().name("deltaic-input".into()).spawn(read) {
        return stream::iter([Err(err!(Internal, "cannot start a thread: {error}"))]).boxed();
    }
    stream::poll_fn(move |task| {
        let _held = &alive;
        receiver.poll_recv(task)
    })
    .boxed()
}
