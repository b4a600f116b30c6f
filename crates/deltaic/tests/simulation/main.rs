//! A deterministic simulation: the real library, several processes, a faulty store and a fake clock.
//!
//! Two or three writers append, overwrite, merge, delete, restore and update writer state; one
//! prepares an epoch that another commits hours later; one ingests a stream, whose commits overlap;
//! one resets the table; one or two maintainers alter, optimize, checkpoint, clean the log and vacuum; one or two readers read. Each does up to
//! four operations, at the same moments as the others, and those moments fall just where the files
//! of earlier ones expire. The store fails before or after the effect, loses replies, lies about
//! conditional puts, stops answering after a commit, and lands requests after their time-out.
//! Processes crash at any request, have skewed clocks, stand still while the log is cleaned, and
//! run beside a twin with the same writer id.
//!
//! Everything that a process was told or read is then held to a model that runs the commits one
//! after another. No data file or deletion vector may be deleted while the newest version lists it,
//! and no error may call the table damaged. At the end the rows and the writer state are read
//! whole, and `verify --data` must be clean, but for a replaced table's checksum or checkpoint that
//! only time travel would meet.
//!
//! `disk` is the store and `connection` the way to it, `world` sets a seed up and judges it, `actors`
//! are the processes, and `history` holds what they were told to a model.
//!
//! `DELTAIC_SEEDS=FIRST..END` chooses the seeds; each replays exactly. With `DELTAIC_TRACE`
//! set, every request is printed.

mod actors;
mod connection;
mod disk;
mod history;
mod operations;
mod stream;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;

use world::World;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MOST_FAILURES: usize = 5;

/// Runs one seed to its end, checks it, and returns every request that was made.
fn simulate(seed: u64) -> Vec<String> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let world = World::new(seed).await;
        actors::run(&world).await;
        world.check().await;
        world.disk.trace()
    })
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("DELTAIC_SEEDS") else { return 0..60 };
    let (first, end) = range.split_once("..").expect("DELTAIC_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn failing(seeds: impl Iterator<Item = u64> + Send) -> Vec<u64> {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next().filter(|_| failed.lock().unwrap().len() < MOST_FAILURES) {
            if catch_unwind(|| simulate(seed)).is_err() {
                println!("that was seed {seed}");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    failed.into_inner().unwrap()
}

#[test]
fn every_history_is_serializable_and_truthfully_reported() {
    assert_eq!(failing(seeds()), [0; 0], "these seeds fail");
}

#[test]
fn a_seed_replays_request_for_request() {
    for seed in 0..3 {
        let (first, second) = (simulate(seed), simulate(seed));
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None, "seed {seed}");
        assert!(first.len() == second.len() && first.len() > 100);
    }
}
