//! The `deltaic` command, as a function, so that the binary and the Python package share it.
//!
//! It uses only the `deltaic` library. Data goes to standard output; progress, warnings and errors
//! go to standard error.

mod commands;
mod diagnostics;
mod flags;
mod metrics;
mod output;
mod parse;
mod progress;
mod remedies;
mod session;
mod signals;
mod words;

use std::ffi::OsString;

use deltaic::{Error, ErrorKind, Result};
use tokio::runtime::Builder;

use crate::commands::Arguments;
use crate::session::Session;

/// Runs the command that `arguments` give, the program's name first, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::checked(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let is_json = arguments.session.json;
    let Err(error) = execute(arguments) else { return 0 };
    diagnostics::print_error(&error, is_json);
    match error.kind() {
        ErrorKind::Conflict => 3,
        ErrorKind::CommitUnknown => 4,
        _ => 1,
    }
}

fn execute(arguments: Arguments) -> Result<()> {
    let session = Session::new(arguments.session);
    // Encoding and decoding have their own threads, so one is enough to wait for I/O.
    let mut runtime = if arguments.command.needs_runtime_threads() {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = runtime
        .worker_threads(session.context().threads())
        .enable_all()
        .build()
        .map_err(|cause| Error::new(ErrorKind::Storage, format!("cannot start: {cause}")))?;
    let result = runtime.block_on(arguments.command.run(&session));
    // A thread may still be waiting for standard input.
    runtime.shutdown_background();
    result
}
