//! Whether work may go on at some version: it has not landed yet, and its conditions hold.

use deltaic_commit::{Epoch, TableLog};
use deltaic_log::{Commit, Snapshot};
use deltaic_protocol::{Action, Add, ErrorKind, Result, Version, bail};
use deltaic_stats::Pruner;
use futures::TryStreamExt;

use crate::landing::{Landing, PlanMark, Scanned};

/// The operation parameter that names the plan which a commit lands.
pub(crate) const PLAN_PARAMETER: &str = "planId";

/// Judges each newer version in turn, and reads no commit twice.
pub(crate) struct Admission {
    epochs: Vec<Epoch>,
    if_version: Option<Version>,
    /// Its version moves on as the commits are read.
    plan: Option<PlanMark>,
    /// Each scan of this table, and the version up to which it is known to be current.
    scans: Vec<(Scanned, Version)>,
}

impl Admission {
    pub fn new(log: &TableLog, landing: &Landing) -> Self {
        let is_of_this_table = |scan: &&Scanned| scan.snapshot.store().url() == log.store().url();
        let scans = landing.scans.iter().filter(is_of_this_table);
        Self {
            epochs: landing.epochs.clone(),
            if_version: landing.options.if_version,
            plan: landing.plan.clone(),
            scans: scans.map(|scan| (scan.clone(), scan.snapshot.version())).collect(),
        }
    }

    /// Whether `table` has the work already.
    pub async fn has_landed(&mut self, table: Option<&Snapshot>) -> Result<bool> {
        if Epoch::all_reached(&self.epochs, table)? {
            return Ok(true);
        }
        let (Some(plan), Some(table)) = (&mut self.plan, table) else { return Ok(false) };
        let first = plan.read_version.map_or(0, |version| version + 1);
        if first > table.version() {
            return Ok(false);
        }
        let mut commits = table.commits(first..=table.version());
        while let Some(commit) = commits.try_next().await? {
            if plan_of(&commit) == Some(&plan.id) {
                return Ok(true);
            }
        }
        plan.read_version = Some(table.version());
        Ok(false)
    }

    /// Fails with `Conflict` if `table` is not as the caller read it. No rerun can mend that.
    pub async fn check(&mut self, log: &TableLog, table: Option<&Snapshot>) -> Result<()> {
        let store = log.store();
        match (self.if_version, table.map(Snapshot::version)) {
            (Some(expected), Some(found)) if found != expected => bail!(
                Conflict,
                "{store} is at version {found}, not {expected}; nothing was committed, so read it \
                 again and repeat the change"
            ),
            (Some(expected), None) => {
                bail!(Conflict, "there is no table at {store}, so it is not at version {expected}")
            }
            _ => {}
        }
        for (scan, current_up_to) in &mut self.scans {
            let same_table = table.filter(|table| table.table_id() == scan.snapshot.table_id());
            let Some(table) = same_table else { return Err(log.replaced()) };
            if table.version() > *current_up_to {
                check_is_current(scan, *current_up_to + 1, table).await?;
                *current_up_to = table.version();
            }
        }
        Ok(())
    }
}

fn plan_of(commit: &Commit) -> Option<&str> {
    commit.info()?.0["operationParameters"][PLAN_PARAMETER].as_str()
}

/// Fails if a commit from `first` on may have changed what `scan` would read.
async fn check_is_current(scan: &Scanned, first: Version, table: &Snapshot) -> Result<()> {
    let config = scan.snapshot.config();
    // A filter on columns that no file stores rules out nothing.
    let pruner = scan.filter.as_ref().and_then(|filter| Pruner::new(filter, config).ok());
    let may_match = |file: &Add| pruner.as_ref().map_or(Ok(true), |pruner| pruner.keep_file(file));
    let outdates_scan = |action: &Action| match action {
        Action::Metadata(metadata) => Ok(metadata.schema_string != config.metadata().schema_string),
        Action::Add(add) if add.data_change => may_match(add),
        Action::Remove(remove) if remove.data_change => match remove.partition_values.clone() {
            Some(partition_values) => may_match(&Add { partition_values, ..Add::default() }),
            None => Ok(true),
        },
        _ => Ok(false),
    };
    let mut commits = table.commits(first..=table.version());
    loop {
        let commit = match commits.try_next().await {
            Ok(Some(commit)) => commit,
            Ok(None) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let place = "cannot tell whether the table has changed since it was scanned";
                return Err(error.context(place).with_kind(ErrorKind::Conflict));
            }
            Err(error) => return Err(error),
        };
        for action in commit.actions.iter() {
            if outdates_scan(&action)? {
                bail!(
                    Conflict,
                    "the rows come from a scan of {} at version {}, and version {} has changed it \
                     since; nothing was committed, so scan it again and repeat the change",
                    table.store(),
                    scan.snapshot.version(),
                    commit.version
                );
            }
        }
    }
}
