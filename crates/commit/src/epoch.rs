//! A writer's position, which makes a replay of the same work harmless.

use deltaic_log::Snapshot;
use deltaic_protocol::{Result, Txn, bail};
use serde::{Deserialize, Serialize};

/// The position that a commit takes one writer to. A commit may carry any number of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    /// The application id in the log.
    pub writer_id: String,
    /// Work at or below the writer's last committed epoch is skipped.
    pub epoch: i64,
    /// What the writer must have committed before.
    pub follows: Follows,
}

/// What a commit expects its writer's last epoch to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Follows {
    /// Any, or none.
    #[default]
    Anything,
    /// This one or a later one. It would be skipped for ever if it were not committed first.
    AtLeast(i64),
    /// The one at which these rows begin. After any other they would overlap or leave a gap.
    Exactly(Option<i64>),
}

impl Epoch {
    /// A position of the writer `writer_id`, which may follow any earlier one.
    pub fn new(writer_id: impl Into<String>, epoch: i64) -> Self {
        Self { writer_id: writer_id.into(), epoch, follows: Follows::Anything }
    }

    /// The same position, which may only come after `follows`.
    pub fn following(self, follows: Follows) -> Self {
        Self { follows, ..self }
    }

    /// Whether `table` has the work of all `epochs` already. With none, it has not.
    ///
    /// # Errors
    /// If one is out of turn, or the table has only some: the work can then neither land nor be
    /// skipped.
    pub fn all_reached(epochs: &[Self], table: Option<&Snapshot>) -> Result<bool> {
        let mut reached = None;
        let mut ahead = None;
        for epoch in epochs {
            if epoch.is_reached(table)? {
                reached = Some(epoch);
            } else {
                ahead = Some(epoch);
            }
        }
        if let (Some(reached), Some(ahead)) = (reached, ahead) {
            bail!(
                Conflict,
                "`{}` has reached epoch {} but `{}` has not reached {}, so the table has part of \
                 this work; nothing was committed. Go on from each writer's last epoch, and give \
                 only the epochs that advance",
                reached.writer_id,
                reached.epoch,
                ahead.writer_id,
                ahead.epoch
            );
        }
        Ok(reached.is_some())
    }

    /// The action that records it. A source would start over if its position expired.
    pub(crate) fn txn(&self, now_ms: i64) -> Txn {
        let lasting = Txn::lasting(&self.writer_id, self.epoch);
        match self.follows {
            Follows::Exactly(_) => lasting,
            _ => Txn { last_updated: Some(now_ms), ..lasting },
        }
    }

    fn is_reached(&self, table: Option<&Snapshot>) -> Result<bool> {
        let Self { writer_id, epoch, follows } = self;
        if writer_id.is_empty() {
            bail!(InvalidInput, "the writer id is empty; give the writer a name of its own");
        }
        let last = table.and_then(|table| table.txn(writer_id)).map(|txn| txn.version);
        match *follows {
            Follows::Exactly(expected) if last != expected => bail!(
                Conflict,
                "another process is writing as `{writer_id}`; stop one of them, then run this again"
            ),
            Follows::AtLeast(earlier) if last < Some(earlier) && earlier == *epoch => bail!(
                Conflict,
                "epoch {epoch} was in the table when it was prepared and no longer is; recover, \
                 and push its records again"
            ),
            Follows::AtLeast(earlier) if last < Some(earlier) => bail!(
                InvalidInput,
                "epoch {earlier} of `{writer_id}` was prepared before epoch {epoch} and is not \
                 committed; commit it first, or recover and push its records again"
            ),
            _ => Ok(last >= Some(*epoch)),
        }
    }
}
