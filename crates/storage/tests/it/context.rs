//! The context's threads, clock and randomness.

use std::sync::{Arc, RwLock};
use std::time::Duration;

use deltaic_protocol::ErrorKind;
use deltaic_storage::{Context, Resources};
use futures::FutureExt;

#[test]
fn work_starts_on_another_thread_before_it_is_awaited() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let _held = Context::default().cpu(move || sender.send(std::thread::current().id()));
    assert_ne!(receiver.recv().unwrap(), std::thread::current().id());
}

#[tokio::test]
async fn a_panic_is_an_error_and_the_pool_goes_on() {
    let context = Context::builder().threads(1).build();
    let error = context.cpu::<(), _>(|| panic!("bad page")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert!(error.to_string().contains("bad page"));
    assert_eq!(context.cpu(|| 7).await.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_seed_replays_ids_and_times() {
    let run = async |seed| {
        let context = Context::simulated(seed);
        let start = context.now_ms();
        context.sleep(Duration::from_secs(60)).await;
        (context.random_uuid(), start, context.now_ms() - start)
    };
    let first = run(1).await;
    assert_eq!((first, first.2), (run(1).await, 60_000));
    assert_ne!(first.0, run(2).await.0);
    assert_ne!(Context::default().random_uuid(), Context::default().random_uuid());
}

#[tokio::test]
async fn blocking_calls_that_are_no_longer_polled_hold_up_no_other() {
    let (context, gate) = (Context::default(), Arc::new(RwLock::new(())));
    let wait = |gate: Arc<RwLock<()>>| context.blocking(move || Ok(gate.read().is_ok()));
    let mut paused: Vec<_> = (0..200).map(|_| Box::pin(wait(gate.clone()))).collect();
    {
        let _closed = gate.write().unwrap();
        assert!(paused.iter_mut().all(|call| call.now_or_never().is_none()));
    }
    let next = tokio::time::timeout(Duration::from_secs(600), wait(gate.clone()));
    assert!(next.await.unwrap().unwrap());
}
