//! The small part of a table's state: everything but its files.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltaic_protocol::{
    Action, Actions, DomainMetadata, Feature, Metadata, Protocol, Result, TableConfig, Txn,
    Version, bail,
};

use crate::checksum::{Checksum, Totals};
use crate::commit::find_info;

#[derive(Clone)]
pub(crate) struct Header {
    pub config: Arc<TableConfig>,
    pub txns: Arc<BTreeMap<String, Txn>>,
    pub domains: Arc<BTreeMap<String, DomainMetadata>>,
    /// Known from a checksum, and carried over our own commits. Every replay is held to them.
    pub totals: Option<Totals>,
    /// Only where in-commit timestamps are enabled.
    pub in_commit_timestamp: Option<i64>,
}

/// Folds actions, oldest first, into a [`Header`].
#[derive(Default)]
pub(crate) struct HeaderFold {
    /// The configuration to start from, which is parsed again only if it changes.
    config: Option<Arc<TableConfig>>,
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    txns: Arc<BTreeMap<String, Txn>>,
    domains: Arc<BTreeMap<String, DomainMetadata>>,
    pub totals: Option<Totals>,
    in_commit_timestamp: Option<i64>,
}

impl HeaderFold {
    pub fn from_header(header: &Header) -> Self {
        let Header { config, txns, domains, totals, in_commit_timestamp } = header.clone();
        Self { config: Some(config), txns, domains, totals, in_commit_timestamp, ..Self::default() }
    }

    /// `None` unless the checksum holds a whole header.
    pub fn from_checksum(checksum: &Checksum) -> Option<Self> {
        let txns = checksum.set_transactions.as_ref()?.iter();
        let domains = checksum.domain_metadata.as_ref()?.iter().filter(|domain| !domain.removed);
        Some(Self {
            config: None,
            protocol: Some(checksum.protocol.clone()?),
            metadata: Some(checksum.metadata.clone()?),
            txns: Arc::new(txns.map(|txn| (txn.app_id.clone(), txn.clone())).collect()),
            domains: Arc::new(domains.map(|d| (d.domain.clone(), d.clone())).collect()),
            totals: Some(checksum.totals()),
            in_commit_timestamp: checksum.in_commit_timestamp,
        })
    }

    /// Applies one log file. Its file actions may be left out only while the totals are unknown.
    pub fn apply(&mut self, actions: &Actions) {
        self.totals = self.totals.and_then(|totals| totals.after(actions));
        self.in_commit_timestamp =
            find_info(&actions.header).and_then(|info| info.in_commit_timestamp());
        for action in &actions.header {
            match action {
                Action::Protocol(protocol) => self.protocol = Some(protocol.clone()),
                Action::Metadata(metadata) => self.metadata = Some(metadata.clone()),
                Action::Txn(txn) => {
                    Arc::make_mut(&mut self.txns).insert(txn.app_id.clone(), txn.clone());
                }
                Action::DomainMetadata(domain) if domain.removed => {
                    Arc::make_mut(&mut self.domains).remove(&domain.domain);
                }
                Action::DomainMetadata(domain) => {
                    Arc::make_mut(&mut self.domains).insert(domain.domain.clone(), domain.clone());
                }
                _ => {}
            }
        }
    }

    pub fn finish(self, version: Version) -> Result<Header> {
        let config = match (self.config, self.protocol, self.metadata) {
            (Some(config), None, None) => config,
            (old, protocol, metadata) => {
                let protocol = protocol.or_else(|| Some(old.as_ref()?.protocol().clone()));
                let metadata = metadata.or_else(|| Some(old.as_ref()?.metadata().clone()));
                let lacking = if protocol.is_none() { "protocol" } else { "metaData" };
                let (Some(protocol), Some(metadata)) = (protocol, metadata) else {
                    bail!(
                        Corrupt,
                        "the log has no {lacking} action up to version {version}: its first \
                         commit is incomplete"
                    );
                };
                Arc::new(TableConfig::new(protocol, metadata)?)
            }
        };
        let stamped = config.is_active(Feature::InCommitTimestamp);
        Ok(Header {
            in_commit_timestamp: if stamped { self.in_commit_timestamp } else { None },
            config,
            txns: self.txns,
            domains: self.domains,
            totals: self.totals,
        })
    }
}
