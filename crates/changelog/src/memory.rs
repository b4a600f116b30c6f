//! The writer state of a stream of changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::Array;
use deltaic_land::{NewFiles, State, Update};
use deltaic_log::Snapshot;
use deltaic_protocol::{Result, Txn, err};
use deltaic_storage::TableStore;

use crate::header::StateHeader;
use crate::marks::NewMarks;
use crate::spec::Changelog;

/// Followed by a stream's name, names its state.
pub(crate) const STATE_PREFIX: &str = "changes#";

const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// The state as a stream last saw it, so that its next commit need not read it. Clones share it.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<KnownStates>>);

#[derive(Default)]
struct KnownStates {
    opened: Option<State>,
    /// The state of a commit that may not have landed.
    staged: Option<(Txn, State)>,
}

impl Memory {
    /// The state in `base`, and its header.
    pub(crate) async fn open(
        &self,
        store: &TableStore,
        base: Option<&Snapshot>,
        changelog: &Changelog,
    ) -> Result<(State, StateHeader)> {
        let name = format!("{STATE_PREFIX}{}", changelog.stream.as_deref().unwrap_or_default());
        let Some(base) = base else {
            return Ok((State::first(store, &name), StateHeader::default()));
        };
        let cached = {
            let seen = self.lock();
            match &seen.staged {
                Some((txn, state)) if base.txn(&txn.app_id) == Some(txn) => Some(state.clone()),
                _ => seen.opened.clone(),
            }
        };
        let state = State::open(base, &name, cached.as_ref()).await?;
        self.lock().opened = Some(state.clone());
        let header = header_of(&state, store)?;
        Ok((state, header))
    }

    /// Stores the marks and the header, and returns the action that commits them.
    pub(crate) async fn update(
        &self,
        state: &State,
        update: Update,
        files: &mut NewFiles,
    ) -> Result<Txn> {
        let (txn, next) = state.update(update, files).await?;
        self.lock().staged = Some((txn.clone(), next));
        Ok(txn)
    }

    fn lock(&self) -> MutexGuard<'_, KnownStates> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn header_of(state: &State, store: &TableStore) -> Result<StateHeader> {
    let header = serde_json::from_value::<Option<StateHeader>>(state.header().clone())
        .map_err(|cause| err!(Corrupt, "the changes' writer state in {store}: {cause}"))?;
    Ok(header.unwrap_or_default())
}

pub(crate) fn update_of(
    marks: NewMarks,
    header: &StateHeader,
    changelog: &Changelog,
    now_ms: i64,
) -> Result<Update> {
    let retention = changelog.order_retention.unwrap_or(DEFAULT_RETENTION);
    let retention_ms = i64::try_from(retention.as_millis()).unwrap_or(i64::MAX);
    let (keys, values) = marks.finish();
    // Changes without positions must not make the stream forget those that it has.
    let forget_before_ms = (!keys.is_empty()).then(|| now_ms.saturating_sub(retention_ms));
    Ok(Update { keys, values, header: header.to_json()?, forget_before_ms })
}
