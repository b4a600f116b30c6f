//! Pieces that wait on disk rather than in memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_protocol::Result;
use deltaic_storage::{Context, Spill, Spilled};
use futures::stream::{self, StreamExt};

use crate::read::piece::{Piece, Pieces, Rows, TextBlock};

/// Each piece without its content, beside that content in a temporary file.
pub(crate) struct SpilledPieces(Vec<(Piece, Spilled)>);

impl SpilledPieces {
    /// Writes the pieces out. It blocks.
    pub fn new(pieces: impl Iterator<Item = Piece>) -> Result<Self> {
        let spill = Spill::default();
        let write = |mut piece: Piece| {
            let content = match &mut piece {
                Piece::Text(block) => spill.write(&std::mem::take(&mut block.bytes))?,
                Piece::Rows(rows) => {
                    let no_rows = RecordBatch::new_empty(rows.batch.schema());
                    spill.write_batch(&std::mem::replace(&mut rows.batch, no_rows))?
                }
            };
            Ok((piece, content))
        };
        pieces.map(write).collect::<Result<_>>().map(Self)
    }

    pub fn pieces(self: Arc<Self>, ctx: Context) -> Pieces {
        let indices = stream::iter(0..self.0.len());
        let read = move |index| {
            let (spilled, ctx) = (self.clone(), ctx.clone());
            async move { ctx.blocking(move || spilled.read(index)).await }
        };
        indices.then(read).boxed()
    }

    fn read(&self, index: usize) -> Result<Piece> {
        let (piece, content) = &self.0[index];
        Ok(match piece {
            Piece::Text(block) => {
                Piece::Text(TextBlock { bytes: content.read()?.into(), ..block.clone() })
            }
            Piece::Rows(rows) => Piece::Rows(Rows { batch: content.read_batch()?, ..rows.clone() }),
        })
    }
}
