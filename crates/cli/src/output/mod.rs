//! Prints the batches of a scan as they arrive, in one of five formats.

mod cells;
mod lines;
mod table;

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};

use arrow::ipc::writer::StreamWriter;
use clap::ValueEnum;
use deltaic::{Batches, Error, ErrorKind, Result};
use futures::{StreamExt, TryStreamExt};

pub use self::table::printable;
use crate::Session;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    Table,
    /// One JSON object a line
    #[value(alias = "jsonl")]
    Ndjson,
    /// With a header; a null is empty and an empty string is ""
    Csv,
    /// One Parquet file
    Parquet,
    /// An Arrow IPC stream
    Arrow,
}

impl Format {
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Parquet | Self::Arrow)
    }

    pub fn check_destination(self) -> Result<()> {
        if !self.is_text() && io::stdout().is_terminal() {
            let message = "this format is not text; redirect it to a file or a pipe";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(())
    }
}

/// Prints all batches, or as many as the reader of standard output takes.
pub async fn print(batches: &mut Batches, format: Format, session: &Session) -> Result<()> {
    let out = Output { session, is_closed: Cell::new(false) };
    let printed = match format {
        Format::Table => table::print(batches, &out).await,
        Format::Ndjson | Format::Csv => print_lines(batches, format, true, &out).await,
        Format::Parquet => batches.write_parquet(|bytes| out.send(bytes)).await,
        Format::Arrow => print_arrow(batches, &out).await,
    };
    if out.is_closed.get() { Ok(()) } else { printed }
}

/// Prints further lines of NDJSON or CSV. Returns false once nobody reads them.
pub async fn print_more(
    batches: &mut Batches,
    format: Format,
    with_header: bool,
    session: &Session,
) -> Result<bool> {
    let out = Output { session, is_closed: Cell::new(false) };
    let printed = print_lines(batches, format, with_header, &out).await;
    if out.is_closed.get() { Ok(false) } else { printed.map(|()| true) }
}

/// Standard output. Once its reader has gone, writing fails, so that the scan stops.
struct Output<'a> {
    session: &'a Session,
    is_closed: Cell<bool>,
}

impl Output<'_> {
    fn send(&self, bytes: &[u8]) -> Result<()> {
        self.is_closed.set(!self.session.print(|out| out.write_all(bytes))?);
        match self.is_closed.get() {
            true => Err(Error::new(ErrorKind::Storage, "the output is closed")),
            false => Ok(()),
        }
    }
}

impl Write for &Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn print_arrow(batches: &mut Batches, out: &Output<'_>) -> Result<()> {
    let mut writer = StreamWriter::try_new_buffered(out, &batches.schema())?;
    while let Some(batch) = batches.next_batch().await? {
        writer.write(&batch)?;
    }
    writer.finish()?;
    Ok(writer.flush()?)
}

async fn print_lines(
    batches: &mut Batches,
    format: Format,
    with_header: bool,
    out: &Output<'_>,
) -> Result<()> {
    let encode = if format == Format::Csv { lines::csv } else { lines::ndjson };
    if format == Format::Csv && with_header {
        out.send(&lines::csv_header(&batches.schema()))?;
    }
    let context = out.session.context();
    let mut texts = batches
        .map(|batch| async move { context.cpu(move || encode(&batch?)).await? })
        .buffered(context.threads() + 1);
    while let Some(text) = texts.try_next().await? {
        out.send(&text)?;
    }
    Ok(())
}
