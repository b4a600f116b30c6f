//! Keeps rows that are computed in UTC out of a table whose own rows were computed in another zone.
//!
//! Spark computes generated columns and constraints in its session's zone, and does not record it.
//! So where a table names no zone, its rows are the only evidence. A commit that has looked at them
//! says so, and the next looks only at the files that have come since.

use std::collections::HashSet;

use deltaic_expr::{ZonedRule, rules_assuming_utc};
use deltaic_land::Transaction;
use deltaic_log::{Commit, Snapshot, read_commit};
use deltaic_protocol::{Action, Add, Result, ResultExt, Version, bail, keys};
use deltaic_scan::find_row;
use futures::{StreamExt, stream};

/// The operation parameter by which a commit says that its rows agree with UTC, as do those of all
/// versions before the one that it names.
const PARAMETER: &str = "checkedInUtcBefore";

/// How far back such a commit is looked for.
const MAX_SEARCHED_COMMITS: usize = 100;

/// What is known of a table's rows after [`check_time_zone`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ZoneCheck {
    agrees_before: Option<Version>,
}

impl ZoneCheck {
    /// Spares later writers the work, if `transaction` lands.
    pub fn note_in(self, transaction: &mut Transaction) {
        if let Some(version) = self.agrees_before {
            transaction.parameters.insert(PARAMETER.to_owned(), version.to_string());
        }
    }
}

/// Fails if the table names no time zone, and a row of it breaks a rule when that is read in UTC.
///
/// It makes no request unless the table has a rule that depends on the zone.
pub async fn check_time_zone(table: &Snapshot) -> Result<ZoneCheck> {
    check_rules(table, |_| true).await
}

/// [`check_time_zone`] for a change that computes only some of the rules.
pub(crate) async fn check_rules(
    table: &Snapshot,
    is_computed: impl Fn(&ZonedRule) -> bool,
) -> Result<ZoneCheck> {
    let (rules, others): (Vec<_>, Vec<_>) =
        rules_assuming_utc(table.config()).into_iter().partition(is_computed);
    if rules.is_empty() {
        return Ok(ZoneCheck::default());
    }
    let unchecked = unchecked_files(table).await?;
    for rule in rules {
        let files = match &unchecked {
            Some(files) => stream::iter([Ok(files.clone())]).boxed(),
            None => table.files(None),
        };
        let found = find_row(table.store(), table.config(), files, &rule.violation).await;
        if let Some(row) = found.context(|| format!("cannot check {} in UTC", rule.name))? {
            bail!(
                InvalidInput,
                "in UTC, {} does not hold for the table's row with {row}, so its writer was in \
                 another time zone; nothing was committed. Name that zone by altering the table: \
                 SET TBLPROPERTIES ('{}' = 'America/Los_Angeles'), for example",
                rule.name,
                keys::TIME_ZONE
            );
        }
    }
    Ok(ZoneCheck { agrees_before: others.is_empty().then_some(table.version() + 1) })
}

/// The live files that no check has covered, or `None` if that may be any of them.
async fn unchecked_files(table: &Snapshot) -> Result<Option<Vec<Add>>> {
    let mut files = Vec::new();
    // Going back in time, only the first action that is met for a file counts.
    let mut superseded = HashSet::new();
    let mut first_unchecked = None;
    for version in (0..=table.version()).rev().take(MAX_SEARCHED_COMMITS) {
        let Some(commit) = read_commit(table.store(), version).await? else { break };
        let checked_before = checked_before(&commit);
        first_unchecked = first_unchecked.max(checked_before);
        for action in commit.actions {
            match action {
                Action::Remove(remove) => _ = superseded.insert(remove.id()),
                // A commit that has checked brings no new rule, and its own rows are in UTC.
                _ if checked_before.is_some() => {}
                Action::Metadata(_) => return Ok(None),
                Action::Add(add) if superseded.insert(add.id()) => files.push(add),
                _ => {}
            }
        }
        if first_unchecked.is_some_and(|first| first >= version) {
            return Ok(Some(files));
        }
    }
    Ok(None)
}

fn checked_before(commit: &Commit) -> Option<Version> {
    commit.info()?.get("operationParameters")?.get(PARAMETER)?.as_str()?.parse().ok()
}
