//! A deterministic simulation: the real library, several processes, a faulty store and a fake clock.
//!
//! `store` is the world, `actors` are the processes, and `history` holds what they were told to a
//! model. `DELTAIC_SEEDS=FIRST..END` chooses the seeds; each replays exactly.

mod actors;
mod history;
mod store;

use std::ops::Range;
use std::panic::catch_unwind;

use actors::World;

/// Runs one seed to its end, checks it, and returns every request that was made.
fn simulate(seed: u64) -> Vec<String> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let world = World::new(seed).await;
        world.run().await;
        world.check().await;
        world.disk.trace()
    })
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("DELTAIC_SEEDS") else { return 0..20 };
    let (first, end) = range.split_once("..").expect("DELTAIC_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_history_is_serializable_and_truthfully_reported() {
    let failed: Vec<_> =
        seeds().filter(|seed| catch_unwind(|| simulate(*seed)).is_err()).take(5).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

#[test]
fn a_seed_replays_request_for_request() {
    for seed in 0..3 {
        let (first, second) = (simulate(seed), simulate(seed));
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None, "seed {seed}");
        assert!(first.len() == second.len() && first.len() > 100);
    }
}
