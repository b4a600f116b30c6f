//! The pieces of a chunk. A slow pipe delivers a line at a time, and each would be a batch of its
//! own, so small blocks that follow each other are joined.

use std::sync::Arc;

use crate::limits::{BLOCK_BYTES, INLINE_BYTES};
use crate::part::Part;
use crate::read::{Piece, TextBlock, lines};

#[derive(Default)]
pub(super) struct Parts {
    done: Vec<Part>,
    open: Option<Joined>,
}

/// A block whose bytes are still being added to.
struct Joined {
    block: TextBlock,
    bytes: Vec<u8>,
    last_line: u64,
}

impl Parts {
    pub fn push(&mut self, piece: Piece) {
        let block = match piece {
            Piece::Text(block) if block.bytes.len() < INLINE_BYTES => block,
            large => {
                self.close();
                return self.done.push(Part::Piece(large));
            }
        };
        let continues = |open: &Joined| {
            Arc::ptr_eq(&open.block.origin, &block.origin)
                && open.bytes.len() < BLOCK_BYTES
                && block.first_line - open.last_line <= 1
        };
        if !self.open.as_ref().is_some_and(continues) {
            self.close();
        }
        let open = self.open.get_or_insert_with(|| Joined {
            block: block.clone(),
            bytes: Vec::new(),
            last_line: block.first_line,
        });
        if block.first_line > open.last_line {
            open.bytes.push(b'\n');
        }
        open.bytes.extend_from_slice(&block.bytes);
        open.last_line = block.first_line + lines::count(&block.bytes);
    }

    fn close(&mut self) {
        if let Some(Joined { block, bytes, .. }) = self.open.take() {
            self.done.push(Part::Piece(Piece::Text(TextBlock { bytes: bytes.into(), ..block })));
        }
    }

    pub fn finish(mut self) -> Vec<Part> {
        self.close();
        self.done
    }
}
