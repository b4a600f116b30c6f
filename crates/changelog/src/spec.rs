//! What the user says about a changelog.

use std::time::Duration;

use deltaic_protocol::{Field, Result, bail, remedy, same_name};

use crate::columns::{END_AT, START_AT, is_computed};

/// How to read and apply a list of changes. `deltaic::Changelog` documents the settings.
#[derive(Clone, Debug, Default)]
pub struct Changelog {
    /// The columns that identify a row.
    pub keys: Vec<String>,
    /// The column that says what each change is, in place of the one that the form has.
    pub op_column: Option<String>,
    /// The columns that give a change's position, the weightiest first.
    pub order_by: Vec<String>,
    /// How long positions are remembered.
    pub order_retention: Option<Duration>,
    /// The name under which they are remembered.
    pub stream: Option<String>,
    /// The source tables whose messages count.
    pub source_tables: Vec<String>,
    /// The column that marks a row as deleted, which then stays.
    pub soft_delete: Option<String>,
    /// Whether each change makes a new version of its row.
    pub keep_history: bool,
    /// Whether the table gains the columns that it lacks.
    pub evolve: bool,
}

impl Changelog {
    /// Refuses settings that no input could make right.
    pub fn check(&self) -> Result<()> {
        if self.keys.is_empty() {
            bail!(InvalidInput, "a changelog needs at least one key column");
        }
        for (number, key) in self.keys.iter().enumerate() {
            if self.key_number(key) != Some(number) {
                bail!(InvalidInput, "the key names the column `{key}` twice; name it once");
            }
        }
        if self.keep_history && self.soft_delete.is_some() {
            bail!(
                InvalidInput,
                "row history keeps deleted rows already; choose {} or {}",
                remedy!(keep_history(true)),
                remedy!(soft_delete(..))
            );
        }
        let is_taken = |flag: &&String| {
            self.keys.iter().chain(&self.order_by).any(|name| same_name(name, flag))
        };
        if let Some(flag) = self.soft_delete.as_ref().filter(is_taken) {
            bail!(
                InvalidInput,
                "`{flag}` identifies or orders rows, so it cannot mark deletes too; give {} a column of its own",
                remedy!(soft_delete(..))
            );
        }
        Ok(())
    }

    /// Which of the keys this column is.
    pub(crate) fn key_number(&self, column: &str) -> Option<usize> {
        self.keys.iter().position(|key| same_name(key, column))
    }

    /// Whether a column holds what changes say, rather than what the table or the changelog fills in.
    pub(crate) fn is_plain(&self, field: &Field) -> bool {
        !is_computed(field) && !self.is_bookkeeping(&field.name)
    }

    /// Whether a column says if, or when, its row is valid.
    pub(crate) fn is_bookkeeping(&self, column: &str) -> bool {
        let is_bound = || [START_AT, END_AT].iter().any(|bound| same_name(bound, column));
        self.soft_delete.as_ref().is_some_and(|flag| same_name(flag, column))
            || self.keep_history && is_bound()
    }

    pub(crate) fn orders_by(&self, column: &str) -> bool {
        self.order_by.iter().any(|name| same_name(name, column))
    }
}
