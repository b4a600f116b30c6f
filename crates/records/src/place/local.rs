//! Places on a file system. Symbolic links are followed.

use std::fs::Metadata;
use std::io;
use std::path::{MAIN_SEPARATOR, Path};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use deltaic_protocol::{Result, ResultExt, err};
use futures::stream::BoxStream;
use walkdir::{DirEntry, WalkDir};

use super::choice::{self, Choice};
use super::file::{InputFile, Root, Site};
use crate::read::bytes::io_error;
use crate::read::on_thread;

const FILES_AT_ONCE: usize = 1024;

pub(super) fn open(path: &Path) -> Result<(Root, Choice)> {
    let glob = path.to_str().and_then(choice::split_glob);
    let (folder, choice) = match (path.metadata(), glob) {
        (Ok(metadata), _) if metadata.is_dir() => (path, Choice::All),
        (Ok(_), _) => {
            let name = Path::new(path.file_name().unwrap_or_default());
            (path.parent().unwrap_or(path), Choice::One(as_text(name)?.to_owned()))
        }
        (Err(_), Some((folder, pattern))) => (Path::new(folder), Choice::glob(pattern)?),
        (Err(error), None) => return Err(io_error(error).context(path.display())),
    };
    let absolute = Path::new(".").join(folder).canonicalize();
    let absolute = absolute.map_err(io_error).context(|| folder.display())?;
    let id = format!("{}/", absolute.to_string_lossy().trim_end_matches(MAIN_SEPARATOR));
    Ok((Root { id, site: Site::Disk(folder.to_owned()) }, choice))
}

pub(super) fn list(root: Arc<Root>, choice: Choice) -> BoxStream<'static, Result<Vec<InputFile>>> {
    on_thread(move |_| {
        let mut files: Box<dyn Iterator<Item = Result<InputFile>>> = match &choice {
            Choice::One(name) => Box::new(look_at(&root, name).transpose().into_iter()),
            _ => Box::new(walk(root, choice)),
        };
        let next = move || files.by_ref().take(FILES_AT_ONCE).collect::<Result<Vec<_>>>();
        let is_more = |files: &Result<Vec<_>>| !files.as_ref().is_ok_and(Vec::is_empty);
        Ok(std::iter::repeat_with(next).take_while(is_more))
    })
}

fn walk(root: Arc<Root>, choice: Choice) -> impl Iterator<Item = Result<InputFile>> {
    let (folder, guide) = (root.id.clone(), choice.clone());
    let key_of = move |entry: &DirEntry| {
        let below = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
        as_text(below).map(|key| key.replace(MAIN_SEPARATOR, "/"))
    };
    let key_of_folder = key_of.clone();
    let enters = move |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        // Nothing below a folder can match once the folder itself has failed to.
        let has_failed = || {
            guide.depth() == Some(entry.depth())
                && name != choice::DELTA_LOG
                && key_of_folder(entry).is_ok_and(|key| !guide.matches(&key))
        };
        entry.depth() == 0 || (guide.enters(&name) && !has_failed())
    };
    let entries = WalkDir::new(&root.id).follow_links(true).into_iter().filter_entry(enters);
    let describe = move |entry: walkdir::Result<DirEntry>| {
        let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok(found) => found,
            Err(error) if error.depth() > 0 && error.io_error().is_some_and(is_gone) => {
                return Ok(None);
            }
            Err(error) => return Err(io_error(error.into())),
        };
        if !metadata.is_file() {
            return Ok(None);
        }
        let key = key_of(&entry)?;
        let is_taken = choice.takes(&key, metadata.len()).context(|| &root.id)?;
        Ok(is_taken.then(|| described(&root, &key, &metadata)))
    };
    entries.map(describe).filter_map(Result::transpose)
}

fn look_at(root: &Arc<Root>, key: &str) -> Result<Option<InputFile>> {
    let path = Path::new(&root.id).join(key);
    match path.metadata() {
        Ok(metadata) => Ok(metadata.is_file().then(|| described(root, key, &metadata))),
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) => Err(io_error(error).context(path.display())),
    }
}

impl InputFile {
    /// The file of this name in its folder, if there is one. It must be local, and this blocks.
    pub fn neighbour(&self, name: &str) -> Result<Option<InputFile>> {
        look_at(&self.root, &[self.folder(), name].concat())
    }

    fn folder(&self) -> &str {
        &self.key[..self.key.rfind('/').map_or(0, |at| at + 1)]
    }

    /// The other files of its folder, if it is local. This blocks.
    pub fn neighbours(&self) -> Result<Vec<InputFile>> {
        if !self.is_local() {
            return Ok(Vec::new());
        }
        let folder = self.folder();
        let path = Path::new(&self.root.id).join(folder);
        let mut files = Vec::new();
        for entry in path.read_dir().map_err(io_error).context(|| path.display())? {
            let name = entry.map_err(io_error).context(|| path.display())?.file_name();
            let key = name.to_str().map(|name| [folder, name].concat());
            if let Some(key) = key.filter(|key| *key != *self.key) {
                // One that cannot be looked at is somebody else's.
                files.extend(look_at(&self.root, &key).unwrap_or_default());
            }
        }
        Ok(files)
    }
}

fn described(root: &Arc<Root>, key: &str, metadata: &Metadata) -> InputFile {
    let modified_ns = nanoseconds(metadata.modified());
    InputFile {
        root: root.clone(),
        key: key.into(),
        size: metadata.len(),
        modified_ms: (modified_ns / 1_000_000).cast_signed(),
        revision: modified_ns,
        inode: inode(metadata),
        early: None,
    }
}

/// A new file often gets the number of one that was deleted, but not its time of birth.
#[cfg(unix)]
fn inode(metadata: &Metadata) -> Option<u64> {
    let number = std::os::unix::fs::MetadataExt::ino(metadata);
    Some(number.rotate_left(32) ^ nanoseconds(metadata.created()))
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> Option<u64> {
    None
}

fn nanoseconds(time: io::Result<SystemTime>) -> u64 {
    let since_1970 = time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since_1970.unwrap_or_default().as_nanos() as u64
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

fn as_text(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| err!(InvalidInput, "the name {} is not UTF-8: rename it", path.display()))
}
