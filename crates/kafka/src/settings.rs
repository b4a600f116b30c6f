//! The address of the topics, and the client's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use deltaic::{Result, Run};
use deltaic_protocol::{bail, remedy};
use rdkafka::ClientConfig;
use twox_hash::XxHash3_64;

use crate::decode::Column;

const FORM: &str = "kafka://HOST:PORT[,HOST:PORT]/TOPIC[,TOPIC]";
const RESET: &str = "auto.offset.reset";

/// Confluent's names for the credentials of a schema registry.
pub(crate) const REGISTRY_USER: &str = "basic.auth.user.info";
pub(crate) const REGISTRY_TOKEN: &str = "bearer.auth.token";

const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "deltaic"),
    ("check.crcs", "true"),
    // The partitions of a killed process wait this long for another.
    ("session.timeout.ms", "10000"),
    // A small queue that is refilled at once, in place of a large one.
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "5"),
    // New partitions are noticed within this time.
    ("topic.metadata.refresh.interval.ms", "15000"),
];

/// What exactly once rests on.
const FIXED: [(&str, &str); 7] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("isolation.level", "read_committed"),
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "roundrobin"),
    ("allow.auto.create.topics", "false"),
];

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub brokers: String,
    pub topics: Vec<String>,
    pub client: BTreeMap<String, String>,
    pub registry: Option<String>,
    pub schema_file: Option<PathBuf>,
    pub columns: Vec<Column>,
}

impl Settings {
    /// The text is not echoed, since it may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let parts = url.strip_prefix("kafka://").and_then(|rest| rest.split_once('/'));
        let Some((brokers, topics)) = parts.filter(|(brokers, _)| !brokers.is_empty()) else {
            bail!(InvalidInput, "a topic's address is {FORM}");
        };
        // A password may have a slash in it, so its `@` can be on either side.
        if url.contains(['@', '?']) {
            bail!(
                InvalidInput,
                "a topic's address takes no user, password or query: pass them with {}",
                remedy!(kafka(..))
            );
        }
        let mut topics: Vec<_> =
            topics.trim_end_matches('/').split(',').map(str::to_owned).collect();
        let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if let Some(topic) =
            topics.iter().find(|name| name.is_empty() || !name.chars().all(is_legal))
        {
            bail!(InvalidInput, "{topic:?} is not the name of a topic; the address is {FORM}");
        }
        topics.sort();
        topics.dedup();
        Ok(Self { brokers: brokers.to_owned(), topics, ..Self::default() })
    }

    /// Whether the user has chosen to go on after messages that have expired.
    pub fn accepts_loss(&self) -> bool {
        self.client.get(RESET).is_some_and(|value| value == "earliest")
    }

    pub fn client_config(&self, run: &Run) -> Result<ClientConfig> {
        let mut config = ClientConfig::new();
        // Two tables that have a writer id in common must not share the partitions.
        let table = XxHash3_64::oneshot(run.table_url().as_bytes());
        config.set("group.id", format!("deltaic-{}-{table:016x}", run.writer_id()?));
        config.set("bootstrap.servers", &self.brokers).set(RESET, "error");
        for (name, value) in DEFAULTS.into_iter().chain(FIXED) {
            config.set(name, value);
        }
        for (name, value) in &self.client {
            match (name.as_str(), FIXED.iter().find(|(fixed, _)| fixed == name)) {
                (REGISTRY_USER | REGISTRY_TOKEN, _) => {}
                (RESET, _) if matches!(value.as_str(), "earliest" | "error") => {}
                (RESET, _) => bail!(
                    InvalidInput,
                    "`{RESET}` may be `earliest` or `error`; choose where a new writer begins with {}",
                    remedy!(start(..))
                ),
                (_, Some((_, fixed))) if fixed != value => {
                    bail!(
                        InvalidInput,
                        "`{name}` must stay `{fixed}` for each message to land once"
                    )
                }
                _ => _ = config.set(name, value),
            }
        }
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_brokers_and_topics_and_no_secret() {
        let settings = Settings::parse("kafka://a:1,b:2/t.x,s").unwrap();
        assert_eq!((&*settings.brokers, settings.topics.join(" ")), ("a:1,b:2", "s t.x".into()));
        for bad in [
            "kafka://a:1",
            "kafka://a:1/",
            "kafka:///t",
            "kafka://a/^t.*",
            "kafka://u:secret@a/t",
            "kafka://u:a/secret@a/t",
        ] {
            let error = Settings::parse(bad).err().unwrap();
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
