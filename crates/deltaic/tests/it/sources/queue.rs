//! A source that a user writes.

use deltaic::{Data, DataOptions, Delivery, Messages, Result, Run, Source, async_trait};

use super::{Folder, ids, up_to};
use crate::common::new_table;

const BAD: i64 = 20;

/// Its messages have the even offsets.
struct Queue {
    /// `None` until the table has been asked.
    last: Option<Option<i64>>,
}

#[async_trait]
impl Source for Queue {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let name = run.writer_id()?;
        let last = *self.last.get_or_insert_with(|| run.position(name));
        let mut messages = Messages::new("queue");
        for id in (last.map_or(0, |last| last / 2 + 1)..=BAD).take(run.max_records()) {
            let value = if id == BAD { "\"x\"".to_owned() } else { id.to_string() };
            messages.push_json(id * 2, format!("{{\n\"id\": {value}\n}}").as_bytes());
            self.last = Some(Some(id * 2));
        }
        let to = self.last.flatten().filter(|to| Some(*to) != last);
        Ok(to.map(|to| Data::from(messages).delivered().advancing(name, last, to)))
    }

    fn rewind(&mut self) -> bool {
        self.last = None;
        true
    }
}

#[tokio::test]
async fn two_ingests_of_one_queue_land_each_message_once() {
    let (folder, table) = (Folder::new(), new_table().await);
    let ingest = |rows| {
        let options = DataOptions::new().schema("id BIGINT").rejects(folder.path("rejects"));
        let ingest = table.ingest_from(Queue { last: None }).writer_id("w").options(options);
        ingest.rows_per_commit(rows).into_future()
    };
    let (one, other) = tokio::try_join!(ingest(2), ingest(3)).unwrap();
    assert_eq!(one.rows_written + other.rows_written, BAD as u64);
    assert_eq!(ids(&table).await, up_to(BAD));
    let rejects = std::fs::read_to_string(folder.path("rejects")).unwrap();
    assert!(rejects.starts_with(r#"{"file":"queue","offset":40,"column":"id""#), "{rejects}");
}
