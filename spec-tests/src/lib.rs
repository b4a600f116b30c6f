//! Checks deltaic against tables that other engines wrote.
//!
//! [`run`] takes any folder of cases, each a folder or a `.tar.gz`, in the layout that `README.md`
//! describes. Every folder below a case's `expected/` gives one or two checks.

mod case;
mod check;
mod compare;

use std::path::Path;

use deltaic::Context;

use crate::case::Case;

/// A failure of a check, or of the runner itself.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How one check went.
pub struct Outcome {
    /// The case, the expected folder, and the kind of check.
    pub name: String,
    /// What differs, if anything does.
    pub failure: Option<String>,
}

/// Runs every check of the cases in `folder` whose name contains `only`.
pub fn run(folder: &Path, only: &str) -> Result<Vec<Outcome>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let context = Context::default();
    let mut outcomes = Vec::new();
    for path in case::entries(folder)? {
        let Some(name) = Case::name_of(&path).filter(|name| name.contains(only)) else { continue };
        let case =
            Case::open(&path, name).map_err(|cause| format!("{}: {cause}", path.display()))?;
        for expected in case::entries(&case.root.join("expected"))? {
            outcomes.extend(runtime.block_on(check::all(&case, &expected, &context)));
        }
    }
    if outcomes.is_empty() {
        return Err(format!("{} holds no case to check", folder.display()).into());
    }
    Ok(outcomes)
}

/// One line for each check that failed.
pub fn failures(outcomes: &[Outcome]) -> Vec<String> {
    let line = |outcome: &Outcome| Some(format!("{}: {}", outcome.name, outcome.failure.as_ref()?));
    outcomes.iter().filter_map(line).collect()
}
