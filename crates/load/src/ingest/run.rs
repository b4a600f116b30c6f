//! One run of an ingest, as its source sees it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use deltaic_land::TableLog;
use deltaic_protocol::calendar::Timestamp;
use deltaic_protocol::{Result, bail, err, remedy};
use deltaic_storage::{Context, Resources, Share};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::report::{IngestEvent, Listener};
use crate::destination::Destination;
use crate::input::column_names;

/// How far ahead of this machine's clock another's "now" may be.
const START_LEEWAY_MS: i64 = 60_000;

/// Where a source begins if its writer has no position yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartAt {
    /// With all that it holds.
    #[default]
    Earliest,
    /// After what it holds.
    Latest,
    /// At this offset of each partition, or this version of a table.
    Position(i64),
    /// At this time, in milliseconds since 1970.
    Time(i64),
}

/// What the caller asks of an ingest.
pub struct Limits {
    /// The name under which each commit records the position.
    pub writer_id: Option<String>,
    /// The most records in a commit.
    pub max_records: usize,
    /// The longest that a record waits for others.
    pub interval: Duration,
    /// Whether to wait for more at the source's end.
    pub follow: bool,
    /// Where a new writer begins.
    pub start: StartAt,
    /// When it completes, the records that have been read are committed, and the ingest ends.
    pub stop: Shared<BoxFuture<'static, ()>>,
    /// Is told what happens.
    pub listener: Option<Listener>,
}

/// One run of an ingest: what it asks of its [`Source`](super::Source), and what the table has.
pub struct Run {
    limits: Limits,
    pub(super) log: TableLog,
    /// Of a changelog, whether its changes have positions of their own.
    is_ordered: Option<bool>,
    passed_over: AtomicU64,
}

impl Run {
    pub(super) fn new(limits: Limits, destination: &Destination) -> Self {
        let is_ordered = destination.changelog.as_ref().map(|changes| changes.is_ordered());
        Self { limits, log: destination.log.clone(), is_ordered, passed_over: AtomicU64::new(0) }
    }

    /// The name that the source's positions should begin with.
    ///
    /// # Errors
    /// If the caller gave none.
    pub fn writer_id(&self) -> Result<&str> {
        self.limits.writer_id.as_deref().ok_or_else(|| {
            err!(
                InvalidInput,
                "this input's position needs a writer to be recorded under: name one with {}",
                remedy!(writer_id(..))
            )
        })
    }

    /// The position of this name in the newest version that the ingest has seen.
    pub fn position(&self, name: &str) -> Option<i64> {
        Some(self.log.known()?.txn(name)?.version)
    }

    /// Looks for newer versions, as a source must before it takes over from another process.
    pub async fn refresh(&self) -> Result<()> {
        self.log.try_latest().await.map(drop)
    }

    /// Where to begin if there is no position.
    pub fn start(&self) -> StartAt {
        self.limits.start
    }

    /// The most records in a delivery.
    pub fn max_records(&self) -> usize {
        self.limits.max_records
    }

    /// The most bytes in a delivery.
    pub fn max_bytes(&self) -> usize {
        self.context().memory().share(Share::Batch).bytes()
    }

    /// The longest that a record should wait for others.
    pub fn interval(&self) -> Duration {
        self.limits.interval
    }

    /// Whether to wait for more records. Otherwise the source ends at what it held when it began.
    pub fn follows(&self) -> bool {
        self.limits.follow
    }

    /// Whether the records are changes to apply rather than new rows.
    pub fn applies_changes(&self) -> bool {
        self.is_ordered.is_some()
    }

    /// Whether they are changes that count in the order of their own columns, not of their arrival.
    pub fn orders_changes(&self) -> bool {
        self.is_ordered == Some(true)
    }

    /// Completes when the caller wants the ingest to end.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.limits.stop.clone()
    }

    /// Whether [`stopped`](Self::stopped) has completed.
    pub fn is_stopped(&self) -> bool {
        self.stopped().now_or_never().is_some()
    }

    /// Waits for so long, or until the ingest is stopped.
    pub async fn pause(&self, duration: Duration) {
        tokio::select! {
            biased;
            () = self.stopped() => {}
            () = self.context().sleep(duration) => {}
        }
    }

    /// The URL of the table.
    pub fn table_url(&self) -> &str {
        self.log.store().url().as_str()
    }

    /// The threads and the clock of the table.
    pub fn context(&self) -> &Context {
        self.log.store().context()
    }

    /// Tells the caller how the source is doing.
    pub fn report(&self, event: &IngestEvent) {
        self.limits.listener.iter().for_each(|listener| listener(event));
    }

    /// Counts records that were left out because they have landed before.
    pub(super) fn pass_over(&self, records: u64) {
        self.passed_over.fetch_add(records, Ordering::Relaxed);
    }

    pub(super) fn passed_over(&self) -> u64 {
        self.passed_over.load(Ordering::Relaxed)
    }

    /// The position under the writer's own name, if it has both.
    pub(super) fn own_position(&self) -> Option<i64> {
        self.position(self.writer_id().ok()?)
    }

    /// The table's columns as last seen, if it exists.
    pub fn schema(&self) -> Option<SchemaRef> {
        Some(self.log.known()?.config().arrow_schema().clone())
    }

    pub(super) fn column_names(&self) -> Vec<String> {
        column_names(self.log.known().as_ref())
    }

    /// Refuses a start that has not come: records before it would land.
    pub(super) fn check_start_has_come(&self) -> Result<()> {
        if let StartAt::Time(time_ms) = self.start()
            && time_ms > self.context().now_ms() + START_LEEWAY_MS
        {
            bail!(
                InvalidInput,
                "{} is {} UTC, which is in the future; if that is a local time, add its zone",
                remedy!(start(..)),
                Timestamp(time_ms.saturating_mul(1000))
            );
        }
        Ok(())
    }

    /// Refuses a start that only queues and tables have.
    pub(super) fn check_starts_at_beginning(&self) -> Result<()> {
        if self.start() == StartAt::Earliest {
            return Ok(());
        }
        let remedy = remedy!(start(..));
        Err(err!(InvalidInput, "{remedy} is for Kafka and for tables; files are read whole"))
    }
}
