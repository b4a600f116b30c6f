//! The processes of a simulation: writers, maintainers and readers.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use deltaic::arrow::array::AsArray;
use deltaic::arrow::datatypes::Int64Type;
use deltaic::{Context, Data, ErrorKind, Merge, Result, Table, WriteMode};
use futures::future::{join_all, join3};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::time::sleep;

use super::history::{Change, History, Rows, Told, check_deletions};
use super::store::{Connection, Disk};

const MOST_REPLAYS: usize = 500;
const ROUND_MS: i64 = 30 * 60_000;
const GREATEST_SKEW_MS: i64 = 60_000;
/// A process that takes longer is killed, so that vacuum's retention outlasts every operation.
const LONGEST_OPERATION: Duration = Duration::from_mins(50);

pub struct World {
    pub disk: Arc<Disk>,
    chance: RefCell<StdRng>,
    fault_rate: f64,
    /// How many operations each process does.
    rounds: i64,
    history: RefCell<History>,
}

/// A process, which starts again with nothing in memory after it dies.
struct Process<'a> {
    world: &'a World,
    running: Option<(Table, Connection)>,
}

impl Process<'_> {
    /// `None` if the process died first.
    async fn run<T>(&mut self, work: impl AsyncFnOnce(&Table) -> Result<T>) -> Option<Result<T>> {
        let (table, connection) = match self.running.take() {
            Some(running) => running,
            None => self.world.connect(self.world.fault_rate).await,
        };
        let result = tokio::select! {
            biased;
            () = connection.crash() => return None,
            () = sleep(LONGEST_OPERATION) => return None,
            result = work(&table) => result,
        };
        if let Err(error) = &result {
            use ErrorKind::{Corrupt, Internal, InvalidInput};
            assert!(!matches!(error.kind(), Corrupt | Internal | InvalidInput), "{error:?}");
        }
        self.running = Some((table, connection));
        Some(result)
    }
}

impl World {
    pub async fn new(seed: u64) -> Self {
        let mut chance = StdRng::seed_from_u64(seed);
        let fault_rate = [0.0, 0.005, 0.02, 0.05][chance.random_range(0..4)];
        let world = Self {
            disk: Disk::new(),
            rounds: chance.random_range(2..=4),
            chance: chance.into(),
            fault_rate,
            history: RefCell::default(),
        };
        let mut create = (world.connect(0.0).await.0.create("id BIGINT, v BIGINT, p BIGINT"))
            .partition_by(["p"].into_iter().filter(|_| world.below(2) == 0))
            .property("delta.checkpointInterval", (2 + world.below(3)).to_string())
            .property("delta.checkpointPolicy", ["classic", "v2"][world.below(2) as usize])
            .property("delta.logRetentionDuration", "5 minutes")
            .property("delta.deletedFileRetentionDuration", "1 hour");
        for feature in ["DeletionVectors", "ChangeDataFeed", "RowTracking", "InCommitTimestamps"] {
            create = create
                .property(format!("delta.enable{feature}"), (world.below(3) == 0).to_string());
        }
        create.await.unwrap();
        world
    }

    pub async fn run(&self) {
        let writers = (0..2 + self.below(2)).map(|writer| self.write(format!("w{writer}")));
        let maintainers = (0..1 + self.below(2)).map(|maintainer| self.maintain(maintainer));
        let readers = (0..1 + self.below(2)).map(|_| self.read());
        join3(join_all(writers), join_all(maintainers), join_all(readers)).await;
        // Lets the last late requests land.
        sleep(Duration::from_hours(1)).await;
    }

    pub async fn check(&self) {
        let (table, _) = self.connect(0.0).await;
        let (last, commits) = (read_rows(&table).await.unwrap(), self.disk.commits());
        assert_eq!(last.0 + 1, commits.len() as u64, "the newest version");
        self.history.borrow_mut().reads.push(last);
        self.history.borrow().check(&commits);
        check_deletions(&commits, &self.disk.deletions());
        // An interrupted clean-up leaves gaps among the expired commits, which the next one closes.
        table.clean_up_log().await.unwrap();
        let findings = table.verify().data(true).await.unwrap().findings;
        assert!(findings.is_empty(), "{findings:?}");
    }

    async fn write(&self, writer: String) {
        let mut process = Process { world: self, running: None };
        for epoch in 0..self.rounds {
            self.next_round().await;
            let (name, change) = (format!("{writer}-{epoch}"), self.random_change());
            let has_epoch = !matches!(change, Change::Append(_)) || self.below(2) == 0;
            let tell = |told| {
                drop(self.history.borrow_mut().changes.insert(name.clone(), (change.clone(), told)))
            };
            tell(Told::Nothing);
            let send = async |table: &Table| {
                send(table, &change, has_epoch.then_some((&writer, epoch)), &name).await
            };
            // Now and then a process that was taken for dead runs beside its successor.
            let mut twin =
                (has_epoch && self.below(6) == 0).then_some(Process { world: self, running: None });
            let mut uncertain = twin.is_some();
            let beside = async {
                if let Some(twin) = &mut twin {
                    twin.run(send).await;
                }
            };
            let main = async {
                for _ in 0..MOST_REPLAYS {
                    match process.run(send).await {
                        Some(Ok(told)) => return tell(told),
                        Some(Err(error))
                            if error.kind() != ErrorKind::CommitUnknown && !uncertain =>
                        {
                            return tell(Told::Failed);
                        }
                        _ if has_epoch => uncertain = true,
                        _ => return,
                    }
                }
                panic!("{name} never gets through");
            };
            futures::future::join(main, beside).await;
        }
    }

    async fn maintain(&self, maintainer: i64) {
        let mut process = Process { world: self, running: None };
        for round in 0..self.rounds {
            self.next_round().await;
            let job = self.below(6);
            let work = async |table: &Table| match job {
                0 => table
                    .alter([format!("ADD COLUMN c{maintainer}_{round} STRING")])
                    .await
                    .map(drop),
                1 | 2 => table.optimize().await.map(drop),
                3 => table.checkpoint().await.map(drop),
                4 => table.clean_up_log().await.map(drop),
                _ => table.vacuum().await.map(drop),
            };
            process.run(work).await;
        }
    }

    async fn read(&self) {
        let mut process = Process { world: self, running: None };
        for _ in 0..self.rounds {
            self.next_round().await;
            let acknowledged = self.history.borrow().acknowledged();
            if let Some(Ok(read)) = process.run(read_rows).await {
                assert!(
                    read.0 >= acknowledged,
                    "read version {} after {acknowledged} was reported",
                    read.0
                );
                self.history.borrow_mut().reads.push(read);
            }
        }
    }

    /// Processes wake together, so that they race, and far enough apart for the log to expire.
    async fn next_round(&self) {
        let wait_ms = ROUND_MS - self.disk.now_ms() % ROUND_MS + self.below(600);
        sleep(Duration::from_millis(wait_ms as u64)).await;
    }

    async fn connect(&self, fault_rate: f64) -> (Table, Connection) {
        let (disk, seed) = (self.disk.clone(), self.below(i64::MAX) as u64);
        let skew_ms = self.below(2 * GREATEST_SKEW_MS) - GREATEST_SKEW_MS;
        let connection = Connection::new(&disk, seed, fault_rate);
        let context = Context::builder()
            .threads(2)
            .seed(seed)
            .inline_cpu(true)
            .clock(move || disk.now_ms() + skew_ms);
        let table = Table::at("memory:///table")
            .store(Arc::new(connection.clone()))
            .context(context.build());
        (table.connect().await.unwrap(), connection)
    }

    fn random_change(&self) -> Change {
        let first = self.below(8);
        let rows =
            (first..first + 1 + self.below(3)).map(|id| (id, 1 + self.below(1000))).collect();
        match self.below(10) {
            0..4 => Change::Append(rows),
            4..7 => Change::Merge(rows),
            7..9 => Change::Delete(first, first + self.below(3)),
            _ => Change::Overwrite(rows),
        }
    }

    fn below(&self, end: i64) -> i64 {
        self.chance.borrow_mut().random_range(0..end)
    }
}

async fn send(
    table: &Table,
    change: &Change,
    epoch: Option<(&str, i64)>,
    name: &str,
) -> Result<Told> {
    let data = |rows: &Rows| {
        Data::values(rows.iter().map(|(id, v)| json!({"id": id, "v": v, "p": id % 2})))
    };
    let told = |skipped, version| if skipped { Told::Done } else { Told::Committed(version) };
    let mutation = match change {
        Change::Append(rows) | Change::Overwrite(rows) => {
            let mode = if let Change::Append(_) = change {
                WriteMode::Append
            } else {
                WriteMode::Overwrite
            };
            let write = table.write(data(rows)).mode(mode);
            let write = if let Some((writer, epoch)) = epoch {
                write.epoch(writer, epoch)
            } else {
                write.note(name)
            };
            return write.await.map(|report| told(report.skipped, report.version));
        }
        Change::Merge(rows) => {
            let merge = Merge::on_keys(["id"]).when("MATCHED THEN UPDATE SET v = t.v + s.v");
            table.merge(
                data(rows),
                merge.when("NOT MATCHED THEN INSERT (id, v, p) VALUES (s.id, s.v, s.p)"),
            )
        }
        Change::Delete(first, last) => table.delete(format!("id BETWEEN {first} AND {last}")),
    };
    let (writer, epoch) = epoch.expect("only appends go without an epoch");
    mutation.epoch(writer, epoch).await.map(|report| told(report.skipped, report.version))
}

async fn read_rows(table: &Table) -> Result<(u64, Rows)> {
    let snapshot = table.snapshot().await?;
    let mut rows = Rows::new();
    for batch in snapshot.scan().columns(["id", "v"]).await?.into_vec().await? {
        let [ids, values] =
            [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>().values().to_vec());
        rows.extend(ids.into_iter().zip(values));
    }
    rows.sort();
    Ok((snapshot.version(), rows))
}
