//! How to read and apply a database's changes.

use std::time::Duration;

/// How to read a list of inserts, updates and deletes.
///
/// Debezium's messages, the files of AWS DMS and another table's change feed are recognised by their
/// columns. A cell that a change leaves out keeps its value.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// # let directory = tempfile::tempdir().unwrap();
/// # let table = deltaic::Table::connect(directory.path().to_str().unwrap()).await?;
/// use deltaic::{Changelog, Data};
///
/// let changelog = Changelog::new(["id"]).op_column("op").order_by("seq");
/// table.apply(Data::csv("op,seq,id,city\nI,1,7,Oslo\nD,3,7,\n"), changelog.clone()).await?;
/// let late = table.apply(Data::csv("op,seq,id,city\nU,2,7,Rome\n"), changelog).await?;
/// assert_eq!((late.rows_inserted, late.changes_ignored), (0, 1));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Changelog {
    pub(crate) inner: deltaic_changelog::Changelog,
}

impl Changelog {
    /// Changes of rows that these columns identify. A null equals a null.
    pub fn new(keys: impl IntoIterator<Item: Into<String>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self { inner: deltaic_changelog::Changelog { keys, ..Default::default() } }
    }

    /// The column that says what each change is: `I`, `U` or `D`; `insert`, `update`, `delete` or
    /// `truncate`; or Debezium's `c`, `r`, `u` or `d`. It is not stored. Without one, every change
    /// of a form that has none of its own is an upsert.
    pub fn op_column(mut self, column: impl Into<String>) -> Self {
        self.inner.op_column = Some(column.into());
        self
    }

    /// Orders changes by this column, in place of their arrival. Call it again for each column that
    /// breaks ties. An older change then never undoes a newer one, whichever commit that was in.
    pub fn order_by(mut self, column: impl Into<String>) -> Self {
        self.inner.order_by.push(column.into());
        self
    }

    /// How long the position of each key's last change is remembered: a week by default. A change
    /// that is older than one that was forgotten is refused.
    pub fn order_retention(mut self, retention: Duration) -> Self {
        self.inner.order_retention = Some(retention);
        self
    }

    /// Remembers positions under this name. Changes whose positions cannot be compared, such as
    /// those of two databases, each need their own.
    pub fn stream(mut self, name: impl Into<String>) -> Self {
        self.inner.stream = Some(name.into());
        self
    }

    /// Takes only the messages of this source table, such as `orders` or `public.orders`, or of all
    /// that match `orders_*`. It may be called several times.
    pub fn source_table(mut self, table: impl Into<String>) -> Self {
        self.inner.source_tables.push(table.into());
        self
    }

    /// Keeps a deleted row, with true in this boolean column.
    pub fn soft_delete(mut self, column: impl Into<String>) -> Self {
        self.inner.soft_delete = Some(column.into());
        self
    }

    /// Keeps every version of each row, valid from its `__START_AT` to its `__END_AT`, which is null
    /// for the current one. Both hold values of the [ordering columns](Self::order_by).
    pub fn keep_history(mut self, keep: bool) -> Self {
        self.inner.keep_history = keep;
        self
    }

    /// Whether the table gains the columns of the changes that it lacks.
    pub fn evolve(mut self, evolve: bool) -> Self {
        self.inner.evolve = evolve;
        self
    }
}
