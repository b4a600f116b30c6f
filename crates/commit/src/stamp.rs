//! Gives one attempt of a transaction what depends on its version: time, row ids and `commitInfo`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use deltaic_log::{Commit, LOG_DIRECTORY, Snapshot, TABLE_ID_FIELD, commit_key};
use deltaic_protocol::{
    Action, Actions, Add, CommitInfo, DomainMetadata, Feature, Result, TableConfig, Version, bail,
    domains, err, keys,
};
use deltaic_storage::{Resources, TableStore};
use serde_json::{Value, json};

use crate::committer::Proposal;
use crate::transaction::Transaction;

const HIGH_WATER_MARK: &str = "rowIdHighWaterMark";

/// The fields of `commitInfo` that deltaic writes, or that Spark reads as something of its own.
const RESERVED_FIELDS: &[&str] = &[
    "clusterId",
    "engineInfo",
    "inCommitTimestamp",
    "isBlindAppend",
    "isolationLevel",
    "job",
    "notebook",
    "operation",
    "operationMetrics",
    "operationParameters",
    "readVersion",
    TABLE_ID_FIELD,
    "tags",
    "timestamp",
    "txnId",
    "userMetadata",
    "version",
];

/// Whether a user's own field of `commitInfo` may not have this name.
pub fn is_reserved_field(name: &str) -> bool {
    RESERVED_FIELDS.contains(&name)
}

/// The commit that follows `parent`, and the snapshot that it makes if it wins.
///
/// Everything that can fail happens here, before the put.
pub(crate) async fn stamp(
    store: &TableStore,
    transaction: &Transaction,
    read_version: Option<Version>,
    parent: Option<&Snapshot>,
) -> Result<(Proposal, Snapshot)> {
    transaction.check_allowed(parent.map(|parent| &**parent.config()))?;
    let version = parent.map_or(0, |parent| parent.version() + 1);
    let now_ms = store.context().now_ms();
    let txn_id = store.context().random_uuid().to_string();
    let mut actions = transaction.actions.clone();
    let config = config_after(parent, &actions.header)?;

    let mut info = commit_info(transaction, &config, read_version, now_ms, &txn_id);
    let timestamp = in_commit_timestamp(&config, parent, now_ms).await?;
    if let Some(timestamp) = timestamp {
        info["inCommitTimestamp"] = timestamp.into();
    }
    note_timestamp_enablement(&mut actions.header, &config, parent, timestamp);
    if config.assigns_row_ids() {
        assign_row_ids(&mut actions, parent, version)?;
        let preserved = config.is_active(Feature::RowTracking);
        info["tags"] = json!({"delta.rowTracking.preserved": preserved.to_string()});
    }
    for epoch in &transaction.epochs {
        actions.push(epoch.txn(now_ms));
    }
    actions.header.insert(0, CommitInfo(info).into());

    let commit = Commit::new(version, timestamp.unwrap_or(now_ms), actions)?;
    let after = match parent {
        Some(parent) => parent.advance(&commit)?,
        None => Snapshot::first(store.clone(), &commit)?,
    };
    after.config().check_writable()?;
    after.config().check_properties()?;
    check_same_committer(parent, &after)?;
    Ok((Proposal { commit, txn_id }, after))
}

/// A table gains or loses its catalog only through that catalog.
fn check_same_committer(parent: Option<&Snapshot>, after: &Snapshot) -> Result<()> {
    if after.is_catalog_managed() != parent.is_some_and(Snapshot::is_catalog_managed) {
        bail!(
            Unsupported,
            "only a catalog can add or drop the feature {}; do it through the catalog",
            Feature::CatalogManaged
        );
    }
    Ok(())
}

fn config_after<'a>(
    parent: Option<&'a Snapshot>,
    actions: &[Action],
) -> Result<Cow<'a, TableConfig>> {
    let before = parent.map(|parent| &**parent.config());
    let (mut protocol, mut metadata) = (None, None);
    for action in actions {
        let repeated = match action {
            Action::Protocol(new) => protocol.replace(new).is_some(),
            Action::Metadata(new) => metadata.replace(new).is_some(),
            _ => false,
        };
        if repeated {
            bail!(Internal, "a commit may hold only one protocol and one metaData action");
        }
    }
    if let (Some(before), None, None) = (before, protocol, metadata) {
        return Ok(Cow::Borrowed(before));
    }
    let protocol = protocol.or(before.map(TableConfig::protocol));
    match (protocol, metadata.or(before.map(TableConfig::metadata))) {
        (Some(protocol), Some(metadata)) => {
            TableConfig::new(protocol.clone(), metadata.clone()).map(Cow::Owned)
        }
        _ => bail!(Internal, "a table's first commit needs a protocol and metadata"),
    }
}

fn commit_info(
    transaction: &Transaction,
    config: &TableConfig,
    read_version: Option<Version>,
    now_ms: i64,
    txn_id: &str,
) -> Value {
    // Spark reads metrics as text.
    let metrics: BTreeMap<_, _> =
        transaction.metrics.iter().map(|(name, count)| (name, count.to_string())).collect();
    let isolation = if transaction.only_moves_data() {
        "SnapshotIsolation"
    } else if transaction.is_write_serializable(config) {
        "WriteSerializable"
    } else {
        "Serializable"
    };
    let mut info = json!({
        "timestamp": now_ms,
        "operation": transaction.operation,
        "operationParameters": transaction.parameters,
        "operationMetrics": metrics,
        "isolationLevel": isolation,
        "isBlindAppend": transaction.is_blind_append(),
        "engineInfo": concat!("deltaic/", env!("CARGO_PKG_VERSION")),
        "txnId": txn_id,
        TABLE_ID_FIELD: config.metadata().id,
    });
    for (name, value) in &transaction.meta {
        info[name] = value.as_str().into();
    }
    if let Some(version) = read_version {
        info["readVersion"] = version.into();
    }
    if let Some(note) = &transaction.note {
        info["userMetadata"] = note.as_str().into();
    }
    info
}

/// The commit's official time, which is later than its parent's whatever the clocks say.
async fn in_commit_timestamp(
    config: &TableConfig,
    parent: Option<&Snapshot>,
    now_ms: i64,
) -> Result<Option<i64>> {
    if !config.is_active(Feature::InCommitTimestamp) {
        return Ok(None);
    }
    let Some(parent) = parent else { return Ok(Some(now_ms)) };
    let previous = match parent.in_commit_timestamp() {
        Some(timestamp) => timestamp,
        None => listed_time_ms(parent).await?,
    };
    Ok(Some(now_ms.max(previous.saturating_add(1))))
}

/// The time of a version's commit file as readers take it, from a listing. A reply's header gives it
/// only to the second.
async fn listed_time_ms(snapshot: &Snapshot) -> Result<i64> {
    let key = commit_key(snapshot.version());
    // Without its last letter, the key sorts just before the file.
    let offset = &key[..key.len() - 1];
    let listed = snapshot.store().list_dir_after(LOG_DIRECTORY, offset).await?;
    let file = listed.iter().find(|file| file.key == key);
    Ok(file.map_or(snapshot.timestamp(), |file| file.modified_ms))
}

/// Keeps the properties that tell readers from which version on commits state their time.
fn note_timestamp_enablement(
    actions: &mut Vec<Action>,
    config: &TableConfig,
    parent: Option<&Snapshot>,
    timestamp: Option<i64>,
) {
    let before = parent.map(Snapshot::config);
    let was_on = before.is_some_and(|before| before.is_active(Feature::InCommitTimestamp));
    if !was_on && timestamp.is_none() {
        return;
    }
    let names = [keys::IN_COMMIT_TIMESTAMP_SINCE_VERSION, keys::IN_COMMIT_TIMESTAMP_SINCE_TIME];
    let values = match (parent, timestamp) {
        (Some(parent), Some(_)) if was_on => {
            names.map(|name| parent.config().properties().get(name).map(str::to_owned))
        }
        (Some(parent), Some(timestamp)) => {
            [Some((parent.version() + 1).to_string()), Some(timestamp.to_string())]
        }
        _ => [None, None],
    };
    let present = names.map(|name| config.properties().get(name).map(str::to_owned));
    if present == values {
        return;
    }
    let mut metadata = config.metadata().clone();
    for (name, value) in names.into_iter().zip(values) {
        match value {
            Some(value) => metadata.configuration.insert(name.into(), value),
            None => metadata.configuration.remove(name),
        };
    }
    actions.retain(|action| !matches!(action, Action::Metadata(_)));
    actions.insert(0, metadata.into());
}

/// Numbers the rows of new files on from the parent's high-water mark. Files added again keep theirs.
fn assign_row_ids(
    actions: &mut Actions,
    parent: Option<&Snapshot>,
    version: Version,
) -> Result<()> {
    let before = high_water_mark(parent.and_then(|parent| parent.domain(domains::ROW_TRACKING)))?;
    // A clone brings the mark of the table whose ids its files have.
    let mut highest = before;
    let is_mark = |action: &mut Action| match action {
        Action::DomainMetadata(domain) => domain.domain == domains::ROW_TRACKING,
        _ => false,
    };
    for action in actions.header.extract_if(.., is_mark) {
        if let Action::DomainMetadata(brought) = action {
            highest = highest.max(high_water_mark(Some(&brought))?);
        }
    }
    *actions = actions.changed(|action| {
        if let Action::Add(add) = action {
            add.default_row_commit_version.get_or_insert(version as i64);
            highest = number_rows(add, highest)?;
        }
        Ok(())
    })?;
    if highest > before {
        let configuration = json!({HIGH_WATER_MARK: highest}).to_string();
        let domain = domains::ROW_TRACKING.into();
        actions.push(DomainMetadata { domain, configuration, removed: false });
    }
    Ok(())
}

/// Gives a file that has no row ids those after `highest`, and returns the highest that is in use.
fn number_rows(add: &mut Add, highest: i64) -> Result<i64> {
    if add.base_row_id.is_some() {
        return Ok(highest);
    }
    let Some(rows) = add.num_records() else {
        bail!(
            Unsupported,
            "row tracking needs the row count of {}, whose statistics have none; optimize the table \
             to rewrite it",
            add.path
        );
    };
    let Some(last) = highest.checked_add_unsigned(rows).filter(|last| *last < i64::MAX) else {
        bail!(LimitExceeded, "the table has used up its row ids; write the rows to a new table");
    };
    add.base_row_id = Some(highest + 1);
    Ok(last)
}

fn high_water_mark(domain: Option<&DomainMetadata>) -> Result<i64> {
    let Some(domain) = domain else { return Ok(-1) };
    serde_json::from_str::<Value>(&domain.configuration)
        .ok()
        .and_then(|configuration| configuration[HIGH_WATER_MARK].as_i64())
        .ok_or_else(|| err!(Corrupt, "the domain {} has no {HIGH_WATER_MARK}", domain.domain))
}
