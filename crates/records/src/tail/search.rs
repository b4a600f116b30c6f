//! Finds out whether an input begins with records that have landed, without failing if it does not.

use deltaic_protocol::Result;

use super::{Position, Tail};

/// How the start of an input compares with a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// It has the same records, and the tail is now after them.
    Same,
    /// It has as many records, but others.
    Other,
    /// It has fewer records.
    Fewer,
}

impl Tail {
    /// The hash of the next record, which stays to be read. It may be incomplete.
    pub async fn peek(&mut self) -> Result<Option<u64>> {
        loop {
            match &self.current {
                Some(piece) if let Some(next) = piece.rest().first() => return Ok(Some(next.hash)),
                _ if self.pieces.is_none() => return Ok(None),
                _ => {
                    self.current = None;
                    self.fetch().await?;
                }
            }
        }
    }

    /// Passes over records until `count` are behind it or the input ends.
    pub async fn pass_records(&mut self, count: u64) -> Result<Position> {
        while self.position.records < count
            && self.peek().await?.is_some()
            && let Some(mut piece) = self.current.take()
        {
            self.pass_up_to(&mut piece, count);
            self.current = Some(piece);
        }
        Ok(self.position)
    }

    /// Passes over as many records as `landed` has before it.
    pub async fn pass(&mut self, landed: Position) -> Result<Passed> {
        self.pass_records(landed.records).await?;
        Ok(if self.position.records < landed.records {
            Passed::Fewer
        } else if self.has_fingerprint(landed.fingerprint) {
            Passed::Same
        } else {
            Passed::Other
        })
    }
}
