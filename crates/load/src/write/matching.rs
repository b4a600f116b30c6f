//! Stores the rows of a write that replaces those which match a predicate.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use deltaic_expr::Expr;
use deltaic_land::NewFiles;
use deltaic_protocol::{Result, TableConfig, bail, columns};
use deltaic_storage::{BatchStream, Resources, TableStore};
use deltaic_write::{Conformer, Origin, WriteOptions, Writer, Written};
use futures::TryStreamExt;

/// Stores the rows that replace those matching `predicate`, and refuses any that does not match.
pub(super) async fn write_matching(
    store: &TableStore,
    config: &Arc<TableConfig>,
    predicate: &Expr,
    options: WriteOptions,
    mut batches: BatchStream,
) -> Result<Written> {
    let context = store.context();
    let (lane, lanes) = options.identity_lane;
    // The predicate may name generated columns, so rows are completed before they are checked.
    let conformer = Conformer::new(config.clone(), Origin::New, context.now_ms())?
        .with_identity_lane(lane, lanes)?;
    let conformer = Arc::new(conformer);
    let bound = Arc::new(predicate.bind_predicate(config.schema())?);

    let with_feed = deltaic_mutate::removal_writes_change_data(config, predicate);
    let options = WriteOptions {
        origin: Origin::Table,
        memory: with_feed.then(|| context.memory().split(2)),
        ..options
    };
    let mut rows = Writer::new(store.clone(), config.clone(), options.clone())?;
    let mut feed =
        Writer::new(store.clone(), config.clone(), WriteOptions { change_data: true, ..options })?;
    let fill = async {
        while let Some(batch) = batches.try_next().await? {
            let (conformer, bound) = (conformer.clone(), bound.clone());
            let check = move || {
                let batch = conformer.conform(&batch)?;
                Result::<_>::Ok((bound.matches(&batch)?.false_count(), batch))
            };
            let (strays, batch) = context.cpu(check).await??;
            if strays > 0 {
                bail!(
                    InvalidData,
                    "a new row does not satisfy `{predicate}`, so it may not replace the rows that \
                     do; nothing was committed. Filter the input, or widen the predicate"
                );
            }
            if with_feed {
                feed.write(as_inserts(&batch)?).await?;
            }
            rows.write(batch).await?;
        }
        Ok(())
    };
    if let Err(error) = fill.await {
        futures::join!(rows.abort(), feed.abort());
        return Err(error);
    }
    match futures::future::join(rows.finish(), feed.finish()).await {
        (Ok(mut written), Ok(changes)) => {
            written.merge(Written { identity: conformer.identity_marks(), ..changes });
            Ok(written)
        }
        (Ok(half), Err(error)) | (Err(error), Ok(half)) => {
            let mut unused = NewFiles::default();
            unused.add_data(&half.adds);
            unused.add_changes(&half.cdcs);
            unused.discard(store).await;
            Err(error)
        }
        (Err(error), Err(_)) => Err(error),
    }
}

fn as_inserts(batch: &RecordBatch) -> Result<RecordBatch> {
    let change_type = Arc::new(Field::new(columns::CHANGE_TYPE, DataType::Utf8, false));
    let fields: Fields = batch.schema().fields().iter().cloned().chain([change_type]).collect();
    let mut columns = batch.columns().to_vec();
    columns.push(Arc::new(StringArray::from_iter_values(repeat_n("insert", batch.num_rows()))));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}
