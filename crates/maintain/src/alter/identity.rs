//! SYNC IDENTITY: moves an identity column's high-water mark past the values that writers supplied.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::{max, min};
use arrow::datatypes::Int64Type;
use deltaic_log::Snapshot;
use deltaic_protocol::{ColumnPath, ConfigEditor, Identity, Result, TableConfig, bail, err};
use deltaic_scan::FileTask;
use futures::TryStreamExt;

use crate::scanning::scanner;

/// Makes `editor` give out only values beyond those in the files of `snapshot`.
pub(super) async fn sync(
    editor: &mut ConfigEditor<'_>,
    config: &TableConfig,
    snapshot: &Snapshot,
    path: &ColumnPath,
) -> Result<()> {
    let field = config.resolve(path)?.field;
    let Some(identity) = field.identity() else {
        bail!(InvalidInput, "{path} is not an identity column");
    };
    let Some(furthest) = furthest_value(snapshot, config, &field.name, identity).await? else {
        return Ok(());
    };
    let mark = mark_past(identity, furthest).ok_or_else(|| {
        err!(LimitExceeded, "the identity column {path} has no value left after {furthest}")
    })?;
    let index = editor.schema().require(&field.name)?;
    editor.schema_mut().fields[index].set_identity(Identity { high_water_mark: mark, ..identity });
    Ok(())
}

async fn furthest_value(
    snapshot: &Snapshot,
    config: &TableConfig,
    column: &str,
    identity: Identity,
) -> Result<Option<i64>> {
    let store = snapshot.store();
    let columns = Some(vec![column.to_owned()]);
    let scanner = scanner(store, store.context(), &Arc::new(config.clone()), columns)?;
    let mut batches = scanner.read(snapshot.each_file().map_ok(FileTask::from));
    let mut furthest = None;
    while let Some(batch) = batches.try_next().await? {
        let values = batch.column(0).as_primitive::<Int64Type>();
        furthest = if identity.step > 0 {
            furthest.max(max(values))
        } else {
            furthest.into_iter().chain(min(values)).min()
        };
    }
    Ok(furthest)
}

/// The mark from which no value up to `furthest` is given out. It lies on the sequence, and never
/// moves back. `None` if the sequence never gets that far: it overflows, or has a step of 0.
fn mark_past(identity: Identity, furthest: i64) -> Option<Option<i64>> {
    if identity.step == 0 {
        return None;
    }
    let (start, step) = (i128::from(identity.start), i128::from(identity.step));
    let steps_to = |value: i64| {
        let distance = (i128::from(value) - start) * step.signum();
        (distance >= 0).then(|| (distance + step.abs() - 1) / step.abs())
    };
    match steps_to(furthest).max(identity.high_water_mark.and_then(steps_to)) {
        Some(steps) => i64::try_from(start + steps * step).ok().map(Some),
        None => Some(identity.high_water_mark),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_lies_on_the_sequence_and_never_moves_back() {
        for (start, step, mark, furthest, expected) in [
            (1, 1, None, 7, Some(Some(7))),
            (1, 10, Some(11), 35, Some(Some(41))),
            (1, 10, Some(91), 35, Some(Some(91))),
            (100, 1, None, 7, Some(None)),
            (-1, -3, None, -5, Some(Some(-7))),
            (0, 10, None, i64::MAX, None),
            (1, 0, None, 7, None),
        ] {
            let identity =
                Identity { start, step, high_water_mark: mark, allow_explicit_insert: true };
            assert_eq!(mark_past(identity, furthest), expected, "{identity:?} {furthest}");
        }
    }
}
