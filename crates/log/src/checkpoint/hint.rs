//! `_last_checkpoint`, which saves listing the log from its start.

use deltaic_protocol::{ErrorKind, Result, Version, err};
use deltaic_storage::TableStore;
use serde::{Deserialize, Serialize};

use crate::commit::if_found;
use crate::name::{HINT_KEY, commit_key};

/// The content of `_last_checkpoint`. Only its version is relied on, and only if a listing agrees.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hint {
    /// The checkpoint's version.
    pub version: Version,
    /// How many actions it holds; old writers give -1.
    #[serde(default)]
    pub size: i64,
    /// Its size in bytes, sidecars included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_in_bytes: Option<i64>,
    /// How many of its actions are adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_of_add_files: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub(crate) v2_checkpoint: Option<V2File>,
}

/// The top file of a UUID-named checkpoint.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct V2File {
    pub path: String,
    pub size_in_bytes: u64,
    pub modification_time: i64,
}

impl Hint {
    /// Reads the hint, if there is one.
    pub async fn read(store: &TableStore) -> Result<Option<Self>> {
        let Some(bytes) = if_found(store.get(HINT_KEY).await)? else { return Ok(None) };
        let broken = |cause| err!(Corrupt, "{HINT_KEY} cannot be read: {cause}");
        serde_json::from_slice(&bytes).map(Some).map_err(broken)
    }

    pub(crate) async fn read_or_warn(store: &TableStore) -> Result<Option<Self>> {
        match Self::read(store).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::warn!("{error}; listing the whole log instead");
                Ok(None)
            }
            other => other,
        }
    }

    /// Deletes a hint that a crashed or stalled writer left behind the `oldest` checkpoint to stay.
    ///
    /// The next checkpoint writes a new one, and till then the log is short enough to list.
    pub(crate) async fn retire_if_before(
        store: &TableStore,
        oldest: Option<Version>,
    ) -> Result<()> {
        let Some(oldest) = oldest else { return Ok(()) };
        match Self::read_or_warn(store).await? {
            Some(hint) if hint.version < oldest => store.delete([HINT_KEY]).await,
            _ => Ok(()),
        }
    }

    /// Stores the hint, unless the present one points to a later version of the table.
    pub(crate) async fn write(&self, store: &TableStore) -> Result<()> {
        if let Ok(Some(present)) = Self::read(store).await
            && present.version > self.version
            && store.head(&commit_key(present.version)).await?.is_some()
        {
            return Ok(());
        }
        let bytes = serde_json::to_vec(self).map_err(|cause| err!(Internal, "{cause}"))?;
        store.put_hint(HINT_KEY, bytes.into()).await
    }
}
