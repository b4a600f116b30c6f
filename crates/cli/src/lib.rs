//! The `deltaic` command, as a function, so that the binary and the Python package share it.
//!
//! It uses only the `deltaic` library. Data goes to standard output; progress, warnings and errors
//! go to standard error.

mod commands;
mod diagnostics;
mod input;
mod metrics;
mod output;
mod parse;
mod progress;
mod remedies;
mod session;
mod signals;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use deltaic::{Error, ErrorKind, Result};

use crate::commands::Command;
use crate::session::{Session, SessionArgs};

const AFTER_HELP: &str = "\
TABLE is a path, a URL (file, s3, gs, az, abfss, webhdfs, swebhdfs), uc://catalog.schema.table,
glue://database.table, or PROFILE#share.schema.table.

Exit status: 0 done, a skipped replay included; 1 refused or failed, nothing committed;
2 wrong usage; 3 lost a conflict; 4 the commit's outcome is unknown.";

/// Write, merge, read and maintain Delta Lake tables
#[derive(Parser)]
#[command(name = "deltaic", bin_name = "deltaic", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    session: SessionArgs,
}

impl Arguments {
    fn checked(self) -> Result<Self, clap::Error> {
        match self.command.misuse() {
            Some(misuse) => {
                Err(Self::command().error(clap::error::ErrorKind::ArgumentConflict, misuse))
            }
            None => Ok(self),
        }
    }
}

/// Runs the command that `arguments` give, the program's name first, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments).and_then(Arguments::checked) {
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
    let mut runtime = match arguments.command.needs_runtime_threads() {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = (runtime.worker_threads(session.context().threads()).enable_all().build())
        .map_err(|cause| Error::new(ErrorKind::Storage, format!("cannot start: {cause}")))?;
    let result = runtime.block_on(arguments.command.run(&session));
    // A thread may still be waiting for standard input.
    runtime.shutdown_background();
    result
}
