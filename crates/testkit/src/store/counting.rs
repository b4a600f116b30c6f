//! A store that records its requests, so that tests pin cost without a stopwatch.

use std::sync::{Arc, Mutex};

use object_store::ObjectStore;
use object_store::memory::InMemory;

use super::intercept::{Hook, Intercepted, Op, Request, delegate_to_intercepted};

/// Records every request to the store that it wraps.
#[derive(Debug)]
pub struct CountingStore {
    store: Intercepted,
    log: Arc<Mutex<Vec<Request>>>,
}

/// Totals over some requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Reads of a file or a range.
    pub gets: usize,
    /// Looks at a file's size and time.
    pub heads: usize,
    /// Files written: conditionally, whole or in parts.
    pub puts: usize,
    /// Listings.
    pub lists: usize,
    /// Files deleted.
    pub deletes: usize,
    /// Bytes received.
    pub bytes_read: u64,
    /// Bytes sent.
    pub bytes_written: u64,
}

impl Counts {
    /// The requests of all kinds.
    pub fn total(&self) -> usize {
        self.gets + self.heads + self.puts + self.lists + self.deletes
    }
}

impl Hook for Mutex<Vec<Request>> {
    fn after(&self, request: Request) {
        self.lock().unwrap().push(request);
    }
}

impl CountingStore {
    /// Wraps `inner`.
    pub fn new(inner: Arc<dyn ObjectStore>) -> Arc<Self> {
        let log = Arc::new(Mutex::new(Vec::new()));
        Arc::new(Self { store: Intercepted { inner, hook: log.clone() }, log })
    }

    /// Wraps an empty store in memory.
    pub fn in_memory() -> Arc<Self> {
        Self::new(Arc::new(InMemory::new()))
    }

    /// The requests since the last reset, in the order in which they ended.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    /// The totals since the last reset.
    pub fn counts(&self) -> Counts {
        self.counts_for("")
    }

    /// The totals since the last reset, for paths that contain `text`.
    pub fn counts_for(&self, text: &str) -> Counts {
        let mut counts = Counts::default();
        for request in self.log.lock().unwrap().iter().filter(|r| r.path.contains(text)) {
            match request.op {
                Op::Get => counts.gets += 1,
                Op::Head => counts.heads += 1,
                Op::Put | Op::PutIfAbsent | Op::CompleteUpload | Op::Copy => counts.puts += 1,
                Op::List => counts.lists += 1,
                Op::Delete => counts.deletes += 1,
                Op::StartUpload | Op::Part | Op::AbortUpload => {}
            }
            match request.op {
                Op::Get => counts.bytes_read += request.bytes,
                _ => counts.bytes_written += request.bytes,
            }
        }
        counts
    }

    /// Forgets the requests so far.
    pub fn reset(&self) {
        self.log.lock().unwrap().clear();
    }

    /// The totals since the last reset, followed by a reset.
    pub fn take(&self) -> Counts {
        let counts = self.counts();
        self.reset();
        counts
    }
}

delegate_to_intercepted!(CountingStore);
