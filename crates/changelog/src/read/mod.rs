//! Brings every form of changelog into one.
//!
//! `json` and `arrow_envelope` take the row out of each message, so that `records` can give it the
//! table's types as it does for any input. `flatten` then adds what each change does, to which key
//! and at which position. The result waits in memory or on disk, since it may be needed again.

mod arrow_envelope;
mod doubts;
mod flatten;
mod json;
mod message;
mod pass;
mod shape;
mod summary;
mod tables;
mod tabular;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use deltaic_mutate::{Block, BlockWriter, Reach};
use deltaic_protocol::{DataType, Field, Result, Schema, TableConfig};
use deltaic_records::{JsonBlock, Reshape, Source};
use deltaic_storage::{Resources, Share, TableStore};
use futures::TryStreamExt;

use self::doubts::Doubt;
use self::flatten::Flattener;
pub(crate) use self::flatten::Refused;
pub(crate) use self::pass::path_of;
use self::pass::{Learned, Pass};
pub(crate) use self::shape::{Kind, Producer, Shape};
use self::summary::Summary;
use crate::columns::{self, is_hidden};
use crate::header::StateHeader;
use crate::spec::Changelog;
use crate::types::undeclared::Spelling;

/// All the changes of an input.
pub(crate) struct Changes {
    /// The types of the rows' columns, as far as any has a value.
    pub schema: Schema,
    /// The columns that messages declare, where the table lacks them or has them narrower.
    pub declared: Schema,
    /// Those that the user declared.
    pub by_user: Schema,
    /// The column for values that do not fit.
    pub rescue: Option<String>,
    /// With row history, the type of each ordering column, unless there is no change.
    pub order_types: Vec<DataType>,
    /// The columns of the blocks, hidden ones included.
    pub block_schema: SchemaRef,
    pub blocks: Vec<Block>,
    pub summary: Summary,
    /// Whether all ordering columns are columns of the row.
    pub orders_by_row: bool,
    pub source_tables: BTreeSet<String>,
    pub decimals: Option<Spelling>,
}

impl Changes {
    /// The names of the columns that inserts and updates have, as first seen.
    pub fn given_names(&self) -> Vec<&str> {
        let shapes = self.summary.shapes().filter(|shape| shape.kind.sets());
        let mut seen = hashbrown::HashSet::new();
        let names = shapes.flat_map(|shape| &shape.columns).map(|column| column.name.as_str());
        let mut names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
        if !names.is_empty() {
            names.extend(self.rescue.as_deref());
        }
        names
    }
}

/// What the changes are read for.
pub(crate) struct Reading<'a> {
    pub changelog: &'a Arc<Changelog>,
    pub store: &'a TableStore,
    pub table: Option<&'a TableConfig>,
    pub header: &'a StateHeader,
    pub refused: Arc<Refused>,
}

struct Reshaper(Arc<Pass>);

impl Reshape for Reshaper {
    fn json(&self, block: &mut JsonBlock<'_>) {
        json::rewrite(block, &self.0);
    }

    fn rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        arrow_envelope::flatten(batch, &self.0)
    }
}

impl Reading<'_> {
    /// Reads the input, and again as long as it changes what is known of its types.
    pub async fn read(&self, source: &mut Source) -> Result<Changes> {
        let stated = source.options().decimal_mark.map(|_| Spelling::Digits);
        let mut decimals = stated.or(self.header.decimals).or(Some(Spelling::Digits));
        let mut learned = Learned::default();
        loop {
            let Self { changelog, table, header, .. } = *self;
            let pass = Pass::new(changelog, table, source.options(), header, learned, decimals);
            let pass = Arc::new(pass);
            let read = self.read_once(source, &pass).await;
            pass.check()?;
            learned = pass.learned();
            let evident = stated.or(pass.decimals.evident(header.decimals));
            match read {
                Ok(Some(changes)) if !pass.decimals.contradicts(evident) => {
                    return Ok(Changes { decimals: evident, ..changes });
                }
                Ok(Some(_)) => decimals = evident,
                Ok(None) => {}
                Err(_) if source.must_restart() => {}
                Err(_) if pass.is_outdated() && source.is_replayable() => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` if the pass has learned something that it should have known from the start.
    async fn read_once(&self, source: &mut Source, pass: &Arc<Pass>) -> Result<Option<Changes>> {
        let context = self.store.context();
        let mut input =
            source.open_messages(&pass.target(), Arc::new(Reshaper(pass.clone()))).await?;
        let mut schema = input.schema.clone();
        schema.fields.retain(|field| !is_hidden(&field.name));
        let declared = pass.learned().declared;
        let is_new = |field: &&Field| {
            pass.may_add && pass.given.field(&field.name).or(declared.field(&field.name)).is_none()
        };
        let doubt = |field: &Field| {
            Doubt::new(&field.name, self.changelog.key_number(&field.name).is_some())
        };
        let mut doubts: Vec<_> = schema.fields.iter().filter(is_new).map(doubt).collect();
        let mut flattener = self.flattener(pass, &schema);
        let waiting = context.memory().share(Share::Source);
        let mut writer = BlockWriter::new(self.store, Reach::Process, waiting);
        let mut blocks = Vec::new();
        let mut block_schema = flatten::hidden_columns();

        while !pass.is_outdated() {
            pass.check()?;
            let Some((batch, trace)) = input.batches.try_next().await? else { break };
            let names = trace.columns();
            let flatten = move || {
                let flat = flattener.flatten(&batch, names.as_deref());
                if flattener.summary.has(Producer::UntypedDebezium) {
                    doubts.iter_mut().for_each(|doubt| doubt.see(&batch));
                }
                (flat, flattener, doubts)
            };
            let flat;
            (flat, flattener, doubts) = context.cpu(flatten).await?;
            let (changes, misfits) = flat?;
            trace.refuse(misfits).await?;
            block_schema = changes.schema();
            blocks.push(writer.write(changes).await?);
        }
        if pass.is_outdated() {
            return Ok(None);
        }
        pass.check()?;
        doubts::check(&doubts)?;
        writer.finish().await?;
        let is_outside = |number| input.schema.field(&columns::order(number)).is_some();
        let order_types = std::mem::take(&mut flattener.summary.order_types);
        let order_types = order_types.iter().map(DataType::from_arrow);
        Ok(Some(Changes {
            schema,
            declared,
            by_user: pass.options.schema.clone().unwrap_or_default(),
            rescue: pass.options.rescue.clone(),
            order_types: order_types.collect::<Result<_>>()?,
            block_schema,
            blocks,
            summary: flattener.summary,
            orders_by_row: !(0..self.changelog.order_by.len()).any(is_outside),
            source_tables: pass.tables.finish(),
            decimals: None,
        }))
    }

    fn flattener(&self, pass: &Arc<Pass>, input: &Schema) -> Flattener {
        let all = if pass.may_add { pass.known.merge(input) } else { pass.known.clone() };
        let is_plain = |field: &&Field| self.changelog.is_plain(field);
        let partitions = self.table.map(TableConfig::partition_columns).unwrap_or_default();
        let is_key = |name: &&String| self.changelog.key_number(name).is_some();
        Flattener {
            pass: pass.clone(),
            refused: self.refused.clone(),
            partition_keys: partitions.iter().filter(is_key).cloned().collect(),
            whole_row: all.fields.iter().filter(is_plain).map(|own| own.name.clone()).collect(),
            arrivals: self.header.arrivals,
            summary: Summary::default(),
        }
    }
}
