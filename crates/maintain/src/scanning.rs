//! How maintenance reads a table's data files.

use std::sync::Arc;

use deltaic_protocol::{Add, Feature, Result, TableConfig, columns};
use deltaic_scan::{FileTask, ScanOptions, Scanner};
use deltaic_storage::{BatchStream, Context, TableStore};
use futures::stream;

/// A scanner of these columns, or of all.
pub(crate) fn scanner(
    store: &TableStore,
    context: &Context,
    config: &Arc<TableConfig>,
    columns: Option<Vec<String>>,
) -> Result<Scanner> {
    let options = ScanOptions { columns, ..ScanOptions::default() };
    Scanner::new(Arc::new(store.clone()), context.clone(), config.clone(), options)
}

pub(crate) fn read_files(scanner: &Scanner, files: &[Add]) -> BatchStream {
    let tasks: Vec<_> = files.iter().map(|file| Ok(FileTask::from(file))).collect();
    scanner.read(stream::iter(tasks))
}

/// The table's columns, and those by which a rewritten row keeps its id.
pub(crate) fn columns_to_rewrite(config: &TableConfig) -> Vec<String> {
    let mut names: Vec<_> = config.schema().fields.iter().map(|field| field.name.clone()).collect();
    if config.is_active(Feature::RowTracking) {
        names.extend([columns::ROW_ID, columns::ROW_COMMIT_VERSION].map(String::from));
    }
    names
}
