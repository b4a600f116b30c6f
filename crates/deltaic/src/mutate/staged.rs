//! A statement whose source has been read, and which can therefore run any number of times.

use deltaic_commit::{Epoch, TableLog, Transaction};
use deltaic_expr::When;
use deltaic_log::Snapshot;
use deltaic_mutate::{Reach, Source, Statement};
use deltaic_protocol::bail;
use futures::future::BoxFuture;

use super::{ChangeReport, Changelog};
use crate::data::{Input, Target};
use crate::{Data, Result};

pub(crate) struct Staged {
    statement: Statement,
    source: Source,
    rejected: u64,
}

impl Changelog {
    /// Reads the changes, typed as the table of `snapshot` has its columns.
    pub(crate) async fn stage(&self, snapshot: &Snapshot, changes: Data) -> Result<Staged> {
        let (store, schema) = (snapshot.store(), snapshot.config().schema());
        let target = Target::new(Some(schema), self.inner.evolve).with_envelope();
        let stage = |input: Input| {
            Box::pin(self.inner.stage(store, snapshot.config(), input.schema, input.batches))
                as BoxFuture<_>
        };
        let ((merge, source), rejected) = consume(snapshot, changes, &target, stage).await?;
        Ok(Staged { statement: Statement::Merge(merge), source, rejected })
    }
}

impl Staged {
    pub(super) fn without_source(statement: Statement) -> Self {
        Self { statement, source: Source::none(), rejected: 0 }
    }

    pub(super) async fn merge(
        snapshot: &Snapshot,
        data: Data,
        merge: deltaic_mutate::Merge,
    ) -> Result<Self> {
        let collect = |input: Input| {
            Box::pin(Source::collect(snapshot.store(), input.schema, input.batches, Reach::Process))
                as BoxFuture<_>
        };
        let (source, rejected) =
            consume(snapshot, data, &merge_target(snapshot, &merge), collect).await?;
        check_whole(&merge, rejected)?;
        Ok(Self { statement: Statement::Merge(merge), source, rejected })
    }

    /// Writes the files, and returns the transaction that would commit them with its report.
    pub(crate) async fn prepare(&self, snapshot: &Snapshot) -> Result<(Transaction, ChangeReport)> {
        let prepared = deltaic_mutate::prepare(snapshot, &self.statement, &self.source).await?;
        Ok((
            prepared.transaction,
            ChangeReport::uncommitted(snapshot.version(), &prepared.metrics, self.rejected),
        ))
    }

    pub(crate) async fn commit(
        &self,
        log: &TableLog,
        epoch: Option<Epoch>,
    ) -> Result<ChangeReport> {
        let (outcome, metrics) =
            deltaic_mutate::execute(log, &self.statement, &self.source, epoch).await?;
        Ok(ChangeReport::new(&outcome, &metrics, self.rejected))
    }
}

/// A table row whose source record was rejected would pass for one that the source lacks.
pub(super) fn check_whole(merge: &deltaic_mutate::Merge, rejected: u64) -> Result<()> {
    if rejected > 0 && merge.clauses.iter().any(|clause| clause.when == When::NotMatchedBySource) {
        bail!(
            InvalidData,
            "NOT MATCHED BY SOURCE needs the whole source, but {rejected} of its records went to \
             the rejects file; correct them and merge again"
        );
    }
    Ok(())
}

pub(super) fn merge_target(snapshot: &Snapshot, merge: &deltaic_mutate::Merge) -> Target {
    Target::new(Some(snapshot.config().schema()), merge.evolve).with_extra_columns()
}

/// Runs `consumer` on the rows of `data`, and counts the rejected.
pub(super) async fn consume<'a, T>(
    snapshot: &Snapshot,
    data: Data,
    target: &Target,
    consumer: impl Fn(Input) -> BoxFuture<'a, Result<T>>,
) -> Result<(T, u64)> {
    let mut source = data.into_source(snapshot.store().context())?;
    let consumed = source.consume(target, consumer).await?;
    Ok((consumed, source.rejected()))
}
