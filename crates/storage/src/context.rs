//! Threads, memory budget, clock and randomness, passed in so that a seed replays a run.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use deltaic_protocol::{Error, Result, bail, err};
use futures::future::{Either, Ready, TryFutureExt, UnwrapOrElse, ready};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng, TryRng};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use uuid::Uuid;

use crate::memory::Memory;

const DEFAULT_MEMORY_BUDGET: usize = 512 << 20;

/// The most blocking calls, each with one file open, and also the most files that decoders hold open.
const MAX_HANDLES: usize = 64;

/// Where a simulated clock starts: 2025-01-01T00:00:00Z.
const SIMULATED_START_MS: i64 = 1_735_689_600_000;

type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;
type Job = Box<dyn FnOnce() + Send>;

/// The threads, memory budget, clock and randomness that operations use.
///
/// Clones share everything. Threads start on first use and end with the last clone.
#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    memory: Memory,
}

struct Shared {
    threads: usize,
    inline: bool,
    clock: Option<Clock>,
    seeded: Option<Mutex<StdRng>>,
    /// The pool and the process that started it: its threads do not survive a `fork`.
    pool: Mutex<Option<(u32, ThreadPool)>>,
    blocking_calls: Arc<Semaphore>,
    held_files: Arc<Semaphore>,
}

/// Makes a [`Context`].
#[derive(Clone, Default)]
#[must_use]
pub struct ContextBuilder {
    threads: Option<usize>,
    memory_budget: Option<usize>,
    seed: Option<u64>,
    clock: Option<Clock>,
    inline: bool,
}

impl ContextBuilder {
    /// How many threads parse, encode and decode. The default is one a core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// How many bytes all operations together may buffer. The default is 512 MiB.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.memory_budget = Some(bytes.max(1));
        self
    }

    /// Makes file names and ids repeatable, for tests. Two writers must never share a seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Replaces the system clock with a function that gives milliseconds since 1970.
    pub fn clock(mut self, now_ms: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        self.clock = Some(Arc::new(now_ms));
        self
    }

    /// Runs all work on the calling thread, so that a simulation has one order of events.
    pub fn inline_cpu(mut self, inline: bool) -> Self {
        self.inline = inline;
        self
    }

    /// Makes the context. No thread starts yet.
    pub fn build(self) -> Context {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let shared = Arc::new(Shared {
            threads: self.threads.unwrap_or_else(cores),
            inline: self.inline,
            clock: self.clock,
            seeded: self.seed.map(|seed| Mutex::new(StdRng::seed_from_u64(seed))),
            pool: Mutex::new(None),
            blocking_calls: Arc::new(Semaphore::new(share_of_handles())),
            held_files: Arc::new(Semaphore::new(share_of_handles())),
        });
        Context { shared, memory: Memory::new(self.memory_budget.unwrap_or(DEFAULT_MEMORY_BUDGET)) }
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl Context {
    /// Starts from the defaults.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// A seeded, single-threaded context whose clock follows tokio's, which a test can pause.
    pub fn simulated(seed: u64) -> Self {
        let start = tokio::time::Instant::now();
        let clock = move || SIMULATED_START_MS + start.elapsed().as_millis() as i64;
        Self::builder().threads(2).seed(seed).clock(clock).inline_cpu(true).build()
    }

    /// How many threads parse, encode and decode.
    pub fn threads(&self) -> usize {
        self.shared.threads
    }

    /// How many bytes all operations together may buffer.
    pub fn memory_budget(&self) -> usize {
        self.memory.bytes()
    }

    /// Starts `work` on a CPU thread at once. A panic becomes an `Internal` error.
    ///
    /// Work that has not begun when its future is dropped is skipped.
    pub fn cpu<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + Unpin + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (job, outcome) = job(move || Ok(work()));
        self.spawn_cpu(job);
        outcome
    }

    /// Starts `work`, which may block on the file system, off the async threads.
    pub(crate) fn start_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let (job, outcome) = job(work);
        self.spawn_blocking(job);
        outcome
    }

    /// A permit to hold a file open between blocking calls, unless too many are.
    pub(crate) fn try_hold_file(&self) -> Option<OwnedSemaphorePermit> {
        self.shared.held_files.clone().try_acquire_owned().ok()
    }

    /// Runs `work`, which may block on the file system, off the async threads.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.start_blocking(work).await
    }

    /// Milliseconds since 1970.
    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn now_ms(&self) -> i64 {
        match &self.shared.clock {
            Some(clock) => clock(),
            None => SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |d| d.as_millis() as _),
        }
    }

    /// Waits on tokio's timer.
    pub async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    /// A uniformly random number.
    pub fn random_u64(&self) -> u64 {
        u64::from_le_bytes(self.random_bytes())
    }

    #[allow(clippy::disallowed_types, reason = "this is the source of randomness")]
    fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        match &self.shared.seeded {
            Some(rng) => rng.lock().unwrap_or_else(PoisonError::into_inner).fill_bytes(&mut bytes),
            // A generator kept in memory would give a forked child its parent's file names.
            None => rand::rngs::SysRng
                .try_fill_bytes(&mut bytes)
                .expect("the system has random numbers"),
        }
        bytes
    }

    fn spawn_cpu(&self, job: Job) {
        if self.shared.inline {
            return job();
        }
        let mut slot = self.shared.pool.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        if slot.as_ref().is_none_or(|(owner, _)| *owner != process) {
            // Dropping a parent's pool would signal threads that this process does not have.
            std::mem::forget(slot.take());
            let builder = ThreadPoolBuilder::new().num_threads(self.shared.threads);
            let builder = builder.thread_name(|index| format!("deltaic-cpu-{index}"));
            *slot = builder.stack_size(8 << 20).build().ok().map(|pool| (process, pool));
        }
        if let Some((_, pool)) = slot.as_ref() {
            return pool.spawn_fifo(job);
        }
        // The system refuses more threads, and slow is better than failed.
        drop(slot);
        job();
    }

    fn spawn_blocking(&self, job: Job) {
        if self.shared.inline || tokio::runtime::Handle::try_current().is_err() {
            return job();
        }
        let start = |slot: OwnedSemaphorePermit| {
            tokio::task::spawn_blocking(move || {
                job();
                drop(slot);
            });
        };
        let slots = self.shared.blocking_calls.clone();
        match slots.clone().try_acquire_owned() {
            Ok(slot) => start(slot),
            // In a task of its own, for the reason that `detached` gives.
            Err(_) => drop(tokio::spawn(async move { slots.acquire_owned().await.map(start) })),
        }
    }
}

/// The parts of a [`Context`] that only deltaic's own crates use. A trait keeps them out of the
/// library's API.
pub trait Resources {
    /// The memory that work reserves from.
    fn memory(&self) -> &Memory;

    /// The same threads, clock and randomness with a part of the memory, for one of several steps
    /// that run at once.
    #[must_use]
    fn with_memory(&self, memory: Memory) -> Self;

    /// Like [`Context::cpu`], but work that `is_light` is done here and now, since a change of thread
    /// would cost more.
    fn compute<T, F>(&self, is_light: bool, work: F) -> Computed<T>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static;

    /// A version 4 UUID.
    fn random_uuid(&self) -> Uuid;
}

impl Resources for Context {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn with_memory(&self, memory: Memory) -> Self {
        Self { shared: self.shared.clone(), memory }
    }

    fn compute<T, F>(&self, is_light: bool, work: F) -> Computed<T>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        if is_light {
            return Either::Left(ready(work()));
        }
        let (job, outcome) = job(work);
        self.spawn_cpu(job);
        Either::Right(outcome)
    }

    fn random_uuid(&self) -> Uuid {
        uuid::Builder::from_random_bytes(self.random_bytes()).into_uuid()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("threads", &self.shared.threads)
            .field("memory_budget", &self.memory_budget())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ContextBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextBuilder").finish_non_exhaustive()
    }
}

/// The result of work that runs on another thread.
pub(crate) type Outcome<T> = UnwrapOrElse<oneshot::Receiver<Result<T>>, fn(RecvError) -> Result<T>>;

/// The result of [`Resources::compute`].
type Computed<T> = Either<Ready<Result<T>>, Outcome<T>>;

/// Leaves most of the handles that the process may have to inputs, sockets and the program itself.
fn share_of_handles() -> usize {
    #[cfg(unix)]
    if let Some(handles) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return (handles / 8).clamp(1, MAX_HANDLES as u64) as usize;
    }
    MAX_HANDLES
}

fn job<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> (Job, Outcome<T>) {
    let (sender, receiver) = oneshot::channel();
    let job = move || {
        if !sender.is_closed() {
            let result = catch_unwind(AssertUnwindSafe(work));
            let _ = sender.send(result.unwrap_or_else(|panic| Err(panicked(&*panic))));
        }
    };
    let stopped: fn(RecvError) -> _ =
        |_| bail!(Internal, "the runtime shut down before a task ran");
    (Box::new(job), receiver.unwrap_or_else(stopped))
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    err!(Internal, "a task panicked: {}", text.unwrap_or("no message"))
}
