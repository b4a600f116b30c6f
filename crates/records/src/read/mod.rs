//! From files, pipes and bytes to [`Piece`]s: blocks of whole text records, or Arrow batches.
//!
//! The steps, in order: [`bytes`] opens and decompresses, [`detect`] names the format, and for text
//! [`encoding`] makes UTF-8, [`dialect`] finds CSV's delimiter and [`header`], and [`blocks`] cuts where
//! [`frame`] says that a record ends. Each file is read by a [`thread`] of its own.

mod arrow_stream;
mod blocks;
pub(crate) mod bytes;
mod columnar;
mod detect;
mod dialect;
pub(crate) mod encoding;
mod follow;
pub(crate) mod frame;
mod header;
mod joined;
pub(crate) mod lines;
pub(crate) mod object;
mod pandas;
pub(crate) mod piece;
pub(crate) mod pipe;
mod samples;
mod thread;
mod window;

use std::io::Cursor;
use std::sync::Arc;

use deltaic_protocol::{Error, Result, bail, err};
use deltaic_storage::Context;
use futures::stream::{self, StreamExt, TryStreamExt};

use self::blocks::Blocks;
use self::bytes::{Meter, Opened, Seekable};
pub(crate) use self::dialect::{Dialect, Heading, Quoting};
use self::object::Ahead;
pub(crate) use self::piece::{Framing, Piece, Pieces, Rows, TextBlock, TextOrigin};
pub(crate) use self::thread::on_thread;
use crate::Format;
use crate::folders::Folders;
use crate::options::Settings;
use crate::part::Part;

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

fn only(piece: Result<Piece>) -> Pieces {
    stream::iter([piece]).boxed()
}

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
        let folders = match &part {
            Part::File(_, folders) | Part::Object(_, folders) => folders.clone(),
            _ => Folders::default(),
        };
        let found = match part {
            Part::Piece(piece) => return only(Ok(piece)),
            Part::Spilled(spilled) => return spilled.pieces(self.ctx),
            Part::Failed(error) => return only(Err(error)),
            Part::Stream(stream) => {
                return columnar::numbered(None, stream.schema.clone(), stream.take());
            }
            Part::Bytes(bytes, format) => {
                let size = Some(bytes.len() as u64);
                let opened = Opened::new("the input", Box::new(Cursor::new(bytes)), size);
                match self.finds(opened.finished(), Some(format)) {
                    Ok(finds) => stream::iter(finds).boxed(),
                    Err(error) => return only(Err(error)),
                }
            }
            Part::File(path, _) => {
                let reading = self.clone();
                on_thread(move |gone| {
                    reading.finds(bytes::file(&path, reading.follow.then_some(gone))?, None)
                })
            }
            Part::Object(object, _) => {
                let reading = Self { follow: false, ..self.clone() };
                let read = move |opened| {
                    let reading = reading.clone();
                    on_thread(move |_| reading.finds(opened, None))
                };
                stream::once(object.open()).map_ok(read).try_flatten().boxed()
            }
            Part::Place(path) => {
                return only(Err(err!(Internal, "{} was not listed", path.display())));
            }
            Part::Pipe(pipe) => {
                let reading = self.clone();
                on_thread(move |_| reading.finds(pipe.open(), None))
            }
        };
        let pieces = found.map_ok(move |found| match found {
            Found::Piece(piece) => only(Ok(piece)),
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
        let has_footer =
            format == Some(Format::Parquet) || opened.starts_with(detect::ARROW_FILE)?;
        if has_footer && self.follow {
            bail!(InvalidInput, "a file with a footer cannot grow, so it cannot be followed");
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
