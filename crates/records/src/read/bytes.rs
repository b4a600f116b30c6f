//! The bytes of files and pipes: opened, counted, decompressed, followed as they grow, and kept
//! where they may be needed twice.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use deltaic_protocol::{Error, ErrorKind, Result, ResultExt};
use tempfile::{NamedTempFile, SpooledTempFile};

use super::Gone;

/// How often a followed file is asked for more.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

/// How much of what was last read of a followed file must still be there before more is taken.
const COMPARED_BYTES: usize = 4096;

/// What a pipe has delivered stays in memory up to this size, and then moves to a temporary file.
const SPOOL_MEMORY_BYTES: usize = 8 << 20;

pub(crate) type Reader = Box<dyn Read + Send>;

/// Told the bytes read so far and, when it is known, the bytes in all.
pub type Progress = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// Counts the bytes of one pass.
pub(crate) struct Meter {
    done: AtomicU64,
    total: Option<u64>,
    progress: Option<Progress>,
}

impl Meter {
    pub fn new(progress: Option<Progress>, total: Option<u64>) -> Arc<Self> {
        Arc::new(Self { done: AtomicU64::new(0), total, progress })
    }

    pub fn add(&self, bytes: u64) {
        let done = self.done.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if let Some(progress) = &self.progress {
            progress(self.total.map_or(done, |total| done.min(total)), self.total);
        }
    }
}

/// A reader whose bytes count as progress.
pub(super) struct Metered<R>(pub R, pub Arc<Meter>);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add(read as u64))
    }
}

impl<R: Seek> Seek for Metered<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub(crate) fn io_error(error: io::Error) -> Error {
    if let Some(ours) = carried(&error) {
        return ours.clone();
    }
    let kind = match error.kind() {
        io::ErrorKind::NotFound => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => ErrorKind::InvalidData,
        io::ErrorKind::InvalidInput | io::ErrorKind::IsADirectory => ErrorKind::InvalidInput,
        _ => ErrorKind::Storage,
    };
    Error::new(kind, error.to_string())
}

/// One of our errors that has travelled through a reader.
fn carried(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

/// An input at its first byte.
pub(crate) struct Opened {
    pub name: Arc<str>,
    /// Its size, if known: a hint for buffers.
    pub size: Option<u64>,
    /// It cannot grow, and would show if it were cut: it is in memory, or compressed.
    pub finished: bool,
    /// The file that holds exactly these bytes.
    path: Option<PathBuf>,
    /// What has been looked at, but not consumed.
    head: Vec<u8>,
    reader: Reader,
    /// Tells a pipe that it need not keep what it delivers.
    unspool: Option<Arc<AtomicBool>>,
}

impl Opened {
    pub fn new(name: &str, reader: Reader, size: Option<u64>) -> Self {
        let (name, head) = (name.into(), Vec::new());
        Self { name, size, finished: false, path: None, head, reader, unspool: None }
    }

    pub fn finished(self) -> Self {
        Self { finished: true, ..self }
    }

    pub fn metered(self, meter: Arc<Meter>) -> Self {
        Self { reader: Box::new(Metered(self.reader, meter)), ..self }
    }

    /// The first `count` bytes, or as many as there are.
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        let missing = count.saturating_sub(self.head.len()) as u64;
        self.reader.by_ref().take(missing).read_to_end(&mut self.head).map_err(io_error)?;
        Ok(&self.head[..count.min(self.head.len())])
    }

    /// Whether the input starts with `magic`. A slow pipe is not asked for more than decides it.
    pub fn starts_with(&mut self, magic: &[u8]) -> Result<bool> {
        for count in 1..=magic.len() {
            if self.peek(count)? != &magic[..count] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn into_reader(self) -> Reader {
        Box::new(Cursor::new(self.head).chain(self.reader))
    }

    /// Says that the input will not be read a second time.
    pub fn read_once(&self) {
        self.unspool.iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
    }

    /// Undoes gzip or zstd, which are known by their first bytes, whatever the file is called.
    pub fn decompressed(mut self) -> Result<Self> {
        let gzip = self.starts_with(&[0x1f, 0x8b])?;
        // Parallel compressors start with a frame that is to be skipped.
        let zstd = self.starts_with(&[0x28, 0xb5, 0x2f, 0xfd])?
            || self.starts_with(&[0x50, 0x2a, 0x4d, 0x18])?;
        if !gzip && !zstd {
            return Ok(self);
        }
        let (name, unspool) = (self.name.clone(), self.unspool.clone());
        let reader: Reader = match gzip {
            true => Box::new(flate2::read::MultiGzDecoder::new(self.into_reader())),
            false => Box::new(zstd::Decoder::new(self.into_reader()).map_err(io_error)?),
        };
        Ok(Self { unspool, ..Self::new(&name, Box::new(Decompressing(reader)), None) }.finished())
    }

    /// The input as a file, copied to a temporary one if need be: a footer is read first.
    pub fn seekable(mut self) -> Result<Seekable> {
        if let Some(path) = self.path.take() {
            return Ok(Seekable::Original(path));
        }
        let mut copy = tempfile::NamedTempFile::new().map_err(io_error).context(|| NO_ROOM)?;
        // Where an open file can be reached without a name, a killed process leaves nothing behind.
        #[cfg(target_os = "linux")]
        let path = {
            std::fs::remove_file(copy.path()).map_err(io_error)?;
            format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&copy)).into()
        };
        #[cfg(not(target_os = "linux"))]
        let path = copy.path().to_owned();
        io::copy(&mut self.into_reader(), &mut copy).map_err(io_error)?;
        Ok(Seekable::Copy { path, _file: copy })
    }
}

pub(crate) const NO_ROOM: &str = "cannot keep a temporary copy of the input (TMPDIR says where)";

struct Decompressing(Reader);

impl Read for Decompressing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None if carried(&error).is_some() => error,
            None => io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the compressed data is damaged or cut short: {error}"),
            ),
        })
    }
}

/// A local file that holds an input.
pub(crate) enum Seekable {
    Original(PathBuf),
    /// Deleted when dropped. Its bytes have been counted.
    Copy {
        path: PathBuf,
        _file: NamedTempFile,
    },
}

impl Seekable {
    pub fn path(&self) -> &Path {
        match self {
            Self::Original(path) | Self::Copy { path, .. } => path,
        }
    }
}

/// Opens a file. With `follow`, reading waits at its end for more, until nobody is left to want it.
pub(super) fn file(path: &Path, follow: Option<Gone>) -> Result<Opened> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(io_error).context(|| &name)?;
    let metadata = file.metadata().map_err(io_error).context(|| &name)?;
    Ok(match follow {
        Some(gone) => {
            let followed =
                Followed { file, path: path.into(), metadata, read: 0, last: Vec::new(), gone };
            Opened::new(&name, Box::new(followed), None)
        }
        None => Opened {
            path: Some(path.into()),
            ..Opened::new(&name, Box::new(file), Some(metadata.len()))
        },
    })
}

/// A file that never ends, so that its half-written last line is never taken for a record.
struct Followed {
    file: File,
    path: PathBuf,
    metadata: Metadata,
    read: u64,
    /// The last bytes that were read.
    last: Vec<u8>,
    gone: Gone,
}

impl Followed {
    /// Reads on, unless what was read last is no longer there: a file that is rewritten in place
    /// may have grown past its old length by the time it is looked at.
    fn read_on(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.file.seek(SeekFrom::Start(self.read))?;
        let count = self.file.read(buffer)?;
        let mut now = Vec::with_capacity(self.last.len());
        self.file.seek(SeekFrom::Start(self.read - self.last.len() as u64))?;
        (&self.file).take(self.last.len() as u64).read_to_end(&mut now)?;
        if now != self.last {
            return Ok(None);
        }
        self.read += count as u64;
        self.last.extend_from_slice(&buffer[count.saturating_sub(COMPARED_BYTES)..count]);
        self.last.drain(..self.last.len().saturating_sub(COMPARED_BYTES));
        Ok(Some(count))
    }
}

impl Read for Followed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let replaced = self.path.metadata().is_ok_and(|now| !same_file(&now, &self.metadata));
            let count = self.read_on(buffer)?;
            if let Some(count) = count.filter(|&count| count > 0 || buffer.is_empty()) {
                return Ok(count);
            }
            if replaced || count.is_none() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "the file was truncated or replaced while it was followed: \
                     ingest the new one under another writer id",
                ));
            }
            if self.gone.is_set() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            std::thread::sleep(FOLLOW_INTERVAL);
        }
    }
}

#[cfg(unix)]
fn same_file(one: &Metadata, other: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

#[cfg(not(unix))]
fn same_file(one: &Metadata, other: &Metadata) -> bool {
    one.created().ok() == other.created().ok()
}

/// Bytes that come only once. They are kept as they pass, so that they can be read again.
#[derive(Clone)]
pub(crate) struct Pipe {
    name: Arc<str>,
    spool: Arc<Mutex<Spool>>,
    unspool: Arc<AtomicBool>,
}

struct Spool {
    source: Reader,
    kept: SpooledTempFile,
    delivered: u64,
    ended: bool,
}

impl Pipe {
    pub fn new(name: &str, source: Reader) -> Self {
        let kept = SpooledTempFile::new(SPOOL_MEMORY_BYTES);
        let spool = Spool { source, kept, delivered: 0, ended: false };
        Self { name: name.into(), spool: Arc::new(Mutex::new(spool)), unspool: Arc::default() }
    }

    /// A named pipe or a device. Opening one can block, so that waits for the first read.
    pub fn named(path: PathBuf) -> Self {
        struct Lazy(PathBuf, Option<File>);
        impl Read for Lazy {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                match &mut self.1 {
                    Some(file) => file.read(buffer),
                    unopened => unopened.insert(File::open(&self.0)?).read(buffer),
                }
            }
        }
        Self::new(&path.display().to_string(), Box::new(Lazy(path, None)))
    }

    /// Stops keeping what passes.
    pub fn read_once(&self) {
        self.unspool.store(true, Ordering::Relaxed);
    }

    pub fn is_replayable(&self) -> bool {
        !self.unspool.load(Ordering::Relaxed)
    }

    pub(super) fn open(&self) -> Opened {
        let reader = Box::new(PipeReader { pipe: self.clone(), at: 0 });
        Opened { unspool: Some(self.unspool.clone()), ..Opened::new(&self.name, reader, None) }
    }
}

struct PipeReader {
    pipe: Pipe,
    at: u64,
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let spool = &mut *self.pipe.spool.lock().unwrap_or_else(PoisonError::into_inner);
        let count = if self.at < spool.delivered {
            if !self.pipe.is_replayable() {
                return Err(io::Error::other("it cannot be read a second time"));
            }
            spool.kept.seek(SeekFrom::Start(self.at))?;
            spool.kept.read(buffer)?
        } else if spool.ended || buffer.is_empty() {
            0
        } else {
            let count = spool.source.read(buffer)?;
            spool.ended = count == 0;
            spool.delivered += count as u64;
            if self.pipe.is_replayable() {
                let kept = spool.kept.seek(SeekFrom::End(0));
                kept.and_then(|_| spool.kept.write_all(&buffer[..count])).map_err(|error| {
                    self.pipe.read_once();
                    io::Error::new(error.kind(), format!("{NO_ROOM}: {error}"))
                })?;
            }
            count
        };
        self.at += count as u64;
        Ok(count)
    }
}
