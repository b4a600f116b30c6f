//! A progress bar on standard error, for work that takes long enough to wonder about.

use std::io::IsTerminal;
use std::pin::pin;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const QUIET_AT_FIRST: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(120);

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    /// Runs `work`, and shows the bar meanwhile if that takes long.
    pub async fn during<T>(&self, label: &'static str, work: impl Future<Output = T>) -> T {
        if !std::io::stderr().is_terminal() {
            return work.await;
        }
        let mut work = pin!(work);
        let mut wait = QUIET_AT_FIRST;
        let result = loop {
            match tokio::time::timeout(wait, &mut work).await {
                Ok(result) => break result,
                Err(_) => self.draw(label),
            }
            wait = TICK;
        };
        self.0.finish_and_clear();
        result
    }

    fn draw(&self, label: &'static str) {
        let template = match (self.0.length(), self.0.position()) {
            (Some(_), _) => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
            (None, 1..) => "{spinner} {msg} {bytes}, {bytes_per_sec}",
            (None, 0) => "{spinner} {msg} {elapsed}",
        };
        self.0.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        if self.0.is_hidden() {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_message(label);
        self.0.tick();
    }

    pub fn set_bytes(&self, done: u64, total: Option<u64>) {
        if let Some(total) = total {
            self.0.set_length(total);
        }
        self.0.set_position(done);
    }

    /// Keeps the bar out of the way of `print`.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.0.is_hidden() { print() } else { self.0.suspend(print) }
    }
}
