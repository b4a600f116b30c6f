//! A local file that is held open, for a decoder to read as it goes.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use deltaic_protocol::{Result, bail};
use tokio::sync::OwnedSemaphorePermit;

use super::error::failure;

/// A file that any thread may read at any place, blocking while it does.
#[derive(Debug)]
pub struct OpenFile {
    file: File,
    path: String,
    size: u64,
    _permit: OwnedSemaphorePermit,
}

impl OpenFile {
    pub(super) fn new(path: &str, permit: OwnedSemaphorePermit) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { size: file.metadata()?.len(), file, path: path.to_owned(), _permit: permit })
    }

    /// Reads exactly `range`. A file that ends sooner is `Corrupt`.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let length = (range.end - range.start) as usize;
        // A damaged footer may name any range, so the real size bounds what is allocated.
        let read = if range.end <= self.size {
            read_exact_at(&self.file, range.start, length)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        };
        match read {
            Ok(bytes) => Ok(bytes.into()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                bail!(Corrupt, "{} ends before byte {}: it was cut short", self.path, range.end)
            }
            Err(error) => Err(failure("read", &self.path, error)),
        }
    }
}

fn read_exact_at(file: &File, start: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(length)?;
    while buffer.len() < length {
        let offset = start + buffer.len() as u64;
        match read_more(file, offset, &mut buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    buffer.truncate(length);
    Ok(buffer)
}

/// Reads into the spare capacity of `buffer`, without clearing it first.
#[cfg(unix)]
fn read_more(file: &File, offset: u64, buffer: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::pread(file, rustix::buffer::spare_capacity(buffer), offset)?)
}

#[cfg(windows)]
fn read_more(file: &File, offset: u64, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let filled = buffer.len();
    buffer.resize(buffer.capacity(), 0);
    let read = std::os::windows::fs::FileExt::seek_read(file, &mut buffer[filled..], offset);
    buffer.truncate(filled + read.as_ref().unwrap_or(&0));
    read
}
