//! The memory budget: shared by concurrent work, and no bound on the size of a commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deltaic::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use deltaic::object_store::memory::InMemory;
use deltaic::object_store::{ObjectStore, ObjectStoreExt};
use deltaic::{Context, Data, Table, WriteMode};
use deltaic_storage::Resources;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::rows::csv;

const BUDGET: usize = 16 << 20;

async fn table_in(store: Arc<dyn ObjectStore>, context: &Context) -> Table {
    Table::at("memory:///table").store(store).context(context.clone()).connect().await.unwrap()
}

/// 256 kB in a hundred partitions.
fn batch(number: i64) -> RecordBatch {
    let ids = number * 256..(number + 1) * 256;
    let partitions: ArrayRef = Arc::new(ids.clone().map(|id| id % 100).collect::<Int64Array>());
    let texts: ArrayRef =
        Arc::new(StringArray::from_iter_values(ids.map(|id| format!("{id:01000}"))));
    RecordBatch::try_from_iter([("p", partitions), ("text", texts)]).unwrap()
}

#[tokio::test]
async fn eight_writes_at_once_keep_to_one_budget() {
    let context = Context::builder().threads(2).memory_budget(BUDGET).build();
    let peak = Arc::new(AtomicUsize::new(0));
    let write = async |_| {
        let (memory, peak) = (context.memory().clone(), peak.clone());
        // Each write alone holds half the budget before it spills.
        let batches = stream::iter(0..40).then(move |number| {
            peak.fetch_max(memory.reserved(), Ordering::Relaxed);
            async move {
                tokio::task::yield_now().await;
                Ok(batch(number))
            }
        });
        let table = table_in(Arc::new(InMemory::new()), &context).await;
        table.write(Data::stream(batch(0).schema(), batches)).partition_by(["p"]).await
    };
    for report in try_join_all((0..8).map(write)).await.unwrap() {
        assert_eq!((report.rows_written, report.files_added), (40 * 256, 100));
    }
    let peak = peak.load(Ordering::Relaxed);
    assert!((BUDGET / 2..BUDGET * 3 / 2).contains(&peak), "{peak} bytes were reserved");
    assert_eq!(context.memory().reserved(), 0);
}

/// More than fit in one pack of actions, in a commit too large to be read whole or kept.
#[tokio::test]
async fn a_commit_larger_than_the_budget_is_read_overwritten_restored_and_verified() {
    const FILES: u64 = 10_000;
    let store = Arc::new(InMemory::new());
    let context = Context::builder().threads(2).memory_budget(1 << 20).build();
    let open = async || table_in(store.clone(), &context).await;
    open().await.create("id BIGINT, p BIGINT").partition_by(["p"]).await.unwrap();
    let mut commit = String::new();
    for number in 0..FILES {
        let path = format!("p={}/{number}.parquet", number % 10);
        store.put(&format!("table/{path}").into(), "1".into()).await.unwrap();
        let (values, tags) =
            (json!({"p": (number % 10).to_string()}), json!({"note": "x".repeat(900)}));
        let add = json!({
            "path": path, "partitionValues": values, "size": 1, "dataChange": true,
            "stats": r#"{"numRecords":2}"#, "tags": tags,
        });
        commit += &format!("{}\n", json!({"add": add}));
    }
    store.put(&format!("table/_delta_log/{:020}.json", 1).into(), commit.into()).await.unwrap();

    let paths = async |table: &Table| -> Vec<String> {
        let files = table.snapshot().await.unwrap().files();
        files.map_ok(|file| file.path().to_owned()).try_collect().await.unwrap()
    };
    let all = paths(&open().await).await;
    assert!(
        all.iter().zip(0..).all(|(path, number)| path.ends_with(&format!("/{number}.parquet")))
    );
    assert_eq!(all.len() as u64, FILES);
    assert_eq!(open().await.optimize().plan().await.unwrap().num_files(), FILES);

    let table = open().await;
    assert_eq!(table.delete("p < 5").await.unwrap().rows_deleted, FILES);
    let overwritten = table.write(csv("id,p 1,1")).mode(WriteMode::Overwrite).await.unwrap();
    assert_eq!(overwritten.files_removed, FILES / 2);
    assert_eq!(table.restore(1).await.unwrap().files_restored, FILES);
    assert_eq!(paths(&table).await, all);
    assert_eq!(paths(&open().await).await, all);

    table.checkpoint().await.unwrap();
    assert_eq!(paths(&open().await).await, all);
    assert_eq!(open().await.verify().await.unwrap().findings, []);
}
