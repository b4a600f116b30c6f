//! Gives a UUID-named checkpoint a twin under the classic name.
//!
//! An engine that does not know V2 checkpoints does not see the former. Once the first commits are
//! gone it would find no protocol, and call the table damaged rather than too new.

use std::sync::Arc;

use arrow::datatypes::Schema;
use deltaic_format::writer::{EncodeOptions, encode_file};
use deltaic_protocol::{Action, Result};
use deltaic_storage::TableStore;

use super::schema;
use crate::commit::parse_actions;
use crate::listing::Checkpoint;
use crate::name;

/// Makes sure that one of `checkpoints`, which are in order, has a name that every engine knows.
pub(crate) async fn keep_one_classic(
    store: &TableStore,
    checkpoints: &[&Checkpoint],
) -> Result<()> {
    let is_classic = |checkpoint: &&Checkpoint| {
        checkpoint.parts.len() > 1 || checkpoint.key() == name::checkpoint_key(checkpoint.version)
    };
    let Some(oldest) = checkpoints.first() else { return Ok(()) };
    if checkpoints.iter().any(is_classic) {
        return Ok(());
    }
    let mut bytes = store.get(oldest.key()).await?;
    if oldest.key().ends_with(".json") {
        let actions = parse_actions(oldest.key(), &bytes)?;
        if actions.iter().any(|action| matches!(action, Action::Add(_) | Action::Remove(_))) {
            // Its files are not in sidecars, as those of Spark's and ours are.
            return Ok(());
        }
        let columns = [schema::header_fields(), schema::v2_fields(), schema::bare_file_fields()];
        let columns = Arc::new(Schema::new(columns.concat()));
        let rows = schema::from_actions(&columns, &actions)?;
        bytes = encode_file(columns, &[rows], &EncodeOptions::default())?;
    }
    store.put_if_absent(&name::checkpoint_key(oldest.version), bytes).await.map(drop)
}
