//! Blocking writes, atomic and durable.
//!
//! A file is written as `name#digits`, synced, and then given its name: by a hard link if the name
//! must be free, and by a rename otherwise. Then its directory is synced. A directory that we make
//! is synced into its parent at once.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, IoSlice, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use deltaic_protocol::Result;

use super::error::{failure, if_present};
use crate::backend::PutMode;

/// Tries at making a file, whose directory a vacuum may remove again as soon as it is made.
const CREATE_ATTEMPTS: usize = 16;

pub(super) fn whole(
    path: &str,
    writes: impl IntoIterator<Item = Vec<Bytes>>,
    mode: PutMode,
) -> io::Result<bool> {
    // Only the link decides who wins. This look saves a writer that has lost a write and a sync.
    if mode.keeps_existing() && Path::new(path).exists() {
        return Ok(false);
    }
    let (staged, mut file) = Staged::create(path)?;
    for chunks in writes {
        write_all(&mut file, &chunks)?;
    }
    staged.publish(file, mode)
}

/// A file under its temporary name, which is removed on drop.
pub(super) struct Staged {
    temporary: String,
    pub target: String,
    /// Whether the temporary name no longer exists.
    gone: AtomicBool,
}

impl Staged {
    pub fn create(target: &str) -> io::Result<(Self, File)> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            #[expect(clippy::disallowed_methods, reason = "processes may share a seed")]
            let unique = RandomState::new().hash_one(std::process::id()) >> 24;
            let temporary = format!("{target}#{unique}");
            match OpenOptions::new().write(true).create_new(true).open(&temporary) {
                Ok(file) => {
                    let gone = AtomicBool::new(false);
                    return Ok((Self { temporary, target: target.to_owned(), gone }, file));
                }
                Err(error) if attempt == CREATE_ATTEMPTS => return Err(error),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    if_present(create_dir(parent(Path::new(target))))?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn append(&self, chunks: &[Bytes]) -> io::Result<()> {
        let mut file = self.reopen()?;
        write_all(&mut file, chunks)?;
        start_writeback(&file, chunks.iter().map(|chunk| chunk.len() as u64).sum())
    }

    pub fn finish(&self) -> io::Result<()> {
        self.publish(self.reopen()?, PutMode::Replace).map(drop)
    }

    fn reopen(&self) -> io::Result<File> {
        OpenOptions::new().append(true).open(&self.temporary)
    }

    fn publish(&self, file: File, mode: PutMode) -> io::Result<bool> {
        if mode.is_durable() {
            file.sync_data()?;
        }
        drop(file);
        if mode.keeps_existing() {
            match fs::hard_link(&self.temporary, &self.target) {
                Ok(()) => self.remove(),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
                Err(error) => return Err(explain_link_failure(error)),
            }
        } else {
            remove_hadoop_checksum(&self.target);
            fs::rename(&self.temporary, &self.target)?;
            self.gone.store(true, Ordering::Relaxed);
        }
        if mode.is_durable() {
            sync_dir(parent(Path::new(&self.target)))?;
        }
        Ok(true)
    }

    fn remove(&self) {
        if !self.gone.swap(true, Ordering::Relaxed) {
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.remove();
    }
}

/// We have just made a file in this directory, so a refusal means that links are not supported.
fn explain_link_failure(error: io::Error) -> io::Error {
    if !matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) {
        return error;
    }
    let message = format!(
        "this file system has no hard links ({error}), and without them one commit could \
         overwrite another: put the table on another file system, or use the store's own URL"
    );
    io::Error::new(ErrorKind::Unsupported, message)
}

/// Has the disk work on the last `length` bytes now, so that the final sync has little to wait for.
///
/// On Linux this advice starts writing dirty pages, and evicts only those that were clean already.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, length: u64) -> io::Result<()> {
    let start = file.metadata()?.len().saturating_sub(length);
    let _ = rustix::fs::fadvise(file, start, None, rustix::fs::Advice::DontNeed);
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_file: &File, _length: u64) -> io::Result<()> {
    Ok(())
}

fn write_all(file: &mut File, chunks: &[Bytes]) -> io::Result<()> {
    let chunks = chunks.iter().filter(|chunk| !chunk.is_empty());
    let mut slices: Vec<_> = chunks.map(|chunk| IoSlice::new(chunk)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.write_vectored(rest) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Spark leaves `.NAME.crc` beside a local file, and refuses a later file of that name with it.
fn remove_hadoop_checksum(path: &str) {
    let (dir, name) = path.split_at(path.rfind(std::path::is_separator).map_or(0, |at| at + 1));
    let _ = fs::remove_file(format!("{dir}.{name}.crc"));
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn create_dir(dir: &Path) -> io::Result<()> {
    let mut created = fs::create_dir(dir);
    if created.as_ref().is_err_and(|e| e.kind() == ErrorKind::NotFound) && dir != parent(dir) {
        create_dir(parent(dir))?;
        created = fs::create_dir(dir);
    }
    match created {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        // Whoever made it a moment ago may not have synced it yet.
        _ => match sync_dir(parent(dir)) {
            // We may be allowed to write into a directory, and not to open it.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            result => result,
        },
    }
}

fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(not(unix)) {
        return Ok(());
    }
    match File::open(dir)?.sync_all() {
        // Some network file systems sync every change to a directory, and refuse to be asked.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        result => result,
    }
}

/// Deletes durably, so that a later step cannot outlive this one in a power failure.
pub(super) fn delete(paths: &[String]) -> Result<()> {
    let mut dirs = BTreeSet::new();
    for path in paths {
        remove_hadoop_checksum(path);
        if if_present(fs::remove_file(path)).map_err(|e| failure("delete", path, e))?.is_some() {
            dirs.insert(parent(Path::new(path)));
        }
    }
    for dir in dirs {
        if_present(sync_dir(dir)).map_err(|e| failure("sync", &dir.to_string_lossy(), e))?;
    }
    Ok(())
}

pub(super) fn remove_empty_dirs(root: &str) -> io::Result<()> {
    let mut dirs = vec![Path::new(root).to_owned()];
    let mut next = 0;
    while let Some(dir) = dirs.get(next) {
        next += 1;
        for entry in if_present(fs::read_dir(dir))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                dirs.push(entry.path());
            }
        }
    }
    // Children come after their parents, and the system refuses to remove what is not empty.
    for dir in dirs[1..].iter().rev() {
        let _ = fs::remove_dir(dir);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_without_hard_links_is_refused_with_the_reason() {
        for kind in [ErrorKind::PermissionDenied, ErrorKind::Unsupported] {
            let error = failure("write", "/mnt/t/0.json", explain_link_failure(kind.into()));
            assert_eq!(error.kind(), deltaic_protocol::ErrorKind::Unsupported);
            assert!(error.to_string().contains("no hard links"), "{error}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_commit_that_cannot_be_linked_is_not_renamed_instead() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path().join("0.json");
        let (staged, file) = Staged::create(target.to_str().unwrap()).unwrap();
        // Like a file on such a mount, a directory can be renamed but not linked.
        fs::remove_file(&staged.temporary).unwrap();
        fs::create_dir(&staged.temporary).unwrap();
        let error = staged.publish(file, PutMode::Create).unwrap_err();
        assert!(error.to_string().contains("no hard links") && !target.exists(), "{error}");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_gets_its_name_only_after_it_is_synced() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path().join("0.json");
        for mode in [PutMode::Create, PutMode::Replace] {
            let (staged, _) = Staged::create(target.to_str().unwrap()).unwrap();
            // A pipe cannot be synced.
            let pipe = std::os::fd::OwnedFd::from(io::pipe().unwrap().1);
            assert!(staged.publish(pipe.into(), mode).is_err() && !target.exists());
        }
    }
}
