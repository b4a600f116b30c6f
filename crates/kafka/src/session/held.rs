//! The partitions that a consumer holds, and the messages that it has gathered from them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use deltaic::Result;
use rdkafka::message::{BorrowedMessage, Message};

use crate::client::{Client, Offsets, Polled};
use crate::decode::Column;
use crate::fetched::{Fetched, Partition};
use crate::settings::Settings;

/// The clock is read after so many messages.
const MESSAGES_PER_LOOK: usize = 256;

#[derive(Default)]
pub(super) struct Held {
    partitions: BTreeMap<Partition, PartitionProgress>,
    /// The last offsets of its deliveries, which the table may not have yet.
    delivered: Offsets,
    /// Where to stop, unless it follows.
    pub ends: Option<Offsets>,
    pub records: usize,
    bytes: usize,
    keeps_headers: bool,
    has_one_topic: bool,
}

struct PartitionProgress {
    /// The table's offset once the deliveries so far have landed.
    last: Option<i64>,
    next: i64,
    /// A message has come since it was assigned. Until then, the client's position may be left
    /// over from an earlier assignment.
    is_flowing: bool,
    is_at_end: bool,
    fetched: Fetched,
}

#[derive(Clone, Copy)]
pub(super) struct Room {
    pub records: usize,
    pub bytes: usize,
}

/// How some messages move a partition's last offset.
pub(super) struct Advance {
    pub partition: Partition,
    pub from: Option<i64>,
    pub to: i64,
}

impl Held {
    pub fn new(settings: &Settings) -> Self {
        let keeps_headers = settings.columns.contains(&Column::Headers);
        Self { keeps_headers, has_one_topic: settings.topics.len() == 1, ..Self::default() }
    }

    pub fn hold(&mut self, partition: Partition, last: Option<i64>, next: i64) {
        let is_at_end = next >= end_of(self.ends.as_ref(), partition);
        let progress = PartitionProgress {
            last,
            next,
            is_flowing: false,
            is_at_end,
            fetched: Fetched::default(),
        };
        self.partitions.insert(partition, progress);
    }

    /// Lets go of the partitions and of what has been gathered.
    pub fn release(&mut self) {
        self.partitions.clear();
        (self.records, self.bytes) = (0, 0);
    }

    /// Also forgets its deliveries, for when the last ones have not landed.
    pub fn forget(&mut self) {
        self.release();
        self.delivered.clear();
    }

    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        self.partitions.keys().copied()
    }

    /// The partitions that have more to read, each with its next offset.
    pub fn wanted(&self) -> impl Iterator<Item = (Partition, i64)> {
        let open = self.partitions.iter().filter(|(_, own)| !own.is_at_end);
        open.map(|(partition, own)| (*partition, own.next))
    }

    pub fn delivered(&self, partition: Partition) -> Option<i64> {
        self.delivered.get(&partition).copied()
    }

    pub fn note_delivered(&mut self, partition: Partition, last: i64) {
        self.delivered.insert(partition, last);
    }

    pub fn is_full(&self, room: Room) -> bool {
        self.records >= room.records || self.bytes >= room.bytes
    }

    pub fn is_at_end(&self) -> bool {
        self.ends.is_some() && self.partitions.values().all(|own| own.is_at_end)
    }

    /// How many offsets lie before `ends`.
    pub fn behind(&self, ends: &Offsets) -> u64 {
        let behind =
            |(partition, next): (Partition, i64)| Some((ends.get(&partition)? - next).max(0));
        self.wanted().filter_map(behind).sum::<i64>().cast_unsigned()
    }

    /// Gathers messages for one turn. Returns false if an offset is out of range.
    #[expect(clippy::disallowed_methods, reason = "librdkafka blocks for real time")]
    pub fn poll(&mut self, client: &Client, room: Room, turn: Duration) -> Result<bool> {
        let deadline = Instant::now() + turn;
        let mut left = turn;
        for count in 1_usize.. {
            let is_message = match client.poll(left)? {
                Polled::Message(partition, message) => {
                    self.receive(client, partition, &message)?;
                    true
                }
                Polled::End(number) if self.has_one_topic && self.ends.is_some() => {
                    if let Some(own) = self.partitions.get_mut(&Partition { topic: 0, number }) {
                        own.is_at_end = true;
                    }
                    false
                }
                Polled::OutOfRange => return Ok(false),
                Polled::End(_) | Polled::Nothing => false,
            };
            if !is_message || count % MESSAGES_PER_LOOK == 0 {
                left = deadline.saturating_duration_since(Instant::now());
            }
            let is_over = left.is_zero() || self.is_full(room) || client.has_rebalanced();
            if is_over || (!is_message && self.is_at_end()) {
                break;
            }
        }
        if !client.has_rebalanced() {
            self.pass_markers(&client.positions()?);
        }
        Ok(true)
    }

    /// Keeps a message if it is new and before its partition's end.
    fn receive(
        &mut self,
        client: &Client,
        partition: Partition,
        message: &BorrowedMessage<'_>,
    ) -> Result<()> {
        let end = end_of(self.ends.as_ref(), partition);
        let open = self.partitions.get_mut(&partition).filter(|own| !own.is_at_end);
        let Some(own) = open else { return Ok(()) };
        if (own.next..end).contains(&message.offset()) {
            self.bytes += own.fetched.push(message, self.keeps_headers);
            self.records += 1;
            own.next = message.offset() + 1;
            own.is_flowing = true;
        }
        if message.offset() + 1 >= end {
            own.is_at_end = true;
            client.pause(partition)?;
        }
        Ok(())
    }

    /// The markers of transactions take offsets too, and would otherwise seem to have been lost
    /// once they expire.
    fn pass_markers(&mut self, positions: &Offsets) {
        for (partition, own) in &mut self.partitions {
            let Some(position) = positions.get(partition) else { continue };
            let end = end_of(self.ends.as_ref(), *partition);
            if own.is_flowing {
                own.next = own.next.max(end.min(*position));
            }
            own.is_at_end |= *position >= end;
        }
    }

    /// What has been gathered, and how it moves the offsets.
    pub fn take(&mut self) -> (Vec<(Partition, Fetched)>, Vec<Advance>) {
        let (mut fetched, mut advances) = (Vec::new(), Vec::new());
        for (partition, own) in &mut self.partitions {
            let last = own.next - 1;
            if own.is_flowing && Some(last) > own.last {
                advances.push(Advance { partition: *partition, from: own.last, to: last });
                own.last = Some(last);
                self.delivered.insert(*partition, last);
            }
            if !own.fetched.is_empty() {
                fetched.push((*partition, std::mem::take(&mut own.fetched)));
            }
        }
        (self.records, self.bytes) = (0, 0);
        (fetched, advances)
    }
}

fn end_of(ends: Option<&Offsets>, partition: Partition) -> i64 {
    ends.and_then(|ends| ends.get(&partition)).copied().unwrap_or(i64::MAX)
}
