//! A file that never ends, so that its half-written last line is never taken for a record.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use super::thread::Gone;

/// How often a followed file is asked for more.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

/// How much of what was last read of a followed file must still be there before more is taken.
const COMPARED_BYTES: usize = 4096;

pub(super) struct Followed {
    file: File,
    path: PathBuf,
    metadata: Metadata,
    read: u64,
    /// The last bytes that were read.
    last: Vec<u8>,
    gone: Gone,
}

impl Followed {
    pub fn new(file: File, path: PathBuf, metadata: Metadata, gone: Gone) -> Self {
        Self { file, path, metadata, read: 0, last: Vec::new(), gone }
    }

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
