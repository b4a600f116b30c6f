//! Reads an input into batches: in one pass when its start tells its schema, and else in two.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use deltaic_protocol::{Error, Result, Schema, err};
use deltaic_storage::{BatchStream, Context};
use futures::future::{self, BoxFuture, Either};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::build::{self, Built};
use crate::data::Part;
use crate::infer::Evidence;
use crate::infer::plan::{Plan, Planner};
use crate::infer::shape::{Place, Shape};
use crate::limits::{BLOCK_BYTES, INLINE_BYTES};
use crate::options::Settings;
use crate::read::bytes::Meter;
use crate::read::{Piece, Pieces, Reading, encoding};
use crate::rejects::{Reject, RejectsFile};
use crate::reshape::{Misfit, Reshape, Reshaped};
use crate::split::Records;
use crate::{Data, Options, Target};

/// An input that is being read.
pub struct Input {
    /// The columns of the batches: those that the input has, named and typed as the table has
    /// them. At the top level all are nullable.
    pub schema: Schema,
    /// The schema that the table must have to take the batches.
    pub table_schema: Schema,
    /// The records, in order, with exactly the Arrow types of `schema`.
    pub batches: BatchStream,
}

/// Messages that are being read: see [`Source::open_messages`].
pub struct Traced {
    /// As in [`Input`].
    pub schema: Schema,
    /// The records, in order.
    pub batches: BoxStream<'static, Result<(RecordBatch, Trace)>>,
}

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
        self.pass.set_aside(self.reshaped.refuse(rows, &self.pass.planner.settings)?).await?;
        self.pass.sync().await
    }
}

/// An input that can be opened, and opened again.
///
/// The schema is first inferred from the start of the input. If a later record changes it, the
/// batches end in an error and [`must_restart`](Self::must_restart) says so. The next
/// [`open`](Self::open) then looks at every record first, so its schema is final.
/// [`consume`](Self::consume) does both.
pub struct Source {
    ctx: Context,
    data: Data,
    settings: Arc<Settings>,
    total_bytes: Option<u64>,
    rejects: Option<Arc<RejectsFile>>,
    /// Set by the newest pass when it finds that its schema is wrong.
    drifted: Arc<AtomicBool>,
    /// The start of this input has misled before.
    thorough: bool,
    reshape: Option<Arc<dyn Reshape>>,
}

impl Source {
    /// Checks the options, and that the files exist.
    pub fn new(mut data: Data, ctx: &Context) -> Result<Self> {
        let (settings, total_bytes) = data.check()?;
        let rejects = settings.options.rejects.clone().map(|path| Arc::new(RejectsFile::new(path)));
        let (ctx, drifted) = (ctx.clone(), Arc::default());
        Ok(Self {
            ctx,
            data,
            settings,
            total_bytes,
            rejects,
            drifted,
            thorough: false,
            reshape: None,
        })
    }

    /// How the input is to be read.
    pub fn options(&self) -> &Options {
        &self.settings.options
    }

    /// Whether the last pass failed only because a late record changed the schema.
    pub fn must_restart(&self) -> bool {
        self.drifted.load(Ordering::Relaxed) && self.is_replayable()
    }

    /// Whether the input can be opened again. A stream of Arrow batches cannot.
    pub fn is_replayable(&self) -> bool {
        self.data.parts.iter().all(|part| match part {
            Part::Stream(_) => false,
            Part::Pipe(pipe) => pipe.is_replayable(),
            _ => true,
        })
    }

    /// How many records the last pass has put in the rejects file.
    pub fn rejected(&self) -> u64 {
        self.rejects.as_ref().map_or(0, |rejects| rejects.count())
    }

    /// Runs `consumer` on the input, and again if a late record changes the schema.
    pub async fn consume<'a, T>(
        &mut self,
        target: &Target,
        consumer: impl Fn(Input) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        loop {
            let input = self.open(target).await?;
            match consumer(input).await {
                Err(_) if self.must_restart() => {}
                done => return done,
            }
        }
    }

    /// Starts a pass over the input, from its first record.
    pub async fn open(&mut self, target: &Target) -> Result<Input> {
        self.reshape = None;
        let (pass, pieces) = self.start(target).await?;
        let (schema, table_schema) = (pass.plan.schema.clone(), pass.plan.table_schema.clone());
        let batches = pass.batches(pieces).map_ok(|(batch, _)| batch).boxed();
        Ok(Input { schema, table_schema, batches })
    }

    /// Starts a pass over the flat records that `reshape` makes of the input.
    pub async fn open_messages(
        &mut self,
        target: &Target,
        reshape: Arc<dyn Reshape>,
    ) -> Result<Traced> {
        self.reshape = Some(reshape);
        let (pass, pieces) = self.start(target).await?;
        Ok(Traced { schema: pass.plan.schema.clone(), batches: pass.batches(pieces) })
    }

    async fn start(&mut self, target: &Target) -> Result<(Arc<Pass>, Pieces)> {
        self.thorough |= std::mem::take(&mut self.drifted).load(Ordering::Relaxed);
        if let Some(rejects) = self.rejects.clone().filter(|rejects| rejects.count() > 0) {
            self.ctx.blocking(move || rejects.rewind()).await?;
        }
        let planner = Arc::new(Planner::new(target, self.settings.clone())?);
        let (mut evidence, mut pieces, mut whole) = self.look(&planner, self.thorough).await?;
        let mut plan = planner.plan(&evidence, whole)?;
        if plan.undecided && !whole && self.is_replayable() {
            drop(pieces);
            (evidence, pieces, whole) = self.look(&planner, true).await?;
            plan = planner.plan(&evidence, whole)?;
        }
        let pass = Pass {
            ctx: self.ctx.clone(),
            planner,
            plan,
            sample: evidence,
            whole,
            drifted: self.drifted.clone(),
            rejects: self.rejects.clone(),
            reshape: self.reshape.clone(),
        };
        Ok((Arc::new(pass), pieces))
    }

    fn pieces(&self) -> Pieces {
        let reading = Reading {
            ctx: self.ctx.clone(),
            settings: self.settings.clone(),
            meter: Meter::new(self.data.progress.clone(), self.total_bytes),
            prompt: false,
            follow: false,
        };
        reading.pieces(self.data.parts.clone())
    }

    /// Gathers evidence from the start of the input, or from all of it. Returns it with the pieces
    /// from the first on, and whether it covers them all.
    async fn look(&self, planner: &Arc<Planner>, at_all: bool) -> Result<(Evidence, Pieces, bool)> {
        let mut evidence = Evidence::default();
        for part in &self.data.parts {
            let schema = match part {
                Part::Stream(stream) => stream.schema(),
                Part::Piece(Piece::Rows(rows)) => rows.batch.schema(),
                _ => continue,
            };
            evidence.add_schema(match &self.reshape {
                Some(reshape) => reshape.rows(&RecordBatch::new_empty(schema))?.schema(),
                None => schema,
            });
        }
        let examine = |piece: Piece| {
            let (planner, light) = (
                planner.clone(),
                !matches!(&piece, Piece::Text(block) if block.bytes.len() > INLINE_BYTES),
            );
            let reshape = self.reshape.clone();
            run(&self.ctx, light, move || {
                let piece = Reshaped::new(piece, reshape.as_deref())?.piece;
                Evidence::of(&piece, planner.guide(), &planner.settings)
            })
        };
        let mut pieces = self.pieces();
        if at_all {
            let mut found = pieces.map_ok(examine).try_buffered(self.ctx.threads() + 1);
            while let Some(more) = found.try_next().await? {
                evidence.add(more)?;
            }
            return Ok((evidence, self.pieces(), true));
        }
        let (mut sample, mut bytes, mut whole) = (Vec::new(), 0, false);
        while bytes < BLOCK_BYTES / 2 && !whole {
            let Some(piece) = pieces.try_next().await? else {
                (whole, pieces) = (true, stream::empty().boxed());
                continue;
            };
            bytes += match &piece {
                Piece::Text(block) => block.bytes.len(),
                // Its schema is all there is to know, and the next batch may be slow to come.
                Piece::Rows(_) => BLOCK_BYTES,
            };
            evidence.add(examine(piece.clone()).await?)?;
            sample.push(Ok(piece));
        }
        Ok((evidence, stream::iter(sample).chain(pieces).boxed(), whole))
    }
}

/// Does light work here and now, and other work on the pool.
fn run<T, F>(
    ctx: &Context,
    light: bool,
    work: F,
) -> impl Future<Output = Result<T>> + Send + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> Result<T> + Send + 'static,
{
    if light {
        return Either::Left(future::ready(work()));
    }
    let started = ctx.cpu(work);
    Either::Right(async move { started.await? })
}

/// One pass that builds batches to a plan.
struct Pass {
    ctx: Context,
    planner: Arc<Planner>,
    plan: Plan,
    /// What the plan was made from, and whether that was the whole input.
    sample: Evidence,
    whole: bool,
    drifted: Arc<AtomicBool>,
    rejects: Option<Arc<RejectsFile>>,
    reshape: Option<Arc<dyn Reshape>>,
}

impl Pass {
    fn batches(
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
            run(&pass.ctx, light, move || {
                let mut reshaped = Reshaped::new(piece?, owned.reshape.as_deref())?;
                let mut built = owned.build(&reshaped.piece)?;
                built.rejects = reshaped.rejects(built.rejects, &owned.planner.settings)?;
                Ok((built, reshaped))
            })
        };
        let built = pieces.map(start).buffered(self.ctx.threads() * 2);
        let next = |(pass, mut built): (Arc<Self>, BoxStream<'static, Result<_>>)| async move {
            while let Some((Built { batch, rejects }, reshaped)) = built.try_next().await? {
                pass.set_aside(rejects).await?;
                if batch.num_rows() > 0 {
                    let trace = Trace { pass: pass.clone(), reshaped };
                    return Ok(Some(((batch, trace), (pass, built))));
                }
            }
            pass.finish().await.map(|()| None)
        };
        stream::try_unfold((self, built.boxed()), next).boxed()
    }

    fn build(&self, piece: &Piece) -> Result<Built> {
        let settings = &*self.planner.settings;
        match piece {
            Piece::Rows(rows) => {
                if !self.sample.arrow.contains(rows.batch.schema_ref()) {
                    self.review(Evidence::of(piece, self.planner.guide(), settings)?)?;
                }
                build::rows::build(rows, &self.plan, settings)
            }
            Piece::Text(block) => {
                let (text, not_text) = encoding::decode(block);
                let place = Place { block, text: &text, settings };
                let mut records = Records::split(block, &text, settings)?;
                records.malformed.extend(not_text);
                build::text(&place, records, &self.plan, &|records| {
                    if self.whole {
                        return Ok(());
                    }
                    let text = Shape::of_records(&place, records, self.planner.guide())?;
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
        // Having seen everything and being wrong all the same, another pass would do no better.
        self.drifted.store(!self.whole, Ordering::Relaxed);
        Err(changed(&plan))
    }

    async fn set_aside(&self, rejects: Vec<Reject>) -> Result<()> {
        match self.rejects.clone() {
            _ if rejects.is_empty() => Ok(()),
            Some(file) => self.ctx.blocking(move || file.append(&rejects)).await,
            None => rejects.into_iter().next().map_or(Ok(()), |first| Err(first.into_error())),
        }
    }

    async fn finish(&self) -> Result<()> {
        self.plan.warnings.iter().for_each(deltaic_protocol::warn_with_remedy);
        self.sync().await
    }

    async fn sync(&self) -> Result<()> {
        match self.rejects.clone() {
            Some(file) if file.count() > 0 => self.ctx.blocking(move || file.sync()).await,
            _ => Ok(()),
        }
    }
}

fn changed(plan: &Plan) -> Error {
    err!(
        InvalidData,
        "later records change the input's columns to ({}), and it cannot be read again: \
         declare them with --schema",
        plan.schema
    )
}
