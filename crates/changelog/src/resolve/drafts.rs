//! What is to happen to one row or version.

use super::cells::{CellOrigin, Cells};
use super::timeline::What;

/// What the merge does with the row that a source row matches, as the source says it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Upsert = 0,
    Delete = 1,
    /// Nothing, although a truncate takes all other rows.
    Stay = 2,
}

pub(super) struct Draft {
    pub key: u32,
    pub action: Action,
    pub cells: Cells,
    /// The row that it replaces, if that was looked for and found.
    pub stored: Option<u32>,
    /// Whether it may turn out to be just what is stored.
    pub may_repeat: bool,
    /// With soft deletes, whether it is marked.
    pub is_deleted: bool,
    /// With row history, the events at which it starts and ends.
    pub start: Option<What>,
    pub end: Option<What>,
    /// The new changes that it is due to, apart from those whose values it has.
    pub causes: [Option<u32>; 2],
}

impl Draft {
    pub fn new(key: u32, action: Action, cells: Cells, stored: Option<u32>) -> Self {
        Self {
            key,
            action,
            cells,
            stored,
            may_repeat: false,
            is_deleted: false,
            start: None,
            end: None,
            causes: [None; 2],
        }
    }

    /// Whether a cell of this origin has the value that is there already.
    pub fn keeps(&self, origin: CellOrigin) -> bool {
        origin == CellOrigin::Kept
            || self.stored.is_some_and(|own| origin == CellOrigin::Stored(own))
    }

    pub fn keeps_all(&self) -> bool {
        self.cells.origins().iter().all(|origin| self.keeps(*origin))
    }
}
