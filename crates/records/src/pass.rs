//! One pass over an input, which builds its batches to a plan.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use deltaic_protocol::{Result, bail, remedy, warn_with_remedy};
use deltaic_storage::{Context, Resources};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::build::{self, Built};
use crate::ending::EndWatch;
use crate::infer::Evidence;
use crate::infer::plan::{Plan, Planner};
use crate::infer::shape::{BlockText, Shape};
use crate::limits::INLINE_BYTES;
use crate::read::{Piece, Pieces};
use crate::rejects::keeper::{Keeper, set_aside};
use crate::reshape::{Misfit, Reshape, Reshaped};
use crate::split::decoded::Decoded;

/// Leads from the rows of a batch back to their records.
pub struct Trace {
    pass: Arc<Pass>,
    reshaped: Reshaped,
}

impl Trace {
    /// The columns that the batch's own file has. `None` for JSON, where each record has its own.
    pub fn columns(&self) -> Option<Vec<String>> {
        self.reshaped.columns()
    }

    /// Puts the records of these rows in the rejects file, or without one fails on the first.
    pub async fn refuse(&self, mut rows: Vec<(usize, Misfit)>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_by_key(|(row, _)| *row);
        let rejects = self.reshaped.refuse(rows, &self.pass.planner.settings)?;
        set_aside(self.pass.rejects.as_deref(), &rejects).await?;
        self.pass.sync().await
    }
}

pub(crate) struct Pass {
    pub ctx: Context,
    pub planner: Arc<Planner>,
    pub plan: Plan,
    /// What the plan was made from, and whether that was the whole input.
    pub sample: Evidence,
    pub whole: bool,
    pub drifted: Arc<AtomicBool>,
    pub watch: Arc<Mutex<EndWatch>>,
    pub rejects: Option<Arc<Keeper>>,
    pub reshape: Option<Arc<dyn Reshape>>,
}

impl Pass {
    pub fn batches(
        self: Arc<Self>,
        pieces: Pieces,
    ) -> BoxStream<'static, Result<(RecordBatch, Trace)>> {
        let pass = self.clone();
        let start = move |piece: Result<Piece>| {
            let light = match &piece {
                Ok(Piece::Text(block)) => block.bytes.len() <= INLINE_BYTES,
                Ok(Piece::Rows(rows)) => {
                    rows.batch.num_rows() == 0 || build::rows::fits(&rows.batch, &pass.plan)
                }
                Err(_) => true,
            };
            let owned = pass.clone();
            pass.ctx.compute(light, move || {
                let mut reshaped = Reshaped::new(piece?, owned.reshape.as_deref(), &owned.planner)?;
                let mut built = owned.build(&reshaped.piece)?;
                built.rejects = reshaped.rejects(built.rejects)?;
                Ok((built, reshaped))
            })
        };
        let built = pieces.map(start).buffered(self.ctx.threads() * 2);
        type Results = BoxStream<'static, Result<(Built, Reshaped)>>;
        let next = |(pass, mut results): (Arc<Self>, Results)| async move {
            while let Some((built, reshaped)) = results.try_next().await? {
                pass.watch().add(&reshaped.original, &built);
                set_aside(pass.rejects.as_deref(), &built.rejects).await?;
                if built.batch.num_rows() > 0 {
                    let trace = Trace { pass: pass.clone(), reshaped };
                    return Ok(Some(((built.batch, trace), (pass, results))));
                }
            }
            pass.finish().await.map(|()| None)
        };
        stream::try_unfold((self, built.boxed()), next).boxed()
    }

    fn watch(&self) -> MutexGuard<'_, EndWatch> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn build(&self, piece: &Piece) -> Result<Built> {
        let settings = &*self.planner.settings;
        if let Piece::Text(block) = piece {
            self.planner.guide().check_header(&block.origin)?;
        }
        if settings.options.record_column.is_some() {
            return build::whole::build(piece, &self.plan, settings);
        }
        match piece {
            Piece::Rows(rows) => {
                if !self.sample.arrow.contains(rows.batch.schema_ref()) {
                    self.review(Evidence::of(piece, self.planner.guide(), settings)?)?;
                }
                match &self.plan.rescue {
                    Some(rescue) => build::rescue_rows::build(rows, &self.plan, rescue, settings),
                    None => build::rows::build(rows, &self.plan, settings),
                }
            }
            Piece::Text(block) => {
                let (decoded, not_text) = Decoded::new(block, self.planner.guide().schema);
                let input = BlockText { block, text: &decoded.text, settings };
                let mut records = decoded.records(settings)?;
                records.malformed.extend(not_text);
                build::text(input, records, &self.plan, &|records| {
                    if self.whole {
                        return Ok(());
                    }
                    let text = Shape::of_records(input, records, self.planner.guide())?;
                    self.review(Evidence { text, arrow: Vec::new() })
                })
            }
        }
    }

    /// Fails if the plan would have been another one had `more` been seen in time.
    fn review(&self, more: Evidence) -> Result<()> {
        let mut evidence = self.sample.clone();
        evidence.add(more)?;
        let plan = self.planner.plan(&evidence, self.whole)?;
        if plan.same_as(&self.plan) && (self.whole || !plan.undecided) {
            return Ok(());
        }
        // If the plan was made from the whole input, another pass would do no better.
        self.drifted.store(!self.whole, Ordering::Relaxed);
        bail!(
            InvalidData,
            "later records change the input's columns to ({}), and it cannot be read again: \
             declare them with {}",
            plan.schema,
            remedy!(schema(..))
        )
    }

    async fn finish(&self) -> Result<()> {
        self.plan.warnings.iter().for_each(warn_with_remedy);
        self.sync().await?;
        self.watch().end();
        Ok(())
    }

    async fn sync(&self) -> Result<()> {
        match &self.rejects {
            Some(keeper) if keeper.count() > 0 => keeper.sync().await,
            _ => Ok(()),
        }
    }
}
