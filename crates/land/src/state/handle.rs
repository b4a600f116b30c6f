//! One state, as one version of its table has it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, BinaryArray};
use deltaic_log::{Snapshot, if_found};
use deltaic_protocol::{Error, Result, Txn, err};
use deltaic_storage::{Resources, TableStore};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::entries::{Entries, FEW_ENTRIES};
use super::file::{self, StateFile};
use super::lookup::Lookup;
use super::manifest::{Binary, ListedFile, Manifest};
use crate::files::NewFiles;
use crate::state_name::{self, file_key};

/// A writer's map of keys to values. It never changes, and clones are cheap.
#[derive(Clone, Debug)]
pub struct State {
    store: TableStore,
    /// `None` until the table is created.
    table: Option<Snapshot>,
    app_id: String,
    /// The number of its newest file, unless it has never been written.
    number: Option<i64>,
    manifest: Arc<Manifest>,
    /// The entries of its newest file, if they are few and it was written here. The next file takes
    /// them in, so that a stream of small updates leaves no files to be read back and merged.
    carried: Option<Entries>,
}

/// What one commit changes in a [`State`].
#[derive(Clone, Debug)]
pub struct Update {
    /// The keys to set. Of equal ones, the last counts.
    pub keys: BinaryArray,
    /// Their values.
    pub values: BinaryArray,
    /// Replaces [`State::header`]. Every commit writes it, so it should be small.
    pub header: serde_json::Value,
    /// Entries that were set before this time may be forgotten.
    pub forget_before_ms: Option<i64>,
}

impl State {
    /// The state of this name in `table`. It costs no request if there is none yet, or if `cached`
    /// is the one that the table names.
    pub async fn open(table: &Snapshot, name: &str, cached: Option<&State>) -> Result<Self> {
        let mut state = Self { table: Some(table.clone()), ..Self::first(table.store(), name) };
        state.number = table.txn(&state.app_id).map(|txn| txn.version);
        if let Some(cached) = cached.filter(|cached| cached.number == state.number) {
            state.manifest = cached.manifest.clone();
            state.carried = cached.carried.clone();
        } else if let Some(number) = state.number {
            state.manifest = Arc::new(state.open_file(number, None).await?.manifest(number)?);
        }
        Ok(state)
    }

    /// The state of this name in a table that is yet to be created in `store`.
    pub fn first(store: &TableStore, name: &str) -> Self {
        Self {
            store: store.clone(),
            table: None,
            app_id: state_name::app_id(name),
            number: None,
            manifest: Arc::new(Manifest::empty()),
            carried: None,
        }
    }

    /// What the last update gave as its header, or null.
    pub fn header(&self) -> &serde_json::Value {
        &self.manifest.header
    }

    /// No value that it has is greater than this one, as bytes.
    pub fn greatest_value(&self) -> Option<&[u8]> {
        self.manifest.parts.iter().map(|part| &part.greatest_value.0[..]).max()
    }

    /// No value that it has forgotten is greater than this one.
    pub fn greatest_forgotten(&self) -> Option<&[u8]> {
        self.manifest.greatest_forgotten.as_ref().map(|value| &value.0[..])
    }

    /// The value of each of `keys`, or null.
    ///
    /// A file whose values are all below `from_value` is not read, which is right where a key's
    /// value only grows and lesser ones are of no interest.
    pub async fn get(&self, keys: &BinaryArray, from_value: Option<&[u8]>) -> Result<BinaryArray> {
        let context = self.store.context();
        let is_of_interest = |part: &&ListedFile| Some(&part.greatest_value.0[..]) >= from_value;
        let parts: Vec<_> = self.manifest.parts.iter().rev().filter(is_of_interest).collect();
        if parts.is_empty() {
            return Ok(BinaryArray::new_null(keys.len()));
        }
        let keys = keys.clone();
        let mut lookup = context.cpu(move || Lookup::new(keys)).await?;
        for part in parts {
            if !lookup.wants_any_of(&part.least_key.0, &part.greatest_key.0) {
                continue;
            }
            let file = self.open_part(part).await?;
            let mut batches = file.read(|least, greatest| lookup.wants_any_of(least, greatest))?;
            while let Some(entries) = batches.try_next().await? {
                let search = move || {
                    lookup.search(&entries);
                    lookup
                };
                lookup = context.cpu(search).await?;
            }
            lookup.end_file();
        }
        Ok(lookup.finish())
    }

    /// The keys and values of the entries whose value is `from_value` or greater, in no order.
    /// Entries that a later one of their key has superseded may be among them.
    pub fn entries(
        &self,
        from_value: &[u8],
    ) -> BoxStream<'static, Result<(BinaryArray, BinaryArray)>> {
        let from_value = Binary(from_value.to_vec());
        let mut parts = self.manifest.parts.clone();
        parts.retain(|part| part.greatest_value >= from_value);
        let state = self.clone();
        let read = move |part: ListedFile| {
            let state = state.clone();
            async move { state.open_part(&part).await?.read(|_, _| true) }
        };
        let select = move |entries: Result<Entries>| {
            let entries = entries?.with_values_from(&from_value.0)?;
            Ok((entries.keys().clone(), entries.values().clone()))
        };
        stream::iter(parts).then(read).try_flatten().map(select).boxed()
    }

    /// Stores one file, and returns the action that commits it, with the state that it makes.
    ///
    /// Another commit to the same state conflicts with that action.
    pub async fn update(&self, update: Update, files: &mut NewFiles) -> Result<(Txn, State)> {
        let Update { keys, values, header, forget_before_ms } = update;
        let store = &self.store;
        let mut manifest = Manifest { header, ..Manifest::clone(&self.manifest) };
        if let Some(time_ms) = forget_before_ms {
            manifest.forget_before(time_ms);
        }
        let carried = self.take_carried(&mut manifest);
        let entries = self.sorted(keys, values, carried).await?;

        let parts = manifest.take_parts_to_merge(entries.len() as u64);
        let mut inputs = Vec::new();
        for file in try_join_all(parts.iter().map(|part| self.open_part(part))).await? {
            inputs.push(file.read(|_, _| true)?);
        }
        inputs.push(stream::iter([Ok(entries.clone())]).boxed());
        // An entry must stay for as long as an older file may have its key.
        let forget_before_ms = if manifest.parts.is_empty() { forget_before_ms } else { None };

        let number = state_name::file_number(store.context().random_u64());
        files.add_keys([file_key(number)]);
        let manifest = file::write(store, number, inputs, forget_before_ms, manifest).await?;
        let is_whole_file = parts.is_empty()
            && manifest.parts.last().is_some_and(|last| {
                last.number == Some(number) && last.entries == entries.len() as u64
            });
        let state = Self {
            number: Some(number),
            manifest: Arc::new(manifest),
            carried: (is_whole_file && entries.len() <= FEW_ENTRIES).then_some(entries),
            ..self.clone()
        };
        Ok((Txn::lasting(&self.app_id, number), state))
    }

    /// The carried entries, whose file leaves `manifest`. It is the last there, unless all have
    /// just been forgotten.
    fn take_carried(&self, manifest: &mut Manifest) -> Option<Entries> {
        let carried = self.carried.as_ref()?;
        manifest.parts.pop()?;
        Some(carried.clone())
    }

    /// The new entries, set now, in one order with the `carried` ones that they do not replace.
    async fn sorted(
        &self,
        keys: BinaryArray,
        values: BinaryArray,
        carried: Option<Entries>,
    ) -> Result<Entries> {
        let context = self.store.context();
        let now_ms = context.now_ms();
        let is_light = keys.len() <= FEW_ENTRIES;
        let sort = move || {
            let entries = Entries::new(keys, values, now_ms)?;
            match carried {
                Some(carried) => Entries::merge(&[carried, entries]),
                None => Ok(entries),
            }
        };
        context.compute(is_light, sort).await
    }

    async fn open_part(&self, part: &ListedFile) -> Result<StateFile> {
        let nameless = || err!(Corrupt, "the writer state `{}` has a nameless file", self.app_id);
        self.open_file(part.number.ok_or_else(nameless)?, part.size).await
    }

    async fn open_file(&self, number: i64, size: Option<u64>) -> Result<StateFile> {
        match if_found(StateFile::open(&self.store, number, size).await)? {
            Some(file) => Ok(file),
            None => Err(self.explain_loss(number).await),
        }
    }

    /// Vacuum takes a file once another commit has superseded it, and a reset takes them all.
    async fn explain_loss(&self, number: i64) -> Error {
        let (store, app_id) = (&self.store, &self.app_id);
        let Some(table) = &self.table else {
            return err!(Internal, "the writer state `{app_id}` was read before its commit");
        };
        match table.refresh().await {
            Ok(newest) if newest.txn(app_id) == table.txn(app_id) => err!(
                Corrupt,
                "{store}/{} holds the writer state `{app_id}` and is gone; restore it, since \
                 without it records could land twice",
                file_key(number)
            ),
            Ok(_) => err!(
                Conflict,
                "another process has changed the writer state `{app_id}` of {store} while it was \
                 read; nothing was committed, so run this again"
            ),
            Err(error) => error,
        }
    }
}

/// The keys of the files that the states of `table` are made of. No later version needs an older one.
pub async fn live_state_files(table: &Snapshot) -> Result<HashSet<String>> {
    let mut keys = HashSet::new();
    for name in state_names(table) {
        let state = State::open(table, &name, None).await?;
        let parts = state.manifest.parts.iter().filter_map(|part| part.number);
        keys.extend(parts.chain(state.number).map(file_key));
    }
    Ok(keys)
}

/// The names of the states that `table` has.
pub fn state_names(table: &Snapshot) -> Vec<String> {
    table.txns().filter_map(|txn| state_name::name_in(&txn.app_id)).map(str::to_owned).collect()
}
