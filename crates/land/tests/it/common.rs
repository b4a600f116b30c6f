//! Tables and transactions to test on.

use std::sync::Arc;

use deltaic_land::{Epoch, Fixed, Landing, Outcome, Start, TableLog, Transaction};
use deltaic_log::{Commit, Snapshot, read_commit};
use deltaic_protocol::{Action, Add, ConfigEditor, DataType, Field, LogPath, Result, Schema};
use deltaic_storage::{Context, Resources, TableStore};
use deltaic_testkit::store::FaultyStore;
use futures::TryStreamExt;

/// Commits a transaction as it is.
pub trait Commits {
    /// `base` is what it was made on, or `None` if it creates the table.
    async fn commit(&self, base: Option<&Snapshot>, transaction: Transaction) -> Result<Outcome>;
}

impl Commits for TableLog {
    async fn commit(&self, base: Option<&Snapshot>, transaction: Transaction) -> Result<Outcome> {
        base.inspect(|base| self.remember(base));
        let epochs = transaction.epochs.clone();
        let landing = Landing { epochs, start: Start::Known, ..Landing::default() };
        landing.run(self, &mut Fixed(transaction)).await
    }
}

/// A table `(id, p)`, partitioned by `p`, on a store that can be made to fail.
pub struct Fixture {
    pub faults: Arc<FaultyStore>,
    pub context: Context,
}

impl Fixture {
    pub fn empty() -> Self {
        Self { faults: FaultyStore::in_memory(), context: Context::simulated(1) }
    }

    /// Version 0 has the files `a` (p = 1, ids 0 to 9) and `b` (p = 2, ids 10 to 19).
    pub async fn new(properties: &[(&str, &str)]) -> Self {
        let fixture = Self::empty();
        let mut transaction = fixture.creation(properties);
        transaction.actions.extend([file("a", 1, 0), file("b", 2, 10)]);
        fixture.log().commit(None, transaction).await.unwrap();
        fixture
    }

    pub fn creation(&self, properties: &[(&str, &str)]) -> Transaction {
        let schema = Schema::new(["id", "p"].map(|name| Field::new(name, DataType::Long, true)));
        let mut editor = ConfigEditor::new_table(self.context.random_uuid(), 0, schema);
        editor.set_partition_columns(vec!["p".into()]);
        properties.iter().for_each(|(key, value)| editor.set_property(key, value).unwrap());
        let mut transaction = Transaction::new("CREATE TABLE");
        transaction.set_config(None, &editor.finish(&mut || self.context.random_uuid()).unwrap());
        transaction
    }

    /// A new handle, as another process would have.
    pub fn log(&self) -> TableLog {
        TableLog::new(TableStore::in_store(self.faults.clone(), &self.context))
    }

    pub async fn latest(&self) -> Snapshot {
        self.log().latest().await.unwrap()
    }

    pub async fn commit(&self, transaction: Transaction) -> Result<Outcome> {
        self.log().commit(Some(&self.latest().await), transaction).await
    }

    /// Commits `winner`, then `loser` from the snapshot before it.
    pub async fn race(&self, winner: Transaction, loser: Transaction) -> Result<Outcome> {
        let log = self.log();
        let base = log.latest().await.unwrap();
        self.commit(winner).await.unwrap();
        log.commit(Some(&base), loser).await
    }

    pub async fn set_property(&self, key: &str, value: &str) -> Transaction {
        let snapshot = self.latest().await;
        let mut editor = ConfigEditor::edit(snapshot.config());
        editor.set_property(key, value).unwrap();
        let mut transaction = Transaction::new("SET TBLPROPERTIES");
        let config = editor.finish(&mut || self.context.random_uuid()).unwrap();
        transaction.set_config(Some(snapshot.config()), &config);
        transaction
    }

    pub async fn read(&self, version: u64) -> Commit {
        read_commit(self.log().store(), version).await.unwrap().unwrap()
    }

    pub async fn files(&self) -> Vec<Add> {
        let mut files = self.latest().await.files(None).try_concat().await.unwrap();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files
    }

    pub async fn names(&self) -> Vec<String> {
        self.files().await.iter().map(|add| add.path.to_string()).collect()
    }
}

/// A file of the ten ids from `first_id` on.
pub fn file(name: &str, partition: i64, first_id: i64) -> Add {
    let (min, max) = (first_id, first_id + 9);
    Add {
        path: LogPath::from_relative(name),
        partition_values: [("p".into(), Some(partition.to_string()))].into(),
        size: 100,
        data_change: true,
        stats: Some(format!(
            r#"{{"numRecords":10,"minValues":{{"id":{min}}},"maxValues":{{"id":{max}}},"nullCount":{{"id":0}}}}"#
        )),
        ..Add::default()
    }
}

pub fn transaction(actions: impl IntoIterator<Item = Action>) -> Transaction {
    Transaction { actions: actions.into_iter().collect(), ..Transaction::new("TEST") }
}

pub fn append(name: &str) -> Transaction {
    transaction([file(name, 1, 100).into()])
}

pub fn at_epoch(epoch: i64, transaction: Transaction) -> Transaction {
    Transaction { epochs: vec![Epoch::new("x", epoch)], ..transaction }
}
