//! One consumer, and how far it has come in each of its partitions.

mod assigning;
mod held;

use std::sync::Arc;
use std::time::Duration;

use deltaic::{Data, Delivery, IngestEvent, Result, Run};
use rdkafka::Offset;

use self::held::{Advance, Held, Room};
use crate::client::Client;
use crate::decode::Decoder;
use crate::fetched::Partition;
use crate::positions::Names;
use crate::settings::Settings;
use crate::waiting::{Outage, patiently};

/// How long one turn of polling lasts, and so how soon a stop is noticed.
const TURN: Duration = Duration::from_millis(100);
const LAG_EVERY_MS: i64 = 2000;

/// How long a consumer is given to leave its group.
const CLOSING: Duration = Duration::from_secs(3);

pub(crate) struct Session {
    settings: Arc<Settings>,
    client: Arc<Client>,
    names: Names,
    held: Held,
    /// The partitions to assign before the next poll.
    to_assign: Option<Vec<Partition>>,
    /// Whether it has joined a group that is yet to say which partitions are its own.
    awaits_group: bool,
    outage: Outage,
    lag_due_ms: i64,
}

impl Session {
    /// `None` if the ingest is stopped before the brokers answer.
    pub async fn open(settings: &Arc<Settings>, run: &Run) -> Result<Option<Self>> {
        let client =
            Client::new(&settings.client_config(run)?, &settings.brokers, &settings.topics)?;
        let client = Arc::new(client);
        let Some(partitions) = ask(&client, run, Client::first_partitions).await? else {
            return Ok(None);
        };
        let mut held = Held::new(settings);
        if run.follows() {
            client.join_group()?;
        } else {
            let all = partitions.clone();
            let ends = ask(&client, run, move |client| client.offsets(&all, Offset::End)).await?;
            let Some(ends) = ends else { return Ok(None) };
            held.ends = Some(ends);
        }
        run.refresh().await?;
        Ok(Some(Self {
            names: Names::new(&settings.topics, &partitions, run)?,
            settings: settings.clone(),
            client,
            held,
            to_assign: (!run.follows()).then_some(partitions),
            awaits_group: run.follows(),
            outage: Outage::default(),
            lag_due_ms: 0,
        }))
    }

    pub async fn next(&mut self, decoder: &mut Decoder, run: &Run) -> Result<Option<Delivery>> {
        if let Some(beginning) = self.fix_beginning(run).await? {
            return Ok(Some(beginning));
        }
        while !run.is_stopped() {
            self.follow_group();
            if let Some(partitions) = self.to_assign.take() {
                self.assign(partitions, run).await?;
            }
            self.gather(run).await?;
            if self.held.records > 0 {
                return self.deliver(decoder, run).await;
            }
            if self.held.is_at_end() {
                break;
            }
        }
        if self.awaits_group {
            tracing::warn!(
                "nothing was read, since the consumer group had not yet shared out the partitions; \
                 after a kill, it first waits for `session.timeout.ms`"
            );
        }
        Ok(None)
    }

    /// Goes back to the table's offsets.
    pub async fn rewind(&mut self, run: &Run) -> Result<()> {
        let Some(partitions) = ask(&self.client, run, Client::partitions).await? else {
            return Ok(());
        };
        run.refresh().await?;
        self.names = Names::new(&self.settings.topics, &partitions, run)?;
        let held: Vec<_> = self.held.partitions().collect();
        self.held.forget();
        if self.to_assign.is_none() && !held.is_empty() {
            self.to_assign = Some(held);
        }
        Ok(())
    }

    /// Leaves the group, so that the others need not wait for its time-out.
    pub async fn close(self, run: &Run) {
        let (closed, has_closed) = tokio::sync::oneshot::channel();
        let close = move || {
            drop(self.client);
            closed.send(())
        };
        if std::thread::Builder::new().spawn(close).is_ok() {
            tokio::select! {
                _ = has_closed => {}
                () = run.context().sleep(CLOSING) => {}
            }
        }
    }

    fn follow_group(&mut self) {
        let rebalanced = self.client.take_rebalanced();
        if rebalanced.is_revoked {
            self.held.release();
            self.to_assign = None;
        }
        if let Some(offered) = rebalanced.offered {
            let known =
                offered.iter().filter_map(|(topic, number)| self.client.partition(topic, *number));
            self.to_assign = Some(known.collect());
            self.awaits_group = false;
        }
    }

    /// Polls until a batch is due, or the partitions change.
    async fn gather(&mut self, run: &Run) -> Result<()> {
        // A message takes memory several times: in the client's queue, as it came, and decoded.
        let room = Room { records: run.max_records(), bytes: run.max_bytes() / 4 };
        let mut since_ms = None;
        while !(self.held.is_full(room) || self.held.is_at_end() || run.is_stopped()) {
            let client = self.client.clone();
            let mut held = std::mem::take(&mut self.held);
            let turn = move || Ok((held.poll(&client, room, TURN), held));
            let in_range;
            (in_range, self.held) = run.context().blocking(turn).await?;
            if !in_range? {
                // Assigning them again says what has happened to the offsets.
                self.to_assign = Some(self.held.partitions().collect());
                run.pause(TURN).await;
                break;
            }
            let now_ms = run.context().now_ms();
            if now_ms >= self.lag_due_ms {
                self.report_lag(run).await?;
            }
            if self.held.records > 0 {
                since_ms.get_or_insert(now_ms);
            }
            let waited_ms = since_ms.map(|since_ms| u128::from(now_ms.abs_diff(since_ms)));
            let is_late =
                waited_ms.is_some_and(|waited_ms| waited_ms >= run.interval().as_millis());
            if is_late || self.client.has_rebalanced() {
                break;
            }
        }
        Ok(())
    }

    /// Asking for the partitions' ends also shows whether the brokers are there.
    async fn report_lag(&mut self, run: &Run) -> Result<()> {
        let client = self.client.clone();
        let partitions: Vec<_> = self.held.partitions().collect();
        let ask = move || match &partitions[..] {
            [] => client.partitions().map(|_| Default::default()),
            _ => client.offsets(&partitions, Offset::End),
        };
        match run.context().blocking(ask).await {
            Ok(ends) => {
                self.outage = Outage::default();
                run.report(&IngestEvent::Behind(self.held.behind(&ends)));
            }
            Err(error) => self.outage.endure(error, run)?,
        }
        if run.follows() {
            let landed =
                |partition| Some((partition, run.position(&self.names.of(partition))? + 1));
            self.client.publish(&self.held.partitions().filter_map(landed).collect());
        }
        self.lag_due_ms = run.context().now_ms() + LAG_EVERY_MS;
        Ok(())
    }

    async fn deliver(&mut self, decoder: &mut Decoder, run: &Run) -> Result<Option<Delivery>> {
        let (fetched, advances) = self.held.take();
        let Some(data) = decoder.decode(fetched, run).await? else { return Ok(None) };
        let mut delivery = self.with_markers(data);
        for Advance { partition, from, to } in advances {
            delivery = delivery.advancing(self.names.of(partition), from, to);
        }
        Ok(Some(delivery))
    }

    fn with_markers(&mut self, data: Data) -> Delivery {
        let mut delivery = data.delivered();
        for (name, value) in self.names.markers.drain(..) {
            delivery = delivery.advancing(name, None, value);
        }
        delivery
    }
}

/// Makes a request on a thread that may block, and again while the brokers are down.
async fn ask<T: Send + 'static>(
    client: &Arc<Client>,
    run: &Run,
    request: impl Fn(&Client) -> Result<T> + Clone + Send + Sync + 'static,
) -> Result<Option<T>> {
    let attempt = || {
        let (client, request) = (client.clone(), request.clone());
        run.context().blocking(move || request(&client))
    };
    patiently(run, attempt).await
}
