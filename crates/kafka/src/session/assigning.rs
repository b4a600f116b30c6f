//! Decides the offset at which each partition is read.

use deltaic::{Data, Delivery, Result, Run, StartAt};
use deltaic_protocol::{bail, remedy};
use rdkafka::Offset;

use super::{Session, ask};
use crate::client::{Client, Offsets};
use crate::fetched::Partition;

impl Session {
    /// A start other than the earliest is committed at once: on a rerun, `latest` would be later.
    pub(super) async fn fix_beginning(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let start = run.start();
        let topics = std::mem::take(&mut self.names.new_topics);
        if start == StartAt::Earliest || topics.is_empty() {
            return Ok(None);
        }
        let find = move |client: &Client| {
            let mut partitions = client.partitions()?;
            partitions.retain(|partition| topics.contains(&partition.topic));
            beginnings(client, &partitions, start)
        };
        let Some(firsts) = ask(&self.client, run, find).await? else { return Ok(None) };
        let mut delivery = self.with_markers(Data::empty());
        for (partition, first) in firsts.into_iter().filter(|(_, first)| *first > 0) {
            self.held.note_delivered(partition, first - 1);
            delivery = delivery.advancing(self.names.of(partition), None, first - 1);
        }
        Ok(Some(delivery))
    }

    pub(super) async fn assign(&mut self, partitions: Vec<Partition>, run: &Run) -> Result<()> {
        // The table first: an offset that it has is then no later than the end that Kafka tells.
        run.refresh().await?;
        let stored =
            |own: &Partition| run.position(&self.names.of(*own)).max(self.held.delivered(*own));
        let lasts: Vec<_> = partitions.iter().map(|own| (*own, stored(own))).collect();
        let bounds = move |client: &Client| {
            let firsts = client.offsets(&partitions, Offset::Beginning)?;
            Ok((firsts, client.offsets(&partitions, Offset::End)?))
        };
        let Some((firsts, ends)) = ask(&self.client, run, bounds).await? else { return Ok(()) };

        self.held.release();
        for (partition, last) in lasts {
            let first = firsts.get(&partition).copied().unwrap_or(0);
            let end = ends.get(&partition).copied().unwrap_or(i64::MAX);
            let next = self.checked_next(partition, last, first, end)?;
            self.held.hold(partition, last, next);
        }
        self.client
            .assign(self.held.wanted().map(|(partition, next)| (partition, Offset::Offset(next))))
    }

    /// The offset after `last`, if the partition has it between its `first` and its `end`.
    fn checked_next(
        &self,
        partition: Partition,
        last: Option<i64>,
        first: i64,
        end: i64,
    ) -> Result<i64> {
        let Some(last) = last else { return Ok(first) };
        let topic = &self.settings.topics[partition.topic];
        let number = partition.number;
        let next = last + 1;
        if next > end {
            bail!(
                InvalidInput,
                "partition {number} of `{topic}` ends before offset {end}, but the table has landed up \
                 to {last}: its offsets have gone back, as when a topic is made anew. Use a new \
                 writer id, and choose where it begins with {}",
                remedy!(start(..))
            );
        }
        if next < first {
            let loss = format!(
                "offsets {next} to {} of partition {number} of `{topic}` have expired before they landed",
                first - 1
            );
            if !self.settings.accepts_loss() {
                bail!(
                    NotFound,
                    "{loss}. To go on without them, set `auto.offset.reset=earliest` with {}",
                    remedy!(kafka(..))
                );
            }
            tracing::warn!("{loss}");
        }
        Ok(next.max(first))
    }
}

/// The first offset to read of each partition, within those that it has.
fn beginnings(client: &Client, partitions: &[Partition], start: StartAt) -> Result<Offsets> {
    let mut offsets = client.offsets(partitions, Offset::End)?;
    match start {
        StartAt::Time(time_ms) => {
            offsets.extend(client.offsets(partitions, Offset::Offset(time_ms.max(0)))?)
        }
        StartAt::Position(wanted) => {
            for (partition, first) in client.offsets(partitions, Offset::Beginning)? {
                offsets.entry(partition).and_modify(|end| *end = wanted.max(first).min(*end));
            }
        }
        _ => {}
    }
    Ok(offsets)
}
