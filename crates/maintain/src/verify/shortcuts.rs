//! Holds checkpoints, checksums and compaction files to the commits that they stand for.

use std::collections::{BTreeMap, BTreeSet};

use deltaic_log::{
    Checkpoint, CheckpointReader, Checksum, Commit, Listing, NetEffect, parse_actions,
    same_metadata, same_protocol,
};
use deltaic_protocol::{
    Action, Add, DomainMetadata, ErrorKind, Feature, FileKey, Metadata, Protocol, Result, Txn,
    Version,
};
use deltaic_storage::TableStore;
use futures::StreamExt;

use super::commit::{self, Subjects};
use super::report::{Place, Rule, Verification};
use super::state::{HashedKey, LiveFile, TableState};

/// Checks a checkpoint against `replayed`. Where that is not known, it returns the state that it holds.
pub(super) async fn check_checkpoint(
    store: &TableStore,
    listing: &Listing,
    checkpoint: &Checkpoint,
    replayed: Option<&TableState>,
    report: &mut Verification,
) -> Result<Option<TableState>> {
    report.checkpoints += 1;
    let at = Place { version: checkpoint.version, file: checkpoint.key() };
    let reader = CheckpointReader::new(store, checkpoint.clone());
    let Some(header) = report.read(at, Rule::Checkpoint, reader.header_actions().await)? else {
        return Ok(None);
    };
    let (mut held, mut subjects) = (TableState::default(), Subjects::default());
    for action in header {
        subjects.check(at, action, report);
        held.apply(at.version, action);
    }
    // What the commits have been checked for is not reported again for each checkpoint.
    let mut repeats = Verification::default();
    commit::configure(at, &mut held, if replayed.is_some() { &mut repeats } else { report });
    let Some(config) = held.config.clone() else {
        if let Some(replayed) = replayed {
            compare_headers(at, Rule::Checkpoint, StatedHeader::of(&held), replayed, report);
        }
        return Ok(None);
    };
    check_form(at, checkpoint, header, &held, report);

    let mut comparison = Comparison::default();
    let mut batches = reader.file_actions(&config);
    while let Some(batch) = batches.next().await {
        let Some(batch) = report.read(at, Rule::Checkpoint, batch)? else { return Ok(None) };
        for action in &batch {
            subjects.check(at, action, report);
            match (action, replayed) {
                (Action::Add(add), Some(replayed)) => comparison.add(add, replayed),
                (Action::Add(add), None) => commit::check_add(at, add, &config, report),
                _ => {}
            }
            if replayed.is_none() {
                held.apply(at.version, action);
            }
        }
    }
    let Some(replayed) = replayed else { return Ok(Some(held)) };
    compare_headers(at, Rule::Checkpoint, StatedHeader::of(&held), replayed, report);
    let lacking = comparison.lacking(replayed);
    for fault in comparison.faults {
        report.add(at, Rule::Checkpoint, fault);
    }
    for (version, keys) in lacking {
        for name in name_files(store, listing, version, keys).await? {
            report.add(at, Rule::Checkpoint, format!("it lacks {name}"));
        }
    }
    Ok(None)
}

fn check_form(
    at: Place,
    checkpoint: &Checkpoint,
    header: &[Action],
    held: &TableState,
    report: &mut Verification,
) {
    let mut fault = |message: &str| report.add(at, Rule::Checkpoint, message);
    let stated = header.iter().find_map(|action| match action {
        Action::CheckpointMetadata(metadata) => Some(metadata.version),
        _ => None,
    });
    let has = |test: fn(&Action) -> bool| header.iter().any(test);
    // As in `<version>.checkpoint.<uuid>.json`.
    let is_uuid_named = at.file.split('.').count() == 4;
    match stated {
        Some(version) if version != at.version => {
            fault(&format!("it says it is of version {version}"))
        }
        Some(_) if checkpoint.parts.len() > 1 => {
            fault("a V2 checkpoint may not have several parts")
        }
        None if is_uuid_named || has(|action| matches!(action, Action::Sidecar(_))) => {
            fault("a V2 checkpoint must have a checkpointMetadata action");
        }
        _ => {}
    }
    if has(|action| matches!(action, Action::CommitInfo(_) | Action::Cdc(_))) {
        fault("a checkpoint may not hold commitInfo or cdc actions");
    }
    if let (Some(_), Some(config)) = (stated, &held.config) {
        commit::require(at, config, Feature::V2Checkpoint, "V2 checkpoint", report);
    }
}

/// What a checkpoint or checksum says besides files; `None` where it is silent.
struct StatedHeader<'a> {
    protocol: Option<&'a Protocol>,
    metadata: Option<&'a Metadata>,
    txns: Option<BTreeMap<String, i64>>,
    domains: Option<BTreeMap<String, String>>,
}

impl<'a> StatedHeader<'a> {
    fn of(state: &'a TableState) -> Self {
        Self {
            protocol: state.protocol.as_ref(),
            metadata: state.metadata.as_ref(),
            txns: Some(state.txns.clone()),
            domains: Some(state.domains.clone()),
        }
    }
}

fn compare_headers(
    at: Place,
    rule: Rule,
    stated: StatedHeader,
    replayed: &TableState,
    report: &mut Verification,
) {
    let mut differs =
        |what: &str| report.add(at, rule, format!("it differs from the log in {what}"));
    if stated.protocol.zip(replayed.protocol.as_ref()).is_some_and(|(a, b)| !same_protocol(a, b)) {
        differs("the protocol");
    }
    if stated.metadata.zip(replayed.metadata.as_ref()).is_some_and(|(a, b)| !same_metadata(a, b)) {
        differs("the metadata");
    }
    if let Some(txns) = &stated.txns {
        let may_be_dropped = |id: &String| replayed.txns_expire() && !txns.contains_key(id);
        for id in differing_keys(txns, &replayed.txns).filter(|id| !may_be_dropped(id)) {
            differs(&format!("the transaction of `{id}`"));
        }
    }
    for name in stated.domains.iter().flat_map(|domains| differing_keys(domains, &replayed.domains))
    {
        differs(&format!("the domain `{name}`"));
    }
}

fn differing_keys<'a, V: PartialEq>(
    a: &'a BTreeMap<String, V>,
    b: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = &'a String> {
    let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
    keys.into_iter().filter(|&key| a.get(key) != b.get(key))
}

/// Holds the adds of a checkpoint to the files that the commits leave.
#[derive(Default)]
struct Comparison {
    /// The digests of their keys.
    listed: Vec<u64>,
    faults: BTreeSet<String>,
}

impl Comparison {
    fn add(&mut self, add: &Add, replayed: &TableState) {
        self.listed.push(HashedKey::from(add.key()).digest());
        let path = || add.key().path;
        self.faults.extend(match replayed.find(add) {
            None => Some(format!("it lists {}, which is not live", path())),
            Some(file) if file.agrees_with(&LiveFile::new(add, file.added_in)) => None,
            Some(_) => Some(format!("it describes {} otherwise than the commits do", path())),
        });
    }

    /// The live files that the checkpoint does not list, by the version that added them.
    fn lacking(&mut self, replayed: &TableState) -> BTreeMap<Version, BTreeSet<HashedKey>> {
        self.listed.sort_unstable();
        let mut lacking = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, file) in replayed.files() {
            if self.listed.binary_search(&key.digest()).is_err() {
                lacking.entry(file.added_in).or_default().insert(*key);
            }
        }
        lacking
    }
}

/// Finds the paths of files in the commit that added them, since the state holds only hashes.
async fn name_files(
    store: &TableStore,
    listing: &Listing,
    version: Version,
    mut keys: BTreeSet<HashedKey>,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if let Some(file) = listing.commits.get(&version) {
        match Commit::read(store, version, file).await {
            Ok(commit) => {
                for action in commit.actions.without_removes() {
                    if let Action::Add(add) = &*action
                        && keys.remove(&add.key().into())
                    {
                        names.push(format!("the live file {}", add.key().path));
                    }
                }
            }
            // That has a finding of its own.
            Err(error) if error.kind() == ErrorKind::Corrupt => {}
            Err(error) => return Err(error),
        }
    }
    if !keys.is_empty() {
        names.push(format!(
            "{} of the live files in the checkpoint of version {version}",
            keys.len()
        ));
    }
    Ok(names)
}

pub(super) async fn check_checksum(
    store: &TableStore,
    at: Place<'_>,
    replayed: Option<&TableState>,
    report: &mut Verification,
) -> Result<()> {
    let checksum = match Checksum::read(store, at.version).await {
        Err(error) if error.kind() == ErrorKind::LimitExceeded => {
            tracing::warn!("{error}; it is not verified");
            return Ok(());
        }
        read => report.read(at, Rule::Checksum, read)?,
    };
    report.checksums += 1;
    let (Some(checksum), Some(replayed)) = (checksum.flatten(), replayed) else { return Ok(()) };
    let mut fault = |message: String| report.add(at, Rule::Checksum, message);
    if checksum.totals() != replayed.totals {
        fault(format!("it states {}, but the log gives {}", checksum.totals(), replayed.totals));
    }
    if (checksum.num_metadata, checksum.num_protocol) != (1, 1) {
        fault("numMetadata and numProtocol must be 1".into());
    }
    if let (Some(stated), Some(actual)) =
        (checksum.in_commit_timestamp, replayed.in_commit_timestamp)
        && stated != actual
    {
        fault(format!("it states the in-commit timestamp {stated}, but the commit has {actual}"));
    }
    let txn = |txn: Txn| (txn.app_id, txn.version);
    let domain = |domain: DomainMetadata| (domain.domain, domain.configuration);
    let stated = StatedHeader {
        protocol: checksum.protocol.as_ref(),
        metadata: checksum.metadata.as_ref(),
        txns: checksum.set_transactions.map(|txns| txns.into_iter().map(txn).collect()),
        domains: checksum.domain_metadata.map(|domains| domains.into_iter().map(domain).collect()),
    };
    compare_headers(at, Rule::Checksum, stated, replayed, report);
    Ok(())
}

pub(super) async fn check_compaction(
    store: &TableStore,
    listing: &Listing,
    (first, last): (Version, Version),
    key: &str,
    report: &mut Verification,
) -> Result<()> {
    let at = Place { version: last, file: key };
    let actions = store.get(key).await.and_then(|bytes| parse_actions(key, &bytes));
    let Some(actions) = report.read(at, Rule::Compaction, actions)? else { return Ok(()) };
    let (mut stated, mut replayed) = (NetEffect::default(), NetEffect::default());
    // A writer that does not reconcile them puts the newest action first.
    stated.apply(actions.into_iter().rev());
    for version in first..=last {
        // A commit that is gone or broken has its own finding.
        let Some(file) = listing.commits.get(&version) else { return Ok(()) };
        let Ok(commit) = Commit::read(store, version, file).await else { return Ok(()) };
        replayed.apply(commit.actions);
    }
    let gists = |net: &NetEffect| net.actions().filter_map(gist).collect::<BTreeSet<_>>();
    let (stated, replayed) = (gists(&stated), gists(&replayed));
    for lacking in replayed.difference(&stated) {
        report.add(at, Rule::Compaction, format!("it lacks {lacking}"));
    }
    for extra in stated.difference(&replayed) {
        report.add(at, Rule::Compaction, format!("its commits do not leave {extra}"));
    }
    Ok(())
}

/// What a reader takes from an action, in words.
fn gist(action: &Action) -> Option<String> {
    let named = |key: FileKey| match key.deletion_vector {
        Some(vector) => format!("{} with the deletion vector {vector}", key.path),
        None => key.path,
    };
    Some(match action {
        Action::Add(add) => format!("the add of {} ({} bytes)", named(add.key()), add.size),
        Action::Remove(remove) => format!("the remove of {}", named(remove.key())),
        Action::Txn(txn) => format!("the transaction {} of `{}`", txn.version, txn.app_id),
        Action::Protocol(protocol) => format!("the protocol with {:?}", protocol.feature_names()),
        Action::Metadata(new) => {
            format!("the metadata {} {:?}", new.schema_string, new.configuration)
        }
        Action::DomainMetadata(gone) if gone.removed => {
            format!("the removal of domain `{}`", gone.domain)
        }
        Action::DomainMetadata(set) => {
            format!("the domain `{}` as {}", set.domain, set.configuration)
        }
        _ => return None,
    })
}
