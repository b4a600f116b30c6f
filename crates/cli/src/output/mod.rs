//! Writes batches as they arrive, in one of five formats, to standard output or to a file.

mod cells;
mod destination;
mod lines;
pub mod overview;
mod table;

use std::io::{self, IsTerminal};

use arrow::ipc::writer::StreamEncoder;
use clap::{Args, ValueEnum};
use deltaic::{Batches, Error, ErrorKind, OutputFile, Result};
use futures::{StreamExt, TryStreamExt};

use self::destination::Destination;
pub use self::table::printable;
use crate::session::Session;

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

    fn of_file(location: &str) -> Option<Self> {
        let name = location.split('?').next()?.to_lowercase();
        Some(match name.rsplit_once('.')?.1 {
            "ndjson" | "jsonl" | "json" => Self::Ndjson,
            "csv" => Self::Csv,
            "parquet" => Self::Parquet,
            "arrow" | "arrows" => Self::Arrow,
            _ => return None,
        })
    }
}

#[derive(Args)]
pub struct OutputArgs {
    /// How to write the rows [default: by the name of --output; else table, or ndjson under --json]
    #[arg(long, value_name = "F")]
    pub format: Option<Format>,
    /// Write the rows to this file or URL, which appears only once it is whole
    #[arg(long, short, value_name = "PATH_OR_URL")]
    pub output: Option<String>,
}

impl OutputArgs {
    pub fn format(&self, session: &Session) -> Result<Format> {
        let refusal = |message: &str| Error::new(ErrorKind::InvalidInput, message);
        if let Some(location) = self.file() {
            let unknown = || refusal("the name of --output does not tell a format; pass --format");
            return self.format.or_else(|| Format::of_file(location)).ok_or_else(unknown);
        }
        let format =
            self.format.unwrap_or(if session.json() { Format::Ndjson } else { Format::Table });
        if !format.is_text() && io::stdout().is_terminal() {
            return Err(refusal("this format is not text; redirect it, or pass --output"));
        }
        Ok(format)
    }

    fn file(&self) -> Option<&str> {
        self.output.as_deref().filter(|location| *location != "-")
    }

    /// Writes all batches, or as many as the reader of standard output takes.
    pub async fn write(&self, batches: &mut Batches, session: &Session) -> Result<()> {
        let format = self.format(session)?;
        let file = match self.file() {
            Some(path) => {
                Some(OutputFile::create(path, session.options(), session.context()).await?)
            }
            None => None,
        };
        let mut out = Destination { session, file, is_closed: false };
        let written = match format {
            Format::Table => table::print(batches, &mut out).await,
            Format::Ndjson | Format::Csv => write_lines(batches, format, true, &mut out).await,
            Format::Parquet => write_parquet(batches, &mut out).await,
            Format::Arrow => write_arrow(batches, &mut out).await,
        };
        match (out.file, written) {
            (Some(file), Ok(())) => file.finish().await.map(drop),
            (Some(file), Err(error)) => {
                file.abort().await;
                Err(error)
            }
            (None, _) if out.is_closed => Ok(()),
            (None, written) => written,
        }
    }
}

/// Prints further lines of NDJSON or CSV. Returns false once nobody reads them.
pub async fn print_more(
    batches: &mut Batches,
    format: Format,
    with_header: bool,
    session: &Session,
) -> Result<bool> {
    let mut out = Destination { session, file: None, is_closed: false };
    let printed = write_lines(batches, format, with_header, &mut out).await;
    if out.is_closed { Ok(false) } else { printed.map(|()| true) }
}

async fn write_parquet(batches: &mut Batches, out: &mut Destination<'_>) -> Result<()> {
    let mut parts = batches.parquet_parts();
    while let Some(part) = parts.try_next().await? {
        out.send(part).await?;
    }
    Ok(())
}

async fn write_arrow(batches: &mut Batches, out: &mut Destination<'_>) -> Result<()> {
    let mut encoder = StreamEncoder::try_new(&batches.schema())?;
    while let Some(batch) = batches.next_batch().await? {
        out.send_buffers(&encoder.encode(&batch)?).await?;
    }
    out.send_buffers(&encoder.finish()?).await
}

async fn write_lines(
    batches: &mut Batches,
    format: Format,
    with_header: bool,
    out: &mut Destination<'_>,
) -> Result<()> {
    let encode = if format == Format::Csv { lines::csv } else { lines::ndjson };
    if format == Format::Csv && with_header {
        out.send(lines::csv_header(&batches.schema())).await?;
    }
    let context = out.session.context();
    let mut texts = batches
        .map(|batch| async move { context.cpu(move || encode(&batch?)).await? })
        .buffered(context.threads() + 1);
    while let Some(text) = texts.try_next().await? {
        out.send(text).await?;
    }
    Ok(())
}
