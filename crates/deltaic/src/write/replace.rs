//! The rows that each kind of overwrite takes out of the table.

use std::collections::HashSet;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use deltaic_commit::ReadSet;
use deltaic_expr::Expr;
use deltaic_log::Snapshot;
use deltaic_mutate::NewFiles;
use deltaic_protocol::{Action, Add, ColumnPath, Scalar, TableConfig, bail, columns};
use deltaic_storage::{BatchStream, TableStore};
use deltaic_write::{Conformer, Origin, WriteOptions, Writer, Written};
use futures::TryStreamExt;

use super::draft::Draft;
use super::settings::WriteMode;
use crate::Result;

#[derive(Default)]
pub(super) struct Removal {
    pub actions: Vec<Action>,
    pub reads: ReadSet,
    /// As far as the statistics tell.
    pub rows: u64,
    pub files: NewFiles,
}

pub(super) async fn removal(
    draft: &Draft,
    snapshot: &Snapshot,
    config: &Arc<TableConfig>,
) -> Result<Removal> {
    match (&draft.settings.mode, &draft.replaces) {
        (_, Some(predicate)) => {
            let removal = deltaic_mutate::remove_where(snapshot, config, predicate).await?;
            Ok(Removal {
                actions: removal.actions,
                reads: removal.reads,
                rows: removal.metrics.rows_deleted,
                files: removal.files,
            })
        }
        (WriteMode::Overwrite | WriteMode::OverwriteSchema, _) => {
            let removal = remove_files(snapshot, None, &|_| Ok(true)).await?;
            Ok(Removal { reads: ReadSet::whole_table(), ..removal })
        }
        (WriteMode::OverwritePartitions, _) if !draft.written.adds.is_empty() => {
            remove_partitions(snapshot, &draft.written.adds).await
        }
        _ => Ok(Removal::default()),
    }
}

async fn remove_files(
    snapshot: &Snapshot,
    filter: Option<&Expr>,
    chosen: &(dyn Fn(&Add) -> Result<bool> + Sync),
) -> Result<Removal> {
    let now_ms = snapshot.store().context().now_ms();
    let (mut removal, mut files) = (Removal::default(), snapshot.files(filter));
    while let Some(batch) = files.try_next().await? {
        for add in batch {
            if chosen(&add)? {
                removal.rows += add.live_records().unwrap_or(0);
                removal.actions.push(add.to_remove(now_ms, true).into());
            }
        }
    }
    Ok(removal)
}

async fn remove_partitions(snapshot: &Snapshot, new_files: &[Add]) -> Result<Removal> {
    let fields = snapshot.config().partition_fields();
    // Writers spell one value in several ways, so each is parsed and spelled again.
    let partition = |add: &Add| -> Result<Vec<Option<String>>> {
        let value =
            |field| TableConfig::partition_value(field, &add.partition_values)?.to_partition_text();
        fields.iter().copied().map(value).collect()
    };
    let partitions: HashSet<_> = new_files.iter().map(partition).collect::<Result<_>>()?;

    // Each column's values, taken apart, may admit other partitions: that only costs a rerun.
    let mut conditions = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let column = Expr::column(ColumnPath::from(field.name.as_str()));
        let texts: std::collections::BTreeSet<_> =
            partitions.iter().map(|p| p[index].as_deref()).collect();
        let literal = |text: &&str| {
            Scalar::from_partition_text(Some(text), &field.data_type).map(Expr::literal)
        };
        let values = texts.iter().flatten().map(literal).collect::<Result<Vec<_>>>()?;
        let listed = (!values.is_empty()).then(|| column.clone().is_in(values));
        conditions.push(Expr::any(
            listed.into_iter().chain(texts.contains(&None).then(|| column.is_null())),
        ));
    }
    let filter = Expr::all(conditions);
    let removal =
        remove_files(snapshot, Some(&filter), &|add| Ok(partitions.contains(&partition(add)?)))
            .await?;
    Ok(Removal { reads: ReadSet { predicates: vec![filter], ..ReadSet::default() }, ..removal })
}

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
    let shared = Arc::new((conformer, predicate.bind_predicate(config.schema())?));

    let with_feed = deltaic_mutate::removal_writes_change_data(config, predicate);
    let options = WriteOptions {
        origin: Origin::Table,
        memory: with_feed.then(|| context.memory_budget() / 2),
        ..options
    };
    let mut rows = Writer::new(store.clone(), config.clone(), options.clone())?;
    let mut feed =
        Writer::new(store.clone(), config.clone(), WriteOptions { change_data: true, ..options })?;
    let fill = async {
        while let Some(batch) = batches.try_next().await? {
            let shared = shared.clone();
            let check = move || {
                let batch = shared.0.conform(&batch)?;
                Result::<_>::Ok((shared.1.matches(&batch)?.false_count(), batch))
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
            written.merge(Written { identity: shared.0.identity_marks(), ..changes });
            Ok(written)
        }
        (Ok(half), Err(error)) | (Err(error), Ok(half)) => {
            half.discard(store).await;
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
