//! Inputs of every format, cut at random bytes, by file and by pipe, under every mode.
//!
//! No cut commits a wrong value, none that shows removes a row, and the whole input then gives the
//! right table. The one exception is what no reader can know: outside an ingest, a last line of
//! CSV that has all its fields is taken as it stands.

mod formats;

use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use deltaic::{Data, DataOptions, ErrorKind, Merge, Result, Table, WriteMode};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::formats::{Cut, Row, Saved, every_format};
use crate::common::{new_table, scaled};
use crate::rows::rows;

#[derive(Clone, Debug, PartialEq)]
enum Mode {
    Write(WriteMode),
    DistributedOverwrite,
    Upsert,
    /// A merge that also deletes the rows that its source lacks.
    Mirror,
    DistributedMirror,
    Ingest,
    IngestById,
}

fn every_mode() -> Vec<Mode> {
    let writes = [
        WriteMode::Append,
        WriteMode::Overwrite,
        WriteMode::OverwriteSchema,
        WriteMode::OverwritePartitions,
        WriteMode::ReplaceWhere("id > 0".into()),
        WriteMode::Reset,
    ];
    let others = [
        Mode::DistributedOverwrite,
        Mode::Upsert,
        Mode::Mirror,
        Mode::DistributedMirror,
        Mode::Ingest,
        Mode::IngestById,
    ];
    writes.into_iter().map(Mode::Write).chain(others).collect()
}

impl Mode {
    async fn run(&self, table: &Table, data: Data) -> Result<()> {
        let mirror = Merge::on_keys(["id"])
            .when("MATCHED THEN UPDATE SET *")
            .when("NOT MATCHED THEN INSERT *")
            .when("NOT MATCHED BY SOURCE THEN DELETE");
        match self {
            Self::Write(mode) => table.write(data).mode(mode.clone()).await.map(drop),
            Self::DistributedOverwrite => {
                let plan = table.write(Data::empty()).mode(WriteMode::Overwrite).plan(1).await?;
                let result = table.run_write_task(&plan, 0, data).await?;
                table.commit_write(&plan, &[result]).await.map(drop)
            }
            Self::Upsert => table.upsert(data, ["id"]).await.map(drop),
            Self::Mirror => table.merge(data, mirror).await.map(drop),
            Self::DistributedMirror => {
                let part = table.stage_merge(data, &mirror).await?;
                let (plan, mut results) =
                    (table.plan_merge(&[part], &mirror, 1).await?, Vec::new());
                while let Some(task) = plan.next_tasks(&results)?.pop() {
                    results.push(table.run_merge_task(&task).await?);
                }
                table.commit_merge(plan, results).await.map(drop)
            }
            Self::Ingest => table.ingest(data).writer_id("w").rows_per_commit(3).await.map(drop),
            Self::IngestById => {
                table.ingest(data).writer_id("w").position_column("id").await.map(drop)
            }
        }
    }

    fn is_ingest(&self) -> bool {
        matches!(self, Self::Ingest | Self::IngestById)
    }

    fn only_adds(&self) -> bool {
        self.is_ingest() || matches!(self, Self::Upsert | Self::Write(WriteMode::Append))
    }

    /// The table of `old` once it has taken `new`, as [`rows`] prints it.
    fn model(&self, old: &[Row], new: &[Row]) -> String {
        let stays = |row: &&Row| match self {
            Self::Write(WriteMode::OverwritePartitions) => new.iter().all(|n| n.part != row.part),
            _ => self.only_adds(),
        };
        let mut printed: Vec<_> = old.iter().filter(stays).chain(new).map(Row::printed).collect();
        printed.sort();
        printed.join(" ")
    }
}

struct Case<'a> {
    mode: &'a Mode,
    old: &'a [Row],
    new: &'a [Row],
    saved: &'a Saved,
    length: usize,
    by_pipe: bool,
    with_rejects: bool,
}

impl Case<'_> {
    /// Returns whether the cut was refused.
    async fn check(&self, seed: u64) -> bool {
        let Self { mode, old, new, saved, length, by_pipe, with_rejects } = *self;
        let case = format!(
            "seed {seed}: {mode:?} of {length} bytes of {}, pipe: {by_pipe}, rejects: {with_rejects}",
            saved.name
        );
        let (table, folder) = (new_table().await, tempfile::tempdir().unwrap());
        let is_partitioned = *mode == Mode::Write(WriteMode::OverwritePartitions);
        let partitions = is_partitioned.then_some("part");
        table.write(Data::values(old)).partition_by(partitions).await.unwrap();
        let before = rows(&table).await;

        let outcome = self.run(&table, &saved.bytes[..length], folder.path()).await;
        let after = rows(&table).await;
        if let Err(error) = &outcome {
            let kinds = [ErrorKind::InvalidData, ErrorKind::InvalidInput];
            assert!(kinds.contains(&error.kind()), "{case}: {error:?}");
            assert!(mode.is_ingest() || after == before, "{case}: {error}, and yet {after:?}");
        }
        assert!(after == before || self.right_tables().contains(&after), "{case}: {after:?}");

        // An append that has landed is not run again.
        if after == before || *mode != Mode::Write(WriteMode::Append) {
            let rerun = self.run(&table, &saved.bytes, folder.path()).await;
            rerun.unwrap_or_else(|error| panic!("{case}, then whole: {error}"));
            assert_eq!(rows(&table).await, mode.model(old, new), "{case}, then whole");
        }
        outcome.is_err()
    }

    /// What the cut input may make of the table, other than leave it alone.
    fn right_tables(&self) -> Vec<String> {
        let Self { mode, old, new, .. } = *self;
        let first = |count: usize| mode.model(old, &new[..count]);
        match self.saved.cut_at(self.length) {
            _ if mode.is_ingest() => (0..=new.len()).map(first).collect(),
            Cut::Between(count) => vec![first(count)],
            Cut::Shows if mode.only_adds() && self.with_rejects && self.saved.is_plain() => {
                (0..new.len()).map(first).collect()
            }
            Cut::Shows => Vec::new(),
            Cut::InLastField(count) => {
                let (whole, last) = (first(count + 1), new[count].printed());
                let amount_at = last.rfind(',').unwrap() + 1;
                let cut = (amount_at..last.len()).map(|end| whole.replace(&last, &last[..end]));
                cut.chain(mode.only_adds().then(|| first(count))).collect()
            }
        }
    }

    async fn run(&self, table: &Table, bytes: &[u8], folder: &Path) -> Result<()> {
        let (reader, mut writer) = std::io::pipe().unwrap();
        let mut path = folder.join(self.saved.name);
        if self.by_pipe {
            writer.write_all(bytes).unwrap();
            path = format!("/dev/fd/{}", reader.as_raw_fd()).into();
        } else {
            std::fs::write(&path, bytes).unwrap();
        }
        drop(writer);
        let mut options = DataOptions::new();
        if self.with_rejects {
            options = options.rejects(folder.join("rejects"));
        }
        self.mode.run(table, Data::file(path).options(options)).await
    }
}

#[tokio::test]
async fn no_cut_gives_a_wrong_table() {
    let (mut cases, mut refusals) = (0, 0);
    for seed in 0..scaled("CUT_SEEDS", 3) {
        let mut chance = StdRng::seed_from_u64(seed);
        let mut random = |ids: std::ops::Range<i64>| -> Vec<Row> {
            ids.map(|id| Row::random(id, &mut chance)).collect()
        };
        let (old, new) = (random(900..904), random(8..13));
        for saved in &every_format(&new) {
            for mode in &every_mode() {
                for by_pipe in [false, true] {
                    // The ends of a file are short, and hold most of what can go wrong.
                    let size = saved.bytes.len();
                    let ranges = [0..24, size - 24..size, 0..size, 0..size];
                    let range = ranges[chance.random_range(0..ranges.len())].clone();
                    let (length, with_rejects) = (chance.random_range(range), chance.random());
                    let case =
                        Case { mode, old: &old, new: &new, saved, length, by_pipe, with_rejects };
                    refusals += u32::from(case.check(seed).await);
                    cases += 1;
                }
            }
        }
    }
    assert!(refusals > cases / 2 && refusals < cases, "{refusals} of {cases} were refused");
}
