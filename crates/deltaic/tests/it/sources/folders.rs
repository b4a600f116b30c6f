//! Folders and globs.

use deltaic::{Data, DataOptions, ErrorKind, IngestReport, Result, Table, WriteMode};
use deltaic_testkit::store::{CountingStore, FaultyStore};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Folder, ids, records, up_to};
use crate::common::{new_table, scaled, table_in};

async fn ingest(table: &Table, folder: &Folder, pattern: &str) -> Result<IngestReport> {
    table.ingest(Data::file(folder.path(pattern))).writer_id("w").rows_per_commit(7).await
}

#[tokio::test]
async fn a_write_takes_the_files_of_a_folder_or_a_glob_but_no_hidden_ones() {
    let folder = Folder::new();
    folder.add("day=1/a.json", 0..2);
    folder.add("day=2/b.json", 2..3);
    folder.append("day=2/c.csv", "id\n3\n");
    for hidden in ["_SUCCESS", ".a.json", "_temporary/a.json", "day=1/b.json.tmp"] {
        folder.add(hidden, 8..9);
    }
    for (pattern, end) in [("", 4), ("*/*.json", 3), ("**/{a,b}.*", 3), ("day=[1]", 2)] {
        let table = new_table().await;
        let options = DataOptions::new().file_column("file");
        table.write(Data::file(folder.path(pattern)).options(options)).await.unwrap();
        assert_eq!(ids(&table).await, up_to(end), "{pattern}");
        let first = table.scan().filter("day = 1 AND file LIKE '%/day=1/a.json'").await.unwrap();
        assert_eq!(first.into_vec().await.unwrap().iter().map(|b| b.num_rows()).sum::<usize>(), 2);
    }
}

#[tokio::test]
async fn no_files_replace_no_rows_and_a_table_is_not_read_as_files() {
    let (folder, table) = (Folder::new(), new_table().await);
    table.write(Data::ndjson(records(0..1))).await.unwrap();
    for pattern in ["", "*.csv"] {
        let overwrite = table.write(Data::file(folder.path(pattern))).mode(WriteMode::Overwrite);
        assert_eq!(overwrite.await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    let other = Table::connect(folder.path("other").to_str().unwrap()).await.unwrap();
    other.write(Data::ndjson(records(1..2))).await.unwrap();
    for pattern in ["", "other", "other/*.parquet", "*"] {
        let error = table.write(Data::file(folder.path(pattern))).await.unwrap_err();
        assert!(error.to_string().contains("is a Delta table"), "{pattern}: {error}");
    }
    assert_eq!(ids(&table).await, [0]);
}

#[tokio::test]
async fn a_replaced_file_is_an_error_after_the_others_have_landed() {
    let (folder, table) = (Folder::new(), new_table().await);
    folder.add("a.json", 0..3);
    ingest(&table, &folder, "").await.unwrap();
    folder.add("b.json", 3..4);
    for replacement in [records(0..2), records(5..9), records(0..1) + &records(7..9)] {
        std::fs::write(folder.path("a.json"), replacement).unwrap();
        let error = ingest(&table, &folder, "").await.unwrap_err();
        assert!(error.to_string().contains("a.json was replaced"), "{error}");
        assert_eq!(ids(&table).await, up_to(4));
    }
    folder.remove("a.json");
    assert_eq!(ingest(&table, &folder, "").await.unwrap().commits, 0);
}

#[tokio::test]
async fn two_files_with_the_same_records_both_land() {
    let (folder, table) = (Folder::new(), new_table().await);
    for name in ["monday.json", "tuesday.json", "wednesday.json"] {
        folder.add(name, 0..1);
        ingest(&table, &folder, "").await.unwrap();
        if name != "monday.json" {
            folder.remove(name);
        }
    }
    assert_eq!(ids(&table).await, [0, 0, 0]);
}

#[tokio::test]
async fn a_position_that_counted_records_goes_on_with_files() {
    let (folder, table) = (Folder::new(), new_table().await);
    table.ingest(Data::ndjson(records(0..5))).writer_id("w").await.unwrap();
    folder.add("b.json", 0..3);
    folder.add("c.json", 3..5);
    assert_eq!(ingest(&table, &folder, "").await.unwrap().rows_written, 0);
    folder.add("a.json", 5..6);
    folder.add("c.json", 6..7);
    folder.remove("b.json");
    ingest(&table, &folder, "").await.unwrap();
    assert_eq!(ids(&table).await, up_to(7));
}

/// Files come under any name, grow, are renamed, touched and archived, and runs die at any request.
#[tokio::test]
async fn every_record_lands_once_whatever_happens_to_the_folder() {
    for seed in 0..scaled("DELTAIC_FOLDER_SEEDS", 12) {
        let (random, folder) = (&mut StdRng::seed_from_u64(seed), Folder::new());
        let store = FaultyStore::in_memory();
        let (mut names, mut end, mut has_all) = (Vec::<String>::new(), 0, true);
        for _ in 0..40 {
            let new_name = format!("{}.json", random.random::<u32>());
            let at = random.random_range(0..names.len().max(1));
            let more = end..end + random.random_range(1..12);
            match (random.random_range(0..8), names.get(at).cloned()) {
                (0 | 1, Some(name)) => {
                    (end, has_all) = (more.end, false);
                    folder.add(&name, more);
                }
                (2, Some(name)) if cfg!(unix) => {
                    folder.rename(&name, &new_name);
                    names[at] = new_name;
                }
                (3, Some(_)) if has_all => folder.remove(&names.swap_remove(at)),
                (4, Some(name)) => {
                    std::fs::write(folder.path(&name), std::fs::read(folder.path(&name)).unwrap())
                        .unwrap()
                }
                (5 | 6, _) => {
                    store.crash_after(random.random_range(0..60));
                    has_all = ingest(&table_in(store.clone()).await, &folder, "").await.is_ok();
                    store.heal();
                }
                _ => {
                    (end, has_all) = (more.end, false);
                    folder.add(&new_name, more);
                    names.push(new_name);
                }
            }
        }
        let table = table_in(store).await;
        ingest(&table, &folder, "").await.unwrap();
        assert_eq!(ids(&table).await, up_to(end), "seed {seed}");
    }
}

#[tokio::test]
async fn a_commit_does_not_grow_with_the_files_that_have_landed() {
    let mut written = Vec::new();
    for landed in [100, 2000] {
        let (folder, store) = (Folder::new(), CountingStore::in_memory());
        let table = table_in(store.clone()).await;
        (0..landed).for_each(|id| folder.add(&format!("{id}.json"), id..id + 1));
        table.ingest(Data::file(folder.path(""))).writer_id("w").await.unwrap();
        folder.add("0-late.json", landed..landed + 1);
        store.reset();
        let report = ingest(&table, &folder, "").await.unwrap();
        assert_eq!((report.rows_written, report.rows_skipped), (1, landed as u64));
        written.push(store.counts().bytes_written);
    }
    assert!(written[1] < written[0] + 200, "{written:?}");
}
