//! Where the value of each cell of a row comes from. No value is touched until all are decided.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CellOrigin {
    /// A new change, by its row in the batch.
    Change(u32),
    /// A row or version that was found in the table.
    Stored(u32),
    /// The row that the last change of the commit before deleted.
    Carried,
    /// The key's own row, if it has one. It was not looked for, or not found.
    Kept,
    /// Nothing, since a new delete came before.
    Blank,
    /// Nothing, since the delete of an earlier commit came before. If a mark follows, the stored
    /// row has taken that into account.
    Vacant,
    /// A change needs a value here and there is none, by the number of that need.
    Missing(u32),
}

#[derive(Clone, Debug)]
pub(super) enum Cells {
    All(CellOrigin),
    Each(Box<[CellOrigin]>),
}

impl Cells {
    pub fn get(&self, column: usize) -> CellOrigin {
        match self {
            Self::All(origin) => *origin,
            Self::Each(origins) => origins[column],
        }
    }

    /// Each origin at least once.
    pub fn origins(&self) -> &[CellOrigin] {
        match self {
            Self::All(origin) => std::slice::from_ref(origin),
            Self::Each(origins) => origins,
        }
    }

    /// Replaces the origin of each of so many `columns`.
    pub fn update(
        &mut self,
        columns: usize,
        mut next: impl FnMut(usize, CellOrigin) -> CellOrigin,
    ) {
        if let Self::All(origin) = *self {
            *self = Self::Each(vec![origin; columns].into());
        }
        if let Self::Each(origins) = self {
            origins.iter_mut().enumerate().for_each(|(column, own)| *own = next(column, *own));
        }
    }

    /// Takes in a mark. The row `own` has the values of the columns that it `covers`, and of all
    /// others unless a new event has come before.
    pub fn remember(&mut self, columns: usize, own: CellOrigin, covers: impl Fn(usize) -> bool) {
        let is_earlier = |origin| {
            matches!(origin, CellOrigin::Stored(_) | CellOrigin::Kept | CellOrigin::Vacant)
        };
        if self.origins().iter().copied().all(is_earlier) || (0..columns).all(&covers) {
            *self = Self::All(own);
        } else {
            self.update(
                columns,
                |at, origin| if covers(at) || is_earlier(origin) { own } else { origin },
            );
        }
    }
}
