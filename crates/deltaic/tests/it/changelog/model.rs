//! Random histories of a small database, delivered in random ways, against that database.
//!
//! `DELTAIC_CHANGELOG_SEEDS` sets how many.

use std::collections::{BTreeMap, VecDeque};

use deltaic::{Changelog, Context, Data};
use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::common::scaled;
use crate::fixture::{BOTH_WAYS, Fixture};

const KEYS: i64 = 6;
const UNCHANGED: &str = "__debezium_unavailable_value";

#[derive(Clone, Copy, Debug)]
enum Keeps {
    LiveRows,
    DeletedRows,
    History,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// Every update has all columns, with a placeholder for a large value that it leaves.
    Debezium,
    /// An update has only the columns that it sets.
    Partial,
}

#[derive(Clone)]
struct Row {
    small: Option<i64>,
    large: String,
    since: i64,
}

struct Database {
    form: Form,
    /// Whether a key change leaves its large value out, as PostgreSQL's does.
    moves_by_reference: bool,
    position: i64,
    live: BTreeMap<i64, Row>,
    /// The versions that have ended, each with its key and its end.
    ended: Vec<(i64, Row, i64)>,
    messages: Vec<Value>,
}

impl Database {
    fn step(&mut self, random: &mut StdRng) {
        self.position += random.random_range(1..400);
        let (key, since) = (random.random_range(0..KEYS), self.position);
        let small = random.random_bool(0.8).then(|| random.random_range(0..9));
        let large = format!("x{since}");
        let free = (0..KEYS).filter(|key| !self.live.contains_key(key)).choose(random);
        let Some(old) = self.end(key) else {
            self.send("c", json!({"id": key, "small": small, "large": large}));
            self.live.insert(key, Row { small, large, since });
            return;
        };
        match (random.random_range(0..20), free) {
            (0, _) => {
                (0..KEYS).for_each(|key| drop(self.end(key)));
                self.send("t", json!({}));
            }
            (1..5, _) => self.send("d", json!({"id": key})),
            (5..8, Some(free)) => {
                self.send("d", json!({"id": key}));
                let large = if self.moves_by_reference { UNCHANGED } else { &old.large };
                self.send("c", json!({"id": free, "small": old.small, "large": large}));
                self.live.insert(free, Row { since, ..old });
            }
            (8..12, _) => {
                let mut row = json!({"id": key, "large": large});
                if self.form == Form::Debezium {
                    row["small"] = json!(old.small);
                }
                self.send("u", row);
                self.live.insert(key, Row { large, since, ..old });
            }
            _ => {
                let mut row = json!({"id": key, "small": small});
                if self.form == Form::Debezium {
                    row["large"] = json!(UNCHANGED);
                }
                self.send("u", row);
                self.live.insert(key, Row { small, since, ..old });
            }
        }
    }

    fn end(&mut self, key: i64) -> Option<Row> {
        let row = self.live.remove(&key)?;
        self.ended.push((key, row.clone(), self.position));
        Some(row)
    }

    fn send(&mut self, op: &str, mut row: Value) {
        let source = json!({"lsn": self.position, "table": "things"});
        self.messages.push(match (self.form, op) {
            (Form::Debezium, "t") => json!({"op": op, "source": source}),
            (Form::Debezium, "d") => json!({"op": op, "before": row, "source": source}),
            (Form::Debezium, _) => json!({"op": op, "after": row, "source": source}),
            (Form::Partial, _) => {
                row["op"] = json!(if op == "t" { "truncate" } else { op });
                row["position"] = json!(self.position);
                row
            }
        });
    }

    fn rows(&self, keeps: Keeps) -> String {
        let cells = |key: &i64, row: &Row| {
            format!("{key},{},{}", row.small.map(|n| n.to_string()).unwrap_or_default(), row.large)
        };
        let live = self.live.iter();
        let mut rows: Vec<String> = match keeps {
            Keeps::LiveRows => live.map(|(key, row)| cells(key, row)).collect(),
            Keeps::DeletedRows => {
                let dead = self.ended.iter().map(|(key, row, _)| (key, cells(key, row) + ",true"));
                let live = live.map(|(key, row)| (key, cells(key, row) + ",false"));
                dead.chain(live).collect::<BTreeMap<_, _>>().into_values().collect()
            }
            Keeps::History => {
                let version = |key, row: &Row| format!("{},{},", cells(key, row), row.since);
                let ended =
                    self.ended.iter().map(|(key, row, end)| format!("{}{end}", version(key, row)));
                ended.chain(live.map(|(key, row)| version(key, row))).collect()
            }
        };
        rows.sort();
        rows.join(" ")
    }
}

/// The messages in batches, which come late and twice unless `is_in_order`.
fn deliveries(messages: &[Value], is_in_order: bool, random: &mut StdRng) -> VecDeque<Vec<Value>> {
    let mut batches = Vec::new();
    for round in 0..if is_in_order { 1 } else { 2 } {
        let mut rest = messages;
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(random.random_range(1..=rest.len().min(9)));
            if round == 0 || random.random_bool(0.4) {
                batches.push(batch.to_vec());
            }
        }
    }
    if !is_in_order {
        batches.shuffle(random);
    }
    batches.into()
}

async fn check(seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let keeps = [Keeps::LiveRows, Keeps::DeletedRows, Keeps::History][seed as usize % 3];
    let form = [Form::Debezium, Form::Partial][seed as usize / 3 % 2];
    let is_in_order = (seed / 6).is_multiple_of(3);
    let mut database = Database {
        form,
        moves_by_reference: form == Form::Debezium && is_in_order,
        position: 0,
        live: BTreeMap::new(),
        ended: Vec::new(),
        messages: Vec::new(),
    };
    (0..30).for_each(|_| database.step(random));

    let changelog = match form {
        Form::Debezium => Changelog::new(["id"]).order_by("source.lsn"),
        Form::Partial => Changelog::new(["id"]).op_column("op").order_by("position"),
    };
    let changelog = match keeps {
        Keeps::LiveRows => changelog,
        Keeps::DeletedRows => changelog.soft_delete("gone"),
        Keeps::History => changelog.keep_history(true),
    };
    let context = Context::builder().inline_cpu(true).build();
    let (columns, way) =
        ("id BIGINT, small BIGINT, large STRING", BOTH_WAYS[random.random_range(0..2)]);
    let t = Fixture::in_context(&context, columns, "", way).await;

    let mut story = format!("seed {seed}, {keeps:?}");
    let mut waiting = deliveries(&database.messages, is_in_order, random);
    let mut refusals = 0;
    while let Some(batch) = waiting.pop_front() {
        let table = if random.random_bool(0.5) { t.reopen().await } else { t.table.clone() };
        match table.apply(Data::values(&batch), changelog.clone()).await {
            Ok(_) => {
                story += &format!("\n{}\n  gives {}", json!(batch), t.rows().await);
                refusals = 0;
            }
            // A change that leaves out a value has to wait for the one that gives it.
            Err(error) if !is_in_order && error.to_string().contains("earlier changes first") => {
                refusals += 1;
                assert!(refusals <= waiting.len(), "{story}\n{}\n{error}", json!(batch));
                waiting.push_back(batch);
            }
            Err(error) => panic!("{story}\n{}\n{error}", json!(batch)),
        }
        if random.random_bool(0.1) {
            t.tidy().await;
        }
    }
    assert_eq!(t.rows().await, database.rows(keeps), "{story}");
}

#[tokio::test]
async fn any_delivery_gives_the_rows_of_the_database() {
    for seed in 0..scaled("DELTAIC_CHANGELOG_SEEDS", 72) {
        check(seed).await;
    }
}
