//! Changes whose files have waited for their commit for about as long as vacuum's retention.

use deltaic::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use deltaic::{Changelog, Merge, Prepared, Sink};
use futures::{StreamExt, stream};

use super::*;

const FEED: (&str, &str) = ("delta.enableChangeDataFeed", "true");

impl Fixture {
    /// A table of two rows, and an epoch that needs a data file, a deletion vector and a change file.
    async fn with_prepared_update() -> (Self, Sink, Prepared) {
        let t = Self::new("id INT, v INT", &[VECTORS, FEED]).await;
        t.append("id,v 1,0 2,0").await;
        let sink = t.table.sink("w").changelog(Changelog::new(["id"])).open().await.unwrap();
        sink.push_json(br#"{"id": 1, "v": 1}"#).await.unwrap();
        let prepared = sink.prepare(1).await.unwrap();
        (t, sink, prepared)
    }

    /// The files that no version names, which vacuum takes once they are old enough.
    async fn unnamed(&self) -> Vec<String> {
        let vacuum = self.table.vacuum().retain(Duration::ZERO).force(true).dry_run(true);
        vacuum.await.unwrap().paths
    }

    fn remove(&self, key: &str) {
        std::fs::remove_file(self.path(key)).unwrap();
    }
}

#[tokio::test]
async fn a_prepared_epoch_is_refused_if_a_file_of_any_kind_is_gone() {
    for kind in ["data/", "deletion_vector", "_change_data/"] {
        let (t, sink, prepared) = Fixture::with_prepared_update().await;
        t.remove(t.unnamed().await.iter().find(|key| key.starts_with(kind)).unwrap());
        assert_fails(sink.commit_prepared(&prepared).await, ErrorKind::NotFound, "is gone");
        assert_eq!(t.rows().await, "1,0 2,0");
    }
}

#[tokio::test]
async fn an_epoch_as_old_as_the_retention_commits_copies_which_a_running_vacuum_has_not_chosen() {
    let (t, sink, prepared) = Fixture::with_prepared_update().await;
    t.wait(8 * DAY);
    let chosen = t.table.vacuum().dry_run(true).await.unwrap().paths;
    let version = sink.commit_prepared(&prepared).await.unwrap().version;
    assert_eq!(chosen.len(), 3);
    chosen.iter().for_each(|key| t.remove(key));
    assert_eq!(t.rows().await, "1,1 2,0");
    assert_eq!(rows(t.table.changes(version..).columns(["v"])).await.unwrap(), "0 1");
}

#[tokio::test]
async fn distributed_merge_and_optimize_are_refused_if_their_files_are_gone() {
    let t = Fixture::new("id INT", &[]).await;
    t.append("id 1").await;
    t.append("id 2").await;
    let merge = Merge::on_keys(["id"]);
    let part = t.table.stage_merge(Data::csv("id\n3\n"), &merge).await.unwrap();
    let merge_plan = t.table.plan_merge(&[part], &merge, 1).await.unwrap();
    let merged = t.table.run_merge_task(&merge_plan.next_tasks(&[]).unwrap()[0]).await.unwrap();
    let plan = t.table.optimize().plan().await.unwrap();
    let optimized = t.table.run_optimize_task(&plan.tasks()[0]).await.unwrap();
    t.wait(8 * DAY);
    t.table.vacuum().await.unwrap();
    assert_fails(
        t.table.commit_merge(merge_plan, vec![merged]).await,
        ErrorKind::NotFound,
        "is gone",
    );
    assert_fails(
        t.table.commit_optimize(&plan, &[optimized]).await,
        ErrorKind::NotFound,
        "is gone",
    );
    assert_eq!(t.rows().await, "1 2");
}

#[tokio::test]
async fn a_write_that_waited_past_the_retention_is_refused_if_vacuum_came_by() {
    let t = Arc::new(Fixture::new("id INT", &[]).await);
    let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(0..1000));
    let batch = RecordBatch::try_from_iter([("id", ids)]).unwrap();
    let (schema, beside) = (batch.schema(), t.clone());
    // The input goes on until a file is stored, and then stands still while vacuum runs.
    let batches = stream::repeat(batch).take_while(move |_| {
        let t = beside.clone();
        async move {
            if !t.unnamed().await.iter().any(|key| key.ends_with(".parquet")) {
                return true;
            }
            t.wait(8 * DAY);
            let old = t.table.vacuum().dry_run(true).await.unwrap().paths;
            t.remove(old.iter().find(|key| key.ends_with(".parquet")).unwrap());
            false
        }
    });
    let write = t.table.write(Data::stream(schema, batches.map(Ok))).max_rows_per_file(1000);
    assert_fails(write.await, ErrorKind::NotFound, "is gone");
    assert_eq!(t.rows().await, "");
}
