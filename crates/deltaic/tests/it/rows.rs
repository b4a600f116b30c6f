//! Small tables of text, written and read back.

use deltaic::arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic::{Data, Snapshot, Table};
use futures::TryStreamExt;

/// CSV with a header, from lines that are separated by spaces.
pub fn csv(lines: &str) -> Data {
    Data::csv(lines.replace(' ', "\n") + "\n")
}

/// The sorted rows of the newest version, separated by spaces. A null prints as nothing.
pub async fn rows(table: &Table) -> String {
    rows_of(&table.snapshot().await.unwrap()).await
}

pub async fn rows_of(snapshot: &Snapshot) -> String {
    print(snapshot.scan().await.unwrap()).await
}

pub async fn print(batches: deltaic::Batches) -> String {
    let mut rows = Vec::new();
    for batch in batches.into_vec().await.unwrap() {
        let formatter = |column| ArrayFormatter::try_new(column, &FormatOptions::new()).unwrap();
        let columns: Vec<_> =
            batch.columns().iter().map(|column| formatter(column.as_ref())).collect();
        let line =
            |row| columns.iter().map(|c| c.value(row).to_string()).collect::<Vec<_>>().join(",");
        rows.extend((0..batch.num_rows()).map(line));
    }
    rows.sort();
    rows.join(" ")
}

/// The keys in a store that contain `text`.
pub async fn keys_with(store: &dyn deltaic::object_store::ObjectStore, text: &str) -> Vec<String> {
    let keys: Vec<_> =
        store.list(None).map_ok(|file| file.location.to_string()).try_collect().await.unwrap();
    keys.into_iter().filter(|key| key.contains(text)).collect()
}
