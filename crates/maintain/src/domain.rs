//! Applications' own metadata domains: named texts that live in the log.

use async_trait::async_trait;
use deltaic_land::{Landing, NewFiles, Operation, Outcome, TableLog, Transaction, existing};
use deltaic_log::Snapshot;
use deltaic_protocol::{ConfigEditor, DomainMetadata, Feature, Result, bail};
use deltaic_storage::Resources;

/// The longest configuration of a domain, in bytes. Every reader of the table loads it.
const MAX_DOMAIN_BYTES: usize = 16 << 20;

/// Whether the protocol keeps this name for itself.
pub fn is_system_domain(name: &str) -> bool {
    name.get(.."delta.".len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case("delta."))
}

/// Sets a domain's configuration, or with `None` removes the domain.
pub async fn set_domain(
    log: &TableLog,
    name: &str,
    configuration: Option<&str>,
    landing: Landing,
) -> Result<Outcome> {
    if name.is_empty() || is_system_domain(name) {
        bail!(
            InvalidInput,
            "`{name}` cannot name a domain; choose one such as `com.example.app`, outside `delta.`"
        );
    }
    if configuration.is_some_and(|text| text.len() > MAX_DOMAIN_BYTES) {
        bail!(
            LimitExceeded,
            "the domain `{name}` is over {MAX_DOMAIN_BYTES} bytes; keep it in a file and log its path"
        );
    }
    landing.run(log, &mut SetDomain { log, name, configuration }).await
}

struct SetDomain<'a> {
    log: &'a TableLog,
    name: &'a str,
    configuration: Option<&'a str>,
}

#[async_trait]
impl Operation for SetDomain<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, _: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let Self { name, configuration, .. } = *self;
        let old = snapshot.domain(name).map(|domain| domain.configuration.as_str());
        if old == configuration {
            return Ok(Transaction::default());
        }
        // A tombstone repeats the configuration that it removes.
        let logged = configuration.or(old).unwrap_or_default();
        let removed = configuration.is_none();
        let mut transaction = Transaction::new(if removed {
            "REMOVE DOMAIN METADATA"
        } else {
            "SET DOMAIN METADATA"
        });
        transaction.parameters.insert("domain".into(), name.into());
        transaction.actions.push(DomainMetadata {
            domain: name.into(),
            configuration: logged.into(),
            removed,
        });
        if !snapshot.config().supports(Feature::DomainMetadata) {
            let mut editor = ConfigEditor::edit(snapshot.config());
            editor.add_feature(Feature::DomainMetadata);
            let config = editor.finish(&mut || snapshot.store().context().random_uuid())?;
            transaction.set_config(Some(snapshot.config()), &config);
        }
        Ok(transaction)
    }
}
