//! An input whose position is a count of its records, or the value of one of its columns.
//!
//! That is the epoch of the writer id. With a count, `<writer id>#fingerprint` holds a hash of those
//! records, by which a rerun knows the input for the same one.

use async_trait::async_trait;
use deltaic_protocol::{Result, Txn, bail, remedy};
use deltaic_records::{Chunk, Data, Position, Tail, TailOptions};

use super::run::Run;
use super::source::{Delivery, Source, delivery};

pub(super) struct Counted {
    /// Until it is opened.
    data: Data,
    tail: Option<Tail>,
    position_column: Option<String>,
    /// The writer's epoch once the deliveries so far are committed.
    position: Option<i64>,
}

impl Counted {
    pub fn new(data: Data, position_column: Option<String>) -> Self {
        Self { data, tail: None, position_column, position: None }
    }

    async fn open(&mut self, run: &Run) -> Result<Tail> {
        run.check_starts_at_beginning()?;
        let mut options = TailOptions {
            max_records: run.max_records(),
            max_bytes: run.max_bytes(),
            max_wait: Some(run.interval()),
            follow: run.follows(),
            position_column: self.position_column.clone(),
            ..TailOptions::default()
        };
        self.position = run.own_position();
        match (&self.position_column, counted_so_far(run)?) {
            (Some(_), None) => options.after_value = run.position(run.writer_id()?),
            (None, Some(landed)) => options.resume = Some(landed),
            (None, None) if self.position.is_none() => {}
            _ => return counted_otherwise(run),
        }
        let mut data = std::mem::take(&mut self.data);
        if data.list(run.context()).await? && run.follows() {
            bail!(
                InvalidInput,
                "a folder, a glob or a URL is followed only beside other files, and without {}",
                remedy!(position_column(..))
            );
        }
        Tail::new(data, run.context(), options)
    }

    fn deliver(&mut self, chunk: Chunk, run: &Run) -> Delivery {
        let mut delivery = delivery(chunk.data);
        let position = match self.position_column {
            None => Some(chunk.position.records.cast_signed()),
            Some(_) => chunk.last_value,
        };
        // Malformed records have no value, so a batch of only those leaves the position as it is.
        if let (Ok(writer_id), Some(epoch)) = (run.writer_id(), position)
            && position != self.position
        {
            delivery = delivery.advancing(writer_id, self.position.replace(epoch), epoch);
            if self.position_column.is_none() {
                delivery.companions.push(fingerprint(writer_id, chunk.position));
            }
        }
        delivery
    }
}

#[async_trait]
impl Source for Counted {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let mut tail = match self.tail.take() {
            Some(tail) => tail,
            None => self.open(run).await?,
        };
        let passed_before = tail.passed_over();
        let chunk = tokio::select! {
            biased;
            () = run.stopped() => {
                tail.stop();
                tail.next().await?
            }
            chunk = tail.next() => chunk?,
        };
        run.pass_over(tail.passed_over() - passed_before);
        if let (None, Some(ending)) = (&chunk, tail.ending()) {
            ending.check_append(&run.column_names())?;
        }
        self.tail = Some(tail);
        Ok(chunk.map(|chunk| self.deliver(chunk, run)))
    }
}

fn fingerprint_id(writer_id: &str) -> String {
    format!("{writer_id}#fingerprint")
}

pub(super) fn fingerprint(writer_id: &str, position: Position) -> Txn {
    Txn::lasting(fingerprint_id(writer_id), position.fingerprint.cast_signed())
}

/// The writer's position, if it has counted records.
pub(super) fn counted_so_far(run: &Run) -> Result<Option<Position>> {
    let Ok(writer_id) = run.writer_id() else { return Ok(None) };
    let Some(fingerprint) = run.position(&fingerprint_id(writer_id)) else { return Ok(None) };
    let Some(epoch) = run.position(writer_id) else {
        bail!(
            InvalidInput,
            "the writer `{writer_id}` has landed records, but its position has expired under \
             delta.setTransactionRetentionDuration, so a rerun would land them twice; ingest \
             only the new records, under a new writer id"
        );
    };
    let Ok(records) = u64::try_from(epoch) else { return counted_otherwise(run) };
    Ok(Some(Position { records, offset: 0, fingerprint: fingerprint.cast_unsigned() }))
}

pub(super) fn counted_otherwise<T>(run: &Run) -> Result<T> {
    bail!(
        InvalidInput,
        "the writer `{}` is at {}, but counted in another way (by records, by a position column, \
         or by epochs of its own); count as it did, or use a new writer id",
        run.writer_id()?,
        run.own_position().unwrap_or_default()
    )
}
