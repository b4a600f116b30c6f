//! The pages of the manual, for tests that run their examples.

use std::fs;
use std::path::{Path, PathBuf};

/// A page of Markdown.
pub struct Page(pub PathBuf);

/// The README and all of `docs/`, in the checkout at `root`.
pub fn pages(root: &Path) -> impl Iterator<Item = Page> {
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain([root.join("README.md")]).map(Page)
}

impl Page {
    /// Its blocks of code in `language`, in order.
    pub fn blocks(&self, language: &str) -> Vec<String> {
        let text = fs::read_to_string(&self.0).unwrap();
        let blocks = text.split("```").skip(1).step_by(2);
        blocks.filter_map(|b| Some(b.strip_prefix(language)?.strip_prefix('\n')?.into())).collect()
    }
}
