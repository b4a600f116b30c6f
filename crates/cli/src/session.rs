//! What every command shares: the global flags, opening tables, and reporting.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};

use clap::Args;
use deltaic::{Context, Error, ErrorKind, Result, StorageOptions, Table, TableBuilder};
use serde::Serialize;

use crate::progress::Progress;
use crate::{diagnostics, parse};

/// How soon freed memory goes back to the system under `--memory`. At once would cost much time.
#[cfg(feature = "purge")]
const PURGE_DELAY_MS: std::ffi::c_long = 5;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct SessionArgs {
    /// A storage option, such as aws_region=eu-west-1; may be repeated
    #[arg(long = "option", value_name = "K=V", global = true, value_parser = parse::KeyValue)]
    options: Vec<(String, String)>,
    /// Give reports, warnings and errors as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Threads that parse, encode and decode [default: one a core]
    #[arg(long, value_name = "N", global = true, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// How much a write or merge may buffer [default: 512MB]
    #[arg(long, value_name = "SIZE", global = true, value_parser = parse::size)]
    memory: Option<u64>,
    /// Log retries and requests to standard error
    #[arg(long, short, global = true)]
    verbose: bool,
}

pub struct Session {
    options: StorageOptions,
    context: Context,
    #[cfg(feature = "sql")]
    memory_limit: Option<usize>,
    json: bool,
    progress: Progress,
    raw_stdout: Option<File>,
}

impl Session {
    pub fn new(args: SessionArgs) -> Self {
        let progress = Progress::hidden();
        diagnostics::log_to_stderr(args.verbose, args.json, progress.clone());
        let mut context = Context::builder();
        if let Some(threads) = args.threads {
            context = context.threads(threads.into());
        }
        if let Some(bytes) = args.memory {
            context = context.memory_budget(bytes.try_into().unwrap_or(usize::MAX));
            // Otherwise the allocator holds on to what was freed for seconds.
            #[cfg(feature = "purge")]
            mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
        }
        let options = args.options.into_iter().collect();
        Self {
            options,
            context: context.build(),
            #[cfg(feature = "sql")]
            memory_limit: args.memory.and_then(|bytes| bytes.try_into().ok()),
            json: args.json,
            progress,
            raw_stdout: raw_stdout(),
        }
    }

    /// The table at `location`, which need not exist. Nothing is read until it is used.
    pub async fn table(&self, location: &str) -> Result<Table> {
        self.builder(location)?.connect().await
    }

    /// Refuses the name of a shared table, of which a write would make a directory.
    pub fn builder(&self, location: &str) -> Result<TableBuilder> {
        if parse::shared_table(location).is_some() {
            let message = "a shared table takes only read, changes, describe and files";
            return Err(Error::new(ErrorKind::Unsupported, message).context(location));
        }
        Ok(Table::at(location).options(self.options.clone()).context(self.context.clone()))
    }

    pub fn options(&self) -> &StorageOptions {
        &self.options
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// What `--memory` gave.
    #[cfg(feature = "sql")]
    pub fn memory_limit(&self) -> Option<usize> {
        self.memory_limit
    }

    /// Whether `--json` was given.
    pub fn json(&self) -> bool {
        self.json
    }

    /// Shows a spinner on a terminal while `work` takes long.
    pub async fn working<T>(&self, label: &'static str, work: impl IntoFuture<Output = T>) -> T {
        self.progress.during(label, work.into_future()).await
    }

    /// A callback that turns the spinner into a bar: bytes done, and the total if it is known.
    pub fn byte_progress(&self) -> impl Fn(u64, Option<u64>) + Send + Sync + 'static {
        let progress = self.progress.clone();
        move |done, total| progress.set_bytes(done, total)
    }

    /// Prints `report` as one line of JSON under `--json`, and otherwise `summary`.
    ///
    /// The work is done by now, so an output that cannot take it is only a warning.
    pub fn report(&self, report: &impl Serialize, summary: impl Display) {
        let printed = self.print(|out| {
            if self.json { write_json(out, report) } else { writeln!(out, "{summary}") }
        });
        if let Err(error) = printed {
            tracing::warn!("{error}");
        }
    }

    /// Writes to standard output. Returns false if the reader has closed it, which is no error.
    pub fn print(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<bool> {
        let written = self.progress.suspend(|| {
            let mut out = io::BufWriter::<Box<dyn Write>>::new(match &self.raw_stdout {
                Some(file) => Box::new(file),
                None => Box::new(io::stdout().lock()),
            });
            write(&mut out).and_then(|()| out.flush())
        });
        match written {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            Err(error) => {
                Err(Error::new(ErrorKind::Storage, format!("cannot write the output: {error}")))
            }
        }
    }
}

/// Writes `value` as one line.
pub fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// Standard output without its line buffer, which searches all that is written for a newline.
fn raw_stdout() -> Option<File> {
    #[cfg(unix)]
    if let Ok(copy) = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned() {
        return Some(copy.into());
    }
    None
}
