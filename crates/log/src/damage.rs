//! Failures to read the log, and the way round those that only a shortcut has.

use deltaic_protocol::{Error, ErrorKind, Result, err};
use deltaic_storage::TableStore;

/// Whether the store has failed, which says nothing against the file that was asked for.
pub(crate) fn is_store_failure(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Storage | ErrorKind::PermissionDenied | ErrorKind::Transport)
}

/// A failure to read the log, which remembers whether other files could stand in.
pub(crate) struct Damage {
    pub error: Error,
    /// The key of the checkpoint or compaction file at fault.
    pub shortcut: Option<String>,
}

impl Damage {
    /// Blames the shortcut at `key`, unless it was the store that failed.
    pub fn in_shortcut(key: &str, error: Error) -> Self {
        let shortcut = if is_store_failure(&error) { None } else { Some(key.to_owned()) };
        Self { shortcut, error }
    }
}

impl From<Error> for Damage {
    fn from(error: Error) -> Self {
        Self { error, shortcut: None }
    }
}

/// The shortcuts that proved broken while reading one version.
#[derive(Default)]
pub(crate) struct Detour {
    pub broken: Vec<String>,
    errors: Vec<Error>,
}

impl Detour {
    /// Notes damage that other files can stand in for, and returns any other as an error.
    pub fn around(&mut self, damage: Damage) -> Result<()> {
        // A commit that is still listed, and still cannot be read, has nothing to stand in for it.
        let Some(key) = damage.shortcut.filter(|key| !self.broken.contains(key)) else {
            return Err(damage.error);
        };
        self.broken.push(key);
        self.errors.push(damage.error);
        Ok(())
    }

    /// The error for having found no way round, which leads with the damage.
    ///
    /// Neither a store that fails nor a file that a clean-up has taken meanwhile is damage.
    pub async fn explain(&self, store: &TableStore, error: Error) -> Error {
        let Some((key, first)) = self.broken.first().zip(self.errors.first()) else { return error };
        if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) {
            return error;
        }
        match store.head(key).await {
            Ok(Some(_)) => err!(Corrupt, "{first}; without that file, {error}"),
            Ok(None) => err!(
                Conflict,
                "{key} left the log while it was read, as the table was reset or its log cleaned \
                 up; open the table again"
            ),
            Err(failure) => failure,
        }
    }

    pub fn warn(&self) {
        for error in &self.errors {
            tracing::warn!("{error}; read the commits instead");
        }
    }
}
