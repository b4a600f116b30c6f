//! Erases the keys and the row that streams of changes remember.

use arrow::array::BinaryArray;
use async_trait::async_trait;
use deltaic_land::{
    Landing, NewFiles, Operation, Outcome, State, TableLog, Transaction, Update, existing,
    state_names,
};
use deltaic_log::Snapshot;
use deltaic_protocol::Result;

use crate::header::StateHeader;
use crate::memory::{STATE_PREFIX, header_of};

/// Commits states without any key or cell. Each keeps its greatest position, so a change from
/// before that is then refused, as one older than the retention is.
pub async fn forget_keys(log: &TableLog, landing: Landing) -> Result<Outcome> {
    landing.run(log, &mut Forget { log }).await
}

struct Forget<'a> {
    log: &'a TableLog,
}

#[async_trait]
impl Operation for Forget<'_> {
    async fn stage(&mut self, base: Option<&Snapshot>, new: &mut NewFiles) -> Result<Transaction> {
        let snapshot = existing(base, self.log.store())?;
        let mut transaction = Transaction::new("PURGE");
        for name in state_names(snapshot).iter().filter(|name| name.starts_with(STATE_PREFIX)) {
            let state = State::open(snapshot, name, None).await?;
            let header = StateHeader { last_deleted: None, ..header_of(&state, snapshot.store())? };
            let update = Update {
                keys: BinaryArray::new_null(0),
                values: BinaryArray::new_null(0),
                header: header.to_json()?,
                forget_before_ms: Some(i64::MAX),
            };
            transaction.actions.push(state.update(update, new).await?.0);
        }
        Ok(transaction)
    }
}
