//! Waiting for the library's futures: without the GIL, alert to Ctrl-C, and safe after `fork`.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use deltaic::{Context, Error, ErrorKind, Result};
use futures::future::BoxFuture;
use pyo3::prelude::*;
use serde::Serialize;
use tokio::runtime::Runtime;

use crate::errors::OrRaise;
use crate::feed::Feed;
use crate::json::Report;
use crate::warnings;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// The threads of one process. A forked child has none of its parent's, and makes its own.
pub struct Threads {
    process: u32,
    pub runtime: Runtime,
    pub context: Context,
}

/// Locked only with the GIL held, as `fork` is, so a child never inherits it locked.
pub fn threads(_: Python<'_>) -> PyResult<&'static Threads> {
    static THREADS: Mutex<Option<&'static Threads>> = Mutex::new(None);
    let mut current = THREADS.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if let Some(threads) = current.filter(|threads| threads.process == process) {
        return Ok(threads);
    }
    warnings::collect();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name("deltaic-io")
        .enable_all()
        .build()?;
    Ok(current.insert(Box::leak(Box::new(Threads {
        process,
        runtime,
        context: Context::default(),
    }))))
}

/// A value that holds threads, locks or connections, which a forked child may neither use nor close.
pub struct Owned<T> {
    threads: &'static Threads,
    value: ManuallyDrop<Option<T>>,
}

impl<T> Owned<T> {
    pub fn new(py: Python<'_>, value: T) -> PyResult<Self> {
        Ok(Self { threads: threads(py)?, value: ManuallyDrop::new(Some(value)) })
    }

    pub fn get(&self) -> Result<&T> {
        self.value.as_ref().filter(|_| self.is_ours()).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "this was opened before a fork; open it again in this process",
            )
        })
    }

    pub fn runtime(&self) -> &'static Runtime {
        &self.threads.runtime
    }

    fn is_ours(&self) -> bool {
        self.threads.process == std::process::id()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.is_ours() {
            let _inside = self.threads.runtime.enter();
            self.value.take();
        }
    }
}

/// Runs `work` to its end, or until a signal handler raises.
pub fn wait<T: Send>(py: Python<'_>, work: impl Future<Output = Result<T>> + Send) -> PyResult<T> {
    wait_feeding(py, None, work)
}

/// Like [`wait`], for a report.
pub fn report<T: Serialize + Send>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send,
) -> PyResult<Report> {
    Report::of(&wait(py, work)?)
}

/// Like [`wait`], while this thread also produces the work's input.
///
/// The input is produced outside the runtime, so a generator keeps its own thread and may use
/// deltaic itself.
pub fn wait_feeding<T: Send>(
    py: Python<'_>,
    feed: Option<Feed>,
    work: impl Future<Output = Result<T>> + Send,
) -> PyResult<T> {
    let mut value = None;
    let keeping_value = async {
        value = Some(work.await?);
        Ok(())
    };
    drive(py, feed, Box::pin(keeping_value))?;
    Ok(value.expect("work that ends well has left its value"))
}

/// Every kind of work takes this form, so that the runtime's code is compiled once.
type Work<'a> = BoxFuture<'a, Result<()>>;

fn drive(py: Python<'_>, mut feed: Option<Feed>, work: Work<'_>) -> PyResult<()> {
    let runtime = &threads(py)?.runtime;
    let mut work = Owned::new(py, work)?;
    let mut input_failure = None;
    let result = loop {
        let Some(work) = work.value.as_mut() else { unreachable!("it is taken only when dropped") };
        match py.detach(|| runtime.block_on(next_event(work, feed.as_ref()))) {
            Event::Done(result) => break result,
            Event::Idle => {}
            Event::Hungry => match feed.as_mut().map(|feed| feed.produce(py)) {
                Some(Ok(true)) => {}
                // The work has been told, and deletes its files before it ends.
                Some(Err(failure)) => (feed, input_failure) = (None, Some(failure)),
                _ => feed = None,
            },
        }
        py.check_signals()?;
    };
    warnings::log(py)?;
    match (result, input_failure) {
        (Err(_), Some(failure)) => Err(failure),
        (result, _) => result.or_raise(),
    }
}

enum Event {
    Done(Result<()>),
    Hungry,
    Idle,
}

async fn next_event(work: &mut Work<'_>, feed: Option<&Feed>) -> Event {
    let room = async { feed?.room().await.then_some(()) };
    tokio::select! {
        biased;
        result = work => Event::Done(result),
        Some(()) = room => Event::Hungry,
        () = tokio::time::sleep(SIGNAL_CHECK) => Event::Idle,
    }
}
