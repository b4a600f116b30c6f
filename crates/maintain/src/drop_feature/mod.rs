//! DROP FEATURE: takes a feature out of the protocol, so that clients which lack it are let back in.
//!
//! The feature is turned off, and [`traces`] of it are removed. If readers needed it, they must never
//! replay a version that has it. So, as in Spark, checkpoints are written before and at the version
//! that drops it, and the feature `checkpointProtection` keeps writers from deleting them.

mod traces;

use std::time::Duration;

use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, ReadSet, TableLog, Transaction, existing,
};
use deltaic_log::{Snapshot, clean_up_older_than, protected_version, write_checkpoint};
use deltaic_protocol::{Feature, Result, ResultExt, TableConfig, bail, keys};

use crate::barrier::commit_with_checkpoint;

const OPERATION: &str = "DROP FEATURE";

/// Spark's number of checkpoints before the downgrade, for readers that fall back on an older one.
const SPARE_CHECKPOINTS: usize = 3;

const DEFAULT_HISTORY_WAIT: Duration = Duration::from_hours(24);

const DROPPABLE: [Feature; 11] = [
    Feature::CheckConstraints,
    Feature::CheckpointProtection,
    Feature::ColumnMapping,
    Feature::DeletionVectors,
    Feature::DomainMetadata,
    Feature::InCommitTimestamp,
    Feature::MaterializePartitionColumns,
    Feature::RowTracking,
    Feature::TypeWidening,
    Feature::V2Checkpoint,
    Feature::VacuumProtocolCheck,
];

/// Drops the feature of this name. A table that lacks it is left as it is.
pub(crate) async fn drop_feature(
    log: &TableLog,
    name: &str,
    truncate_history: bool,
    landing: Landing,
) -> Result<Outcome> {
    let feature = droppable(name, truncate_history)?;
    let snapshot = log.latest().await?;
    if !snapshot.config().supports(feature) {
        // An earlier run may have been killed before its last checkpoint.
        if protected_version(snapshot.config())? == Some(snapshot.version()) {
            write_checkpoint(&snapshot).await?;
        }
        return Ok(Outcome::Unchanged(snapshot));
    }
    check_may_drop(&snapshot, feature).context(|| format!("cannot drop the feature {feature}"))?;

    let later = landing.for_later_commits();
    let turned_off =
        landing.run(log, &mut DropPhase { log, feature, phase: Phase::TurnOff }).await?;
    if feature == Feature::CheckpointProtection {
        delete_protected_history(turned_off.snapshot()).await?;
    }
    later.clone().run(log, &mut DropPhase { log, feature, phase: Phase::RemoveTraces }).await?;
    if feature.info().reader {
        for _ in 0..SPARE_CHECKPOINTS {
            commit_with_checkpoint(log, OPERATION, later.clone()).await?;
        }
    }
    let outcome = later.run(log, &mut DropPhase { log, feature, phase: Phase::Downgrade }).await?;
    if feature.info().reader {
        write_checkpoint(outcome.snapshot()).await?;
    }
    Ok(outcome)
}

fn droppable(name: &str, truncate_history: bool) -> Result<Feature> {
    let feature = Feature::from_name(name).filter(|feature| DROPPABLE.contains(feature));
    let Some(feature) = feature else {
        let names = DROPPABLE.map(Feature::name).join(", ");
        bail!(InvalidInput, "`{name}` is not a feature that can be dropped; those are {names}");
    };
    match (feature == Feature::CheckpointProtection, truncate_history) {
        (true, false) => bail!(
            InvalidInput,
            "dropping {feature} deletes the history that it protects; add TRUNCATE HISTORY"
        ),
        (false, true) => bail!(
            InvalidInput,
            "{feature} is dropped with the history kept; leave out TRUNCATE HISTORY"
        ),
        _ => Ok(feature),
    }
}

fn check_may_drop(snapshot: &Snapshot, feature: Feature) -> Result<()> {
    let config = snapshot.config();
    config.check_writable()?;
    if snapshot.is_catalog_managed() {
        bail!(Unsupported, "a catalog manages the table; drop it through the catalog");
    }
    let mut others = Feature::TABLE.iter().filter(|info| config.supports(info.feature));
    if let Some(dependent) = others.find(|info| info.requires.contains(&feature)) {
        let way_out = if DROPPABLE.contains(&dependent.feature) {
            "drop that first"
        } else {
            "that cannot be dropped, so write the rows to a new table"
        };
        bail!(InvalidInput, "the feature {} builds on it; {way_out}", dependent.feature);
    }
    if feature == Feature::CheckConstraints
        && let Some((name, _)) = config.properties().constraints().next()
    {
        bail!(InvalidInput, "the table has constraints, such as `{name}`; drop them first");
    }
    Ok(())
}

/// Transactions that began in the protected history are given time to end.
async fn delete_protected_history(snapshot: &Snapshot) -> Result<()> {
    let Some(protected) = protected_version(snapshot.config())? else { return Ok(()) };
    let wait = snapshot.config().properties().interval(keys::DROP_FEATURE_RETENTION)?;
    let wait = wait.unwrap_or(DEFAULT_HISTORY_WAIT);
    let checkpointed = write_checkpoint(snapshot).await?.snapshot;
    clean_up_older_than(&checkpointed, wait).await?;
    if *checkpointed.versions().await?.start() < protected {
        bail!(
            InvalidInput,
            "the history before version {protected} can go once that version is {} hours old ({}); \
             run this again then",
            wait.as_secs().div_ceil(3600),
            keys::DROP_FEATURE_RETENTION
        );
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Phase {
    TurnOff,
    RemoveTraces,
    Downgrade,
}

struct DropPhase<'a> {
    log: &'a TableLog,
    feature: Feature,
    phase: Phase,
}

#[async_trait]
impl Operation for DropPhase<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, new: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let mut transaction = Transaction::new(OPERATION);
        transaction.parameters.insert("featureName".into(), self.feature.name().into());
        if !snapshot.config().supports(self.feature) {
            return Ok(transaction);
        }
        check_may_drop(snapshot, self.feature)?;
        match self.phase {
            Phase::TurnOff => {
                let config = traces::turned_off(snapshot.config(), self.feature)?;
                transaction.set_config(Some(snapshot.config()), &config);
            }
            Phase::RemoveTraces => {
                traces::remove(snapshot, self.feature, &mut transaction, new).await?;
            }
            Phase::Downgrade => downgrade(snapshot, self.feature, &mut transaction).await?,
        }
        Ok(transaction)
    }
}

async fn downgrade(
    snapshot: &Snapshot,
    feature: Feature,
    transaction: &mut Transaction,
) -> Result<()> {
    if traces::remain(snapshot, feature).await? {
        bail!(Conflict, "another writer has used the feature {feature} meanwhile; run this again");
    }
    let before = snapshot.config();
    let (mut protocol, mut metadata) = (before.protocol().clone(), before.metadata().clone());
    if feature.info().reader {
        protocol.add_feature(Feature::CheckpointProtection);
        let version = (snapshot.version() + 1).to_string();
        metadata.configuration.insert(keys::CHECKPOINT_PROTECTION_VERSION.into(), version);
    }
    protocol.remove_feature(feature);
    for key in traces::last_properties(feature) {
        metadata.configuration.remove(*key);
    }
    transaction.set_config(Some(before), &TableConfig::new(protocol, metadata)?);
    transaction.reads = ReadSet::whole_table();
    Ok(())
}
