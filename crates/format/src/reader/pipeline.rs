//! Decodes many row groups at once and yields their batches in order, in bounded memory.
//!
//! A large row group is split by column into *lanes*, so that the threads work on the rows that are
//! wanted next instead of buffering later ones. Each lane decodes ahead until its queue is full,
//! then gives up its thread; the consumer starts it again. A later row group starts to decode only
//! when threads would otherwise idle, and more are fetched ahead only once fetching has held us up.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Waker};

use arrow::array::RecordBatch;
use deltaic_protocol::{Error, Result};
use deltaic_storage::{BatchStream, Context, Reservation, Resources, Share};
use futures::future::BoxFuture;
use futures::stream::{BoxStream, Fuse};
use futures::{FutureExt, Stream, StreamExt};

/// How far a row group decodes ahead when its own lanes can keep every thread busy.
const SHORT_LOOKAHEAD_BYTES: usize = 4 << 20;

/// Small row groups are fetched ahead until they add up to this, to hide a store's latency.
const PREFETCH_BYTES: u64 = 16 << 20;

/// The most small row groups that are fetched ahead.
const PREFETCH_PIECES: usize = 32;

/// However few the threads, a slow store may have this many large row groups on their way.
const MIN_FETCH_AHEAD_LIMIT: usize = 4;

/// A row group of fewer stored bytes decodes as soon as it is fetched.
const SMALL_PIECE_BYTES: u64 = 1 << 20;

/// About how many times its stored size a row group takes when it is decoded.
const DECODED_TIMES: usize = 8;

/// Decodes a batch each time it is advanced.
pub(super) type Lane = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Makes one batch of the next batch of every lane.
type Join = Box<dyn FnMut(Vec<RecordBatch>) -> Result<RecordBatch> + Send>;

/// A row group that is yet to be fetched.
pub struct Piece {
    /// How many bytes it will fetch, at most.
    pub bytes: u64,
    /// Fetches them.
    pub fetch: BoxFuture<'static, Result<Decoding>>,
}

/// A fetched row group. As an iterator, it decodes on the calling thread.
pub struct Decoding {
    lanes: Vec<Lane>,
    join: Join,
    /// How many threads the lanes can keep busy.
    width: usize,
    bytes: u64,
}

impl Decoding {
    pub(super) fn new(lanes: Vec<Lane>, join: Join, width: usize, bytes: u64) -> Self {
        Self { lanes, join, width, bytes }
    }

    pub(super) fn from_batches(batches: Lane) -> Self {
        Self::new(vec![batches], Box::new(|mut parts| Ok(parts.swap_remove(0))), 1, 0)
    }

    /// No rows.
    pub fn empty() -> Self {
        Self::from_batches(Box::new(std::iter::empty()))
    }

    /// How many bytes were fetched.
    pub fn fetched_bytes(&self) -> u64 {
        self.bytes
    }

    /// Adds a step that is cheap enough for the consumer's thread, such as adding a constant.
    pub fn then_cheaply(
        self,
        mut step: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Self {
        let mut join = self.join;
        Self { join: Box::new(move |parts| step(join(parts)?)), ..self }
    }

    /// Adds a step that computes, such as a filter. It runs where the decoding does.
    pub fn then_compute(
        self,
        mut step: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Self {
        let bytes = self.bytes;
        Self { bytes, ..Self::from_batches(Box::new(self.map(move |batch| step(batch?)))) }
    }
}

impl Iterator for Decoding {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let parts: Option<Result<Vec<_>>> = self.lanes.iter_mut().map(Iterator::next).collect();
        Some(parts?.and_then(&mut self.join))
    }
}

/// The non-empty batches of all pieces, in order. The stream ends after its first error.
pub fn decode_in_order(
    context: &Context,
    pieces: BoxStream<'static, Result<Piece>>,
) -> BatchStream {
    Pipeline {
        fetched: context.memory().share(Share::Fetched).reserve(0),
        context: context.clone(),
        pieces: pieces.fuse(),
        waiting: None,
        window: VecDeque::new(),
        fetch_ahead: 1,
        expects_no_wait: false,
    }
    .boxed()
}

struct Pipeline {
    context: Context,
    pieces: Fuse<BoxStream<'static, Result<Piece>>>,
    /// The next piece, for which there is no room yet.
    waiting: Option<Piece>,
    /// The pieces that were let in, each with its stored size.
    window: VecDeque<(u64, Slot)>,
    /// The stored bytes of the window.
    fetched: Reservation,
    /// How many large pieces may be fetched, or being fetched, before they decode.
    fetch_ahead: usize,
    /// Set when a piece ends. If the next is still being fetched then, `fetch_ahead` is too small.
    expects_no_wait: bool,
}

enum Slot {
    Fetching(BoxFuture<'static, Result<Decoding>>),
    Fetched(Decoding),
    Decoding(Running),
    Failed(Error),
}

struct Running {
    lanes: Vec<RunningLane>,
    join: Join,
    /// How many threads the lanes can keep busy.
    width: usize,
    /// What the lanes may decode ahead.
    _ahead: Reservation,
}

impl Running {
    /// Starts to decode a piece of `bytes`, which shares the memory with as many `holders`.
    fn start(context: &Context, fetched: Decoding, bytes: u64, holders: usize) -> Self {
        let Decoding { lanes, join, width, .. } = fetched;
        let memory = context.memory().share(Share::Decoded).split(holders);
        let wanted = if width >= context.threads() { SHORT_LOOKAHEAD_BYTES } else { usize::MAX };
        let ahead = memory.available().min(wanted);
        let limit = ahead / lanes.len();
        let lanes =
            lanes.into_iter().map(|lane| RunningLane::start(context, lane, limit)).collect();
        let _ahead = memory.reserve(ahead.min((bytes as usize).saturating_mul(DECODED_TIMES)));
        Self { lanes, join, width, _ahead }
    }
}

impl Pipeline {
    fn admit(&mut self, cx: &mut task::Context<'_>) {
        loop {
            let piece = match self.waiting.take() {
                Some(piece) => piece,
                None => match self.pieces.poll_next_unpin(cx) {
                    Poll::Ready(Some(Ok(piece))) => piece,
                    Poll::Ready(Some(Err(error))) => {
                        self.pieces = futures::stream::empty().boxed().fuse();
                        return self.window.push_back((0, Slot::Failed(error)));
                    }
                    Poll::Ready(None) | Poll::Pending => return,
                },
            };
            if !self.has_room_for(piece.bytes) {
                self.waiting = Some(piece);
                return;
            }
            self.fetched.grow(piece.bytes as usize);
            self.window.push_back((piece.bytes, Slot::Fetching(piece.fetch)));
        }
    }

    fn has_room_for(&self, bytes: u64) -> bool {
        let held = bytes.saturating_add(self.fetched.bytes() as u64);
        let pieces = self.window.len();
        let decoding =
            self.window.iter().filter(|(_, slot)| matches!(slot, Slot::Decoding(..))).count();
        let feeds_threads =
            pieces - decoding < self.fetch_ahead && decoding <= self.context.threads();
        let hides_latency = pieces < PREFETCH_PIECES && held <= PREFETCH_BYTES;
        pieces == 0 || ((feeds_threads || hides_latency) && held <= self.fetched.limit() as u64)
    }

    /// Polls the fetches and starts to decode what there are threads for. Says whether any started.
    fn advance(&mut self, cx: &mut task::Context<'_>) -> bool {
        let threads = self.context.threads();
        let holders = self.window.len().max(threads + 1);
        let mut busy = 0;
        let mut has_started = false;
        for (bytes, slot) in &mut self.window {
            if let Slot::Fetching(fetch) = slot
                && let Poll::Ready(fetched) = fetch.poll_unpin(cx)
            {
                *slot = fetched.map_or_else(Slot::Failed, Slot::Fetched);
            }
            if let Slot::Fetched(fetched) = slot
                && (busy < threads || *bytes < SMALL_PIECE_BYTES)
            {
                let fetched = std::mem::replace(fetched, Decoding::empty());
                *slot = Slot::Decoding(Running::start(&self.context, fetched, *bytes, holders));
                has_started = true;
            }
            if let Slot::Decoding(Running { lanes, width, .. }) = slot {
                busy += lanes.iter().filter(|lane| !lock(&lane.queue).closed).count().min(*width);
            }
        }
        has_started
    }

    /// The next batch of the first piece, or `None` when that piece has no more.
    fn poll_first(&mut self, cx: &mut task::Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        match &mut self.window[0].1 {
            Slot::Fetching(_) | Slot::Fetched(_) => Poll::Pending,
            Slot::Failed(error) => Poll::Ready(Some(Err(error.clone()))),
            Slot::Decoding(Running { lanes, join, .. }) => {
                for lane in lanes.iter_mut() {
                    task::ready!(lane.poll_ready(cx))?;
                }
                let parts: Option<Result<Vec<_>>> =
                    lanes.iter_mut().map(|lane| lane.pop(&self.context)).collect();
                Poll::Ready(parts.map(|parts| parts.and_then(join)))
            }
        }
    }
}

impl Stream for Pipeline {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            self.admit(cx);
            if self.window.is_empty() {
                return if self.pieces.is_done() { Poll::Ready(None) } else { Poll::Pending };
            }
            if self.advance(cx) {
                continue;
            }
            if self.expects_no_wait && matches!(self.window[0].1, Slot::Fetching(_)) {
                self.expects_no_wait = false;
                self.fetch_ahead =
                    (2 * self.fetch_ahead).min(self.context.threads().max(MIN_FETCH_AHEAD_LIMIT));
            }
            match task::ready!(self.poll_first(cx)) {
                None => {
                    let done = self.window.pop_front().map_or(0, |(bytes, _)| bytes);
                    self.fetched.shrink(done as usize);
                    self.expects_no_wait = true;
                }
                Some(Ok(batch)) if batch.num_rows() == 0 => {}
                Some(Ok(batch)) => return Poll::Ready(Some(Ok(batch))),
                Some(Err(error)) => {
                    self.pieces = futures::stream::empty().boxed().fuse();
                    self.waiting = None;
                    self.window.clear();
                    self.fetched.resize(0);
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
    }
}

/// A lane that decodes ahead on the context's threads.
struct RunningLane {
    queue: Arc<Mutex<Queue>>,
    /// The latest run on a thread, kept to learn of a panic in it.
    job: Option<BoxFuture<'static, Result<()>>>,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<(usize, Result<RecordBatch>)>,
    bytes: usize,
    limit: usize,
    /// The decoder, while it waits for room.
    parked: Option<Lane>,
    /// No more batches will come, or none are wanted.
    closed: bool,
    consumer: Option<Waker>,
}

impl RunningLane {
    fn start(context: &Context, lane: Lane, limit: usize) -> Self {
        let queue = Arc::new(Mutex::new(Queue { limit, ..Queue::default() }));
        let mut running = Self { queue, job: None };
        running.resume(context, lane);
        running
    }

    fn resume(&mut self, context: &Context, lane: Lane) {
        let queue = self.queue.clone();
        self.job = Some(context.cpu(move || fill(lane, &queue)).boxed());
    }

    /// Ready when [`Self::pop`] has a batch to give, or never will.
    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<()>> {
        if let Some(Poll::Ready(outcome)) = self.job.as_mut().map(|job| job.poll_unpin(cx)) {
            self.job = None;
            outcome?;
        }
        let mut queue = lock(&self.queue);
        if queue.batches.is_empty() && !queue.closed {
            queue.consumer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    fn pop(&mut self, context: &Context) -> Option<Result<RecordBatch>> {
        let mut queue = lock(&self.queue);
        let (bytes, batch) = queue.batches.pop_front()?;
        queue.bytes -= bytes;
        let has_room = queue.bytes <= queue.limit / 2;
        let parked = if has_room { queue.parked.take() } else { None };
        drop(queue);
        if let Some(lane) = parked {
            self.resume(context, lane);
        }
        Some(batch)
    }
}

impl Drop for RunningLane {
    fn drop(&mut self) {
        lock(&self.queue).closed = true;
    }
}

/// Decodes until the queue is full, the lane ends or the consumer has gone.
fn fill(mut lane: Lane, queue: &Mutex<Queue>) {
    while !lock(queue).closed {
        let next = lane.next();
        let bytes = next.iter().flatten().map(RecordBatch::get_array_memory_size).sum();
        let mut queue = lock(queue);
        queue.closed |= !matches!(next, Some(Ok(_)));
        queue.batches.extend(next.map(|batch| (bytes, batch)));
        queue.bytes += bytes;
        if let Some(consumer) = queue.consumer.take() {
            consumer.wake();
        }
        if queue.bytes > queue.limit && !queue.closed {
            queue.parked = Some(lane);
            return;
        }
    }
}

fn lock(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}
