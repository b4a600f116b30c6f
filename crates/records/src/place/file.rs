//! One file of an input, as a listing saw it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use deltaic_storage::{FileMeta, TableStore};
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::folders::Folders;
use crate::part::Part;
use crate::read::object::Object;

/// The folder that a listing starts from.
pub(super) struct Root {
    /// Its absolute path or its URL, the same for all spellings, with a separator at the end.
    pub id: String,
    pub site: Site,
}

pub(super) enum Site {
    /// As the user spelled it.
    Disk(PathBuf),
    Store(TableStore),
}

impl Root {
    pub fn is_local(&self) -> bool {
        matches!(self.site, Site::Disk(_))
    }
}

/// A file of an input. A listing may hold millions, so it is small.
#[derive(Clone)]
pub struct InputFile {
    pub(super) root: Arc<Root>,
    pub(super) key: Box<str>,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written.
    pub modified_ms: i64,
    /// Changes whenever its content does.
    pub(super) revision: u64,
    /// What stays the same when a local file is renamed.
    pub inode: Option<u64>,
    pub(super) early: Option<Box<Object>>,
}

impl InputFile {
    pub(super) fn of_object(root: &Arc<Root>, meta: FileMeta) -> Self {
        // A listing and a look at one object may differ in quotes, and in the time's precision.
        let revision = match &meta.tag {
            Some(tag) => XxHash3_64::oneshot(tag.trim_matches('"').as_bytes()),
            None => meta.modified_ms.cast_unsigned(),
        };
        let FileMeta { key, size, modified_ms, .. } = meta;
        let root = root.clone();
        let key = key.into();
        Self { root, key, size, modified_ms, revision, inode: None, early: None }
    }

    /// Its absolute path or URL.
    pub fn id(&self) -> String {
        [&self.root.id, &*self.key].concat()
    }

    /// The same for two looks only if they saw one file with one content. It is stored in tables,
    /// and after a change to it each file would be read once more.
    pub fn stamp(&self) -> u128 {
        let facts = [self.size, self.revision, self.inode.unwrap_or(0)].map(u64::to_le_bytes);
        XxHash3_128::oneshot(&[self.id().as_bytes(), facts.as_flattened()].concat())
    }

    /// Whether it is on a file system, where it may be seen while it is written.
    pub fn is_local(&self) -> bool {
        self.root.is_local()
    }

    /// Its path below the folder that was listed.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Starts to fetch it, if it is a small object. Returns the bytes that it then holds.
    pub fn fetch_early(&mut self) -> u64 {
        let Site::Store(store) = &self.root.site else { return 0 };
        self.early.insert(Box::new(Object::new(store, &self.key, self.size))).fetch_early()
    }

    pub(crate) fn part(&self) -> Part {
        match (&self.root.site, &self.early) {
            (Site::Disk(folder), _) => Part::File(folder.join(&*self.key), Folders::default()),
            (_, Some(object)) => Part::Object(Object::clone(object), Folders::default()),
            (Site::Store(store), None) => {
                Part::Object(Object::new(store, &self.key, self.size), Folders::default())
            }
        }
    }
}

/// As the user would name it.
impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.root.site {
            Site::Disk(folder) => folder.join(&*self.key).display().fmt(f),
            Site::Store(store) => write!(f, "{store}/{}", self.key),
        }
    }
}
