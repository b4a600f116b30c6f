//! Runs requests side by side, bounded by the bytes that they hold rather than by their number.

use std::collections::VecDeque;
use std::task::Poll;

use futures::stream::{self, FuturesOrdered};
use futures::{Stream, StreamExt};

/// However small they are, no more are sent at once.
const MAX_REQUESTS: usize = 128;

/// The outputs of `work`, in order. Each item comes with the bytes that it holds until its output
/// is taken. One is always let in, and more while they add up to less than `limit`.
pub fn in_flight<F: Future>(
    work: impl Stream<Item = (u64, F)> + Unpin,
    limit: u64,
) -> impl Stream<Item = F::Output> + Unpin {
    let mut work = work.fuse();
    let mut running = FuturesOrdered::new();
    let mut weights = VecDeque::new();
    let mut held = 0;
    stream::poll_fn(move |task| {
        while weights.is_empty() || (held < limit && weights.len() < MAX_REQUESTS) {
            let Poll::Ready(Some((bytes, future))) = work.poll_next_unpin(task) else { break };
            running.push_back(future);
            weights.push_back(bytes);
            held += bytes;
        }
        match std::task::ready!(running.poll_next_unpin(task)) {
            Some(output) => {
                held -= weights.pop_front().unwrap_or(0);
                Poll::Ready(Some(output))
            }
            None if work.is_done() => Poll::Ready(None),
            None => Poll::Pending,
        }
    })
}
