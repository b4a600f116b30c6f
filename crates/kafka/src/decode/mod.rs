//! Makes records of messages: JSON stays text, and Avro and Protobuf become Arrow.

mod avro;
mod columns;
mod partition;
mod protobuf;
mod schemas;

use std::collections::BTreeSet;
use std::sync::Arc;

use deltaic::{Data, Result, Run};
use deltaic_protocol::ResultExt;

pub use self::columns::Column;
use self::partition::{Decoding, Tombstones};
use self::schemas::{Schema, Schemas, schema_id};
use crate::fetched::{Fetched, Partition};
use crate::registry::Registry;
use crate::settings::Settings;
use crate::waiting::patiently;

pub(crate) struct Decoder {
    settings: Arc<Settings>,
    registry: Option<Registry>,
    schemas: Arc<Schemas>,
    tombstones: Tombstones,
}

impl Decoder {
    pub fn new(settings: &Arc<Settings>, run: &Run) -> Result<Self> {
        let registry =
            settings.registry.as_ref().map(|url| Registry::new(url, settings, run.context()));
        let of_file = settings.schema_file.as_deref().map(Schema::of_file).transpose()?;
        Ok(Self {
            settings: settings.clone(),
            schemas: Arc::new(Schemas::new(of_file, registry.is_some())),
            registry: registry.transpose()?,
            tombstones: Tombstones::of(run),
        })
    }

    /// `None` if the ingest is stopped while the registry is down.
    pub async fn decode(
        &mut self,
        fetched: Vec<(Partition, Fetched)>,
        run: &Run,
    ) -> Result<Option<Data>> {
        if let Some(registry) = &self.registry {
            for id in self.new_ids(&fetched, run) {
                let Some(found) = patiently(run, || registry.schema(id)).await? else {
                    return Ok(None);
                };
                let schema = found.map(Schema::registered).transpose();
                let schema = schema.context(|| format!("schema {id} of the registry"))?;
                Arc::make_mut(&mut self.schemas).add(id, schema);
            }
        }
        let tombstones = self.tombstones;
        let start = |(partition, fetched): (Partition, Fetched)| {
            let (settings, schemas) = (self.settings.clone(), self.schemas.clone());
            run.context().cpu(move || {
                Decoding::new(&settings, &schemas, partition, tombstones).run(&fetched)
            })
        };
        let started: Vec<_> = fetched.into_iter().map(start).collect();
        let mut data = Data::empty();
        for decoding in started {
            let (messages, seen) = decoding.await??;
            data = data.chain(messages);
            if seen != tombstones {
                self.tombstones = seen;
            }
        }
        Ok(Some(data))
    }

    /// The schemas that messages name and that have not been fetched.
    fn new_ids(&self, fetched: &[(Partition, Fetched)], run: &Run) -> BTreeSet<u32> {
        let reads_keys = run.applies_changes() || self.settings.columns.contains(&Column::Key);
        let mut ids = BTreeSet::new();
        for message in fetched.iter().flat_map(|(_, fetched)| fetched.messages()) {
            let key = if reads_keys { message.key } else { None };
            let framed = message.value.into_iter().chain(key);
            ids.extend(framed.filter_map(schema_id).filter(|id| !self.schemas.has(*id)));
        }
        ids
    }
}
