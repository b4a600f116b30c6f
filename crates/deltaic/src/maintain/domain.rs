//! Metadata domains: texts that an application keeps in a table's log, under names of its own.

use deltaic_maintain::is_system_domain;

use crate::Snapshot;

impl Snapshot {
    /// The configuration of an application's domain.
    pub fn domain(&self, name: &str) -> Option<&str> {
        if is_system_domain(name) {
            return None;
        }
        Some(&self.inner().domain(name)?.configuration)
    }

    /// The name and configuration of each application's domain, by name.
    pub fn domains(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.inner().domains().filter(|domain| !is_system_domain(&domain.domain));
        own.map(|domain| (domain.domain.as_str(), domain.configuration.as_str()))
    }
}
