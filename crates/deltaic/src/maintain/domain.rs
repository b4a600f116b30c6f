//! Metadata domains: texts that an application keeps in a table's log, under names of its own.

use deltaic_maintain::{is_system_domain, set_domain};

use crate::{AlterReport, Result, Snapshot, Table};

impl Table {
    /// Stores `configuration` under a name such as `com.example.app`. It outlives checkpoints and
    /// restores. The first domain adds the feature `domainMetadata`, which other writers must support.
    ///
    /// # Errors
    /// `InvalidInput` for a name that starts with `delta.`: those belong to the protocol.
    pub async fn set_domain(&self, name: &str, configuration: &str) -> Result<AlterReport> {
        Ok(AlterReport::new(&set_domain(self.log(), name, Some(configuration)).await?))
    }

    /// Removes a domain, if the table has it.
    pub async fn remove_domain(&self, name: &str) -> Result<AlterReport> {
        Ok(AlterReport::new(&set_domain(self.log(), name, None).await?))
    }
}

impl Snapshot {
    /// The configuration of an application's domain.
    pub fn domain(&self, name: &str) -> Option<&str> {
        self.inner()
            .domain(name)
            .filter(|_| !is_system_domain(name))
            .map(|domain| domain.configuration.as_str())
    }

    /// The name and configuration of each application's domain, by name.
    pub fn domains(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.inner().domains().filter(|domain| !is_system_domain(&domain.domain));
        own.map(|domain| (domain.domain.as_str(), domain.configuration.as_str()))
    }
}
