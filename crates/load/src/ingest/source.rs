//! What an ingest asks of the place that its records come from.

use async_trait::async_trait;
use deltaic_land::{Epoch, Follows};
use deltaic_protocol::{Result, Txn};
use deltaic_records::Data;

use super::run::Run;

/// Records that can be read again from a position, such as those of a queue.
///
/// The ingest commits each delivery with its positions, in order, and may ask for the next before
/// the last few have landed. After a failure, a new source goes on from [`Run::position`].
#[async_trait]
pub trait Source: Send {
    /// The next records, or `None` at the end. It should keep to the limits of `run`, wait for more
    /// only if that [follows](Run::follows), and deliver what it holds once that is
    /// [stopped](Run::stopped). The future is dropped only when a batch has failed.
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>>;

    /// Another process has moved one of its positions, so its last deliveries did not land. Returns
    /// true if it will go on from the table's positions. Otherwise the ingest fails with `Conflict`.
    fn rewind(&mut self) -> bool {
        false
    }
}

/// The records of one commit, and the positions after them.
#[must_use]
pub struct Delivery {
    pub(super) data: Data,
    pub(super) epochs: Vec<Epoch>,
    pub(super) companions: Vec<Txn>,
    /// The files of writer state that the companions name.
    pub(super) state_files: Vec<String>,
}

/// Records with no position yet.
pub fn delivery(data: Data) -> Delivery {
    Delivery { data, epochs: Vec::new(), companions: Vec::new(), state_files: Vec::new() }
}

impl Delivery {
    /// Takes the position called `name` up to `to`, which must be greater than `from`. The records
    /// land only while the table has it at `from`, so two processes never both commit them.
    pub fn advancing(mut self, name: impl Into<String>, from: Option<i64>, to: i64) -> Self {
        self.epochs.push(Epoch::new(name, to).following(Follows::Exactly(from)));
        self
    }
}
