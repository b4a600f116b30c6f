//! Blocking reads and listings.

use std::fs::{self, File, Metadata, ReadDir};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use deltaic_protocol::Result;

use super::error::{failure, if_present};
use crate::FileMeta;
use crate::backend::is_staged;

const FILES_PER_PAGE: usize = 1024;

pub(super) fn whole(path: &str) -> io::Result<(Bytes, FileMeta)> {
    let file = File::open(path)?;
    let meta = describe(path.to_owned(), &file.metadata()?);
    Ok((read_up_to(&file, meta.size)?, meta))
}

pub(super) fn ranges(path: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let mut file = File::open(path)?;
    // A damaged footer may name any range, so the real size bounds what is allocated.
    let size = file.metadata()?.len();
    let read = |range: &Range<u64>| {
        let start = file.seek(SeekFrom::Start(range.start.min(size)))?;
        read_up_to(&file, range.end.min(size) - start)
    };
    ranges.iter().map(read).collect()
}

fn read_up_to(file: &File, length: u64) -> io::Result<Bytes> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX))?;
    file.take(length).read_to_end(&mut buffer)?;
    Ok(buffer.into())
}

pub(super) fn head(path: &str) -> io::Result<Option<FileMeta>> {
    let metadata = if_present(fs::metadata(path))?.filter(|metadata| !metadata.is_dir());
    Ok(metadata.map(|metadata| describe(path.to_owned(), &metadata)))
}

pub(super) fn dir_after(dir: &str, offset: &str) -> io::Result<Vec<FileMeta>> {
    let mut files = Vec::new();
    for entry in if_present(fs::read_dir(dir))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        let Some(name) = name.to_str().filter(|name| *name > offset && !is_staged(name)) else {
            continue;
        };
        let path = [dir, name].concat();
        // Asking the entry saves a walk of the whole path, but does not follow links.
        match if_present(entry.metadata())? {
            Some(metadata) if metadata.is_file() => files.push(describe(path, &metadata)),
            Some(metadata) if metadata.is_symlink() => files.extend(head(&path)?),
            _ => {}
        }
    }
    Ok(files)
}

/// A walk through a tree that has one directory open at a time.
pub(super) struct FolderWalk {
    waiting: Vec<String>,
    current: Option<(String, ReadDir)>,
}

impl FolderWalk {
    pub fn new(dir: &str) -> Self {
        Self { waiting: vec![dir.to_owned()], current: None }
    }

    /// The next files, and none at the end.
    pub fn next_page(&mut self) -> Result<Vec<FileMeta>> {
        let mut page = Vec::new();
        while page.len() < FILES_PER_PAGE {
            let Some((dir, entries)) = &mut self.current else {
                let Some(dir) = self.waiting.pop() else { break };
                let entries =
                    if_present(fs::read_dir(&dir)).map_err(|e| failure("list", &dir, e))?;
                self.current = entries.map(|entries| (dir, entries));
                continue;
            };
            let Some(entry) = entries.next() else {
                self.current = None;
                continue;
            };
            let entry = entry.map_err(|e| failure("list", dir, e))?;
            // A log cannot name a file that is not UTF-8, so it is none of ours.
            let Some(path) = entry.file_name().to_str().map(|name| [dir, name].concat()) else {
                continue;
            };
            match if_present(entry.metadata()).map_err(|e| failure("list", &path, e))? {
                Some(metadata) if metadata.is_dir() => self.waiting.push(path + "/"),
                Some(metadata) if metadata.is_file() => page.push(describe(path, &metadata)),
                // Deleting through a link to a directory would reach outside the table.
                Some(metadata) if metadata.is_symlink() => page.extend(head(&path).unwrap_or(None)),
                _ => {}
            }
        }
        Ok(page)
    }
}

fn describe(key: String, metadata: &Metadata) -> FileMeta {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let modified = modified.unwrap_or_default();
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    let tag = Some(format!("{inode:x}-{:x}", modified.as_nanos()));
    FileMeta { key, size: metadata.len(), modified_ms: modified.as_millis() as i64, tag }
}
