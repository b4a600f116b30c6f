//! What records are read for.

use std::sync::Arc;

use deltaic_protocol::Schema;

/// The table that records must fit, and how closely.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) table: Option<Arc<Schema>>,
    pub(crate) evolve: bool,
    pub(crate) purpose: Purpose,
    /// The columns that a statement reads, if it has said which.
    pub(crate) read: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// The records have only the table's columns.
    Rows,
    /// See [`Target::appending`].
    Append,
    /// See [`Target::with_extra_columns`].
    Source,
}

impl Target {
    /// Records for a table with this schema, or for one whose schema they are to decide. With
    /// `evolve` they may add columns, and a column without values waits for one.
    pub fn new(table: Option<&Schema>, evolve: bool) -> Self {
        Self { table: table.cloned().map(Arc::new), evolve, purpose: Purpose::Rows, read: None }
    }

    /// The records become rows as they are. A null in a NOT NULL column is then a fault of its
    /// record, and a plain column that the input lacks may be in the batches, as nulls.
    pub fn appending(self) -> Self {
        Self { purpose: Purpose::Append, ..self }
    }

    /// The records may have top-level columns that the table lacks. They are inferred and kept.
    pub fn with_extra_columns(self) -> Self {
        Self { purpose: Purpose::Source, ..self }
    }

    /// Names the columns by which a statement decides what to do, such as its keys. Their values are
    /// never rescued, and other extra columns are. Without this, a source cannot have a rescue column.
    pub fn reading(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { read: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }
}
