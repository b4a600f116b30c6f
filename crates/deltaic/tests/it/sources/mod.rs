//! Folders, logs, other tables and a queue of one's own, as the source of a write or an ingest.

mod folders;
#[cfg(unix)]
mod logs;
mod queue;
mod tables;

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use deltaic::Table;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn append(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let file = fs::File::options().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn add(&self, name: &str, ids: Range<i64>) {
        self.append(name, &records(ids));
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }
}

fn records(ids: Range<i64>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

async fn ids(table: &Table) -> Vec<i64> {
    if !table.exists().await.unwrap() {
        return Vec::new();
    }
    let batches = table.scan().columns(["id"]).await.unwrap().into_vec().await.unwrap();
    let columns = batches.iter().map(|batch| batch.column(0).as_primitive::<Int64Type>());
    let mut ids: Vec<_> = columns.flat_map(|column| column.values().to_vec()).collect();
    ids.sort_unstable();
    ids
}

fn up_to(end: i64) -> Vec<i64> {
    (0..end).collect()
}
