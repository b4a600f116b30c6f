//! Makes changes of typed records: each gets its key and position as bytes, and its shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, Int32Array, Int64Array,
    Int64Builder, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, interleave, is_not_null, nullif, take};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, SchemaRef};
use deltaic_protocol::columns::COMMIT_VERSION;
use deltaic_protocol::{Result, remedy, same_name};
use deltaic_records::Misfit;
use deltaic_write::cast_lossless;

use super::pass::Pass;
use super::shape::{FLAT_LSN, Kind, Producer, Shape};
use super::summary::Summary;
use super::tabular;
use crate::columns::{self, KEY, LINK, ORDINAL, POSITION, SHAPE, batch_of, find, is_hidden, named};
use crate::key;
use crate::position::{self, Moments, Tie};

/// The records that are refused for what came to light after they were read, by their ordinals.
pub(crate) type Refused = BTreeMap<u64, Arc<Misfit>>;

pub(super) struct Flattener {
    pub pass: Arc<Pass>,
    pub refused: Arc<Refused>,
    /// The keys that are also partition columns.
    pub partition_keys: Vec<String>,
    /// The columns that a whole row has.
    pub whole_row: Vec<String>,
    /// The changes that earlier commits have counted.
    pub arrivals: u64,
    pub summary: Summary,
}

/// What the rows of one batch say, apart from their values.
struct Records {
    shapes: Vec<Option<i32>>,
    keys: Vec<ArrayRef>,
    /// All null where the key stays, or the change does not say what it was.
    old_keys: Option<Vec<ArrayRef>>,
    orders: Vec<ArrayRef>,
    /// Whether the first ordering column is one of the row's.
    orders_by_row: bool,
    versions: Option<Int64Array>,
    links: Option<Int64Array>,
    /// The NOT NULL columns that have nulls.
    broken: Vec<(String, ArrayRef)>,
}

/// Which of its record's keys a change has.
const OWN_KEY: usize = 0;
const OLD_KEY: usize = 1;

#[derive(Default)]
struct HiddenColumns {
    /// For each change, which key it has, and its record.
    picks: Vec<(usize, usize)>,
    keys: BinaryBuilder,
    positions: BinaryBuilder,
    shapes: Vec<i32>,
    links: Int64Builder,
}

impl Flattener {
    /// `names` are the columns of the batch's file, unless that is JSON.
    pub fn flatten(
        &mut self,
        batch: &RecordBatch,
        names: Option<&[String]>,
    ) -> Result<(RecordBatch, Vec<(usize, Misfit)>)> {
        let mut misfits = Vec::new();
        let records = self.records(batch, names, &mut misfits)?;
        let moved_out = self.pass.shapes.number(Shape {
            kind: Kind::Delete,
            producer: Producer::Other,
            columns: Vec::new(),
            has_old_row: true,
        });
        self.pass.shapes.catch_up(&mut self.summary.shapes);
        if self.pass.changelog.keep_history {
            self.summary.counts_arrivals =
                self.pass.changelog.order_by.is_empty() && records.versions.is_none();
            self.summary.see_orders(&records.orders);
        }
        let moments = Moments::new(&records.orders)?;
        let keys = key::encode(&records.keys)?;
        let old_keys = records.old_keys.as_deref().map(key::encode).transpose()?;

        let mut hidden = HiddenColumns::default();
        let mut position = Vec::new();
        for (row, number) in records.shapes.iter().enumerate() {
            let Some(number) = *number else { continue };
            let ordinal = self.summary.records + row as u64;
            let shape = &*self.summary.shapes[number as usize].clone();
            let checked = match self.refused.get(&ordinal) {
                Some(misfit) => Err(Misfit::clone(misfit)),
                None => records.check(row, shape),
            };
            position.clear();
            let mut placed = || self.push_position(&records, &moments, row, shape, &mut position);
            if let Err(misfit) = checked.and_then(|()| placed()) {
                misfits.push((row, misfit));
                continue;
            }
            self.summary.see(number, &position);
            if shape.kind == Kind::Truncate {
                self.summary.see_truncate(&position, ordinal, &records.orders, row)?;
                continue;
            }
            let key = keys.value(row);
            let old_key = records.old_key(old_keys.as_ref(), row).filter(|old| *old != key);
            let mut link = value_at(records.links.as_ref(), row);
            if let Some(old_key) = old_key {
                // No LSN is negative.
                link = Some(-1 - ordinal as i64);
                self.summary.see(moved_out, &position);
                hidden.push((OLD_KEY, row), old_key, &position, moved_out, link);
            }
            if shape.kind == Kind::Delete {
                self.summary.last_delete = link;
            } else {
                if link.is_some() && !self.inherits(shape, old_key.is_some()) {
                    link = None;
                }
                self.summary.wanted_links.extend(link);
                self.summary.last_delete = None;
            }
            hidden.push((OWN_KEY, row), key, &position, number, link);
        }
        let changes = self.assemble(batch, &records, hidden)?;
        self.summary.records += batch.num_rows() as u64;
        Ok((changes, misfits))
    }

    fn records(
        &self,
        batch: &RecordBatch,
        names: Option<&[String]>,
        misfits: &mut Vec<(usize, Misfit)>,
    ) -> Result<Records> {
        let changelog = &self.pass.changelog;
        let nulls = || new_null_array(&DataType::Null, batch.num_rows());
        let integers = |name| -> Result<_> {
            let values = find(batch, name).map(|own| cast(own, &DataType::Int64)).transpose()?;
            Ok(values.map(|values| values.as_primitive::<Int64Type>().clone()))
        };
        let shapes = match names {
            Some(names) => tabular::shapes(batch, names, &self.pass, misfits)?,
            None => columns::require(batch, SHAPE)?.as_primitive::<Int32Type>().iter().collect(),
        };
        let mut keys = Vec::new();
        for name in &changelog.keys {
            keys.push(self.as_stored(name, find(batch, name).cloned().unwrap_or_else(nulls))?);
        }
        let mut orders = Vec::new();
        for (number, name) in changelog.order_by.iter().enumerate() {
            orders.push(match (find(batch, &columns::order(number)), find(batch, name)) {
                (Some(outside), Some(own)) => {
                    let as_text = |values| cast(values, &DataType::Utf8);
                    zip(&is_not_null(outside)?, &as_text(outside)?, &as_text(own)?)?
                }
                (outside, own) => outside.or(own).map(position::readable).unwrap_or_else(nulls),
            });
        }
        let versions = integers(COMMIT_VERSION)?;
        if orders.is_empty() {
            orders.extend(versions.clone().map(|versions| Arc::new(versions) as ArrayRef));
        }
        if orders.is_empty() && changelog.keep_history {
            let first = (self.arrivals + self.summary.records + 1) as i64;
            orders.push(Arc::new(Int64Array::from_iter_values((first..).take(batch.num_rows()))));
        }
        let is_broken = |(name, values): &(String, ArrayRef)| {
            values.null_count() > 0 && self.pass.given.field(name).is_some_and(|own| !own.nullable)
        };
        Ok(Records {
            shapes,
            old_keys: self.old_keys(batch, &keys)?,
            keys,
            orders,
            orders_by_row: find(batch, &columns::order(0)).is_none()
                && changelog.order_by.first().is_some_and(|name| !Producer::Debezium.adds(name)),
            versions,
            links: integers(if names.is_some() { FLAT_LSN } else { LINK })?,
            broken: named(batch).filter(is_broken).collect(),
        })
    }

    /// What `keys` were before, if any row says. A part that was always null may have no column.
    fn old_keys(&self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<Option<Vec<ArrayRef>>> {
        let given: Vec<_> =
            (0..keys.len()).map(|key| find(batch, &columns::old_key(key))).collect();
        if given.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut old_keys = Vec::new();
        for ((name, new), old) in self.pass.changelog.keys.iter().zip(keys).zip(given) {
            let data_type = deltaic_protocol::DataType::from_arrow(new.data_type())?;
            old_keys.push(match old {
                Some(old) => self.as_stored(name, cast_lossless(old, &data_type)?)?,
                None => new_null_array(new.data_type(), new.len()),
            });
        }
        Ok(Some(old_keys))
    }

    /// An empty partition value is stored as null, so that is the key under which its row is found.
    fn as_stored(&self, name: &str, values: ArrayRef) -> Result<ArrayRef> {
        if !self.partition_keys.iter().any(|key| same_name(key, name)) {
            return Ok(values);
        }
        let empty = match values.data_type() {
            DataType::Utf8 => BooleanArray::from_unary(values.as_string::<i32>(), str::is_empty),
            DataType::Binary => {
                BooleanArray::from_unary(values.as_binary::<i32>(), <[u8]>::is_empty)
            }
            _ => return Ok(values),
        };
        Ok(nullif(&values, &empty)?)
    }

    fn push_position(
        &self,
        records: &Records,
        moments: &Moments,
        row: usize,
        shape: &Shape,
        position: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let is_feed = shape.producer == Producer::Feed;
        let version = if is_feed { value_at(records.versions.as_ref(), row) } else { None };
        let column = match self.pass.changelog.order_by.first() {
            Some(column) => column,
            None if version.is_some() || self.pass.changelog.keep_history => COMMIT_VERSION,
            None => return Ok(()),
        };
        if !moments.has(row) {
            return Err(unordered(column, "has no value"));
        }
        moments.push(row, position);
        // Such a delete has the position of the row that it deletes, if it has one at all.
        let repeats_row =
            shape.kind == Kind::Delete && shape.producer.is_debezium() && records.orders_by_row;
        if repeats_row && !shape.has_old_row && position::is_filler(position) {
            return Err(unordered(column, "is a delete that has only a filler"));
        }
        let tie = match shape.kind {
            // A feed lists a commit's rows in no order. A key that was taken out and put in stays.
            kind if version.is_some() && kind.sets() => Tie::Last,
            Kind::Snapshot => Tie::First,
            _ if repeats_row => Tie::Last,
            _ => Tie::Usual,
        };
        // A version that is the moment itself breaks no tie.
        let version = if column == COMMIT_VERSION { None } else { version };
        position::push_tie(tie, version, position);
        Ok(())
    }

    /// Whether a change takes cells from the row that it replaces, if that has another key.
    fn inherits(&self, shape: &Shape, has_moved: bool) -> bool {
        let mentions = |name: &String| shape.columns.iter().any(|own| same_name(&own.name, name));
        let has_unchanged = || shape.columns.iter().any(|column| column.is_unchanged);
        if has_moved {
            has_unchanged() || !self.whole_row.iter().all(mentions)
        } else {
            shape.kind == Kind::Create && has_unchanged()
        }
    }

    fn assemble(
        &self,
        batch: &RecordBatch,
        records: &Records,
        mut hidden: HiddenColumns,
    ) -> Result<RecordBatch> {
        let picks = &hidden.picks;
        let is_whole = picks.iter().copied().eq((0..batch.num_rows()).map(|row| (OWN_KEY, row)));
        let rows = UInt32Array::from_iter_values(picks.iter().map(|pick| pick.1 as u32));
        let picked = |values: &ArrayRef| {
            if is_whole { Ok(values.clone()) } else { take(values, &rows, None) }
        };
        let mut columns = Vec::new();
        for (name, values) in named(batch).filter(|(name, _)| !is_hidden(name)) {
            let values = match (self.pass.changelog.key_number(&name), &records.old_keys) {
                (Some(key), Some(old)) => interleave(&[&records.keys[key], &old[key]], picks)?,
                (Some(key), None) => picked(&records.keys[key])?,
                (None, _) => picked(&values)?,
            };
            columns.push((name, values));
        }
        if self.pass.changelog.keep_history || records.orders_by_row {
            for (number, values) in records.orders.iter().enumerate() {
                columns.push((columns::order(number), picked(values)?));
            }
        }
        let first = self.summary.records as i64;
        let ordinals = Int64Array::from_iter_values(picks.iter().map(|pick| first + pick.1 as i64));
        let arrays: [(&str, ArrayRef); 5] = [
            (KEY, Arc::new(hidden.keys.finish())),
            (POSITION, Arc::new(hidden.positions.finish())),
            (SHAPE, Arc::new(Int32Array::from(hidden.shapes))),
            (LINK, Arc::new(hidden.links.finish())),
            (ORDINAL, Arc::new(ordinals)),
        ];
        columns.extend(arrays.map(|(name, values)| (name.to_owned(), values)));
        batch_of(columns, rows.len())
    }
}

impl Records {
    fn check(&self, row: usize, shape: &Shape) -> Result<(), Misfit> {
        let is_null = |values: &ArrayRef| is_null_at(values, row);
        if shape.producer.is_debezium()
            && shape.kind != Kind::Truncate
            && self.keys.iter().all(is_null)
        {
            let reason = "the change has no value in its key, so it names no row; use the columns \
                          of the source table's replica identity";
            return Err(Misfit { column: None, reason: reason.to_owned() });
        }
        let gives =
            |name| shape.columns.iter().any(|own| !own.is_unchanged && same_name(&own.name, name));
        if !shape.kind.sets() {
            return Ok(());
        }
        match self.broken.iter().find(|(name, values)| is_null(values) && gives(name)) {
            Some((name, _)) => Err(Misfit {
                column: Some(name.clone()),
                reason: "the value is null, but the column is NOT NULL".to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// A part of a key may be null, but one that is all null names no row.
    fn old_key<'k>(&self, encoded: Option<&'k BinaryArray>, row: usize) -> Option<&'k [u8]> {
        let names_row = self.old_keys.as_ref()?.iter().any(|values| !is_null_at(values, row));
        names_row.then_some(encoded?.value(row))
    }
}

impl HiddenColumns {
    fn push(
        &mut self,
        pick: (usize, usize),
        key: &[u8],
        position: &[u8],
        shape: i32,
        link: Option<i64>,
    ) {
        self.picks.push(pick);
        self.keys.append_value(key);
        self.positions.append_value(position);
        self.shapes.push(shape);
        self.links.append_option(link);
    }
}

/// The columns of an input without changes.
pub(super) fn hidden_columns() -> SchemaRef {
    use DataType::{Binary, Int32, Int64};
    let columns =
        [(KEY, Binary), (POSITION, Binary), (SHAPE, Int32), (LINK, Int64), (ORDINAL, Int64)];
    Arc::new(Schema::new(columns.map(|(name, own)| Field::new(name, own, true)).to_vec()))
}

fn is_null_at(values: &ArrayRef, row: usize) -> bool {
    values.data_type().is_null() || values.is_null(row)
}

fn value_at(values: Option<&Int64Array>, row: usize) -> Option<i64> {
    values.filter(|values| values.is_valid(row)).map(|values| values.value(row))
}

fn unordered(column: &str, fault: &str) -> Misfit {
    let reason = format!(
        "the change {fault} in the ordering column `{column}`; give {} a column that every change \
         has, deletes too, such as Debezium's `source.lsn`",
        remedy!(order_by(..))
    );
    Misfit { column: None, reason }
}
