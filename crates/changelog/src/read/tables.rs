//! Keeps the messages of different source tables from landing in one table by accident.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use deltaic_protocol::{Result, bail, remedy, warn_with_remedy};

/// The fields of Debezium's `source` that name a table. A flattened record has them after `__` or
/// `__source_`.
pub(super) const NAME_PARTS: [&str; 3] = ["db", "schema", "table"];

/// The source tables of one pass over an input, by their dotted names.
pub(super) struct Tables {
    chosen: Vec<String>,
    /// Those of earlier commits.
    remembered: BTreeSet<String>,
    seen: Mutex<BTreeSet<String>>,
}

impl Tables {
    pub fn new(chosen: &[String], remembered: &BTreeSet<String>) -> Self {
        Self { chosen: chosen.to_vec(), remembered: remembered.clone(), seen: Mutex::default() }
    }

    /// Whether the messages of this table count. The name is empty if they have none.
    pub fn admits(&self, table: &str) -> bool {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(table.to_owned());
        self.is_chosen(table)
    }

    fn is_chosen(&self, table: &str) -> bool {
        self.chosen.is_empty() || self.chosen.iter().any(|choice| selects(choice, table))
    }

    fn seen(&self) -> BTreeSet<String> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Refuses a mix that the user has not asked for.
    pub fn check(&self) -> Result<()> {
        let mut seen = self.seen();
        let choose = remedy!(source_table(..));
        if seen.remove("") && !self.chosen.is_empty() {
            bail!(
                InvalidInput,
                "some changes do not name their source table, so {choose} cannot choose among them; \
                 leave it out, or add `table` to the connector's `add.fields`"
            );
        }
        for choice in self.chosen.iter().filter(|choice| !choice.ends_with('*')) {
            if let Some((one, other)) = two_of(seen.iter().filter(|table| selects(choice, table))) {
                bail!(
                    InvalidInput,
                    "`{choice}` names both the source tables `{one}` and `{other}`; give {choose} more of the name"
                );
            }
        }
        if !self.chosen.is_empty() {
            return Ok(());
        }
        if let Some((one, other)) = two_of(seen.iter()) {
            bail!(
                InvalidInput,
                "the changes are of several source tables, such as `{one}` and `{other}`; choose with {choose}"
            );
        }
        if let (Some(table), Some(earlier)) = (seen.first(), self.remembered.first())
            && !self.remembered.iter().any(|earlier| is_same(earlier, table))
        {
            bail!(
                InvalidInput,
                "the changes are of the source table `{table}`, but earlier ones were of `{earlier}`; \
                 choose with {choose}"
            );
        }
        Ok(())
    }

    /// The tables to remember. Warns of a choice that has never matched.
    pub fn finish(&self) -> BTreeSet<String> {
        let seen = self.seen();
        let mut tables = self.remembered.clone();
        tables.extend(seen.iter().filter(|name| !name.is_empty() && self.is_chosen(name)).cloned());
        if !self.chosen.is_empty()
            && tables.is_empty()
            && let Some(other) = seen.last()
        {
            warn_with_remedy(format!(
                "no change is of a table that {} names; there are changes of `{other}`",
                remedy!(source_table(..))
            ));
        }
        tables
    }
}

/// A table's name from its database, schema and own name, of which the last is needed.
pub(super) fn dotted<T: AsRef<str>>(parts: [Option<T>; 3]) -> String {
    if parts[2].is_none() {
        return String::new();
    }
    parts.iter().flatten().map(AsRef::as_ref).collect::<Vec<_>>().join(".")
}

fn two_of<'a>(mut tables: impl Iterator<Item = &'a String>) -> Option<(&'a String, &'a String)> {
    let first = tables.next()?;
    Some((first, tables.find(|other| !is_same(first, other))?))
}

/// The name, and then the name without one part after another.
fn endings(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| Some(name.split_once('.')?.1))
}

/// A name may leave out its database and schema.
fn is_same(one: &str, other: &str) -> bool {
    endings(one).any(|ending| ending == other) || endings(other).any(|ending| ending == one)
}

fn selects(choice: &str, table: &str) -> bool {
    match choice.strip_suffix('*') {
        Some(start) => endings(table).any(|ending| ending.starts_with(start)),
        None => is_same(choice, table),
    }
}
