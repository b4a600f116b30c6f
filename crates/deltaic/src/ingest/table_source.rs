//! Another table as a source.
//!
//! The writer's epoch is the last version that has landed, and `<writer id>#table` a hash of that
//! table's id.

use std::time::Duration;

use async_trait::async_trait;
use deltaic_log::if_found;
use deltaic_protocol::keys::ENABLE_CHANGE_DATA_FEED;
use deltaic_protocol::{Action, ResultExt, Schema, bail, remedy, same_name};
use futures::TryStreamExt;
use twox_hash::XxHash3_64;

use crate::{Data, Delivery, IngestEvent, Result, Run, Snapshot, Source, StartAt, Table, Version};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct TableSource {
    table: Table,
    /// `None` until the first delivery.
    progress: Option<VersionsLeft>,
}

struct VersionsLeft {
    /// The first version that has not been read. The writer's epoch is the one before it.
    next: Version,
    /// The newest when the run began.
    end: Version,
}

impl TableSource {
    pub fn new(table: Table) -> Self {
        Self { table, progress: None }
    }

    /// Finds the writer's position. A new writer's first delivery fixes it.
    async fn begin(&mut self, run: &Run) -> Result<Option<Delivery>> {
        let table = &self.table;
        let writer_id = run.writer_id()?;
        if table.url() == run.table_url() {
            bail!(InvalidInput, "{table} cannot be its own source");
        }
        let newest = table.snapshot().await?;
        let end = newest.version();
        let table_key = format!("{writer_id}#table");
        let table_hash = (XxHash3_64::oneshot(newest.table_id().as_bytes()) >> 1).cast_signed();
        if let Some(epoch) = run.position(writer_id) {
            if run.position(&table_key) != Some(table_hash) || epoch > end.cast_signed() {
                bail!(
                    InvalidInput,
                    "the writer `{writer_id}` has followed something other than {table}, which may \
                     have been reset since; use a new writer id"
                );
            }
            let next = (epoch + 1).cast_unsigned();
            self.progress = Some(VersionsLeft { next, end });
            return Ok(None);
        }
        if run.applies_changes()
            && !newest.inner().config().properties().is_true(ENABLE_CHANGE_DATA_FEED)
        {
            bail!(
                InvalidInput,
                "{table} has no change feed to apply; set {ENABLE_CHANGE_DATA_FEED}=true on it"
            );
        }
        let first = match run.start() {
            StartAt::Position(version) => version.max(0).cast_unsigned(),
            StartAt::Time(time_ms) => table.first_version_since(time_ms).await?,
            _ => end + 1,
        };
        if first > end + 1 {
            bail!(NotFound, "{table} has no version {first} to start at; its newest is {end}");
        }
        let rows = match run.start() {
            StartAt::Earliest => newest.scan().await?.into(),
            _ => Data::batches(newest.schema(), []),
        };
        let epoch = first.cast_signed() - 1;
        self.progress = Some(VersionsLeft { next: first, end });
        let delivery = rows.delivered().advancing(writer_id, None, epoch);
        Ok(Some(delivery.advancing(table_key, None, table_hash)))
    }
}

#[async_trait]
impl Source for TableSource {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        if self.progress.is_none()
            && let Some(first) = self.begin(run).await?
        {
            return Ok(Some(first));
        }
        let Self { table, progress: Some(progress) } = self else { return Ok(None) };
        while !run.is_stopped() {
            let newest = table.snapshot().await?;
            let end = if run.follows() { newest.version() } else { progress.end };
            run.report(&IngestEvent::Behind((end + 1).saturating_sub(progress.next)));
            if progress.next > end {
                if !run.follows() {
                    break;
                }
                run.pause(run.interval().clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                continue;
            }
            let first = progress.next;
            let (last, has_rows) =
                next_versions(table, &newest, first, end, run).await.context(|| &table)?;
            progress.next = last + 1;
            let rows = if !has_rows {
                // The position moves on all the same, or a clean-up of the log could overtake it.
                Data::empty()
            } else if run.applies_changes() {
                table.changes(first..=last).await.context(|| &table)?.into()
            } else {
                table.appends(first..=last).await.context(|| &table)?.into()
            };
            let (from, to) = (first.cast_signed() - 1, last.cast_signed());
            return Ok(Some(rows.delivered().advancing(run.writer_id()?, Some(from), to)));
        }
        Ok(None)
    }
}

/// The last of the versions that make the next delivery, and whether any of them has rows.
async fn next_versions(
    table: &Table,
    newest: &Snapshot,
    first: Version,
    end: Version,
    run: &Run,
) -> Result<(Version, bool)> {
    let mut last = first;
    let mut bytes = 0;
    let mut has_rows = false;
    let mut commits = newest.inner().commits(first..=end);
    while let Some(commit) = commits.try_next().await? {
        let removes = commit.actions.counts().removing_rows > 0;
        let changes_columns =
            commit.actions.header.iter().any(|action| matches!(action, Action::Metadata(_)));
        let is_refused = removes && !run.applies_changes();
        if commit.version > first
            && (is_refused || changes_columns || bytes >= run.max_bytes() as u64)
        {
            break;
        }
        if is_refused {
            bail!(
                InvalidData,
                "version {first} changes or deletes rows, which an append cannot follow. Apply its \
                 change feed, by naming the columns that identify a row; or leave the version out, \
                 with a new writer id and {}",
                remedy!(start(..))
            );
        }
        if changes_columns && first > 0 {
            check_no_column_left(table, first, run).await?;
        }
        for action in commit.actions.without_removes() {
            let size = match &*action {
                Action::Add(file) if file.data_change => file.size,
                Action::Cdc(file) => file.size,
                _ => continue,
            };
            bytes += size;
            has_rows = true;
        }
        last = commit.version;
        has_rows |= removes;
    }
    Ok((last, has_rows))
}

/// No change says that a column was dropped or renamed, so the copy would keep its old values.
async fn check_no_column_left(table: &Table, version: Version, run: &Run) -> Result<()> {
    let Some(before) = if_found(table.snapshot_at(version - 1).await)? else { return Ok(()) };
    let after = table.snapshot_at(version).await?;
    let (before, after) = (before.inner().config().schema(), after.inner().config().schema());
    let Some(copy) = run.schema() else { return Ok(()) };
    let beyond_after = |schema: &Schema| -> Vec<String> {
        after.new_columns(schema).iter().map(|path| path.parts().join(".")).collect()
    };
    let only_in_copy = beyond_after(&Schema::from_arrow(&copy)?);
    for name in beyond_after(before) {
        if only_in_copy.iter().any(|kept| same_name(kept, &name)) {
            bail!(
                InvalidData,
                "version {version} drops or renames the column `{name}`; do the same to {}, and \
                 run this again",
                run.table_url()
            );
        }
    }
    Ok(())
}
