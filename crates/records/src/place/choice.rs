//! Which of the files below a folder belong to an input.

use deltaic_protocol::{Result, bail, err};
use globset::{GlobBuilder, GlobMatcher};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];
pub(super) const DELTA_LOG: &str = "_delta_log";

/// What editors, downloads and copies call a file that they have not finished, and what file systems
/// and their tools leave beside data.
const SKIPPED_ENDINGS: [&str; 13] = [
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".inprogress",
    "._copying_",
    ".swp",
    ".crc",
    "~",
    "_$folder$",
    ":zone.identifier",
];
const SYSTEM_NAMES: [&str; 3] = ["thumbs.db", "desktop.ini", "lost+found"];

#[derive(Clone)]
pub(super) enum Choice {
    /// The file of this name, whatever that is.
    One(String),
    All,
    /// The files that match, and those in folders that match.
    Glob(GlobMatcher),
}

pub(super) fn is_glob(text: &str) -> bool {
    text.contains(GLOB_CHARACTERS)
}

/// The folder before the first wildcard, with its separator, and the pattern below it.
pub(super) fn split_glob(text: &str) -> Option<(&str, &str)> {
    let wildcard = text.find(GLOB_CHARACTERS)?;
    Some(text.split_at(text[..wildcard].rfind(std::path::is_separator).map_or(0, |at| at + 1)))
}

impl Choice {
    pub fn glob(pattern: &str) -> Result<Self> {
        let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build();
        let glob = glob.map_err(|cause| err!(InvalidInput, "the glob is not valid: {cause}"))?;
        Ok(Self::Glob(glob.compile_matcher()))
    }

    /// Whether the file at `key` is chosen. Refuses the files of a Delta table.
    pub fn takes(&self, key: &str, size: u64) -> Result<bool> {
        if is_in_log(key)
            && let Some((table, _)) = key.split_once(DELTA_LOG)
            && self.may_reach(table)
        {
            bail!(
                InvalidInput,
                "{} is a Delta table, whose files may hold rows that it has deleted. Ingest that \
                 table by itself, or read it and write the rows",
                if table.is_empty() { "it".to_owned() } else { format!("its folder {table}") }
            );
        }
        // An empty object without an extension stands for a folder.
        let is_marker = size == 0 && !key.rsplit('/').next().is_some_and(|name| name.contains('.'));
        let (folder, name) = key.rsplit_once('/').unwrap_or(("", key));
        Ok(self.matches(key) && !is_marker && self.shows(folder) && !self.passes_over(name))
    }

    /// Whether a folder or file of this name is worth a look.
    pub fn enters(&self, name: &str) -> bool {
        name == DELTA_LOG || self.shows(name)
    }

    /// Whether no folder on this path is passed over. A partition's value may end in any way.
    fn shows(&self, folder: &str) -> bool {
        let is_partition = |name: &str| name.contains('=') && !name.starts_with('.');
        folder.split_terminator('/').all(|name| is_partition(name) || !self.passes_over(name))
    }

    /// How far below the root the names that it matches lie, if that is fixed.
    pub fn depth(&self) -> Option<usize> {
        let Self::Glob(glob) = self else { return None };
        let pattern = glob.glob().glob();
        (!pattern.contains("**") && !pattern.contains('{')).then(|| pattern.split('/').count())
    }

    pub fn matches(&self, key: &str) -> bool {
        let Self::Glob(glob) = self else { return true };
        glob.is_match(key) || key.match_indices('/').any(|(end, _)| glob.is_match(&key[..end]))
    }

    /// Whether the data files of a table in this folder would be chosen.
    fn may_reach(&self, folder: &str) -> bool {
        self.shows(folder) && self.matches(&format!("{folder}part-00000.parquet"))
    }

    /// Whether a name is hidden or temporary. A glob takes one only if it spells out what makes it
    /// so, as `*.tmp` does.
    fn passes_over(&self, name: &str) -> bool {
        let pattern = match self {
            Self::Glob(glob) => glob.glob().glob().to_lowercase(),
            _ => String::new(),
        };
        let name = name.to_lowercase();
        let asks_for_start = |start: &str| pattern.split('/').any(|part| part.starts_with(start));
        let has_start = |start: &str| name.starts_with(start) && !asks_for_start(start);
        let has_ending = |ending: &&str| name.ends_with(ending) && !pattern.ends_with(ending);
        has_start("_")
            || has_start(".")
            || has_start("~$")
            || SKIPPED_ENDINGS.iter().any(has_ending)
            || SYSTEM_NAMES.contains(&name.as_str())
    }
}

fn is_in_log(key: &str) -> bool {
    key.rsplit('/').skip(1).any(|folder| folder == DELTA_LOG)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_and_unfinished_files_are_passed_over() {
        for (pattern, key, is_taken) in [
            ("", "a/b.csv", true),
            ("", "_day=1/part-0", true),
            ("", "host=b.part/a.csv", true),
            ("", "host=b/k=a.part", false),
            ("", "_SUCCESS", false),
            ("", "_temporary/0/a.csv", false),
            ("", "a/.b.csv.crc", false),
            ("", "a.csv._COPYING_", false),
            ("", "a.CSV.TMP", false),
            ("*.csv", "a.csv", true),
            ("*.csv", "a/b.csv", false),
            ("*.csv", "._a.csv", false),
            ("**/*.{csv,tsv}", "a/b.tsv", true),
            ("2025-*", "2025-01/a/b.csv", true),
            ("*.tmp", "a.tmp", true),
            ("*.csv", "table/_delta_log/0.json", false),
        ] {
            let choice =
                if pattern.is_empty() { Choice::All } else { Choice::glob(pattern).unwrap() };
            assert_eq!(choice.takes(key, 1).unwrap(), is_taken, "{pattern} {key}");
        }
        assert!(Choice::All.takes("table/_delta_log/0.json", 1).is_err());
        assert!(Choice::glob("*.parquet").unwrap().takes("_delta_log/0.json", 1).is_err());
    }
}
