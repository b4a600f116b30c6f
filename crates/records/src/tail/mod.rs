//! Cuts an input into chunks of whole records, each with the position after it.
//!
//! A position counts records and carries a hash chained over them. To resume, the records before
//! it are read again and hashed, which is quick beside parsing them. That one way serves files,
//! pipes, compressed and columnar inputs, and proves that the input is the same one.
//!
//! What a position has passed is never read again, so a last record that may be incomplete is refused.

mod gather;
mod index;
pub(crate) mod search;

use std::sync::Arc;
use std::time::Duration;

use deltaic_protocol::{Error, Result, bail, remedy};
use deltaic_storage::Context;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use self::index::{Indexed, Record};
use crate::Data;
use crate::ending::{EndWatch, Ending};
use crate::options::Settings;
use crate::part::Part;
use crate::read::bytes::Meter;
use crate::read::{Framing, Piece, Pieces, Reading};
use crate::rejects::Reject;

/// A place between two records of an input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The records before it.
    pub records: u64,
    /// About how many bytes of text are before it, once decompressed. Resuming does not need it.
    pub offset: u64,
    /// A hash of the records before it, in order, whatever their line ends.
    pub fingerprint: u64,
}

impl Position {
    fn pass(&mut self, record: &Record) {
        self.fingerprint = chained(self.fingerprint, record.hash);
        self.records += 1;
        self.offset += record.bytes as u64;
    }
}

fn chained(fingerprint: u64, hash: u64) -> u64 {
    XxHash3_64::oneshot(&(u128::from(fingerprint) << 64 | u128::from(hash)).to_le_bytes())
}

/// How a [`Tail`] cuts, and where it starts.
#[derive(Clone, Debug)]
pub struct TailOptions {
    /// The most records in a chunk.
    pub max_records: usize,
    /// A chunk also ends once its records take this much memory.
    pub max_bytes: usize,
    /// How long a chunk's first record may wait for others.
    pub max_wait: Option<Duration>,
    /// Wait at the end of the last file for more.
    pub follow: bool,
    /// Start after these records, having checked that they are the same.
    pub resume: Option<Position>,
    /// An integer column whose values increase from record to record.
    pub position_column: Option<String>,
    /// Drop the leading records whose position column is at most this.
    pub after_value: Option<i64>,
}

impl Default for TailOptions {
    fn default() -> Self {
        Self {
            max_records: 50_000,
            max_bytes: 256 << 20,
            max_wait: None,
            follow: false,
            resume: None,
            position_column: None,
            after_value: None,
        }
    }
}

/// Some consecutive records.
pub struct Chunk {
    /// The records, with their line numbers and the options of the whole input.
    pub data: Data,
    /// How many there are, counting those that will prove malformed.
    pub records: u64,
    /// About how much memory they take.
    pub bytes: usize,
    /// The position after the last.
    pub position: Position,
    /// The greatest value of the position column so far. Malformed records have none.
    pub last_value: Option<i64>,
}

/// An input that is taken a chunk at a time.
pub struct Tail {
    ctx: Context,
    settings: Arc<Settings>,
    options: TailOptions,
    /// `None` once there will be no more. The lock is never taken; it makes the tail `Sync`.
    pieces: Option<std::sync::Mutex<Pieces>>,
    /// What has come from a pipe is lost unless it is used.
    from_pipe: bool,
    stopped: bool,
    /// The piece that is being cut.
    current: Option<Indexed>,
    position: Position,
    /// The fingerprint of the records that have landed before, by [`Indexed::saved_hashes`].
    saved_fingerprint: u64,
    passed_over: u64,
    last_value: Option<i64>,
    /// The value of the record before, also if it was dropped: a rerun must stop where a run did.
    previous_value: Option<i64>,
    gathered: Gathered,
    watch: EndWatch,
    /// The last piece was of lines that a writer can add to.
    can_grow: bool,
    /// It ended in a record that may be incomplete.
    is_cut: bool,
    /// Said once the records before it have been handed out.
    failure: Option<Error>,
    /// Messages that could not be decoded. They go with the first chunk.
    refused: Vec<Reject>,
}

/// The chunk so far.
#[derive(Default)]
struct Gathered {
    parts: gather::Parts,
    records: usize,
    bytes: usize,
    since_ms: i64,
}

impl Tail {
    /// Checks the options, and that the files exist. Nothing is read yet.
    pub fn new(mut data: Data, ctx: &Context, options: TailOptions) -> Result<Self> {
        if options.max_records == 0 {
            bail!(InvalidInput, "a batch needs room for at least one record");
        }
        let (settings, total) = data.check()?;
        for part in &data.parts {
            if let Part::Pipe(pipe) = part {
                pipe.read_once();
            }
        }
        let meter = Meter::new(data.progress, if options.follow { None } else { total });
        let reading = Reading {
            ctx: ctx.clone(),
            settings: settings.clone(),
            meter,
            prompt: true,
            follow: options.follow,
        };
        Ok(Self {
            ctx: ctx.clone(),
            settings,
            pieces: Some(reading.pieces(data.parts).into()),
            from_pipe: total.is_none(),
            stopped: false,
            current: None,
            position: Position::default(),
            saved_fingerprint: 0,
            passed_over: 0,
            last_value: options.after_value,
            previous_value: None,
            gathered: Gathered::default(),
            watch: EndWatch::default(),
            can_grow: false,
            is_cut: false,
            failure: None,
            refused: data.refused,
            options,
        })
    }

    /// Stops waiting for input. [`next`](Self::next) then hands out what it holds, and ends.
    pub fn stop(&mut self) {
        self.stopped = true;
        if !self.from_pipe {
            (self.pieces, self.current) = (None, None);
        }
    }

    /// How many records have been left out so far because they have landed before.
    pub fn passed_over(&self) -> u64 {
        self.passed_over
    }

    /// Sets the most records and bytes of the next chunk.
    pub fn set_room(&mut self, records: usize, bytes: usize) {
        (self.options.max_records, self.options.max_bytes) = (records.max(1), bytes);
    }

    /// Whether what it has read is plain lines, which can be followed as a writer adds to them.
    pub fn can_grow(&self) -> bool {
        self.can_grow
    }

    /// Whether its error is that the last record may be incomplete.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// How the input ended, once [`next`](Self::next) has no more. `None` if it was stopped before.
    pub fn ending(&self) -> Option<Ending> {
        (!self.stopped).then(|| self.watch.ending(0, &self.settings.options))
    }

    /// The next chunk, which is never empty. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        while !self.is_full() {
            let step = match self.current.take() {
                Some(piece) => self.cut(piece).map(|()| true),
                None if self.pieces.is_some() => self.fetch().await,
                None => break,
            };
            match step {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => (self.failure, self.pieces) = (Some(error), None),
            }
        }
        let Gathered { parts, records, bytes, .. } = std::mem::take(&mut self.gathered);
        let refused = std::mem::take(&mut self.refused);
        if records == 0 {
            return match (self.failure.take(), refused.first()) {
                (Some(error), _) => Err(error),
                // No chunk takes them, and no earlier run can have.
                (None, Some(first)) if self.position.records == 0 => bail!(InvalidData, "{first}"),
                (None, _) => Ok(None),
            };
        }
        let settings = Some(self.settings.clone());
        let data = Data { parts: parts.finish(), settings, refused, ..Data::default() };
        Ok(Some(Chunk {
            data,
            records: records as u64,
            bytes,
            position: self.position,
            last_value: self.last_value,
        }))
    }

    fn is_full(&self) -> bool {
        let Gathered { records, bytes, .. } = self.gathered;
        records >= self.options.max_records || (records > 0 && bytes >= self.options.max_bytes)
    }

    /// Waits for the next piece. Returns false if the chunk's time is up first.
    async fn fetch(&mut self) -> Result<bool> {
        let Some(Ok(pieces)) = self.pieces.as_mut().map(std::sync::Mutex::get_mut) else {
            return Ok(false);
        };
        let next = match self.options.max_wait {
            _ if self.stopped => pieces.next().now_or_never().flatten(),
            Some(wait) if self.gathered.records > 0 => {
                let waited = self.ctx.now_ms().saturating_sub(self.gathered.since_ms).max(0);
                let left = wait.saturating_sub(Duration::from_millis(waited as u64));
                if left.is_zero() {
                    return Ok(false);
                }
                tokio::select! {
                    biased;
                    next = pieces.next() => next,
                    () = self.ctx.sleep(left) => return Ok(false),
                }
            }
            _ => pieces.next().await,
        };
        let resume = self.options.resume.unwrap_or_default();
        match next {
            Some(piece) => {
                let column = self.options.position_column.as_deref();
                let piece = piece?;
                let indexed = Indexed::new(piece.clone(), column, &self.settings)?;
                self.watch.pass(&piece, !indexed.rest().is_empty());
                self.can_grow = matches!(&piece, Piece::Text(block)
                    if !block.origin.finished && !matches!(block.origin.framing, Framing::Document));
                self.current = Some(indexed);
            }
            None if self.position.records < resume.records && !self.stopped => bail!(
                InvalidInput,
                "the input has {} records, but this writer has landed {} from it, {ANOTHER_INPUT}",
                self.position.records,
                resume.records
            ),
            None => {
                self.pieces = None;
                self.watch.end();
            }
        }
        Ok(true)
    }

    /// Passes over the records of a piece that are before the position to resume from.
    fn pass_landed(&mut self, piece: &mut Indexed) -> Result<()> {
        let resume = self.options.resume.unwrap_or_default();
        let has_passed = self.pass_up_to(piece, resume.records);
        if has_passed
            && self.position.records == resume.records
            && !self.has_fingerprint(resume.fingerprint)
        {
            bail!(
                InvalidInput,
                "the first {} records of the input are not the ones that this writer has landed, {ANOTHER_INPUT}",
                resume.records
            );
        }
        Ok(())
    }

    /// Passes over the records of a piece that are among the first `count`, if there are any.
    fn pass_up_to(&mut self, piece: &mut Indexed, count: u64) -> bool {
        let to_go = count.saturating_sub(self.position.records);
        let passed = to_go.min(piece.rest().len() as u64) as usize;
        if passed == 0 {
            return false;
        }
        piece.rest()[..passed].iter().for_each(|record| self.position.pass(record));
        let saved = piece.saved_hashes(passed).into_iter().flatten();
        self.saved_fingerprint = saved.fold(self.saved_fingerprint, chained);
        self.passed_over += passed as u64;
        piece.take(passed);
        true
    }

    fn has_fingerprint(&self, fingerprint: u64) -> bool {
        [self.position.fingerprint, self.saved_fingerprint].contains(&fingerprint)
    }

    /// Whether the position column shows that a record has landed before.
    fn is_old(&self, record: &Record) -> bool {
        record.value.is_some() && record.value <= self.last_value
    }

    /// Passes over the records of a piece that have landed before, then gathers as many as fit.
    fn cut(&mut self, mut piece: Indexed) -> Result<()> {
        self.pass_landed(&mut piece)?;
        // An unfinished record has a piece to itself. It does no harm if its position shows that
        // it has landed before.
        if let Some(last) = piece.rest().first()
            && piece.is_unfinished()
            && !(self.is_old(last) && last.value > self.previous_value)
        {
            if piece.may_grow() {
                self.is_cut = true;
                bail!(
                    InvalidData,
                    "{}: the last record may be incomplete, since it has no line end or leaves a \
                     quote or a bracket open, so it is not committed. Run this again when there is \
                     more, or pass {} if the input is whole",
                    piece.location(0),
                    remedy!(finished(true))
                );
            }
            // Whatever stopped this reader may have stopped the writer of its pipe.
            if self.stopped {
                return Ok(());
            }
        }

        let mut count = 0;
        let mut refusal = Ok(());
        while !self.is_full()
            && let Some(record) = piece.rest().get(count)
        {
            refusal = self.check_value(&piece, count);
            if refusal.is_err() {
                break;
            }
            self.position.pass(record);
            self.previous_value = record.value.or(self.previous_value);
            if self.is_old(record) {
                // Values increase, so all that was gathered before it is malformed, and as old.
                piece.take(std::mem::take(&mut count) + 1);
                self.passed_over += std::mem::take(&mut self.gathered).records as u64 + 1;
                continue;
            }
            if self.gathered.records == 0 {
                self.gathered.since_ms = self.ctx.now_ms();
            }

            self.last_value = self.last_value.max(record.value);
            self.gathered.records += 1;
            self.gathered.bytes += record.memory;
            count += 1;
        }
        if count > 0 {
            self.gathered.parts.push(piece.take(count));
        }
        if refusal.is_ok() && !piece.rest().is_empty() {
            self.current = Some(piece);
        }
        refusal
    }

    /// Fails if a record lacks a value in the position column, or that does not increase.
    #[inline]
    fn check_value(&self, piece: &Indexed, index: usize) -> Result<()> {
        let Some(column) = &self.options.position_column else { return Ok(()) };
        match (&piece.rest()[index], self.previous_value) {
            (Record { value: Some(value), .. }, Some(last)) if *value <= last => bail!(
                InvalidData,
                "{}: the position column `{column}` must increase, but {value} follows {last}. \
                 Give each ordered stream, such as a Kafka partition, a writer id of its own",
                piece.location(index)
            ),
            (Record { value: None, well_formed: true, .. }, _) => bail!(
                InvalidData,
                "{}: the position column `{column}` has no integer",
                piece.location(index)
            ),
            _ => Ok(()),
        }
    }
}

const ANOTHER_INPUT: &str = "so it is another input: give it a writer id of its own";
