//! The processes of a simulation: writers, a two-phase writer, a stream, a resetter, maintainers and readers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use deltaic::{ErrorKind, Result};
use futures::future::{join, join_all, join5};
use tokio::time::sleep;

use super::connection::Connection;
use super::history::{Change, Rows, Told};
use super::operations::{Client, Order};
use super::stream::{self, Heard};
use super::world::World;

const MOST_REPLAYS: usize = 500;
/// A process that takes longer is killed.
const LONGEST_OPERATION: Duration = Duration::from_mins(50);

/// A process, which starts again with nothing in memory after it dies.
struct Process<'a> {
    world: &'a World,
    running: Option<(Client, Connection)>,
    /// How many times in a row its work has not got through.
    failures: i32,
}

impl<'a> Process<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, running: None, failures: 0 }
    }

    /// `None` if the process died first.
    async fn run<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Option<Result<T>> {
        let (client, connection) = match self.running.take() {
            Some(running) => running,
            None => self.world.connect().await,
        };
        // Every outage ends, or work of many requests would never get through.
        connection.set_fault_rate(self.world.fault_rate * 0.8_f64.powi(self.failures));
        self.failures += 1;
        let result = tokio::select! {
            biased;
            () = connection.crash() => return None,
            () = sleep(LONGEST_OPERATION) => return None,
            result = work(&client) => result,
        };
        match result.as_ref().map_err(|error| (error.kind(), error)) {
            Err((ErrorKind::Corrupt | ErrorKind::Internal, error)) => panic!("{error:?}"),
            // Only a restore that needs force may be refused.
            Err((ErrorKind::InvalidInput, error)) => {
                assert!(error.to_string().contains("force(true)"), "{error:?}");
            }
            // The table is being reset.
            Err((ErrorKind::Unsupported, _)) => sleep(Duration::from_mins(10)).await,
            // A handle on a table that was reset is of no more use.
            Err((ErrorKind::Conflict, _)) => {}
            _ => self.running = Some((client, connection)),
        }
        if result.is_ok() {
            self.failures = 0;
        }
        Some(result)
    }

    /// Sends `order` until its outcome is known, if it has an epoch that makes that safe.
    async fn deliver(
        &mut self,
        order: &Order,
        mut is_uncertain: bool,
        send: impl AsyncFn(&Client) -> Result<Told>,
    ) {
        for _ in 0..MOST_REPLAYS {
            let told = match self.run(async |client| send(client).await).await {
                Some(Ok(told)) => told,
                Some(Err(error)) if error.kind() != ErrorKind::CommitUnknown && !is_uncertain => {
                    Told::Failed
                }
                // A prepared epoch that has lost its files or its rows can never be committed.
                Some(Err(error))
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict) =>
                {
                    Told::Nothing
                }
                _ if order.epoch.is_none() => Told::Nothing,
                _ => {
                    is_uncertain = true;
                    continue;
                }
            };
            return self.world.tell(order, told);
        }
        panic!("{} never gets through", order.name);
    }
}

pub async fn run(world: &World) {
    let writers = (0..2 + world.below(2)).map(|writer| write(world, format!("w{writer}")));
    let maintainers = (0..1 + world.below(2)).map(|maintainer| maintain(world, maintainer));
    let readers = (0..1 + world.below(2)).map(|_| read(world));
    let (writers, maintainers) = (join_all(writers), join_all(maintainers));
    let others = join(prepare_and_commit(world), ingest(world));
    join5(writers, maintainers, join_all(readers), others, reset(world)).await;
}

async fn write(world: &World, writer_id: String) {
    let mut process = Process::new(world);
    for epoch in 0..world.rounds {
        world.next_round().await;
        let first = world.below(8);
        let change = match world.below(12) {
            0..4 if world.has_state => world.random_count(),
            0..5 => Change::Append(world.random_rows()),
            5..8 => Change::Merge(world.random_rows()),
            8..10 => Change::Delete(first, first + world.below(3)),
            10 => Change::Overwrite(world.random_rows()),
            _ => Change::Restore(1 + world.below(world.disk.newest().1 as i64 + 1) as u64 / 2),
        };
        let has_epoch = match change {
            Change::Append(_) => world.below(2) == 0,
            Change::Restore(_) => false,
            _ => true,
        };
        let name = format!("{writer_id}-{epoch}");
        let order = world.order(change, name, has_epoch.then(|| (writer_id.clone(), epoch)));
        let send = async |client: &Client| client.send(&order).await;
        // Now and then a process that was taken for dead runs beside its successor.
        let has_twin = has_epoch && world.below(6) == 0;
        let twin = async {
            if has_twin {
                Process::new(world).run(send).await;
            }
        };
        join(process.deliver(&order, has_twin, send), twin).await;
    }
}

/// Prepares an epoch at the start, and has another process commit it in some round.
async fn prepare_and_commit(world: &World) {
    let change = match world.below(4) {
        0 => Change::Append(world.random_rows()),
        1 => Change::Upsert(world.random_rows()),
        _ => return,
    };
    let order = world.order(change, "prepared".to_owned(), Some(("sink".to_owned(), 1)));
    let prepare = async |client: &Client| client.prepare(&order).await;
    let Some(Ok(stored)) = Process::new(world).run(prepare).await else { return };
    for _ in 0..=world.below(world.rounds) {
        world.next_round().await;
    }
    let commit = async |client: &Client| client.commit_prepared("sink", &stored).await;
    Process::new(world).deliver(&order, false, commit).await;
}

/// In some round, runs an ingest again until it has landed all its batches.
async fn ingest(world: &World) {
    if world.below(3) > 0 {
        return;
    }
    for _ in 0..=world.below(world.rounds) {
        world.next_round().await;
    }
    let batches: Vec<_> = (0..4).map(|_| world.random_rows()).collect();
    let order = |(rows, position): (&Rows, i64)| {
        world.order(Change::Append(rows.clone()), stream::name(position), None)
    };
    let orders: Vec<_> = batches.iter().zip(0..).map(order).collect();
    let mut process = Process::new(world);
    for _ in 0..MOST_REPLAYS {
        let heard = Arc::<Mutex<Heard>>::default();
        let ended =
            process.run(async |client| stream::ingest(&client.table, &batches, &heard).await).await;
        let Heard { positions, versions } = &*heard.lock().unwrap();
        for (position, version) in positions.iter().zip(versions) {
            world.tell(&orders[*position as usize], Told::Committed(*version));
        }
        if let Some(Ok(())) = ended {
            assert_eq!(positions.len(), versions.len(), "a batch was not reported");
            return;
        }
    }
    panic!("the stream never gets through");
}

/// Runs a reset again until it has finished, as the manual says to.
async fn reset(world: &World) {
    let Some(round) = world.reset_round else { return };
    for _ in 0..=round {
        world.next_round().await;
    }
    let change = Change::Reset(world.random_rows());
    let order = world.order(change, "reset".to_owned(), Some(("resetter".to_owned(), 1)));
    let mut process = Process::new(world);
    for _ in 0..MOST_REPLAYS {
        if let Some(Ok(told)) = process.run(async |client| client.send(&order).await).await {
            return world.tell(&order, told);
        }
    }
    panic!("the reset never gets through");
}

async fn maintain(world: &World, maintainer: i64) {
    let mut process = Process::new(world);
    for round in 0..world.rounds {
        world.next_round().await;
        let job = world.below(8);
        let work = async |Client { table, .. }: &Client| match job {
            0 => table.alter([format!("ADD COLUMN c{maintainer}_{round} STRING")]).await.map(drop),
            1 | 2 => table.optimize().await.map(drop),
            3 => table.checkpoint().await.map(drop),
            4 => table.clean_up_log().await.map(drop),
            _ => table.vacuum().await.map(drop),
        };
        process.run(work).await;
    }
}

async fn read(world: &World) {
    let mut process = Process::new(world);
    for _ in 0..world.rounds {
        world.next_round().await;
        let acknowledged = world.history.borrow().acknowledged();
        if let Some(Ok(read)) = process.run(async |client| client.read(acknowledged).await).await {
            world.history.borrow_mut().reads.push(read);
        }
    }
}
