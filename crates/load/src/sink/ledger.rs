//! When a sink flushes and what an epoch may do: the decisions alone, with no I/O and no clock.

use std::time::Duration;

use deltaic_protocol::{Result, bail};

/// The limits at which buffered records are written to files.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many records.
    pub rows: usize,
    /// Their size.
    pub bytes: usize,
    /// How long the oldest has waited.
    pub age: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { rows: 50_000, bytes: 64 << 20, age: None }
    }
}

/// What is in the buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fill {
    pub rows: usize,
    pub bytes: usize,
    /// How long its oldest record has waited.
    pub age: Duration,
}

impl Limits {
    pub(super) fn reached_by(&self, fill: Fill) -> bool {
        fill.rows > 0
            && (fill.rows >= self.rows
                || fill.bytes >= self.bytes
                || self.age.is_some_and(|age| fill.age >= age))
    }
}

/// The epochs that one writer has committed and prepared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Epochs {
    committed: Option<i64>,
    prepared: Option<i64>,
}

/// What to do with the records of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// They are in the table already.
    Replay,
    /// Commit them, but only after this prepared epoch.
    After(Option<i64>),
}

impl Epochs {
    /// Starts from what the table says, forgetting what was prepared.
    pub fn recovered(committed: Option<i64>) -> Self {
        Self { committed, prepared: None }
    }

    pub fn committed(&self) -> Option<i64> {
        self.committed
    }

    /// The newest epoch that is prepared and not known to be committed.
    pub fn outstanding(&self) -> Option<i64> {
        self.prepared.filter(|prepared| Some(*prepared) > self.committed)
    }

    pub fn turn_of(&self, epoch: i64) -> Result<Turn> {
        match self.outstanding() {
            _ if Some(epoch) <= self.committed => Ok(Turn::Replay),
            Some(prepared) if epoch <= prepared => bail!(
                InvalidInput,
                "epoch {epoch} is not above the prepared epoch {prepared}; commit that one with \
                 commit_prepared, and give these records a later epoch"
            ),
            earlier => Ok(Turn::After(earlier)),
        }
    }

    pub fn note_prepared(&mut self, epoch: i64) {
        self.prepared = self.prepared.max(Some(epoch));
    }

    pub fn note_committed(&mut self, epoch: Option<i64>) {
        self.committed = self.committed.max(epoch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(rows: usize, bytes: usize, seconds: u64) -> Fill {
        Fill { rows, bytes, age: Duration::from_secs(seconds) }
    }

    #[test]
    fn any_one_limit_flushes() {
        let limits = Limits { rows: 10, bytes: 100, age: Some(Duration::from_secs(5)) };
        assert!(!limits.reached_by(fill(9, 99, 4)));
        assert!(
            [fill(10, 1, 0), fill(1, 100, 0), fill(1, 1, 5)]
                .into_iter()
                .all(|f| limits.reached_by(f))
        );
        assert!(!limits.reached_by(fill(0, 0, 60)), "an empty buffer has nothing to flush");
    }

    #[test]
    fn by_default_50_000_rows_flush_and_time_does_not() {
        assert!(!Limits::default().reached_by(fill(49_999, 1, 86_400)));
        assert!(Limits::default().reached_by(fill(50_000, 1, 0)));
    }

    #[test]
    fn an_epoch_at_or_below_the_committed_one_is_a_replay() {
        let epochs = Epochs::recovered(Some(5));
        let turns = [4, 5, 6].map(|epoch| epochs.turn_of(epoch).unwrap());
        assert_eq!(turns, [Turn::Replay, Turn::Replay, Turn::After(None)]);
        assert_eq!(Epochs::default().turn_of(i64::MIN).unwrap(), Turn::After(None));
    }

    #[test]
    fn an_epoch_waits_for_the_one_prepared_before_it() {
        let mut epochs = Epochs::recovered(Some(1));
        epochs.note_prepared(2);
        assert_eq!(epochs.turn_of(3).unwrap(), Turn::After(Some(2)));
        assert!(epochs.turn_of(2).is_err(), "its records would be skipped as a replay");
        epochs.note_committed(Some(2));
        assert_eq!(epochs.turn_of(3).unwrap(), Turn::After(None));
    }

    #[test]
    fn the_committed_epoch_never_goes_back() {
        let mut epochs = Epochs::recovered(Some(7));
        [None, Some(3)].into_iter().for_each(|epoch| epochs.note_committed(epoch));
        assert_eq!(epochs.committed(), Some(7));
    }
}
