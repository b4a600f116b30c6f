//! What a write leaves for its commit.

use deltaic_protocol::{Actions, Add, Cdc, Result, TableConfig, err, field_keys};
use serde::{Deserialize, Serialize};

use crate::IdentityMarks;

/// Files that are stored but not yet part of the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// The data files.
    pub adds: Vec<Add>,
    /// The change data files.
    pub cdcs: Vec<Cdc>,
    /// The rows in the data files.
    pub rows: u64,
    /// The size of the data files.
    pub bytes: u64,
    /// The last identity values generated.
    pub identity: IdentityMarks,
}

impl Written {
    /// Adds another writer's files for the same commit.
    pub fn merge(&mut self, other: Self) {
        self.adds.extend(other.adds);
        self.cdcs.extend(other.cdcs);
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.identity.merge(other.identity);
    }

    /// The actions to commit. If identity values were generated, the header is `config`'s metadata
    /// with the new high-water marks, and replaces any other metadata action of the commit.
    pub fn into_actions(self, config: &TableConfig) -> Result<Actions> {
        let mut actions = Actions::default();
        if !self.identity.is_empty() {
            let mut schema = config.schema().clone();
            for (name, mark) in self.identity.iter() {
                let field = schema.fields.iter_mut().find(|field| field.name == name);
                let field =
                    field.ok_or_else(|| err!(Conflict, "the identity column `{name}` is gone"))?;
                field.metadata.insert(field_keys::IDENTITY_HIGH_WATER_MARK.into(), mark.into());
            }
            let mut metadata = config.metadata().clone();
            metadata.schema_string = schema.to_schema_string();
            actions.push(metadata);
        }
        actions.extend(self.adds);
        actions.extend(self.cdcs);
        Ok(actions)
    }
}
