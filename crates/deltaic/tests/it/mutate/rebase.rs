//! Changes that others overtake with new files: they look at those alone, and stay serializable.

use deltaic::{ErrorKind, Merge, Result, Table, WriteMode};
use deltaic_testkit::store::Op;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::common::{overtaken, scaled};
use crate::fixture::{FEED, Fixture, VECTORS, csv};

const COLUMNS: &str = "id BIGINT, v BIGINT, p BIGINT";
const STATEMENTS: u32 = 9;

impl Fixture {
    /// A handle whose requests are neither counted nor spoiled.
    async fn rival(&self) -> Table {
        let table = Table::at("memory:///table").store(self.faults.inner());
        table.context(self.table.context().clone()).connect().await.unwrap()
    }
}

/// A header, and rows with distinct ids.
fn random_rows(chance: &mut StdRng) -> String {
    let mut rows = String::from("id,v,p");
    let first = chance.random_range(0..12);
    for id in (first..12).step_by(chance.random_range(1..5)).take(4) {
        rows += &format!(" {id},{},{}", chance.random_range(0..100), id % 2);
    }
    rows
}

async fn run(table: &Table, statement: u32, rows: &str) -> Result<()> {
    let merge = |clauses: &[&str]| {
        let merge = clauses.iter().copied().fold(Merge::on_keys(["id"]), Merge::when);
        // With an epoch it commits even where no row changes.
        table.merge(csv(rows), merge).epoch("w", 1)
    };
    let write = |mode| table.write(csv(rows)).mode(mode);
    let (insert, add) = ("NOT MATCHED THEN INSERT *", "MATCHED THEN UPDATE SET v = t.v + s.v");
    match statement {
        0 => merge(&[add, insert]).await.map(drop),
        1 => merge(&[insert]).await.map(drop),
        2 => merge(&["MATCHED AND t.v < 50 THEN DELETE", insert]).await.map(drop),
        3 => merge(&[add, "NOT MATCHED BY SOURCE AND t.v < 30 THEN DELETE"]).await.map(drop),
        4 => table.update(["v = v + 1"], "id % 3 = 0").epoch("w", 1).await.map(drop),
        5 => table.delete("p = 1").epoch("w", 1).await.map(drop),
        6 => write(WriteMode::Overwrite).await.map(drop),
        7 => write(WriteMode::OverwritePartitions).await.map(drop),
        _ => write(WriteMode::ReplaceWhere("v < 100".into())).await.map(drop),
    }
}

#[tokio::test(start_paused = true)]
async fn an_overtaken_change_ends_as_if_it_had_begun_after_the_winners() {
    for seed in 0..scaled("REBASE_SEEDS", 72) {
        let mut chance = StdRng::seed_from_u64(seed);
        let statement = seed as u32 % STATEMENTS;
        let properties: Vec<_> = [VECTORS, FEED].into_iter().filter(|_| chance.random()).collect();
        let partition_by = if chance.random() { "p" } else { "" };
        let [first, second, source, appended @ ..] = [(); 6].map(|()| random_rows(&mut chance));
        let compacts = chance.random_bool(0.3);
        let rival = async |table: &Table, round: usize| {
            table.write(csv(&appended[round])).await.unwrap();
            if compacts && round == 1 {
                table.optimize().await.unwrap();
            }
        };
        let begun = async || {
            let t = Fixture::partitioned(COLUMNS, partition_by, &properties).await;
            for rows in [&first, &second] {
                t.table.write(csv(rows)).await.unwrap();
            }
            t
        };

        let raced = begun().await;
        let other = raced.rival().await;
        let work = run(&raced.table, statement, &source);
        overtaken(&raced.faults, 3, work, async |round| rival(&other, round).await).await.unwrap();
        let serial = begun().await;
        for round in 0..3 {
            rival(&serial.table, round).await;
        }
        run(&serial.table, statement, &source).await.unwrap();

        let version = serial.table.version().await.unwrap();
        assert_eq!(raced.table.version().await.unwrap(), version, "seed {seed}");
        assert_eq!(raced.rows().await, serial.rows().await, "seed {seed}");
        if properties.contains(&FEED) {
            assert_eq!(raced.feed(version).await, serial.feed(version).await, "seed {seed}");
        }
        raced.verify().await;
        let added = raced.added_paths().await;
        for key in raced.stored_files().await.iter().filter(|key| key.contains("/part-")) {
            assert!(
                added.contains(key.rsplit('/').next().unwrap()),
                "seed {seed}: {key} is unused"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_files_that_were_there_are_read_once_however_often_it_is_overtaken() {
    for operation in 0..4 {
        let mut reads = Vec::new();
        for rivals in [0, 10] {
            let t =
                Fixture::with_rows("id BIGINT, v BIGINT", &[], &["0,0 5,0 9,0", "1,0 8,0"]).await;
            let (old_files, other) = (t.stored_files().await, t.rival().await);
            let work = async {
                match operation {
                    0 => t.table.upsert(csv("id,v 5,1 6,1"), ["id"]).await.map(drop),
                    1 => t.table.update(["v = 1"], "id IN (5, 6)").await.map(drop),
                    2 => t.table.delete("id IN (5, 6)").await.map(drop),
                    _ => t.table.alter(["ADD CONSTRAINT c CHECK (id <> 3)"]).await.map(drop),
                }
            };
            // One of them has a key that the merge meant to insert.
            let rival = async |round| {
                let rows = if round == 4 { "id,v 2,0 6,0" } else { "id,v 2,0 7,0" };
                other.write(csv(rows)).await.unwrap();
            };
            t.store.reset();
            overtaken(&t.faults, rivals, work, rival).await.unwrap();
            let mut requests = t.store.requests();
            requests.retain(|r| r.op == Op::Get && r.path.contains("data/"));
            reads.push(requests.iter().filter(|r| old_files.contains(&r.path)).count());
            assert_eq!(t.table.version().await.unwrap(), 3 + rivals as u64);
        }
        assert!(reads[0] > 0 && reads[0] == reads[1], "operation {operation}: {reads:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_constraint_is_held_to_the_rows_that_overtake_it() {
    for level in ["Serializable", "WriteSerializable"] {
        let t = Fixture::with_rows("id BIGINT", &[("delta.isolationLevel", level)], &["1"]).await;
        let other = t.rival().await;
        let alter = t.table.alter(["ADD CONSTRAINT positive CHECK (id > 0)"]);
        let rival = async |_| drop(other.write(csv("id -1")).await.unwrap());
        let error = overtaken(&t.faults, 1, alter, rival).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn under_write_serializable_a_delete_counts_as_having_come_before_an_append() {
    for (level, left) in [("Serializable", "2"), ("WriteSerializable", "1 2")] {
        let t = Fixture::with_rows("id BIGINT", &[("delta.isolationLevel", level)], &["1 2"]).await;
        let other = t.rival().await;
        let rival = async |_| drop(other.write(csv("id 1")).await.unwrap());
        overtaken(&t.faults, 1, t.table.delete("id = 1"), rival).await.unwrap();
        assert_eq!(t.rows().await, left);
    }
}
