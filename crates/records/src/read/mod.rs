//! From files, pipes and bytes to [`Piece`]s: blocks of whole text records, or Arrow batches.
//!
//! The steps, in order: [`bytes`] opens and decompresses, [`detect`] names the format, and for text
//! [`encoding`] makes UTF-8, [`dialect`] finds CSV's delimiter and [`header`], and [`blocks`] cuts where
//! [`frame`] says that a record ends. Each file is read by a thread of its own, because reading a
//! pipe can block for ever and must not hold up a runtime's shutdown.

mod arrow_stream;
mod blocks;
pub(crate) mod bytes;
mod columnar;
mod detect;
mod dialect;
pub(crate) mod encoding;
pub(crate) mod frame;
mod header;
pub(crate) mod lines;
pub(crate) mod object;
mod pandas;
mod samples;
mod window;

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ::bytes::Bytes;
use arrow::array::RecordBatch;
use deltaic_protocol::{Error, Result, err};
use deltaic_storage::Context;
use encoding_rs::{Encoding, UTF_8};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use self::blocks::Blocks;
use self::bytes::{Meter, Opened, Seekable};
pub(crate) use self::dialect::{Dialect, Heading, Quoting};
use self::object::Ahead;
use crate::Format;
use crate::data::Part;
use crate::folders::Folders;
use crate::options::Settings;
use crate::rejects::{Location, Offsets};

/// How the records of a text are laid out.
#[derive(Debug)]
pub(crate) enum Layout {
    /// One JSON object a line.
    JsonLines,
    /// JSON objects that may span lines, perhaps in an array.
    Document,
    Delimited(Dialect),
    /// Lines, each of which is one value.
    Text,
}

/// What the blocks of one text have in common.
#[derive(Debug)]
pub(crate) struct Origin {
    /// What messages call it. Values pushed by a program have no name, and count records, not lines.
    pub name: Option<Arc<str>>,
    pub layout: Layout,
    /// What it was before it became UTF-8.
    pub encoding: &'static Encoding,
    /// Its last record is complete even without a line end, by its nature or the caller's word.
    pub finished: bool,
    /// Of messages from a queue, the offset of each line.
    pub offsets: Option<Offsets>,
}

impl Origin {
    /// Of JSON lines that were made in this process.
    pub fn of_lines(name: Option<Arc<str>>) -> Self {
        Self { name, layout: Layout::JsonLines, encoding: UTF_8, finished: true, offsets: None }
    }
}

/// Whole records of text.
#[derive(Clone, Debug)]
pub(crate) struct TextBlock {
    pub origin: Arc<Origin>,
    pub bytes: Bytes,
    /// The line that the block starts on, from 1.
    pub first_line: u64,
    /// It is the text's last record, and nothing in it shows that the record is complete.
    pub unfinished: bool,
    pub folders: Folders,
}

impl TextBlock {
    pub fn new(origin: Arc<Origin>, bytes: Bytes, first_line: u64) -> Self {
        Self { origin, bytes, first_line, unfinished: false, folders: Folders::default() }
    }

    /// Where a byte of the block's decoded text is, for a message.
    pub fn locate(&self, text: &str, at: usize) -> Location {
        self.location(self.first_line + lines::count(&text.as_bytes()[..at]))
    }

    pub fn location(&self, line: u64) -> Location {
        let unit = if self.origin.name.is_some() { "line" } else { "record" };
        let Origin { name, offsets, .. } = &*self.origin;
        Location { name: name.clone(), unit, number: line, offsets: offsets.clone() }
    }
}

/// Rows that are Arrow already.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub name: Option<Arc<str>>,
    pub batch: RecordBatch,
    /// The number of the first row in its input, from 1.
    pub first_row: u64,
    pub folders: Folders,
    /// Of messages from a queue, the offset of each row.
    pub offsets: Option<Offsets>,
}

impl Rows {
    pub fn new(name: Option<Arc<str>>, batch: RecordBatch, first_row: u64) -> Self {
        Self { name, batch, first_row, folders: Folders::default(), offsets: None }
    }

    pub fn location(&self, index: usize) -> Location {
        let (name, offsets) = (self.name.clone(), self.offsets.clone());
        Location { name, unit: "row", number: self.first_row + index as u64, offsets }
    }
}

/// A stretch of an input that can be converted by itself. Every CSV or Arrow input has at least
/// one, perhaps empty, which tells its columns.
#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(TextBlock),
    Rows(Rows),
}

impl Piece {
    fn in_folders(self, folders: Folders) -> Self {
        match self {
            Self::Text(block) => Self::Text(TextBlock { folders, ..block }),
            Self::Rows(rows) => Self::Rows(Rows { folders, ..rows }),
        }
    }
}

pub(crate) type Pieces = BoxStream<'static, Result<Piece>>;

/// One pass over an input.
#[derive(Clone)]
pub(crate) struct Reading {
    pub ctx: Context,
    pub settings: Arc<Settings>,
    pub meter: Arc<Meter>,
    /// Hand on records as they arrive rather than waiting for a full block.
    pub prompt: bool,
    /// Wait at the end of the last file for more.
    pub follow: bool,
}

/// What a reader hands on. Parquet is decoded elsewhere, in parallel.
enum Found {
    Piece(Piece),
    Parquet(Arc<str>, Seekable),
}

type Finds = Box<dyn Iterator<Item = Result<Found>> + Send>;

impl Reading {
    /// The pieces of all the parts, in order. Only small objects are read before their turn.
    pub fn pieces(self, parts: Vec<Part>) -> Pieces {
        let last = parts.len().saturating_sub(1);
        let start = |part: &mut Part| match part {
            Part::Object(object, _) => object.fetch_early(),
            _ => 0,
        };
        let parts = Ahead::new(parts, start).enumerate().map(move |(index, part)| {
            Self { follow: self.follow && index == last, ..self.clone() }.part(part)
        });
        stream::iter(parts).flatten().boxed()
    }

    fn part(self, part: Part) -> Pieces {
        let mut folders = Folders::default();
        let found = match part {
            Part::Piece(piece) => return stream::iter([Ok(piece)]).boxed(),
            Part::Spilled(spilled) => return spilled.pieces(self.ctx),
            Part::Failed(error) => return stream::iter([Err(error)]).boxed(),
            Part::Stream(stream) => {
                return columnar::numbered(None, stream.schema(), stream.take());
            }
            Part::Bytes(bytes, format) => {
                let size = Some(bytes.len() as u64);
                let opened = Opened::new("the input", Box::new(Cursor::new(bytes)), size);
                let finds = self.finds(opened.finished(), Some(format));
                stream::iter(finds.unwrap_or_else(|error| Box::new([Err(error)].into_iter())))
                    .boxed()
            }
            Part::File(path, own) => {
                folders = own;
                let reading = self.clone();
                on_thread(move |gone| {
                    reading.finds(bytes::file(&path, reading.follow.then_some(gone))?, None)
                })
            }
            Part::Object(object, own) => {
                folders = own;
                let reading = Self { follow: false, ..self.clone() };
                let read = move |opened| {
                    let reading = reading.clone();
                    on_thread(move |_| reading.finds(opened, None))
                };
                stream::once(object.open()).map_ok(read).try_flatten().boxed()
            }
            Part::Place(path) => {
                let unlisted = err!(Internal, "{} was not listed", path.display());
                return stream::iter([Err(unlisted)]).boxed();
            }
            Part::Pipe(pipe) => {
                let reading = self.clone();
                on_thread(move |_| reading.finds(pipe.open(), None))
            }
        };
        let pieces = found.map_ok(move |found| match found {
            Found::Piece(piece) => stream::iter([Ok(piece)]).boxed(),
            Found::Parquet(name, file) => columnar::parquet(name, file, &self),
        });
        pieces.try_flatten().map_ok(move |piece| piece.in_folders(folders.clone())).boxed()
    }

    fn finds(&self, opened: Opened, format: Option<Format>) -> Result<Finds> {
        let name = opened.name.clone();
        let named = move |error: Error| error.context(&name);
        let finds = self.start(opened, format).map_err(&named)?;
        Ok(Box::new(finds.map(move |found| found.map_err(&named))))
    }

    fn start(&self, opened: Opened, format: Option<Format>) -> Result<Finds> {
        let mut opened = opened.metered(self.meter.clone()).decompressed()?;
        let format = format.or(self.settings.options.format);
        let format = detect::format(&mut opened, format)?;
        let whole = format == Some(Format::Parquet) || opened.starts_with(detect::ARROW_FILE)?;
        if whole && self.follow {
            return Err(err!(
                InvalidInput,
                "a file with a footer cannot grow, so it cannot be followed"
            ));
        }
        Ok(match format {
            Some(Format::Parquet) => {
                Box::new([Ok(Found::Parquet(opened.name.clone(), opened.seekable()?))].into_iter())
            }
            Some(Format::Arrow) => Box::new(
                columnar::ipc(opened, self.meter.clone())?.map(|piece| piece.map(Found::Piece)),
            ),
            _ => {
                let blocks = Blocks::new(opened, format, &self.settings, self.prompt)?;
                Box::new(blocks.map(|block| Ok(Found::Piece(Piece::Text(block?)))))
            }
        })
    }
}

/// Says whether anybody still waits for what a thread reads.
#[derive(Clone, Default)]
pub(crate) struct Gone(Arc<AtomicBool>);

impl Gone {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

struct SetOnDrop(Gone);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

/// Runs a blocking iterator on a new thread, a little ahead of the stream's consumer.
pub(crate) fn on_thread<T, I>(
    start: impl FnOnce(Gone) -> Result<I> + Send + 'static,
) -> BoxStream<'static, Result<T>>
where
    T: Send + 'static,
    I: Iterator<Item = Result<T>>,
{
    let (sender, mut receiver) = mpsc::channel(2);
    let guard = SetOnDrop(Gone::default());
    let gone = guard.0.clone();
    let read = move || {
        let send_all = AssertUnwindSafe(|| {
            for item in start(gone)? {
                if sender.blocking_send(Ok(item?)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        // A decoder that panics on a damaged file must not look like the end of the input.
        let panicked = |_| Err(err!(InvalidData, "the input is damaged: its decoder gave up"));
        if let Err(error) = catch_unwind(send_all).unwrap_or_else(panicked) {
            _ = sender.blocking_send(Err(error));
        }
    };
    if let Err(error) = std::thread::Builder::new().name("deltaic-input".into()).spawn(read) {
        return stream::iter([Err(err!(Internal, "cannot start a thread: {error}"))]).boxed();
    }
    stream::poll_fn(move |task| {
        let _held = &guard;
        receiver.poll_recv(task)
    })
    .boxed()
}
