//! The kinds of input that a [`Data`](crate::Data) chains.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltaic_protocol::{Error, err};
use deltaic_storage::BatchStream;
use futures::stream::{self, StreamExt};

use crate::Format;
use crate::folders::Folders;
use crate::read::Piece;
use crate::read::object::Object;
use crate::read::pipe::Pipe;
use crate::spill::SpilledPieces;

#[derive(Clone)]
pub(crate) enum Part {
    Piece(Piece),
    Bytes(Bytes, Format),
    File(PathBuf, Folders),
    Object(Object, Folders),
    /// A folder, a glob or a URL, until it is listed.
    Place(PathBuf),
    Pipe(Pipe),
    Stream(OnceStream),
    Spilled(Arc<SpilledPieces>),
    /// Something went wrong in building the input. It is said when the input is opened.
    Failed(Error),
}

/// Batches that can be had only once.
#[derive(Clone)]
pub(crate) struct OnceStream {
    pub schema: SchemaRef,
    batches: Arc<Mutex<Option<BatchStream>>>,
}

impl OnceStream {
    pub fn new(schema: SchemaRef, batches: BatchStream) -> Self {
        Self { schema, batches: Arc::new(Mutex::new(Some(batches))) }
    }

    pub fn take(&self) -> BatchStream {
        let batches = self.batches.lock().unwrap_or_else(PoisonError::into_inner).take();
        batches.unwrap_or_else(|| {
            let spent = err!(InvalidInput, "a stream of batches cannot be read a second time");
            stream::iter([Err(spent)]).boxed()
        })
    }
}
