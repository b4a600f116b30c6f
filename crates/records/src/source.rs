//! Reads an input into batches: in one pass when its start tells its schema, and else in two.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use deltaic_protocol::{Result, Schema};
use deltaic_storage::{BatchStream, Context, Resources};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::ending::{EndWatch, Ending};
use crate::infer::Evidence;
use crate::infer::plan::Planner;
use crate::limits::{BLOCK_BYTES, INLINE_BYTES};
use crate::options::Settings;
use crate::part::Part;
use crate::pass::{Pass, Trace};
use crate::read::bytes::Meter;
use crate::read::{Piece, Pieces, Reading};
use crate::rejects::keeper::{Keeper, set_aside};
use crate::reshape::{Reshape, Reshaped};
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
    rejects: Option<Arc<Keeper>>,
    /// What the newest pass has seen of the input's end.
    watch: Arc<Mutex<EndWatch>>,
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
        let rejects = Keeper::new(&settings, ctx)?.map(Arc::new);
        Ok(Self {
            ctx: ctx.clone(),
            data,
            settings,
            total_bytes,
            rejects,
            watch: Arc::default(),
            drifted: Arc::default(),
            thorough: false,
            reshape: None,
        })
    }

    /// Has the first pass look at every record that can be read twice, so that it needs no restart.
    pub fn thorough(self) -> Self {
        Self { thorough: self.is_replayable(), ..self }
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

    /// How the last pass found the input to end.
    pub fn ending(&self) -> Ending {
        let watch = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        watch.ending(self.rejected(), self.options())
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
    pub fn open<'a>(&'a mut self, target: &'a Target) -> BoxFuture<'a, Result<Input>> {
        Box::pin(async move {
            self.reshape = None;
            let (pass, pieces) = self.start(target).await?;
            let (schema, table_schema) = (pass.plan.schema.clone(), pass.plan.table_schema.clone());
            let batches = pass.batches(pieces).map_ok(|(batch, _)| batch).boxed();
            Ok(Input { schema, table_schema, batches })
        })
    }

    /// Starts a pass over the flat records that `reshape` makes of the input.
    pub fn open_messages<'a>(
        &'a mut self,
        target: &'a Target,
        reshape: Arc<dyn Reshape>,
    ) -> BoxFuture<'a, Result<Traced>> {
        Box::pin(async move {
            self.reshape = Some(reshape);
            let (pass, pieces) = self.start(target).await?;
            Ok(Traced { schema: pass.plan.schema.clone(), batches: pass.batches(pieces) })
        })
    }

    async fn start(&mut self, target: &Target) -> Result<(Arc<Pass>, Pieces)> {
        self.thorough |= std::mem::take(&mut self.drifted).load(Ordering::Relaxed);
        self.watch = Arc::default();
        if let Some(rejects) = &self.rejects {
            rejects.rewind().await?;
        }
        if self.data.list(&self.ctx).await? {
            self.total_bytes = self.data.check()?.1;
        }
        set_aside(self.rejects.as_deref(), &self.data.refused).await?;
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
            watch: self.watch.clone(),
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
        if self.options().record_column.is_some() {
            return Ok((evidence, self.pieces(), true));
        }
        for part in &self.data.parts {
            let schema = match part {
                Part::Stream(stream) => stream.schema.clone(),
                Part::Piece(Piece::Rows(rows)) => rows.batch.schema(),
                _ => continue,
            };
            evidence.add_schema(match &self.reshape {
                Some(reshape) => reshape.rows(&RecordBatch::new_empty(schema))?.schema(),
                None => schema,
            });
        }
        let examine = |piece: Piece| {
            let light = !matches!(&piece, Piece::Text(block) if block.bytes.len() > INLINE_BYTES);
            let (planner, reshape) = (planner.clone(), self.reshape.clone());
            self.ctx.compute(light, move || {
                let piece = Reshaped::new(piece, reshape.as_deref(), &planner)?.piece;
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
        let mut sample = Vec::new();
        let mut bytes = 0;
        while bytes < BLOCK_BYTES / 2 {
            let Some(piece) = pieces.try_next().await? else {
                return Ok((evidence, stream::iter(sample).boxed(), true));
            };
            bytes += match &piece {
                Piece::Text(block) => block.bytes.len(),
                // Its schema is all there is to know, and the next batch may be slow to come.
                Piece::Rows(_) => BLOCK_BYTES,
            };
            evidence.add(examine(piece.clone()).await?)?;
            sample.push(Ok(piece));
        }
        Ok((evidence, stream::iter(sample).chain(pieces).boxed(), false))
    }
}
