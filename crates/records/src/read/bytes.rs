//! The bytes of an input: opened, counted and decompressed.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use deltaic_protocol::{Error, ErrorKind, Result, ResultExt};
use tempfile::NamedTempFile;

use super::follow::Followed;
use super::thread::Gone;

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
    pub(super) unspool: Option<Arc<AtomicBool>>,
}

impl Opened {
    pub fn new(name: &str, reader: Reader, size: Option<u64>) -> Self {
        let name = name.into();
        let head = Vec::new();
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
        let reader: Reader = if gzip {
            Box::new(flate2::read::MultiGzDecoder::new(self.into_reader()))
        } else {
            Box::new(zstd::Decoder::new(self.into_reader()).map_err(io_error)?)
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
        self.0.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || carried(&error).is_some() {
                return error;
            }
            let message = format!("the compressed data is damaged or cut short: {error}");
            io::Error::new(io::ErrorKind::InvalidData, message)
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
    if let Some(gone) = follow {
        let followed = Followed::new(file, path.into(), metadata, gone);
        return Ok(Opened::new(&name, Box::new(followed), None));
    }
    let opened = Opened::new(&name, Box::new(file), Some(metadata.len()));
    Ok(Opened { path: Some(path.into()), ..opened })
}
