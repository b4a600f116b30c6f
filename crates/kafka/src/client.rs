//! The consumer. All its calls block.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deltaic::{Error, ErrorKind, Result};
use deltaic_protocol::{bail, err};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::fetched::Partition;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Errors that go away by themselves, as brokers restart and leaders and groups move.
const TRANSIENT: [Code; 26] = [
    Code::AllBrokersDown,
    Code::BrokerNotAvailable,
    Code::BrokerTransportFailure,
    Code::CoordinatorLoadInProgress,
    Code::CoordinatorNotAvailable,
    Code::DestroyBroker,
    Code::FencedLeaderEpoch,
    Code::IllegalGeneration,
    Code::KafkaStorageError,
    Code::LeaderNotAvailable,
    Code::NetworkException,
    Code::NotCoordinator,
    Code::NotLeaderForPartition,
    Code::OffsetNotAvailable,
    Code::OperationTimedOut,
    Code::PollExceeded,
    Code::RebalanceInProgress,
    Code::ReplicaNotAvailable,
    Code::RequestTimedOut,
    Code::Resolve,
    Code::TimedOutQueue,
    Code::UnknownLeaderEpoch,
    Code::UnknownMemberId,
    Code::UnknownPartition,
    Code::UnknownTopicOrPartition,
    Code::WaitingForCoordinator,
];

pub(crate) type Offsets = BTreeMap<Partition, i64>;

pub(crate) struct Client {
    consumer: BaseConsumer<Events>,
    topics: Vec<String>,
    brokers: String,
    is_in_group: AtomicBool,
    has_answered: AtomicBool,
}

pub(crate) enum Polled<'a> {
    Message(Partition, BorrowedMessage<'a>),
    /// A partition of this number has no more for now. The client does not say of which topic.
    End(i32),
    /// The broker no longer has the offset that was asked for.
    OutOfRange,
    Nothing,
}

/// What the group has decided since it was last asked.
#[derive(Default)]
pub(crate) struct Rebalanced {
    pub is_revoked: bool,
    /// The client waits until these are assigned.
    pub offered: Option<Vec<(String, i32)>>,
}

#[derive(Default)]
struct Events {
    rebalanced: Mutex<Rebalanced>,
    has_rebalanced: AtomicBool,
    is_closing: AtomicBool,
    last_reason: Mutex<String>,
}

impl ClientContext for Events {
    fn error(&self, _: KafkaError, reason: &str) {
        reason.clone_into(&mut lock(&self.last_reason));
    }
}

impl ConsumerContext for Events {
    /// An assignment is put off, since its offsets must first be read from the table.
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        what: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let is_offer = what == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        if is_offer && !self.is_closing.load(Ordering::Relaxed) {
            let offered =
                list.elements().into_iter().map(|own| (own.topic().to_owned(), own.partition()));
            lock(&self.rebalanced).offered = Some(offered.collect());
        } else {
            *lock(&self.rebalanced) = Rebalanced { is_revoked: true, offered: None };
            _ = consumer.unassign();
        }
        self.has_rebalanced.store(true, Ordering::Relaxed);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Client {
    pub fn new(config: &ClientConfig, brokers: &str, topics: &[String]) -> Result<Self> {
        let consumer =
            config.create_with_context(Events::default()).map_err(|error| match error {
                KafkaError::ClientConfig(_, cause, name, value) => {
                    let cause = if value.is_empty() { cause } else { cause.replace(&value, "...") };
                    err!(InvalidInput, "the Kafka setting `{name}` is refused: {cause}")
                }
                other => err!(InvalidInput, "the Kafka settings are refused: {other}"),
            })?;
        Ok(Self {
            consumer,
            topics: topics.to_vec(),
            brokers: brokers.to_owned(),
            is_in_group: false.into(),
            has_answered: false.into(),
        })
    }

    pub fn partition(&self, topic: &str, number: i32) -> Option<Partition> {
        Some(Partition { topic: self.topics.iter().position(|own| own == topic)?, number })
    }

    /// [`partitions`](Self::partitions), with the cause of a failed connection. It polls for that
    /// cause, so nothing may be assigned yet.
    pub fn first_partitions(&self) -> Result<Vec<Partition>> {
        let mut error = match self.partitions() {
            Ok(partitions) => return Ok(partitions),
            Err(error) => error,
        };
        while let Some(Err(cause)) = self.consumer.poll(Duration::from_millis(10)) {
            self.endure(cause.clone())?;
            if error.kind() == ErrorKind::Transport {
                error = self.failure(cause).with_kind(ErrorKind::Transport);
            }
        }
        Err(error)
    }

    /// The partitions of all topics.
    pub fn partitions(&self) -> Result<Vec<Partition>> {
        let mut partitions = Vec::new();
        for (topic, name) in self.topics.iter().enumerate() {
            let metadata =
                self.checked(self.consumer.fetch_metadata(Some(name), REQUEST_TIMEOUT))?;
            self.has_answered.store(true, Ordering::Relaxed);
            for found in metadata.topics() {
                match found.error().map(Code::from) {
                    None => {}
                    Some(Code::UnknownTopicOrPartition) => {
                        bail!(NotFound, "Kafka at {} has no topic `{name}`", self.brokers)
                    }
                    Some(code) => {
                        return Err(self.failure(KafkaError::MetadataFetch(code)).context(name));
                    }
                }
                let numbers = found.partitions().iter().map(|partition| partition.id());
                partitions.extend(numbers.map(|number| Partition { topic, number }));
            }
        }
        Ok(partitions)
    }

    /// The offset that `at` stands for in each partition: its beginning, its end before any open
    /// transaction, or for a time the first message since. Without such a message it is left out.
    pub fn offsets(&self, partitions: &[Partition], at: Offset) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let asked = self.list(partitions.iter().map(|partition| (*partition, at)))?;
        let found = self.checked(self.consumer.offsets_for_times(asked, REQUEST_TIMEOUT))?;
        found.elements().iter().try_for_each(|own| self.checked(own.error()))?;
        Ok(self.offsets_in(&found))
    }

    /// Where each partition is read on. It is also past the markers of transactions.
    pub fn positions(&self) -> Result<Offsets> {
        Ok(self.offsets_in(&self.checked(self.consumer.position())?))
    }

    pub fn join_group(&self) -> Result<()> {
        self.is_in_group.store(true, Ordering::Relaxed);
        let topics: Vec<_> = self.topics.iter().map(String::as_str).collect();
        self.checked(self.consumer.subscribe(&topics))
    }

    pub fn assign(&self, from: impl Iterator<Item = (Partition, Offset)>) -> Result<()> {
        self.checked(self.consumer.assign(&self.list(from)?))
    }

    pub fn pause(&self, partition: Partition) -> Result<()> {
        self.checked(self.consumer.pause(&self.list([(partition, Offset::Invalid)].into_iter())?))
    }

    /// Shows the offsets to tools that watch the group's lag. They are never read back.
    pub fn publish(&self, next: &Offsets) {
        let offsets = next.iter().map(|(partition, next)| (*partition, Offset::Offset(*next)));
        if !next.is_empty()
            && let Ok(list) = self.list(offsets)
        {
            _ = self.consumer.commit(&list, CommitMode::Async);
        }
    }

    pub fn has_rebalanced(&self) -> bool {
        self.consumer.context().has_rebalanced.load(Ordering::Relaxed)
    }

    pub fn take_rebalanced(&self) -> Rebalanced {
        self.consumer.context().has_rebalanced.store(false, Ordering::Relaxed);
        std::mem::take(&mut lock(&self.consumer.context().rebalanced))
    }

    pub fn poll(&self, timeout: Duration) -> Result<Polled<'_>> {
        match self.consumer.poll(timeout) {
            Some(Ok(message)) => Ok(match self.partition(message.topic(), message.partition()) {
                Some(partition) => Polled::Message(partition, message),
                None => Polled::Nothing,
            }),
            Some(Err(KafkaError::PartitionEOF(number))) => Ok(Polled::End(number)),
            Some(Err(error)) if error.rdkafka_error_code() == Some(Code::AutoOffsetReset) => {
                Ok(Polled::OutOfRange)
            }
            Some(Err(error)) => self.endure(error).map(|()| Polled::Nothing),
            None => Ok(Polled::Nothing),
        }
    }

    /// Fails unless the error is transient. After some others the client would skip messages.
    fn endure(&self, error: KafkaError) -> Result<()> {
        let is_of_group = error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed);
        if is_of_group && !self.is_in_group.load(Ordering::Relaxed) {
            return Ok(());
        }
        let error = self.failure(error);
        if error.kind() == ErrorKind::Transport { Ok(()) } else { Err(error) }
    }

    fn checked<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| self.failure(error))
    }

    /// Of the kind `Transport` if it is worth waiting for.
    fn failure(&self, error: KafkaError) -> Error {
        let reason = lock(&self.consumer.context().last_reason).clone();
        let cause = if reason.is_empty() { error.to_string() } else { reason };
        let message = format!("Kafka at {}: {cause}", self.brokers);
        // A broker that goes down can cut a handshake short.
        let was_let_in = self.has_answered.load(Ordering::Relaxed);
        match error.rdkafka_error_code() {
            Some(code) if TRANSIENT.contains(&code) => err!(Transport, "{message}"),
            Some(Code::Authentication | Code::SSL) if was_let_in => err!(Transport, "{message}"),
            Some(Code::Authentication | Code::SSL) => err!(PermissionDenied, "{message}"),
            Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed) => {
                err!(PermissionDenied, "Kafka at {}: {error}", self.brokers)
            }
            _ => err!(Storage, "{message} ({error})"),
        }
    }

    fn list(
        &self,
        offsets: impl Iterator<Item = (Partition, Offset)>,
    ) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (Partition { topic, number }, offset) in offsets {
            self.checked(list.add_partition_offset(&self.topics[topic], number, offset))?;
        }
        Ok(list)
    }

    fn offsets_in(&self, list: &TopicPartitionList) -> Offsets {
        let known = list.elements().into_iter().filter_map(|own| match own.offset() {
            Offset::Offset(offset) => Some((self.partition(own.topic(), own.partition())?, offset)),
            _ => None,
        });
        known.collect()
    }
}

/// The consumer does not close while it waits for an assignment.
impl Drop for Client {
    fn drop(&mut self) {
        self.consumer.context().is_closing.store(true, Ordering::Relaxed);
        _ = self.consumer.unassign();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_that_goes_away_is_waited_for_but_a_damaged_message_is_not() {
        // It is given no broker, so it connects to nothing.
        let client = Client::new(&ClientConfig::new(), "", &[]).unwrap();
        for code in [Code::DestroyBroker, Code::FencedLeaderEpoch, Code::ReplicaNotAvailable] {
            client.endure(KafkaError::MetadataFetch(code)).unwrap();
        }
        assert!(client.endure(KafkaError::MessageConsumption(Code::BadCompression)).is_err());
    }
}
