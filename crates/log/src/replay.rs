//! Streams the checkpoint against the tail, and goes round a checkpoint that proves broken.

use arrow::array::StructArray;
use arrow::buffer::BooleanBuffer;
use deltaic_protocol::{Error, ErrorKind, FileId, Result, bail, err};
use foldhash::HashSet;
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::checkpoint::selection::{Live, Request, Selection};
use crate::checksum::{self, Totals};
use crate::damage::{Damage, Detour};
use crate::index::Index;
use crate::index::columns::{self, Rows};
use crate::index::tail::Tail;
use crate::name::{checksum_key, commit_key};
use crate::segment::Segment;
use crate::snapshot::Snapshot;

pub(crate) fn replay(
    snapshot: &Snapshot,
    mut request: Request,
) -> BoxStream<'static, Result<Live>> {
    request.count |= request.adds && snapshot.totals().is_some();
    let replay = Replay {
        snapshot: snapshot.clone(),
        index: snapshot.0.index.clone(),
        request,
        attempt: None,
        detour: Detour::default(),
        given: Vec::new(),
        given_before: HashSet::default(),
        doubted_a_checkpoint: false,
    };
    stream::try_unfold(replay, |mut replay| async move {
        Ok(replay.next().await?.map(|live| (live, replay)))
    })
    .boxed()
}

struct Replay {
    snapshot: Snapshot,
    index: Index,
    request: Request,
    attempt: Option<Attempt>,
    detour: Detour,
    /// What this attempt has given from its checkpoint.
    given: Vec<FileId>,
    /// What failed attempts gave, and this one has yet to come across.
    given_before: HashSet<FileId>,
    doubted_a_checkpoint: bool,
}

struct Attempt {
    /// `None` once it is used up.
    checkpoint: Option<BoxStream<'static, Result<Live, Damage>>>,
    tail: BoxStream<'static, Result<Rows>>,
    totals: Totals,
    skipped: u64,
}

impl Replay {
    async fn next(&mut self) -> Result<Option<Live>> {
        loop {
            match self.step().await {
                Ok(Some(live)) => return self.leave_out_repeats(live).map(Some),
                Ok(None) if self.given_before.is_empty() => {
                    self.detour.warn();
                    return Ok(None);
                }
                Ok(None) => {
                    let cause = err!(Corrupt, "the commits do not hold every file that it listed");
                    return Err(self.detour.explain(self.snapshot.store(), cause).await);
                }
                Err(damage) => self.go_round(damage).await?,
            }
        }
    }

    async fn step(&mut self) -> Result<Option<Live>, Damage> {
        let mut attempt = match self.attempt.take() {
            Some(attempt) => attempt,
            None => self.start().await?,
        };
        let mut next = None;
        if let Some(checkpoint) = &mut attempt.checkpoint {
            next = checkpoint.try_next().await?;
            match &next {
                Some(live) => {
                    attempt.totals.merge(live.totals);
                    attempt.skipped += live.skipped;
                    self.given.extend(&live.keys);
                }
                None => {
                    attempt.checkpoint = None;
                    self.check(attempt.totals).await?;
                    // This tells the totals, even if nothing follows.
                    next = Some(Live::of_tail(Rows::none()));
                }
            }
        }
        if next.is_none() {
            next = attempt.tail.try_next().await?.map(Live::of_tail);
        }
        let (totals, skipped) = (attempt.totals, attempt.skipped);
        self.attempt = Some(attempt);
        Ok(next.map(|live| Live { totals, skipped, ..live }))
    }

    async fn start(&mut self) -> Result<Attempt, Damage> {
        // The checkpoint is opened meanwhile. Any damage to it is met again below.
        let opening = OptionFuture::from(self.index.checkpoint().map(|reader| reader.table_id()));
        let (tail, _) =
            futures::join!(Tail::read(self.snapshot.store(), &self.index, &self.request), opening);
        let tail = tail?;
        self.check_table_ids(&tail.table_ids).await?;
        let config = self.snapshot.config();
        let differs =
            tail.metadata.is_some_and(|m| !checksum::same_metadata(&m, config.metadata()))
                || tail.protocol.is_some_and(|p| !checksum::same_protocol(&p, config.protocol()));
        if differs {
            return Err(self.contradiction("another protocol or metadata").into());
        }
        let checkpoint = match self.index.checkpoint().cloned() {
            Some(reader) => {
                let rows = reader.rows(Selection {
                    request: self.request.clone(),
                    replaced: tail.keys,
                    config: config.clone(),
                });
                rows.map_err(move |error| reader.blame(error)).boxed()
            }
            None => stream::empty().boxed(),
        };
        let Tail { winners, totals, skipped, .. } = tail;
        let tail = winners.into_rows(self.snapshot.store()).fuse().boxed();
        Ok(Attempt { checkpoint: Some(checkpoint), tail, totals, skipped })
    }

    /// The files are read long after they were listed, and another table may have their names by now.
    async fn check_table_ids(&mut self, in_tail: &HashSet<String>) -> Result<(), Damage> {
        let own_id = self.snapshot.table_id();
        let mut has_other_ids = in_tail.iter().any(|id| id != own_id);
        if let Some(reader) = self.index.checkpoint()
            && let Some(id) = reader.table_id().await?.filter(|id| *id != own_id)
        {
            if self.snapshot.0.retired.contains(id) {
                return Err(reader.disown());
            }
            has_other_ids = true;
        }
        // Other engines may also change the id within one log.
        if has_other_ids {
            check_anchored(&self.snapshot).await?;
        }
        Ok(())
    }

    /// Holds the replay to the version's checksum, so that damage never reads as a shorter table.
    async fn check(&mut self, found: Totals) -> Result<(), Damage> {
        let expected = match self.snapshot.totals() {
            Some(expected) if self.request.adds && expected != found => expected,
            _ => return Ok(()),
        };
        let first = self.index.checkpoint().map_or(0, |reader| reader.checkpoint().version + 1);
        if let Some(error) =
            checksum::find_contradiction(self.snapshot.store(), first..=self.snapshot.version())
                .await
        {
            return Err(error.into());
        }
        let error = self.contradiction(&format!("{found}, not {expected}"));
        match self.index.checkpoint() {
            // If the count is off without this checkpoint too, the fault lies elsewhere.
            Some(reader) if !self.doubted_a_checkpoint => {
                self.doubted_a_checkpoint = true;
                Err(reader.blame(error.context(reader.checkpoint().key())))
            }
            _ => Err(error.into()),
        }
    }

    fn contradiction(&self, what: &str) -> Error {
        let version = self.snapshot.version();
        err!(
            Corrupt,
            "the log up to {} contradicts its checksum {}: it gives {what}; {}",
            commit_key(version),
            checksum_key(version),
            checksum::WAY_OUT
        )
    }

    async fn go_round(&mut self, damage: Damage) -> Result<()> {
        let snapshot = &self.snapshot;
        if let Err(error) = self.detour.around(damage) {
            // After a reset, a late request can put a commit that had lost under a listed name.
            if error.kind() == ErrorKind::Corrupt {
                check_anchored(snapshot).await?;
            }
            return Err(error);
        }
        let (store, version) = (snapshot.store(), snapshot.version());
        // Otherwise the files of another table could be taken for this one's.
        check_anchored(snapshot).await?;
        let found =
            Segment::find(store, Some(version), snapshot.catalog_tail(), &self.detour.broken);
        self.index = match found.await {
            Ok((segment, _)) => Index::new(store, &segment),
            Err(error) => return Err(self.detour.explain(store, error).await),
        };
        self.given_before.extend(self.given.drain(..));
        Ok(())
    }

    fn leave_out_repeats(&mut self, mut live: Live) -> Result<Live> {
        if self.given_before.is_empty() {
            return Ok(live);
        }
        let mut leave_out = |rows: &StructArray| {
            let keys = columns::keys(rows)?;
            let new: BooleanBuffer =
                keys.iter().map(|key| !self.given_before.remove(key)).collect();
            columns::filter(rows, &new)
        };
        live.rows =
            Rows { adds: leave_out(&live.rows.adds)?, removes: leave_out(&live.rows.removes)? };
        Ok(live)
    }
}

async fn check_anchored(snapshot: &Snapshot) -> Result<()> {
    if !snapshot.is_anchored().await? {
        bail!(
            Conflict,
            "version {} left the log while it was read, as the table was reset or its log cleaned \
             up; open the table again",
            snapshot.version()
        );
    }
    Ok(())
}
