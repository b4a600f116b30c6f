//! The clustering columns, which a table keeps in a metadata domain.

use deltaic_protocol::{ColumnPath, Feature, Result, domains, err};
use serde::Deserialize;

use crate::snapshot::Snapshot;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Clustering {
    clustering_columns: Vec<LoggedPath>,
}

/// Spark lists the parts of each path; the specification shows a plain name.
#[derive(Deserialize)]
#[serde(untagged)]
enum LoggedPath {
    Path(ColumnPath),
    Name(String),
}

impl Snapshot {
    /// The physical paths of the clustering columns. Empty if the table is not clustered.
    pub fn clustering_columns(&self) -> Result<Vec<ColumnPath>> {
        if !self.config().supports(Feature::Clustering) {
            return Ok(Vec::new());
        }
        let Some(domain) = self.domain(domains::CLUSTERING) else { return Ok(Vec::new()) };
        let clustering: Clustering =
            serde_json::from_str(&domain.configuration).map_err(|cause| {
                err!(Corrupt, "the domain {} does not parse: {cause}", domain.domain)
            })?;
        let paths = clustering.clustering_columns.into_iter().map(|column| match column {
            LoggedPath::Path(path) => path,
            LoggedPath::Name(name) => ColumnPath::new([name]),
        });
        Ok(paths.collect())
    }
}
