//! Requests to stop, for commands that should first commit what they hold.

use deltaic::{Error, ErrorKind, Result};
use futures::FutureExt;

/// The shell's status for a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

/// Completes at the first SIGINT or SIGTERM from now on. A second ends the process.
pub fn stop_requested() -> Result<impl Future<Output = ()> + Send + 'static> {
    let unheard =
        |cause| Error::new(ErrorKind::Storage, format!("cannot listen for signals: {cause}"));
    let mut signals = Signals::listen().map_err(unheard)?;
    let (request, requested) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        signals.next().await;
        let _ = request.send(());
        signals.next().await;
        std::process::exit(INTERRUPTED);
    });
    Ok(requested.map(drop))
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
