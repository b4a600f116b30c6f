//! What a commit asks of its input: an export that failed or was cut must not pass for a small one.

use deltaic_expr::When;
use deltaic_log::Snapshot;
use deltaic_mutate::Merge;
use deltaic_protocol::{Result, bail, same_name};
use deltaic_records::Source;

/// The names of the table's columns, for the checks of an [`Ending`](deltaic_records::Ending).
pub(crate) fn column_names(table: Option<&Snapshot>) -> Vec<String> {
    let fields = table.iter().flat_map(|table| table.config().schema().fields.iter());
    fields.map(|field| field.name.clone()).collect()
}

/// A table row whose source record was lost or rejected would pass for one that the source lacks.
pub(crate) fn check_source(table: Option<&Snapshot>, merge: &Merge, source: &Source) -> Result<()> {
    let mut columns = column_names(table);
    for name in merge.source_columns() {
        if !columns.iter().any(|column| same_name(column, &name)) {
            columns.push(name);
        }
    }
    let acts_on_absence = merge.clauses.iter().any(|c| c.when == When::NotMatchedBySource);
    if !acts_on_absence || table.is_none() {
        return source.ending().check_append(&columns);
    }
    if let rejected @ 1.. = source.rejected() {
        bail!(
            InvalidData,
            "NOT MATCHED BY SOURCE needs the whole source, but {rejected} of its records went to \
             the rejects file; correct them and merge again"
        );
    }
    source.ending().check_removal(&columns)?;
    source.ending().check_shares_a_column(&columns)
}
