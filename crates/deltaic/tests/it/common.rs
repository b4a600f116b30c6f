//! Tables to test on.

use std::sync::Arc;

use deltaic::Table;
use deltaic::object_store::ObjectStore;
use deltaic::object_store::memory::InMemory;
use deltaic_testkit::store::{Fault, FaultyStore, Op};

/// A table in memory that the first write creates.
pub async fn new_table() -> Table {
    table_in(Arc::new(InMemory::new())).await
}

/// A new handle on the one table of `store`, as another process would have.
pub async fn table_in(store: Arc<dyn ObjectStore>) -> Table {
    Table::at("memory:///table").store(store).connect().await.unwrap()
}

/// Runs `work` on `store`, and has `rival` take the version from each of its first `times` tries at
/// a commit. The rival uses the store's inner one, and the clock must be paused.
pub async fn overtaken<T>(
    store: &FaultyStore,
    times: usize,
    work: impl IntoFuture<Output = T>,
    mut rival: impl AsyncFnMut(usize),
) -> T {
    let (sender, mut tries) = tokio::sync::mpsc::unbounded_channel();
    let mut tried = Vec::new();
    store.inject(move |request| {
        let is_commit = request.op == Op::PutIfAbsent && request.path.ends_with(".json");
        if !is_commit || tried.len() == times || tried.contains(&request.path) {
            return None;
        }
        sender.send(tried.len()).ok()?;
        tried.push(request.path.clone());
        // The writer finds the version free, and waits before it sends its commit again.
        Some(Fault::FalseExists)
    });
    let rivals = async {
        while let Some(count) = tries.recv().await {
            rival(count).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        biased;
        result = work.into_future() => result,
        never = rivals => never,
    };
    store.heal();
    result
}

/// A size that an environment variable can raise.
pub fn scaled(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |size| size.parse().unwrap())
}
