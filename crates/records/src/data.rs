//! An input that has not been read yet.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltaic_protocol::{Error, Result, ResultExt, bail, err};
use deltaic_storage::BatchStream;
use futures::stream::{self, StreamExt};

use crate::folders::Folders;
use crate::options::Settings;
use crate::read::bytes::{Pipe, Progress, io_error};
use crate::read::{Piece, Rows, on_thread};
use crate::spill::Spilled;
use crate::{Format, Options};

/// Records from anywhere, and how to read them.
#[derive(Default)]
pub struct Data {
    pub(crate) parts: Vec<Part>,
    pub(crate) settings: Option<Arc<Settings>>,
    pub(crate) progress: Option<Progress>,
}

/// One of the inputs that follow each other in a [`Data`].
#[derive(Clone)]
pub(crate) enum Part {
    Piece(Piece),
    Bytes(Bytes, Format),
    File(PathBuf, Folders),
    Pipe(Pipe),
    Stream(OnceStream),
    Spilled(Arc<Spilled>),
    /// Something went wrong in building the input. It is said when the input is opened.
    Failed(Error),
}

/// Batches that can be had only once.
#[derive(Clone)]
pub(crate) struct OnceStream(SchemaRef, Arc<Mutex<Option<BatchStream>>>);

impl OnceStream {
    pub fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    pub fn take(&self) -> BatchStream {
        let batches = self.1.lock().unwrap_or_else(PoisonError::into_inner).take();
        batches.unwrap_or_else(|| {
            stream::iter([Err(err!(
                InvalidInput,
                "a stream of batches cannot be read a second time"
            ))])
            .boxed()
        })
    }
}

impl From<Error> for Data {
    /// An input that fails with this error when it is opened.
    fn from(error: Error) -> Self {
        Self::of(Part::Failed(error))
    }
}

impl Data {
    pub(crate) fn of(part: Part) -> Self {
        Self { parts: vec![part], ..Self::default() }
    }

    /// Batches in memory.
    pub fn batches(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        let mut next_row = 1;
        let part = |batch: RecordBatch| {
            let first_row = next_row;
            next_row += batch.num_rows() as u64;
            Part::Piece(Piece::Rows(Rows::new(None, batch, first_row)))
        };
        Self { parts: batches.into_iter().map(part).collect(), ..Self::default() }
    }

    /// Batches of one schema that are yet to come.
    pub fn stream(schema: SchemaRef, batches: BatchStream) -> Self {
        Self::of(Part::Stream(OnceStream(schema, Arc::new(Mutex::new(Some(batches))))))
    }

    /// The batches of a reader, which may block: it gets a thread of its own.
    pub fn reader(reader: Box<dyn RecordBatchReader + Send>) -> Self {
        let schema = reader.schema();
        let start = async move { on_thread(move |_| Ok(reader.map(|batch| Ok(batch?)))) };
        Self::stream(schema, stream::once(start).flatten().boxed())
    }

    /// The content of a file, in memory.
    pub fn bytes(bytes: Bytes, format: Format) -> Self {
        Self::of(Part::Bytes(bytes, format))
    }

    /// A local file or a named pipe.
    pub fn file(path: PathBuf) -> Self {
        Self::of(Part::File(path, Folders::default()))
    }

    /// The content of a file from something that can be read only once, such as standard input.
    pub fn pipe(name: &str, source: Box<dyn Read + Send>) -> Self {
        Self::of(Part::Pipe(Pipe::new(name, source)))
    }

    /// These records, then those of `next`. Options hold for the whole chain.
    pub fn chain(mut self, next: Self) -> Self {
        match (&self.settings, next.settings) {
            (Some(own), Some(other)) if own.options != other.options => {
                let message =
                    "chained inputs have different options: set them once, on the whole chain";
                self.parts.push(Part::Failed(err!(InvalidInput, "{message}")));
            }
            (None, other) => self.settings = other,
            _ => {}
        }
        self.parts.extend(next.parts);
        self.progress = self.progress.or(next.progress);
        self
    }

    /// Replaces the options.
    pub fn with_options(mut self, options: Options) -> Self {
        match Settings::new(options) {
            Ok(settings) => self.settings = Some(Arc::new(settings)),
            Err(error) => self.parts.push(Part::Failed(error)),
        }
        self
    }

    /// Reports the bytes read, from any thread.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Checks what can be checked before anything is read. Returns the settings, and the size of
    /// the files if they have one.
    pub(crate) fn check(&mut self) -> Result<(Arc<Settings>, Option<u64>)> {
        let settings = match &self.settings {
            Some(settings) => settings.clone(),
            None => Arc::new(Settings::new(Options::default())?),
        };
        let rejects = settings
            .options
            .rejects
            .as_ref()
            .filter(|_| self.parts.iter().any(|part| matches!(part, Part::File(..))));
        let rejects = rejects.and_then(|path| path.canonicalize().ok());
        let mut total = Some(0);
        let paths = self.parts.iter().map(|part| match part {
            Part::File(path, _) => path,
            _ => Path::new(""),
        });
        let folders = Folders::of_files(&paths.collect::<Vec<_>>(), &settings)?;
        for (part, found) in self.parts.iter_mut().zip(folders) {
            let size = match part {
                Part::Failed(error) => return Err(error.clone()),
                Part::Piece(_) | Part::Spilled(_) => Some(0),
                Part::Bytes(bytes, _) => Some(bytes.len() as u64),
                Part::Pipe(_) | Part::Stream(_) => None,
                Part::File(path, folders) => {
                    *folders = found;
                    let metadata = path.metadata().map_err(io_error).context(|| path.display())?;
                    if metadata.is_dir() {
                        bail!(InvalidInput, "{} is a folder: name the files in it", path.display());
                    }
                    if rejects.is_some() && rejects == path.canonicalize().ok() {
                        bail!(
                            InvalidInput,
                            "{} is both an input and the rejects file: choose another",
                            path.display()
                        );
                    }
                    if !metadata.is_file() {
                        *part = Part::Pipe(Pipe::named(path.clone()));
                    }
                    metadata.is_file().then_some(metadata.len())
                }
            };
            total = total.zip(size).map(|(total, size)| total + size);
        }
        Ok((settings, total))
    }
}
