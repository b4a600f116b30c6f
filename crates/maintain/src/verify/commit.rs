//! The rules that one commit must keep.

use std::collections::HashSet;
use std::sync::Arc;

use deltaic_protocol::{
    Action, Actions, Add, DataType, ErrorKind, Feature, FileId, Protocol, TableConfig, domains,
    same_name,
};
use serde_json::Value;

use super::report::{Place, Rule, Verification};
use super::state::TableState;

/// Checks a commit and applies it to `state`. Without one, only what the commit shows is checked.
pub(super) fn check(
    at: Place,
    actions: &Actions,
    mut state: Option<&mut TableState>,
    report: &mut Verification,
) {
    let mut subjects = Subjects::default();
    for action in actions.iter() {
        subjects.check(at, &action, report);
        if matches!(*action, Action::Sidecar(_) | Action::CheckpointMetadata(_)) {
            report.add(at, Rule::Actions, "it has an action that belongs only in checkpoints");
        }
        if let Some(state) = &mut state {
            state.apply(at.version, &action);
        }
    }
    drop(subjects);
    let Some(state) = state else { return };
    let before = state.config.clone();
    let reconfigures =
        |action: &Action| matches!(action, Action::Protocol(_) | Action::Metadata(_));
    if at.version == 0 || actions.header.iter().any(reconfigures) {
        configure(at, state, report);
    }
    let previous_stamp = std::mem::replace(&mut state.in_commit_timestamp, stamp(&actions.header));
    let Some(config) = &state.config else { return };

    let append_only = config.is_active(Feature::AppendOnly)
        && before.is_some_and(|before| before.is_active(Feature::AppendOnly));
    let high_water_mark = high_water_mark(state);
    for action in actions.iter() {
        match &*action {
            Action::Add(add) => {
                check_add(at, add, config, report);
                check_row_ids(at, add, config, high_water_mark, report);
                if state.count_at(&add.key().path) > 1 {
                    let message =
                        format!("{} is added while live with another deletion vector", add.path);
                    report.add(at, Rule::Actions, message);
                }
            }
            Action::Remove(remove) if append_only && remove.data_change => {
                report.add(at, Rule::AppendOnly, format!("it removes the rows of {}", remove.path));
            }
            Action::DomainMetadata(domain) if !domain.removed => {
                let user = format!("domain `{}`", domain.domain);
                require(at, config, Feature::DomainMetadata, &user, report);
            }
            _ => {}
        }
    }
    if config.is_active(Feature::InCommitTimestamp) {
        check_stamp(at, actions, previous_stamp, report);
    }
}

/// What the actions of one commit or checkpoint have spoken of so far.
#[derive(Default)]
pub(super) struct Subjects {
    named: HashSet<String>,
    files: HashSet<FileId>,
}

impl Subjects {
    pub fn check(&mut self, at: Place, action: &Action, report: &mut Verification) {
        let mut name = |name: String| (!self.named.insert(name.clone())).then_some(name);
        let repeated = match action {
            Action::Protocol(_) => name("the protocol".into()),
            Action::Metadata(_) => name("the metadata".into()),
            Action::CheckpointMetadata(_) => name("the checkpoint's metadata".into()),
            Action::Txn(txn) => name(format!("the application `{}`", txn.app_id)),
            Action::DomainMetadata(domain) => name(format!("the domain `{}`", domain.domain)),
            Action::Add(add) => (!self.files.insert(add.id())).then(|| add.path.to_string()),
            Action::Remove(gone) => (!self.files.insert(gone.id())).then(|| gone.path.to_string()),
            _ => None,
        };
        if let Some(subject) = repeated {
            report.add(at, Rule::Actions, format!("it has more than one action for {subject}"));
        }
    }
}

/// Parses and checks the protocol and metadata that `state` has just been given.
pub(super) fn configure(at: Place, state: &mut TableState, report: &mut Verification) {
    state.config = None;
    let Some(protocol) = &state.protocol else {
        return report.add(at, Rule::Protocol, "the table has no protocol action");
    };
    let Some(metadata) = &state.metadata else {
        return report.add(at, Rule::Metadata, "the table has no metaData action");
    };
    for fault in protocol_faults(protocol) {
        report.add(at, Rule::Protocol, fault);
    }
    let config = match TableConfig::new(protocol.clone(), metadata.clone()) {
        Ok(config) => config,
        // An earlier version may have had a feature that we do not know.
        Err(error) if error.kind() == ErrorKind::Unsupported => return,
        Err(error) => return report.add(at, Rule::Metadata, error),
    };
    if metadata.id.is_empty() {
        report.add(at, Rule::Metadata, "the table has no id");
    }
    if !config.schema().fields.is_empty()
        && let Err(error) = config.schema().validate()
    {
        report.add(at, Rule::Metadata, error);
    }
    let typed = [
        (DataType::TimestampNtz, Feature::TimestampNtz),
        (DataType::Variant, Feature::VariantType),
    ];
    for (data_type, feature) in typed {
        if config.schema().any_type(&|found| *found == data_type) {
            require(at, &config, feature, &format!("column of type {data_type}"), report);
        }
    }
    if config.schema().any_field(&mut |field| field.type_changes().is_ok_and(|all| !all.is_empty()))
    {
        require(at, &config, Feature::TypeWidening, "widened column", report);
    }
    if let Some((name, _)) = config.properties().constraints().next() {
        require(at, &config, Feature::CheckConstraints, &format!("constraint `{name}`"), report);
    }
    state.config = Some(Arc::new(config));
}

fn protocol_faults(protocol: &Protocol) -> Vec<String> {
    let (reader, writer) = (protocol.min_reader_version, protocol.min_writer_version);
    let mut faults = Vec::new();
    if reader < 1 || writer < 1 || (reader >= 3 && writer < 7) {
        faults.push(format!("reader version {reader} does not go with writer version {writer}"));
    }
    let lists = [
        ("readerFeatures", &protocol.reader_features, reader, 3),
        ("writerFeatures", &protocol.writer_features, writer, 7),
    ];
    for (name, list, version, listing_version) in lists {
        if list.is_some() != (version >= listing_version) {
            faults.push(format!("{name} belongs with version {listing_version}, and only with it"));
        }
    }
    let is_listed =
        |list: &Option<Vec<String>>, name: &String| list.iter().flatten().any(|n| n == name);
    for name in protocol.reader_features.iter().flatten() {
        if !is_listed(&protocol.writer_features, name) {
            faults.push(format!("the reader feature {name} is not among the writer features"));
        }
    }
    for name in protocol.writer_features.iter().flatten() {
        let binds_readers = Feature::from_name(name).is_some_and(|feature| {
            feature.info().reader && (feature != Feature::ColumnMapping || reader != 2)
        });
        if binds_readers && !is_listed(&protocol.reader_features, name) {
            faults.push(format!("the feature {name} is not among the reader features"));
        }
    }
    faults
}

pub(super) fn require(
    at: Place,
    config: &TableConfig,
    feature: Feature,
    user: &str,
    report: &mut Verification,
) {
    if !config.supports(feature) {
        let message =
            format!("the {user} needs the feature {}, which the protocol lacks", feature.name());
        report.add(at, Rule::Feature, message);
    }
}

pub(super) fn check_add(at: Place, add: &Add, config: &TableConfig, report: &mut Verification) {
    let path = &add.path;
    if let Err(error) = path.resolve() {
        report.add(at, Rule::Actions, error);
    }
    for field in config.partition_fields() {
        if !add.partition_values.keys().any(|key| same_name(key, field.physical_name())) {
            let message = format!("{path} has no value for the partition column `{}`", field.name);
            report.add(at, Rule::PartitionValues, message);
        } else if let Err(error) = TableConfig::partition_value(field, &add.partition_values) {
            report.add(at, Rule::PartitionValues, error.context(path));
        }
    }
    if let Some(stats) = add.stats.as_deref().filter(|stats| !stats.is_empty())
        && let Err(cause) = serde_json::from_str::<serde::de::IgnoredAny>(stats)
    {
        report.add(at, Rule::Statistics, format!("the statistics of {path} are not JSON: {cause}"));
    }
    if let Some(vector) = &add.deletion_vector {
        let user = format!("deletion vector of {path}");
        require(at, config, Feature::DeletionVectors, &user, report);
        if add.num_records().is_none_or(|rows| rows < vector.cardinality) {
            let deleted = vector.cardinality;
            let message = format!("{path} has {deleted} deleted rows, and no numRecords as high");
            report.add(at, Rule::DeletionVector, message);
        }
    }
}

fn high_water_mark(state: &TableState) -> Option<i64> {
    let domain: Value = serde_json::from_str(state.domains.get(domains::ROW_TRACKING)?).ok()?;
    domain.get("rowIdHighWaterMark")?.as_i64()
}

fn check_row_ids(
    at: Place,
    add: &Add,
    config: &TableConfig,
    mark: Option<i64>,
    report: &mut Verification,
) {
    if !config.assigns_row_ids() {
        return;
    }
    let (Some(first), Some(_)) = (add.base_row_id, add.default_row_commit_version) else {
        if config.is_active(Feature::RowTracking) {
            let message = format!("{} has no baseRowId or defaultRowCommitVersion", add.path);
            report.add(at, Rule::RowTracking, message);
        }
        return;
    };
    let end = first.saturating_add_unsigned(add.num_records().unwrap_or(0));
    if end > first && end - 1 > mark.unwrap_or(-1) {
        let message =
            format!("{} has row ids up to {}, past the high-water mark", add.path, end - 1);
        report.add(at, Rule::RowTracking, message);
    }
}

/// The commit's in-commit timestamp, wherever it stands.
pub(super) fn stamp(actions: &[Action]) -> Option<i64> {
    actions.iter().find_map(|action| match action {
        Action::CommitInfo(info) => info.in_commit_timestamp(),
        _ => None,
    })
}

fn check_stamp(at: Place, actions: &Actions, previous: Option<i64>, report: &mut Verification) {
    let first = if actions.begins_with_file() { None } else { actions.header.get(..1) };
    let message = match (first.and_then(stamp), previous) {
        (None, _) => "its first action is not a commitInfo with an inCommitTimestamp".into(),
        (Some(stamp), Some(previous)) if stamp <= previous => {
            format!("its inCommitTimestamp {stamp} is not after the one before, {previous}")
        }
        _ => return,
    };
    report.add(at, Rule::CommitTimestamp, message);
}
