//! Bytes that come only once. They are kept as they pass, so that they can be read again.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledTempFile;

use super::bytes::{NO_ROOM, Opened, Reader};

/// What a pipe has delivered stays in memory up to this size, and then moves to a temporary file.
const SPOOL_MEMORY_BYTES: usize = 8 << 20;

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
        let mut opened = Opened::new(&self.name, reader, None);
        opened.unspool = Some(self.unspool.clone());
        opened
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
