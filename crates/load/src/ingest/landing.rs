//! The one loop that takes deliveries to their commits.
//!
//! The `reader` stores each batch while the `committer` lands the one before. Where batches are small,
//! four are under way: one is delivered, one stored, one committed and one checked.

use std::pin::pin;

use deltaic_land::Epoch;
use deltaic_protocol::{ErrorKind, Result, bail};
use deltaic_records::Data;
use futures::future::{Either, select};
use tokio::sync::mpsc;

use super::committer::{Committer, Failure};
use super::reader::Reader;
use super::report::IngestReport;
use super::run::{Limits, Run};
use super::source::Source;
use crate::destination::Destination;

/// Commits all that `source` delivers, read with the options of `options`. After an error, the
/// batches before it stay committed.
pub async fn ingest(
    destination: &Destination,
    source: Box<dyn Source>,
    options: Data,
    limits: Limits,
) -> Result<IngestReport> {
    if limits.max_records == 0 {
        bail!(InvalidInput, "the rows in a commit must be above 0");
    }
    let run = Run::new(limits, destination);
    run.check_start_has_come()?;
    run.log.while_preparing(run.refresh()).await?;
    let report = IngestReport { resumed_after: run.own_position(), ..IngestReport::default() };
    let mut reader = Reader::new(destination, &run, source, options);
    let mut committer = Committer::new(destination, &run, report);

    let landed = land(&run, &mut reader, &mut committer).await;
    let report = committer.finish().await;
    match (landed, report.rows_written) {
        (Ok(()), _) => Ok(IngestReport {
            version: run.log.known().map(|snapshot| snapshot.version()),
            rows_skipped: run.passed_over(),
            position: run.own_position(),
            ..report
        }),
        (Err(error), 0) => Err(error),
        (Err(error), rows) => Err(error.context(format!(
            "stopped part-way; the rows before stay committed ({rows} from this run)"
        ))),
    }
}

async fn land(run: &Run, reader: &mut Reader<'_>, committer: &mut Committer<'_>) -> Result<()> {
    loop {
        let (sender, mut batches) = mpsc::channel(1);
        // Reading may be given up at any point, but a commit is never abandoned.
        let landed = {
            let commits = committer.commit_all(&mut batches);
            let reads = reader.read_all(sender);
            match select(pin!(commits), pin!(reads)).await {
                Either::Left((landed, _)) => landed,
                Either::Right(((), commits)) => commits.await,
            }
        };
        let Err(Failure { error, epochs }) = landed else { return Ok(()) };
        reader.discard(batches.try_recv().ok().and_then(Result::ok)).await;
        // The table has one of its positions where this batch did not expect it.
        let was_overtaken = error.kind() == ErrorKind::Conflict
            && Epoch::all_reached(&epochs, run.log.known().as_ref()).is_err();
        if !was_overtaken || !reader.rewind() {
            return Err(error);
        }
    }
}
