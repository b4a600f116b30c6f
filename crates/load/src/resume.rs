//! Where an ingest goes on.
//!
//! The position is stored as `txn` actions, so it needs no table feature and survives checkpoints.
//! The writer id's epoch is the number of records consumed, or the position column's last value.
//! In the first case `<writer id>#fingerprint` holds a hash of those records.

use deltaic_land::TableLog;
use deltaic_protocol::{Result, bail, remedy};
use deltaic_records::{Position, TailOptions};

pub(crate) fn fingerprint_id(writer_id: &str) -> String {
    format!("{writer_id}#fingerprint")
}

/// Has `options` start after the writer's committed position, and returns that.
pub(crate) async fn resume(
    log: &TableLog,
    writer_id: Option<&str>,
    options: &mut TailOptions,
) -> Result<Option<i64>> {
    let snapshot = log.try_latest().await?;
    let Some(writer_id) = writer_id else {
        if options.position_column.is_some() {
            bail!(
                InvalidInput,
                "{} needs a writer to be recorded under: name one with {}",
                remedy!(position_column(..)),
                remedy!(writer_id(..))
            );
        }
        return Ok(None);
    };
    let recorded = |id: &str| Some(snapshot.as_ref()?.txn(id)?.version);
    let Some(epoch) = recorded(writer_id) else {
        if recorded(&fingerprint_id(writer_id)).is_some() {
            bail!(
                InvalidInput,
                "the writer `{writer_id}` has landed records, but its position has expired under \
                 delta.setTransactionRetentionDuration, so a rerun would land them twice; ingest \
                 only the new records, under a new writer id"
            );
        }
        return Ok(None);
    };
    match (
        options.position_column.is_some(),
        recorded(&fingerprint_id(writer_id)),
        u64::try_from(epoch),
    ) {
        (true, None, _) => options.after_value = Some(epoch),
        (false, Some(fingerprint), Ok(records)) => {
            options.resume =
                Some(Position { records, offset: 0, fingerprint: fingerprint.cast_unsigned() });
        }
        _ => bail!(
            InvalidInput,
            "the writer `{writer_id}` is at {epoch}, but counted in another way (by records, by a \
             position column, or by epochs of its own); count as it did, or use a new writer id"
        ),
    }
    Ok(Some(epoch))
}
