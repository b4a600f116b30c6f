//! Sends a read a second time rather than wait for one of a store's slowest few.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::select_ok;

use crate::Context;

/// A read is slow once it has taken this many times the usual, and this long.
const SLOW_TIMES: u64 = 5;
const SLOW_MS: u64 = 500;

/// The usual time is a moving average over about so many replies.
const AVERAGED: u64 = 8;

/// The usual time until a reply begins.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// Zero until there has been one.
    usual_ms: AtomicU64,
}

impl Pace {
    pub async fn hedged<T, E, F>(&self, context: &Context, send: impl Fn() -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let began_ms = context.now_ms();
        let usual_ms = self.usual_ms.load(Ordering::Relaxed);
        let mut first = pin!(send());
        let slow = Duration::from_millis(SLOW_MS.max(SLOW_TIMES * usual_ms));
        let reply = tokio::select! {
            biased;
            reply = &mut first => reply,
            () = context.sleep(slow), if usual_ms > 0 => {
                select_ok([first, pin!(send())]).await.map(|(reply, _)| reply)
            }
        };
        let took_ms = (context.now_ms() - began_ms).max(1).cast_unsigned();
        let usual_ms =
            if usual_ms == 0 { took_ms } else { (usual_ms * (AVERAGED - 1) + took_ms) / AVERAGED };
        self.usual_ms.store(usual_ms, Ordering::Relaxed);
        reply
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_slow_read_is_sent_again_and_the_quicker_reply_counts() {
        let pace = Pace::default();
        let context = Context::simulated(1);
        let times_ms = Mutex::new(vec![30, 60_000, 400, 30]);
        let send = || {
            let time_ms = times_ms.lock().unwrap().pop().unwrap();
            let context = &context;
            async move {
                context.sleep(Duration::from_millis(time_ms)).await;
                Ok::<_, ()>(time_ms)
            }
        };
        for expected in [30, 400, 30] {
            assert_eq!(pace.hedged(&context, send).await, Ok(expected));
        }
    }
}
