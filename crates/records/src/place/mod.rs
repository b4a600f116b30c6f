//! Where input files are: a file, a folder or a glob, on disk or in any store.

mod choice;
mod file;
mod local;
mod remote;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deltaic_protocol::{Result, ResultExt, bail};
use deltaic_storage::{Context, TableStore};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use self::choice::Choice;
pub use self::file::InputFile;
use self::file::Root;
use crate::Options;

/// What one path or URL of an input stands for. It can be listed any number of times.
#[derive(Clone)]
pub struct Place {
    root: Arc<Root>,
    choice: Choice,
    /// As the user gave it.
    text: PathBuf,
}

impl Place {
    /// Whether `path` stands for anything but one local file or pipe.
    pub(crate) fn needs_listing(path: &Path) -> bool {
        match path.metadata() {
            Ok(metadata) => metadata.is_dir(),
            Err(_) => path.to_str().is_some_and(|text| is_url(text) || choice::is_glob(text)),
        }
    }

    pub(crate) async fn open(path: &Path, options: &Options, ctx: &Context) -> Result<Self> {
        let storage = &options.storage.0;
        let (root, choice) = match path.to_str().filter(|text| is_url(text)) {
            Some(url) => remote::open(url, storage, ctx).await?,
            None => local::open(path)?,
        };
        let place = Self { root: Arc::new(root), choice, text: path.to_owned() };
        let rejects = options.rejects.as_ref().and_then(|rejects| rejects.to_str());
        if let Some(url) = rejects.filter(|text| is_url(text)) {
            let rejects = TableStore::open(url, storage, ctx).context(|| "the URL for rejects")?;
            place.check_lacks_rejects(&rejects.canonical_root())?;
        }
        Ok(place)
    }

    /// Rejects that land in the input would be read as its records.
    fn check_lacks_rejects(&self, rejects_folder: &str) -> Result<()> {
        let rejects_folder = rejects_folder.trim_start_matches("file://");
        if let Some(below) = rejects_folder.strip_prefix(&self.root.id)
            && !self.is_one_file()
            && self.choice.takes(&format!("{below}rejects-0.ndjson"), 1)?
        {
            bail!(
                InvalidInput,
                "the rejects would be among the files of {}, and be read as records; keep them \
                 elsewhere, or in a folder whose name begins with `_`",
                self.text.display()
            );
        }
        Ok(())
    }

    /// The path or URL of the folder, if it stands for all files of one.
    pub fn folder(&self) -> Option<&str> {
        if matches!(self.choice, Choice::All) { self.text.to_str() } else { None }
    }

    /// Whether it is one file that the user named.
    pub fn is_one_file(&self) -> bool {
        matches!(self.choice, Choice::One(_))
    }

    /// Whether a listing costs no request.
    pub fn is_local(&self) -> bool {
        self.root.is_local()
    }

    /// The files that are there now, some at a time and in no order.
    pub fn list(&self) -> BoxStream<'static, Result<Vec<InputFile>>> {
        let (root, choice) = (self.root.clone(), self.choice.clone());
        if self.is_local() { local::list(root, choice) } else { remote::list(root, choice) }
    }

    /// All of its files, by name.
    pub async fn files(&self) -> Result<Vec<InputFile>> {
        let mut files = self.list().try_concat().await?;
        files.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        Ok(files)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.display().fmt(f)
    }
}

pub(crate) fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}
