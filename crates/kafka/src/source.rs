//! The source that users make.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use deltaic::{Delivery, Result, Run, Source, async_trait};

use crate::decode::{Column, Decoder};
use crate::session::Session;
use crate::settings::Settings;

/// One or more topics of a cluster, for [`Table::ingest_from`](deltaic::Table::ingest_from).
///
/// Messages are JSON, unless a [registry](Self::registry) or a [file](Self::message_schema) gives
/// them an Avro or Protobuf schema. Processes that follow with one writer id share the partitions.
#[must_use]
pub struct Kafka {
    settings: Arc<Settings>,
    decoder: Option<Decoder>,
    session: Option<Session>,
    must_rewind: bool,
}

impl Kafka {
    /// The topics at `kafka://HOST:PORT[,HOST:PORT]/TOPIC[,TOPIC]`. Nothing is connected yet.
    pub fn new(address: &str) -> Result<Self> {
        let settings = Arc::new(Settings::parse(address)?);
        Ok(Self { settings, decoder: None, session: None, must_rewind: false })
    }

    /// Sets a property of librdkafka, such as `security.protocol` or `sasl.password`; or the
    /// registry's `basic.auth.user.info` or `bearer.auth.token`.
    pub fn kafka(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.settings).client.insert(name.into(), value.into());
        self
    }

    /// The URL of the schema registry that the messages name their schemas in.
    pub fn registry(mut self, url: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.settings).registry = Some(url.into());
        self
    }

    /// The schema of messages that do not name one: `order.avsc`, `order.proto`, or
    /// `shop.proto#shop.Order` for another than the file's first message.
    pub fn message_schema(mut self, file: impl Into<PathBuf>) -> Self {
        Arc::make_mut(&mut self.settings).schema_file = Some(file.into());
        self
    }

    /// Adds a column with this part of each message.
    pub fn column(mut self, column: Column) -> Self {
        let columns = &mut Arc::make_mut(&mut self.settings).columns;
        if !columns.contains(&column) {
            columns.push(column);
        }
        self
    }
}

#[async_trait]
impl Source for Kafka {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            empty => empty.insert(Decoder::new(&self.settings, run)?),
        };
        if std::mem::take(&mut self.must_rewind) {
            match &mut self.session {
                Some(session) if run.follows() => session.rewind(run).await?,
                // A new consumer has no position that could pass for the partition's end.
                _ => self.session = None,
            }
        }
        if self.session.is_none() {
            self.session = Session::open(&self.settings, run).await?;
        }
        let Some(session) = &mut self.session else { return Ok(None) };
        let next = session.next(decoder, run).await;
        let is_over = !matches!(next, Ok(Some(_)));
        if is_over && let Some(session) = self.session.take() {
            session.close(run).await;
        }
        next
    }

    fn rewind(&mut self) -> bool {
        self.must_rewind = true;
        true
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kafka({}/{})", self.settings.brokers, self.settings.topics.join(","))
    }
}
