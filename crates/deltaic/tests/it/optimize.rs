//! Optimize as a distributed engine drives it.

use std::sync::Arc;

use deltaic::Data;
use deltaic_testkit::store::CountingStore;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::table_in;

fn sent<T: Serialize + DeserializeOwned>(value: T) -> T {
    serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
}

#[tokio::test]
async fn a_worker_runs_a_task_without_reading_the_log() {
    let store = CountingStore::in_memory();
    let table = table_in(Arc::clone(&store) as _).await;
    for id in 0..3 {
        table.write(Data::ndjson(format!(r#"{{"id": {id}}}"#))).await.unwrap();
    }
    let plan = sent(table.optimize().z_order_by(["id"]).plan().await.unwrap());
    let task = sent(plan.tasks().remove(0));

    store.reset();
    let worker = table_in(Arc::clone(&store) as _).await;
    let output =
        tokio::spawn(async move { worker.run_optimize_task(&task).await }).await.unwrap().unwrap();
    assert_eq!(store.counts_for("_delta_log").total(), 0);

    let report = table.commit_optimize(&plan, &[sent(output)]).await.unwrap();
    assert_eq!(
        (report.version, report.files_removed, report.files_added, report.rows),
        (3, 3, 1, 3)
    );
}
