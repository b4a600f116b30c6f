//! What a seed decides before the processes start, and the judgement after they have ended.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use deltaic::{Context, Rule, Table};
use deltaic_land::TableLog;
use deltaic_storage::TableStore;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use super::connection::Connection;
use super::disk::Disk;
use super::history::{Change, History, Rows, Told, check_deletions};
use super::operations::{COUNTED_KEYS, Client, Order};

const GREATEST_SKEW_MS: i64 = 60_000;

/// Files expire within a few rounds. A quarter of this is longer than any process stands still.
const FILE_RETENTION: &str = "4 hours";

pub struct World {
    pub disk: Arc<Disk>,
    pub history: RefCell<History>,
    pub fault_rate: f64,
    /// How many operations each process does.
    pub rounds: i64,
    /// The round in which the table is reset, if it is.
    pub reset_round: Option<i64>,
    pub has_state: bool,
    round_ms: i64,
    properties: Vec<(String, String)>,
    chance: RefCell<StdRng>,
}

impl World {
    pub async fn new(seed: u64) -> Self {
        let mut chance = StdRng::seed_from_u64(seed);
        let rounds = chance.random_range(2..=4);
        let reset_round = chance.random_bool(0.25).then(|| chance.random_range(0..rounds));
        // A delete has no condition, so clean-up must not stand still through a reset.
        let log_expires = reset_round.is_none() && chance.random_bool(0.6);
        let mut properties = vec![
            ("delta.checkpointInterval".to_owned(), chance.random_range(2..5).to_string()),
            ("delta.checkpointPolicy".into(), ["classic", "v2"][chance.random_range(0..2)].into()),
            (
                "delta.logRetentionDuration".into(),
                if log_expires { "5 minutes" } else { "30 days" }.into(),
            ),
            ("delta.deletedFileRetentionDuration".into(), FILE_RETENTION.into()),
        ];
        for feature in ["DeletionVectors", "ChangeDataFeed", "RowTracking", "InCommitTimestamps"] {
            properties
                .push((format!("delta.enable{feature}"), chance.random_bool(0.33).to_string()));
        }
        let world = Self {
            disk: Disk::new(),
            history: RefCell::default(),
            fault_rate: [0.0, 0.005, 0.02, 0.05][chance.random_range(0..4)],
            rounds,
            reset_round,
            has_state: chance.random_bool(0.25),
            // With an hour or two, a later round begins just as the files of an earlier one expire.
            round_ms: [60, 90, 120, 120][chance.random_range(0..4)] * 60_000,
            properties,
            chance: chance.into(),
        };
        world.create_table().await;
        world
    }

    /// Leaves removed files for vacuum and restore to race for, and a state that is about to merge.
    async fn create_table(&self) {
        self.next_round().await;
        let (client, _) = self.connect().await;
        let partition_by = (self.below(2) == 0).then_some("p");
        let mut create =
            client.table.create("id BIGINT, v BIGINT, p BIGINT").partition_by(partition_by);
        for (key, value) in &self.properties {
            create = create.property(key, value);
        }
        create.await.unwrap();
        let mut changes =
            vec![Change::Append(self.random_rows()), Change::Overwrite(self.random_rows())];
        if self.has_state {
            changes.extend((0..6).map(|_| self.random_count()));
        }
        for (number, change) in changes.into_iter().enumerate() {
            let order = self.order(change, format!("start-{number}"), None);
            self.tell(&order, client.send(&order).await.unwrap());
        }
    }

    pub async fn check(&self) {
        // Lets the last late requests land, and the locks of dead processes expire.
        sleep(Duration::from_hours(2)).await;
        let (client, _) = self.connect().await;
        let acknowledged = self.history.borrow().acknowledged();
        let last = client.read(acknowledged).await.expect("the newest version is read whole");
        assert_eq!(last.version, self.disk.newest().1, "the newest version");
        self.history.borrow_mut().reads.push(last);
        let tables = self.disk.tables();
        assert_eq!(tables.len(), 1 + self.reset_round.iter().count(), "the number of tables");
        let model = self.history.borrow().check(&tables);
        assert_eq!(client.read_counts().await.unwrap(), model.counts, "the writer's state");
        check_deletions(&tables, &self.disk.deletions());

        if self.reset_round.is_some() {
            // The next writer removes the strays that a reader of the newest version would meet.
            client.table.set_properties([("owner", "last")]).await.unwrap();
        } else {
            // An interrupted clean-up leaves gaps among the expired commits, which the next closes.
            client.table.clean_up_log().await.unwrap();
        }
        let mut findings = client.table.verify().data(true).await.unwrap().findings;
        if self.reset_round.is_some() {
            // A stray that a later checksum or checkpoint has passed is met only by time travel.
            findings.retain(|finding| !matches!(finding.rule, Rule::Checksum | Rule::Checkpoint));
        }
        assert!(findings.is_empty(), "{findings:?}");
    }

    /// Processes wake together, so that they race, and far enough apart for the log to expire.
    pub async fn next_round(&self) {
        let wait_ms = self.round_ms - self.disk.now_ms() % self.round_ms + self.below(600);
        sleep(Duration::from_millis(wait_ms as u64)).await;
    }

    pub async fn connect(&self) -> (Client, Connection) {
        let (disk, seed) = (self.disk.clone(), self.below(i64::MAX) as u64);
        let skew_ms = self.below(2 * GREATEST_SKEW_MS) - GREATEST_SKEW_MS;
        let connection = Connection::new(&disk, seed);
        let context = Context::builder().threads(2).seed(seed).inline_cpu(true);
        let context = context.clock(move || disk.now_ms() + skew_ms).build();
        let store = Arc::new(connection.clone());
        let log = TableLog::new(TableStore::in_store(store.clone(), &context));
        let table = Table::at("memory:///table").store(store).context(context);
        (Client { table: table.connect().await.unwrap(), log }, connection)
    }

    /// Notes a change of which nothing has been heard yet.
    pub fn order(&self, change: Change, name: String, epoch: Option<(String, i64)>) -> Order {
        let order = Order { change, name, epoch, properties: self.properties.clone() };
        self.tell(&order, Told::Nothing);
        order
    }

    pub fn tell(&self, order: &Order, told: Told) {
        self.history.borrow_mut().changes.insert(order.name.clone(), (order.change.clone(), told));
    }

    pub fn random_rows(&self) -> Rows {
        let first = self.below(8);
        (first..first + 1 + self.below(3)).map(|id| (id, 1 + self.below(1000))).collect()
    }

    pub fn random_count(&self) -> Change {
        Change::Count(self.below(COUNTED_KEYS.into()) as u8)
    }

    pub fn below(&self, end: i64) -> i64 {
        self.chance.borrow_mut().random_range(0..end)
    }
}
