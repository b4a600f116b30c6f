//! An input that has not been read yet.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use deltaic_protocol::{Error, Result, ResultExt, bail, err, remedy};
use deltaic_storage::{BatchStream, Context, StorageOptions};
use futures::stream::{self, StreamExt};

use crate::folders::Folders;
use crate::options::Settings;
use crate::part::{OnceStream, Part};
use crate::place::{InputFile, Place};
use crate::read::bytes::{Progress, io_error};
use crate::read::pipe::Pipe;
use crate::read::{Piece, Rows, on_thread};
use crate::rejects::Reject;
use crate::{Format, Options};

/// Records from anywhere, and how to read them.
#[derive(Default)]
pub struct Data {
    pub(crate) parts: Vec<Part>,
    pub(crate) settings: Option<Arc<Settings>>,
    pub(crate) progress: Option<Progress>,
    /// Messages that could not be made records.
    pub(crate) refused: Vec<Reject>,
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
        Self::of(Part::Stream(OnceStream::new(schema, batches)))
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

    /// A file, a named pipe, a folder, a glob or a URL.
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
            (Some(own), Some(other))
                if !Arc::ptr_eq(own, &other) && own.options != other.options =>
            {
                let message =
                    "chained inputs have different options: set them once, on the whole chain";
                self.parts.push(Part::Failed(err!(InvalidInput, "{message}")));
            }
            (None, other) => self.settings = other,
            _ => {}
        }
        self.parts.extend(next.parts);
        self.refused.extend(next.refused);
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

    /// These records, read with the options of `other`. The two share one count of rejects.
    pub fn read_like(self, other: &Self) -> Self {
        let settings = other.settings.clone().or(self.settings);
        let failures = other.parts.iter().filter(|part| matches!(part, Part::Failed(_))).cloned();
        Self { settings, parts: failures.chain(self.parts).collect(), ..self }
    }

    /// Files that a listing has found, read with the same options.
    pub fn of_files<'a>(&self, files: impl IntoIterator<Item = &'a InputFile>) -> Self {
        let parts = files.into_iter().map(InputFile::part).collect();
        Self { parts, settings: self.settings.clone(), ..Self::default() }
    }

    /// How its URLs are reached.
    pub fn storage(&self) -> StorageOptions {
        let Some(settings) = &self.settings else { return StorageOptions::default() };
        settings.options.storage.0.clone()
    }

    /// Whether each record is to say which file it is from.
    pub fn has_file_column(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.options.file_column.is_some())
    }

    /// Where its files are, unless some of it is no file or can be read only once.
    pub async fn places(&mut self, ctx: &Context) -> Result<Option<Vec<Place>>> {
        let (settings, _) = self.check()?;
        self.settings = Some(settings.clone());
        let mut places = Vec::new();
        for part in &self.parts {
            // A link such as /dev/stdin leads to another file each time.
            let is_own = |path: &PathBuf| !path.starts_with("/dev/fd") && *path != *"/dev/stdin";
            match part {
                Part::File(path, _) | Part::Place(path) if is_own(path) => {
                    places.push(Place::open(path, &settings.options, ctx).await?);
                }
                _ => return Ok(None),
            }
        }
        Ok(if places.is_empty() { None } else { Some(places) })
    }

    /// Replaces folders, globs and URLs by their files. Returns whether there were any such.
    pub async fn list(&mut self, ctx: &Context) -> Result<bool> {
        let (settings, _) = self.check()?;
        if !self.parts.iter().any(|part| matches!(part, Part::Place(_))) {
            return Ok(false);
        }
        let mut parts = Vec::new();
        for part in &self.parts {
            let Part::Place(path) = part else {
                parts.push(part.clone());
                continue;
            };
            let files = Place::open(path, &settings.options, ctx).await?.files().await?;
            if files.is_empty() && !settings.options.allow_empty {
                bail!(
                    NotFound,
                    "{} has no files, apart from any with hidden or temporary names. If that is \
                     right, pass {}",
                    path.display(),
                    remedy!(allow_empty(true))
                );
            }
            parts.extend(files.iter().map(InputFile::part));
        }
        self.parts = parts;
        Ok(true)
    }

    /// Checks what can be checked before anything is read. Returns the settings, and the size of
    /// the files if they have one.
    pub(crate) fn check(&mut self) -> Result<(Arc<Settings>, Option<u64>)> {
        let settings = match &self.settings {
            Some(settings) => settings.clone(),
            None => Arc::new(Settings::new(Options::default())?),
        };
        let mut total = Some(0);
        for part in &mut self.parts {
            let size = part.check(&settings)?;
            total = total.zip(size).map(|(total, size)| total + size);
        }
        let names: Vec<_> = self.parts.iter().map(Part::file_name).collect();
        for (part, found) in self.parts.iter_mut().zip(Folders::of_files(&names, &settings)?) {
            if let Part::File(_, folders) | Part::Object(_, folders) = part {
                *folders = found;
            }
        }
        Ok((settings, total))
    }
}

impl Part {
    /// Finds out what a path is. Returns the size, if there is one.
    fn check(&mut self, settings: &Settings) -> Result<Option<u64>> {
        Ok(match self {
            Self::Failed(error) => return Err(error.clone()),
            Self::Piece(_) | Self::Spilled(_) | Self::Place(_) => Some(0),
            Self::Bytes(bytes, _) => Some(bytes.len() as u64),
            Self::Object(object, _) => Some(object.size),
            Self::Pipe(_) | Self::Stream(_) => None,
            Self::File(path, _) if Place::needs_listing(path) => {
                *self = Self::Place(path.clone());
                Some(0)
            }
            Self::File(path, _) => {
                let metadata = path.metadata().map_err(io_error).context(|| path.display())?;
                let rejects = settings.options.rejects.as_ref();
                let rejects = rejects.and_then(|rejects| rejects.canonicalize().ok());
                if rejects.is_some() && rejects == path.canonicalize().ok() {
                    bail!(
                        InvalidInput,
                        "{} is both an input and the rejects file: choose another",
                        path.display()
                    );
                }
                if !metadata.is_file() {
                    *self = Self::Pipe(Pipe::named(path.clone()));
                    return Ok(None);
                }
                Some(metadata.len())
            }
        })
    }

    fn file_name(&self) -> Option<PathBuf> {
        match self {
            Self::File(path, _) => Some(path.clone()),
            Self::Object(object, _) => Some(object.name().into()),
            _ => None,
        }
    }
}
