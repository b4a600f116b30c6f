//! Random changes and maintenance on tables of every kind, against a plain list of rows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use deltaic::{ChangeReport, Changelog, Context, ErrorKind, Merge, Result};
use deltaic_testkit::model::{Action, Clause, Dice, Effect, Model, Operation, Row};

use crate::common::scaled;
use crate::fixture::{FEED, Fixture, VECTORS, run_tasks, shipped};

const HOUR_MS: i64 = 3_600_000;
/// Each step takes an hour.
const RETAINED_STEPS: i64 = 4;

/// The table at one version.
#[derive(Clone)]
struct State {
    model: Model,
    tag_name: String,
    /// When it stopped being the latest, if it has.
    superseded_ms: Option<i64>,
}

struct Run {
    t: Fixture,
    dice: Dice,
    clock: Arc<AtomicI64>,
    feeds: bool,
    maps: bool,
    model: Model,
    tag_name: String,
    /// What the change feed alone makes of the table.
    replayed: Model,
    versions: BTreeMap<u64, State>,
}

impl Run {
    /// The seed's low bits choose the kind of table, so that sixteen seeds cover all.
    async fn new(seed: u64) -> Self {
        let [partitioned, vectors, maps, feeds] = [1, 2, 4, 8].map(|bit| seed & bit != 0);
        let mut dice = Dice::new(seed);
        let retention = format!("interval {RETAINED_STEPS} hours");
        let mut properties = vec![("delta.deletedFileRetentionDuration", retention.as_str())];
        properties.extend(vectors.then_some(VECTORS));
        properties.extend(feeds.then_some(FEED));
        properties.extend(
            maps.then(|| ("delta.columnMapping.mode", if dice.once_in(2) { "name" } else { "id" })),
        );
        for property in [
            ("delta.enableRowTracking", "true"),
            ("delta.enableInCommitTimestamps", "true"),
            ("delta.checkpointPolicy", "v2"),
        ] {
            properties.extend(dice.once_in(3).then_some(property));
        }
        // The store stamps files with the real time, so to vacuum every file looks as old as can be.
        let clock = Arc::new(AtomicI64::new(
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64,
        ));
        let now = clock.clone();
        let budget = if dice.once_in(3) { 2048 } else { 1 << 28 };
        let context = Context::builder().seed(seed).inline_cpu(true).memory_budget(budget);
        let context = context.clock(move || now.load(Ordering::Relaxed)).build();
        let columns = "id BIGINT, part STRING, n BIGINT, tag STRING";
        let t = Fixture::in_context(
            &context,
            columns,
            if partitioned { "part" } else { "" },
            &properties,
        )
        .await;
        let (model, replayed) = Default::default();
        let mut run = Self {
            t,
            dice,
            clock,
            feeds,
            maps,
            model,
            tag_name: "tag".to_owned(),
            replayed,
            versions: BTreeMap::new(),
        };
        run.observe(Some(&Effect::default())).await;
        run
    }

    async fn step(&mut self) {
        self.clock.fetch_add(HOUR_MS, Ordering::Relaxed);
        if self.dice.once_in(4) {
            return self.maintain().await;
        }
        let operation = self.dice.operation();
        println!("{operation:?}");
        let outcome = self.perform(&operation).await;
        let Ok(effect) = self.model.apply(&operation) else {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidData);
            return self.observe(Some(&Effect::default())).await;
        };
        if let Some(report) = outcome.unwrap() {
            let expected = [effect.inserted.len(), effect.updated.len(), effect.deleted.len()]
                .map(|rows| rows as u64);
            assert_eq!([report.rows_inserted, report.rows_updated, report.rows_deleted], expected);
            let remembers = matches!(&operation, Operation::Changelog { changes, ordered: true } if !changes.is_empty());
            assert_eq!(report.committed, remembers || effect != Effect::default());
        }
        self.observe(Some(&effect)).await;
    }

    async fn perform(&mut self, operation: &Operation) -> Result<Option<ChangeReport>> {
        let table = &self.t.table;
        let batch = |rows: &[Row]| Row::to_batch(rows, &self.tag_name);
        let change = match operation {
            Operation::Append(rows) => return table.write(batch(rows)).await.map(|_| None),
            Operation::Where(condition, Action::Delete) => table.delete(condition.sql("")),
            Operation::Where(condition, action) => {
                table.update(action.assignments(""), condition.sql(""))
            }
            Operation::Changelog { changes, ordered } => {
                let rows =
                    batch(&changes.iter().map(|change| change.row.clone()).collect::<Vec<_>>());
                let ops = StringArray::from_iter_values(
                    changes.iter().map(|change| if change.delete { "D" } else { "U" }),
                );
                let names = rows
                    .schema_ref()
                    .fields()
                    .iter()
                    .map(|field| field.name().as_str())
                    .chain(["op"]);
                let columns = rows.columns().iter().cloned().chain([Arc::new(ops) as ArrayRef]);
                // The model knows only the rows, so no positions are remembered from the step before.
                let stream = self.clock.load(Ordering::Relaxed).to_string();
                let changelog = Changelog::new(["id"]).op_column("op").stream(stream);
                let changes = RecordBatch::try_from_iter(names.zip(columns)).unwrap();
                table.apply(changes, if *ordered { changelog.order_by("n") } else { changelog })
            }
            Operation::Merge { source, join, clauses } => {
                let merge =
                    clauses.iter().map(Clause::sql).fold(Merge::on(join.sql()), Merge::when);
                if self.dice.once_in(3) {
                    let (first, second) = source.split_at(source.len() / 2);
                    let parts = [
                        table.stage_merge(batch(first), &merge).await?,
                        table.stage_merge(batch(second), &merge).await?,
                    ];
                    let plan = shipped(&table.plan_merge(&shipped(&parts), &merge, 3).await?);
                    let results = run_tasks(table, &plan).await?;
                    table.commit_merge(plan, results)
                } else {
                    table.merge(batch(source), merge)
                }
            }
        };
        change.await.map(Some)
    }

    async fn maintain(&mut self) {
        let choice = self.dice.below(7);
        println!("maintenance {choice}");
        let table = &self.t.table;
        match choice {
            0 => drop(table.optimize().await.unwrap()),
            1 => drop(table.optimize().z_order_by(["id", "n"]).await.unwrap()),
            2 => drop(table.checkpoint().await.unwrap()),
            3 if self.maps => {
                let name = format!("tag {}", self.versions.len());
                self.t.alter(&format!("RENAME COLUMN `{}` TO `{name}`", self.tag_name)).await;
                self.tag_name = name;
            }
            3 => {
                self.t
                    .alter(&format!(
                        "SET TBLPROPERTIES ('{}' = '{}')",
                        VECTORS.0,
                        self.dice.once_in(2)
                    ))
                    .await
            }
            4 => {
                let retained = self.retained();
                let (version, state) = &retained[self.dice.below(retained.len() as i64) as usize];
                table.restore(*version).force(true).await.unwrap();
                (self.model, self.tag_name) = (state.model.clone(), state.tag_name.clone());
                return self.observe(None).await;
            }
            _ => {
                table.vacuum().await.unwrap();
                self.check_retained().await;
            }
        }
        self.observe(Some(&Effect::default())).await;
    }

    /// Compares the table with the model, and the feed of its new versions with `effect` if that is known.
    async fn observe(&mut self, effect: Option<&Effect>) {
        let latest = self.t.table.snapshot().await.unwrap().version();
        assert_eq!(self.rows_at(latest).await, self.model.rows());
        let first_new = self.versions.last_key_value().map_or(0, |(version, _)| version + 1);
        let now_ms = self.clock.load(Ordering::Relaxed);
        for version in first_new..=latest {
            self.versions
                .values_mut()
                .for_each(|state| state.superseded_ms = state.superseded_ms.or(Some(now_ms)));
            self.versions.insert(
                version,
                State {
                    model: self.model.clone(),
                    tag_name: self.tag_name.clone(),
                    superseded_ms: None,
                },
            );
        }
        if self.feeds && first_new <= latest {
            let mut feed = Vec::new();
            for batch in self.t.feed_batches(first_new..=latest).await {
                let kinds = batch["_change_type"]
                    .as_string::<i32>()
                    .iter()
                    .map(|kind| kind.unwrap().to_owned());
                feed.extend(kinds.zip(Row::from_batch(&batch)));
            }
            feed.sort();
            if let Some(effect) = effect {
                assert_eq!(feed, effect.feed());
            }
            self.replayed.replay(&feed);
            assert_eq!(self.replayed, self.model);
        }
    }

    /// The versions that were the latest at some time within the retention.
    fn retained(&self) -> Vec<(u64, State)> {
        let horizon_ms = self.clock.load(Ordering::Relaxed) - RETAINED_STEPS * HOUR_MS;
        let retained = self
            .versions
            .iter()
            .filter(|(_, state)| state.superseded_ms.is_none_or(|at| at > horizon_ms));
        retained.map(|(version, state)| (*version, state.clone())).collect()
    }

    async fn check_retained(&self) {
        for (version, state) in self.retained() {
            assert_eq!(self.rows_at(version).await, state.model.rows(), "version {version}");
        }
        self.t.verify().await;
    }

    async fn rows_at(&self, version: u64) -> Vec<Row> {
        let mut rows: Vec<_> =
            self.t.batches(Some(version), None).await.iter().flat_map(Row::from_batch).collect();
        rows.sort();
        rows
    }
}

/// `DELTAIC_MODEL_ROUNDS` repeats the sixteen kinds of table with new seeds.
async fn run(quarter: u64) {
    for seed in (0..16 * scaled("DELTAIC_MODEL_ROUNDS", 1)).filter(|seed| seed % 4 == quarter) {
        println!("seed {seed}");
        let mut run = Run::new(seed).await;
        for _ in 0..scaled("DELTAIC_MODEL_STEPS", 20) {
            run.step().await;
        }
        run.check_retained().await;
    }
}

#[tokio::test]
async fn plain_tables_follow_the_model() {
    run(0).await;
}

#[tokio::test]
async fn partitioned_tables_follow_the_model() {
    run(1).await;
}

#[tokio::test]
async fn tables_with_deletion_vectors_follow_the_model() {
    run(2).await;
}

#[tokio::test]
async fn partitioned_tables_with_deletion_vectors_follow_the_model() {
    run(3).await;
}
