//! Looks for one row, to show in an error.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic_expr::Expr;
use deltaic_protocol::{Add, Result, TableConfig};
use deltaic_stats::Pruner;
use deltaic_storage::TableStore;
use futures::stream::BoxStream;
use futures::{TryStreamExt, future, stream};

use crate::scanner::Scanner;
use crate::shape::ScanOptions;
use crate::task::FileTask;

const SHOWN_CHARACTERS: usize = 80;

/// A row of `files` that satisfies `predicate`, as the values of the columns that it names.
pub async fn find_row(
    store: &TableStore,
    config: &Arc<TableConfig>,
    files: BoxStream<'static, Result<Vec<Add>>>,
    predicate: &Expr,
) -> Result<Option<String>> {
    let is_named = |name: &&String| {
        predicate.columns().iter().any(|column| column.starts_with(&name.as_str().into()))
    };
    let names = config.schema().fields.iter().map(|field| &field.name);
    let options = ScanOptions {
        columns: Some(names.filter(is_named).cloned().collect()),
        predicate: Some(predicate.clone()),
        limit: Some(1),
        all_nullable: true,
        variant_json: true,
        ..ScanOptions::default()
    };
    let scanner =
        Scanner::new(Arc::new(store.clone()), store.context().clone(), config.clone(), options)?;
    let pruner = Pruner::new(predicate, config)?;
    let tasks = files.and_then(move |files| {
        future::ready(pruner.keep_files(&files).map(|kept| {
            let places = kept.values().set_indices();
            let tasks: Vec<_> = places.map(|place| Ok(FileTask::from(&files[place]))).collect();
            stream::iter(tasks)
        }))
    });
    scanner.read(tasks.try_flatten()).try_next().await?.as_ref().map(show).transpose()
}

fn show(row: &RecordBatch) -> Result<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut values = Vec::new();
    for (field, column) in row.schema_ref().fields().iter().zip(row.columns()) {
        let value = ArrayFormatter::try_new(column, &options)?.value(0).to_string();
        let shown: String = value.chars().take(SHOWN_CHARACTERS).collect();
        values.push(format!("{} = {shown}", field.name()));
    }
    Ok(if values.is_empty() { "any values".to_owned() } else { values.join(", ") })
}
