//! Follows a table as an endless stream of its commits.

use std::time::Duration;

use deltaic_protocol::{Result, Version, bail};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::commit::Commit;
use crate::snapshot::Snapshot;

/// Every commit from version `first` on, each once and in order. When it has caught up with `start`
/// it asks `refresh` for a newer snapshot, every `interval` until there is one.
///
/// It ends with an error if the table is reset, or its log is cleaned up past the next commit.
pub fn follow(
    start: Snapshot,
    first: Version,
    interval: Duration,
    refresh: impl Fn(Snapshot) -> BoxFuture<'static, Result<Snapshot>> + Send + Sync + 'static,
) -> BoxStream<'static, Result<Commit>> {
    let catch_up = move |(mut known, next, refresh): (Snapshot, Version, Refresh)| async move {
        while known.version() < next {
            let newest = refresh(known.clone()).await?;

            if newest.version() < known.version() || newest.table_id() != known.table_id() {
                bail!(
                    Conflict,
                    "the table was replaced after version {}; follow the new one from its start",
                    known.version()
                );
            }
            known = newest;
            if known.version() < next {
                known.store().context().sleep(interval).await;
            }
        }
        let commits = known.commits(next..=known.version());
        let next = known.version() + 1;
        Ok(Some((commits, (known, next, refresh))))
    };
    let commits = stream::try_unfold((start, first, Box::new(refresh) as Refresh), catch_up);
    // To go on after an error would skip a commit.
    let until_error = commits.try_flatten().scan(false, |failed, commit| {
        let stop = std::mem::replace(failed, commit.is_err());
        futures::future::ready((!stop).then_some(commit))
    });
    until_error.boxed()
}

type Refresh = Box<dyn Fn(Snapshot) -> BoxFuture<'static, Result<Snapshot>> + Send + Sync>;
