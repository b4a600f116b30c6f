//! Takes files in turn, and looks for new ones.

use std::time::Duration;

use deltaic_protocol::{Error, ErrorKind, Result, unworded, warn_with_remedy};
use deltaic_records::{Ahead, Chunk, Data, InputFile, Place, Tail, TailOptions};
use futures::future::{pending, select_all};
use futures::{FutureExt, TryStreamExt};

use super::folders::Folders;
use super::gathered::Gathered;
use super::ledger::{Ledger, Rotated};
use super::opening::{Candidate, Opened, Opening, Reading, Role};
use super::rotation::family_of;
use crate::ingest::counted::fingerprint;
use crate::ingest::report::IngestEvent;
use crate::ingest::run::Run;
use crate::ingest::source::{Delivery, delivery};

/// The least time between two listings, on disk and in a store.
const LOCAL_PAUSE_MS: i64 = 200;
const REMOTE_PAUSE_MS: i64 = 1000;
/// A large listing is followed by a pause so many times as long.
const PAUSE_PER_LISTING: i64 = 4;

/// A local file that was written this recently may not be whole yet.
const SETTLING_MS: i64 = 5000;

/// Each open log has a thread. Past these limits, one is read again from its start when it grows.
const MAX_LOGS: usize = 256;
const QUIET_LOG_MS: i64 = 600_000;

/// A commit also ends at so many entries of the ledger.
const MAX_LEDGER_CHANGES: usize = 100_000;

pub(super) struct Watch {
    /// Has the options.
    data: Data,
    places: Vec<Place>,
    ledger: Ledger,
    folders: Folders,
    waiting: Ahead<Candidate>,
    current: Option<Box<Reading>>,
    logs: Vec<OpenLog>,
    gathered: Gathered,
    /// When to list again. `None` before the first time.
    next_listing_ms: Option<i64>,
    /// The first file that cannot land. It is said once the others have.
    failure: Option<Error>,
    /// The writer's epoch and its count of commits, once the deliveries so far have landed.
    epoch: Option<i64>,
    commits: Option<i64>,
}

struct OpenLog {
    reading: Box<Reading>,
    last_record_ms: i64,
}

impl OpenLog {
    fn is_quiet(&self, now_ms: i64) -> bool {
        self.reading.candidate.role == Role::Found && now_ms - self.last_record_ms > QUIET_LOG_MS
    }
}

fn commits_id(writer_id: &str) -> String {
    format!("{writer_id}#files")
}

fn in_turn(candidates: Vec<Candidate>) -> Ahead<Candidate> {
    Ahead::new(candidates, |candidate| candidate.file.fetch_early())
}

impl Watch {
    pub fn new(data: Data, places: Vec<Place>, ledger: Ledger, run: &Run) -> Self {
        Self {
            data,
            places,
            ledger,
            folders: Folders::default(),
            waiting: in_turn(Vec::new()),
            current: None,
            logs: Vec::new(),
            gathered: Gathered::default(),
            next_listing_ms: None,
            failure: None,
            epoch: run.own_position(),
            commits: run.writer_id().ok().and_then(|id| run.position(&commits_id(id))),
        }
    }

    pub async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        loop {
            let is_ledger_full =
                self.gathered.records > 0 && self.ledger.changes() > MAX_LEDGER_CHANGES;
            let is_idle = self.current.is_none() && self.waiting.len() == 0;
            let has_only_news = is_idle && self.gathered.records == 0 && self.has_news(run);
            if self.gathered.is_due(run) || is_ledger_full || has_only_news || run.is_stopped() {
                break;
            }
            match self.step(run).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    self.waiting = in_turn(Vec::new());
                    self.failure = Some(error);
                    break;
                }
            }
        }
        if self.gathered.records > 0 || self.has_news(run) {
            return self.deliver(run).await.map(Some);
        }
        self.failure.take().map_or(Ok(None), Err)
    }

    /// Whether the ledger should be committed, even without records. That alone makes no table.
    fn has_news(&self, run: &Run) -> bool {
        self.ledger.has_news && self.ledger.changes() > 0 && run.log.known().is_some()
    }

    /// Hands on what has been gathered, with the ledger that has it.
    pub async fn deliver(&mut self, run: &Run) -> Result<Delivery> {
        let Gathered { data, records, position, .. } = std::mem::take(&mut self.gathered);
        run.report(&IngestEvent::Behind(self.waiting.len() as u64));
        self.ledger.header.records += records;
        let mut delivery = delivery(data);
        let Some((state, files)) = self.ledger.store().await? else { return Ok(delivery) };
        let writer_id = run.writer_id()?;
        delivery.companions.push(state);
        delivery.state_files = files;
        if let Some(position) = position {
            // With these two, a pipe can go on from a writer that has had only one file.
            let epoch = self.ledger.header.records.cast_signed();
            delivery = delivery.advancing(writer_id, self.epoch.replace(epoch), epoch);
            delivery.companions.push(fingerprint(writer_id, position));
        }
        let commits = self.commits.map_or(1, |commits| commits + 1);
        Ok(delivery.advancing(commits_id(writer_id), self.commits.replace(commits), commits))
    }

    /// Does the next thing, or returns false if there is none.
    async fn step(&mut self, run: &Run) -> Result<bool> {
        if let Some(reading) = self.current.take() {
            self.read(reading, run).await?;
        } else if let Some(candidate) = self.waiting.next() {
            self.open(candidate, run).await?;
        } else if self.failure.is_some() || (self.next_listing_ms.is_some() && !run.follows()) {
            return Ok(false);
        } else if let Some(left_ms) = self.time_to_listing(run) {
            let wait = self.gathered.time_left(run).min(Duration::from_millis(left_ms));
            self.read_logs(wait, run).await?;
        } else {
            self.list(run).await?;
        }
        Ok(true)
    }

    fn time_to_listing(&self, run: &Run) -> Option<u64> {
        u64::try_from(self.next_listing_ms? - run.context().now_ms()).ok().filter(|left| *left > 0)
    }

    async fn list(&mut self, run: &Run) -> Result<()> {
        let began_ms = run.context().now_ms();
        self.logs.retain(|log| !log.is_quiet(began_ms));
        self.folders = Folders::default();
        let mut candidates = Vec::new();
        for place in &self.places {
            let role = match (place.is_one_file(), self.places.len()) {
                (false, _) => Role::Found,
                (true, 1) => Role::Sole,
                (true, _) => Role::Named,
            };
            let first = candidates.len();
            let mut pages = place.list();
            while let Some(files) = pages.try_next().await? {
                for file in files {
                    candidates.extend(self.grown_rotation_of(&file, run).await?);
                    match self.ledger.records_in(&file) {
                        Some(records) if self.next_listing_ms.is_none() => run.pass_over(records),
                        Some(_) => {}
                        None if self.is_open_log(&file) => {}
                        None => {
                            candidates.push(Candidate { file, role, is_after_relatives: false })
                        }
                    }
                }
            }
            let is_first_look = self.next_listing_ms.is_none() && self.commits.is_none();
            if is_first_look && candidates.len() == first {
                tracing::warn!(
                    "{place} has no files, apart from any with hidden or temporary names"
                );
            }
            candidates[first..]
                .sort_unstable_by(|one, other| order(&one.file).cmp(&order(&other.file)));
        }
        run.report(&IngestEvent::Behind(candidates.len() as u64));
        self.waiting = in_turn(candidates);

        let now_ms = run.context().now_ms();
        let is_local = self.places.iter().all(Place::is_local);
        let least_ms = if is_local { LOCAL_PAUSE_MS } else { REMOTE_PAUSE_MS };
        self.next_listing_ms = Some(now_ms + least_ms.max(PAUSE_PER_LISTING * (now_ms - began_ms)));
        Ok(())
    }

    /// The file that `log` was last rotated to, if that has changed since it was read.
    async fn grown_rotation_of(&self, log: &InputFile, run: &Run) -> Result<Option<Candidate>> {
        let rotated = &self.ledger.header.rotated;
        if rotated.is_empty() {
            return Ok(None);
        }
        let Some(Rotated { name, inode }) = rotated.get(&log.id()).cloned() else {
            return Ok(None);
        };
        let log = log.clone();
        let file = run.context().blocking(move || log.neighbour(&name)).await?;
        let has_changed =
            |file: &InputFile| file.inode == Some(inode) && self.ledger.records_in(file).is_none();
        let candidate = |file| Candidate { file, role: Role::Rotated, is_after_relatives: true };
        Ok(file.filter(has_changed).map(candidate))
    }

    /// Two readers of the same records would land them twice.
    fn is_open_log(&self, file: &InputFile) -> bool {
        self.logs.iter().any(|log| {
            let own = &log.reading.candidate.file;
            (file.inode.is_some() && file.inode == own.inode)
                || family_of(&file.id()) == family_of(&own.id())
        })
    }

    fn is_open_content(&self, reading: &Reading) -> bool {
        let mut open = self.logs.iter().map(|log| &log.reading);
        open.any(|log| log.family == reading.family && log.name.head == reading.name.head)
    }

    async fn open(&mut self, candidate: Candidate, run: &Run) -> Result<()> {
        let is_rotated = candidate.role == Role::Rotated;
        // It may have had its turn as a relative, or be listed by two places.
        if self.ledger.records_in(&candidate.file).is_some()
            || (!is_rotated && self.is_open_log(&candidate.file))
        {
            return Ok(());
        }
        let mut opening =
            Opening { ledger: &mut self.ledger, folders: &mut self.folders, data: &self.data, run };
        match opening.open(&candidate).await {
            // It is a copy of a log that is still being read, so a later listing brings it again.
            Ok(Opened::Reading(reading)) if self.is_open_content(&reading) => {}
            // Its other records may yet land, as those of a relative.
            Ok(Opened::Nothing) if is_rotated => {
                let rotated = &mut self.ledger.header.rotated;
                rotated.retain(|_, known| Some(known.inode) != candidate.file.inode);
            }
            Ok(Opened::Reading(reading)) => self.current = Some(reading),
            Ok(Opened::Nothing) => self.ledger.pass_over(&candidate.file),
            Ok(Opened::AfterRelatives(relatives)) => {
                self.waiting.push_front(Candidate { is_after_relatives: true, ..candidate });
                relatives.into_iter().rev().for_each(|relative| self.waiting.push_front(relative));
            }
            // The ledger is not told, so the next listing brings it again.
            Ok(Opened::Replaced(_)) if may_be_unfinished(&candidate.file, run) => {}
            Ok(Opened::Replaced(error)) => _ = self.failure.get_or_insert(error),
            Err(error) if is_gone(&error, &candidate) => {
                tracing::warn!("{} was removed before it could be read", candidate.file);
            }
            Err(_) if may_be_unfinished(&candidate.file, run) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn read(&mut self, mut reading: Box<Reading>, run: &Run) -> Result<()> {
        let (records, bytes) = self.gathered.room(run);
        reading.tail.set_room(records, bytes);
        let is_young = may_be_unfinished(&reading.candidate.file, run);
        match reading.tail.next().await {
            Ok(Some(chunk)) => {
                let is_growth = !reading.has_delivered && reading.position().records > 0;
                reading.name.has_grown |= is_growth && reading.tail.can_grow();
                self.gather(&mut reading, chunk, run)?;
                self.current = Some(reading);
            }
            Ok(None) if becomes_log(&reading, run) => self.keep_open(reading, run)?,
            Ok(None) => reading.save(&mut self.ledger, true)?,
            Err(_) if reading.tail.is_cut() && becomes_log(&reading, run) => {
                self.keep_open(reading, run)?
            }
            Err(_) if is_young && (reading.tail.is_cut() || !reading.tail.can_grow()) => {}
            Err(error) if reading.tail.is_cut() && run.follows() => {
                warn_with_remedy(unworded(&error));
                self.ledger.pass_over(&reading.candidate.file);
            }
            Err(error) if reading.tail.is_cut() => _ = self.failure.get_or_insert(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn gather(&mut self, reading: &mut Reading, chunk: Chunk, run: &Run) -> Result<()> {
        reading.advance(chunk.position);
        reading.has_delivered = true;
        self.gathered.add(chunk, run);
        reading.save(&mut self.ledger, false)
    }

    /// Opens the file again, now without an end.
    fn keep_open(&mut self, mut reading: Box<Reading>, run: &Run) -> Result<()> {
        reading.save(&mut self.ledger, false)?;
        if self.logs.len() >= MAX_LOGS {
            self.ledger.pass_over(&reading.candidate.file);
            return Ok(());
        }
        let options = TailOptions {
            max_wait: Some(Duration::ZERO),
            follow: true,
            resume: Some(reading.position()),
            ..TailOptions::default()
        };
        // If it has just been renamed, the next listing finds out.
        if let Ok(tail) =
            Tail::new(self.data.of_files([&reading.candidate.file]), run.context(), options)
        {
            reading.tail = tail;
            self.logs.push(OpenLog { reading, last_record_ms: run.context().now_ms() });
        }
        Ok(())
    }

    /// Waits so long at most for records of any open log.
    async fn read_logs(&mut self, wait: Duration, run: &Run) -> Result<()> {
        let (records, bytes) = self.gathered.room(run);
        self.logs.iter_mut().for_each(|log| log.reading.tail.set_room(records, bytes));
        let chunks: Vec<_> =
            self.logs.iter_mut().map(|log| log.reading.tail.next().boxed()).collect();
        let first = async move {
            if chunks.is_empty() {
                return pending().await;
            }
            let (chunk, at, _) = select_all(chunks).await;
            (chunk, at)
        };
        let (chunk, at) = tokio::select! {
            biased;
            found = first => found,
            () = run.pause(wait) => return Ok(()),
        };
        // It goes to the back, so that a busy log does not starve the others.
        let mut reading = self.logs.remove(at).reading;
        // A log that ends or fails was rotated or damaged, which the next listing looks into.
        if let Ok(Some(chunk)) = chunk {
            reading.name.has_grown = true;
            self.gather(&mut reading, chunk, run)?;
            self.logs.push(OpenLog { reading, last_record_ms: run.context().now_ms() });
        }
        Ok(())
    }
}

/// By name, but the rotations of a log from the oldest on.
fn order(file: &InputFile) -> (&str, i64, &str) {
    (family_of(file.key()), file.modified_ms, file.key())
}

fn becomes_log(reading: &Reading, run: &Run) -> bool {
    let is_log = match reading.candidate.role {
        Role::Named | Role::Sole => true,
        Role::Found => reading.has_delivered && reading.name.has_grown,
        Role::Relative(_) | Role::Rotated => false,
    };
    let is_current = family_of(reading.candidate.file.key()) == reading.candidate.file.key();
    run.follows()
        && is_log
        && is_current
        && reading.tail.can_grow()
        && reading.position().records > 0
}

/// Whether what is wrong with a file may be that it is still being written.
fn may_be_unfinished(file: &InputFile, run: &Run) -> bool {
    let age_ms = run.context().now_ms() - file.modified_ms;
    run.follows() && file.is_local() && age_ms.abs() < SETTLING_MS
}

fn is_gone(error: &Error, candidate: &Candidate) -> bool {
    error.kind() == ErrorKind::NotFound && !matches!(candidate.role, Role::Named | Role::Sole)
}
