//! The calls into the library that the processes make.

use std::collections::BTreeMap;

use async_trait::async_trait;
use deltaic::arrow::array::{AsArray, BinaryArray};
use deltaic::arrow::datatypes::Int64Type;
use deltaic::{Changelog, Data, Merge, Prepared, Result, Table, WriteMode};
use deltaic_land::{
    Epoch, Landing, NewFiles, Operation, State, TableLog, Transaction, Update, existing,
};
use deltaic_log::Snapshot;
use serde_json::{Value, json};

use super::history::{Change, Read, Rows, Told};

/// The keys of the state that [`Change::Count`] counts in.
pub const COUNTED_KEYS: u8 = 3;

/// One process's handles on the table.
pub struct Client {
    pub table: Table,
    pub log: TableLog,
}

/// A change, and what its commit carries.
#[derive(Clone)]
pub struct Order {
    pub change: Change,
    pub name: String,
    pub epoch: Option<(String, i64)>,
    /// Those of the table that a reset makes.
    pub properties: Vec<(String, String)>,
}

macro_rules! with_order {
    ($builder:expr, $order:expr) => {{
        let builder = $builder.note(&$order.name);
        match &$order.epoch {
            Some((writer_id, epoch)) => builder.epoch(writer_id, *epoch),
            None => builder,
        }
    }};
}

pub fn records(rows: &Rows) -> impl Iterator<Item = Value> {
    rows.iter().map(|(id, v)| json!({"id": id, "v": v, "p": id % 2}))
}

fn told(skipped: bool, version: u64) -> Told {
    if skipped { Told::Done } else { Told::Committed(version) }
}

impl Client {
    pub async fn send(&self, order: &Order) -> Result<Told> {
        let table = &self.table;
        let data = |rows| Data::values(records(rows));
        let write = async |write: deltaic::Write| {
            with_order!(write, order).await.map(|report| told(report.skipped, report.version))
        };
        let change = async |change: deltaic::Change| {
            with_order!(change, order).await.map(|report| told(report.skipped, report.version))
        };
        let merge = |rows, set: &str| {
            let merge = Merge::on_keys(["id"]).when(format!("MATCHED THEN UPDATE SET v = {set}"));
            let insert = "NOT MATCHED THEN INSERT (id, v, p) VALUES (s.id, s.v, s.p)";
            table.merge(data(rows), merge.when(insert))
        };
        match &order.change {
            Change::Append(rows) => write(table.write(data(rows))).await,
            Change::Overwrite(rows) => {
                write(table.write(data(rows)).mode(WriteMode::Overwrite)).await
            }
            Change::Reset(rows) => {
                let mut reset = table.write(data(rows)).mode(WriteMode::Reset);
                for (key, value) in &order.properties {
                    reset = reset.property(key, value);
                }
                write(reset).await
            }
            Change::Merge(rows) => change(merge(rows, "t.v + s.v")).await,
            Change::Upsert(rows) => change(merge(rows, "s.v")).await,
            Change::Delete(first, last) => {
                change(table.delete(format!("id BETWEEN {first} AND {last}"))).await
            }
            Change::Restore(version) => {
                Ok(Told::Committed(table.restore(*version).note(&order.name).await?.version))
            }
            Change::Count(key) => {
                let mut landing = Landing::default();
                landing.options.note = Some(order.name.clone());
                landing.epochs.extend(order.epoch.iter().map(|(id, epoch)| Epoch::new(id, *epoch)));
                let outcome = landing.run(&self.log, &mut Count(&self.log, *key)).await?;
                Ok(told(outcome.is_skipped(), outcome.version()))
            }
        }
    }

    /// Stores an append or an upsert as a prepared epoch, in the form that a checkpoint holds.
    pub async fn prepare(&self, order: &Order) -> Result<String> {
        let (writer_id, epoch) = order.epoch.as_ref().unwrap();
        let sink = self.table.sink(writer_id).note(&order.name);
        let (sink, rows) = match &order.change {
            Change::Append(rows) => (sink, rows),
            Change::Upsert(rows) => (sink.changelog(Changelog::new(["id"])), rows),
            other => panic!("{other:?} cannot be prepared"),
        };
        let sink = sink.open().await?;
        for record in records(rows) {
            sink.push(&record).await?;
        }
        Ok(serde_json::to_string(&sink.prepare(*epoch).await?).unwrap())
    }

    pub async fn commit_prepared(&self, writer_id: &str, stored: &str) -> Result<Told> {
        let prepared: Prepared = serde_json::from_str(stored).unwrap();
        let report = self.table.sink(writer_id).open().await?.commit_prepared(&prepared).await?;
        Ok(told(report.skipped, report.version))
    }

    pub async fn read(&self, after: Vec<String>) -> Result<Read> {
        let snapshot = self.table.snapshot().await?;
        let mut rows = Rows::new();
        for batch in snapshot.scan().columns(["id", "v"]).await?.into_vec().await? {
            let column = |index| batch.column(index).as_primitive::<Int64Type>().values().to_vec();
            rows.extend(column(0).into_iter().zip(column(1)));
        }
        rows.sort();
        let table_id = snapshot.table_id().to_owned();
        Ok(Read { table_id, version: snapshot.version(), rows, after })
    }

    pub async fn read_counts(&self) -> Result<BTreeMap<u8, u8>> {
        let state = State::open(&self.log.latest().await?, "counts", None).await?;
        let keys = BinaryArray::from_iter_values((0..COUNTED_KEYS).map(|key| [key]));
        let counts = state.get(&keys, None).await?;
        Ok((0..).zip(&counts).filter_map(|(key, count)| Some((key, count?[0]))).collect())
    }
}

/// Reads one key of the state, and writes it back greater by one.
struct Count<'a>(&'a TableLog, u8);

#[async_trait]
impl Operation for Count<'_> {
    async fn stage(
        &mut self,
        base: Option<&Snapshot>,
        files: &mut NewFiles,
    ) -> Result<Transaction> {
        let state = State::open(existing(base, self.0.store())?, "counts", None).await?;
        let keys = BinaryArray::from_iter_values([[self.1]]);
        let count =
            state.get(&keys, None).await?.iter().flatten().next().map_or(0, |count| count[0]);
        let values = BinaryArray::from_iter_values([[count + 1]]);
        let update = Update { keys, values, header: Value::Null, forget_before_ms: None };
        let (txn, _) = state.update(update, files).await?;
        Ok(Transaction { actions: [txn].into_iter().collect(), ..Transaction::new("COUNT") })
    }
}
