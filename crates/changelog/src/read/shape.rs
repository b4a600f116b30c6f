//! What a change does, and to which cells.

use std::sync::{Arc, Mutex, PoisonError};

use deltaic_protocol::columns::{CHANGE_TYPE, COMMIT_TIMESTAMP, COMMIT_VERSION};
use deltaic_records::Misfit;
use hashbrown::HashMap;

/// The op column of a flattened Debezium record.
pub(super) const FLAT_OP: &str = "__op";
/// Says `true` or `false` in such a record, which need not have an op.
pub(super) const FLAT_DELETED: &str = "__deleted";
pub(super) const FLAT_LSN: &str = "__lsn";
/// The op column of the files of AWS DMS.
pub(super) const DMS_OP: &str = "Op";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// A row that a connector read when it started.
    Snapshot,
    /// Debezium's insert, which may be the second half of a key change.
    Create,
    Upsert,
    Delete,
    /// A change feed's row before an update. It counts as a delete, in case the key has changed.
    Preimage,
    Truncate,
}

const WORDS: [(&str, Kind); 15] = [
    ("u", Kind::Upsert),
    ("c", Kind::Create),
    ("d", Kind::Delete),
    ("r", Kind::Snapshot),
    ("i", Kind::Upsert),
    ("insert", Kind::Upsert),
    ("update", Kind::Upsert),
    ("upsert", Kind::Upsert),
    ("create", Kind::Upsert),
    ("delete", Kind::Delete),
    ("update_postimage", Kind::Upsert),
    ("update_preimage", Kind::Preimage),
    ("truncate", Kind::Truncate),
    ("truncate-table", Kind::Truncate),
    ("load", Kind::Snapshot),
];

impl Kind {
    /// What `op` means in this column. `None` is a message that changes no row.
    pub(super) fn parse(
        op: Option<&str>,
        column: &str,
        is_debezium: bool,
    ) -> Result<Option<Self>, Misfit> {
        let is = |word: &str| op.is_some_and(|op| op.eq_ignore_ascii_case(word));
        if let Some((_, kind)) = WORDS.iter().find(|(word, _)| is(word)) {
            return Ok(Some(*kind));
        }
        match column {
            FLAT_DELETED if is("true") => return Ok(Some(Self::Delete)),
            FLAT_DELETED if is("false") || op.is_none() => return Ok(Some(Self::Upsert)),
            FLAT_DELETED => {}
            // Anywhere else, `t` is more likely to mean "true".
            _ if is_debezium && is("t") => return Ok(Some(Self::Truncate)),
            _ if is_debezium && is("m") => return Ok(None),
            _ => {}
        }
        let found = match op {
            Some(op) => format!("{:?}", op.chars().take(40).collect::<String>()),
            None => "no value".to_owned(),
        };
        let reason = format!(
            "the change has {found} in the op column `{column}`; use I, U or D; insert, update, \
             delete or truncate; Debezium's c, r, u or d; or a change feed's types"
        );
        Err(Misfit { column: None, reason })
    }

    /// Whether the row exists afterwards.
    pub fn sets(self) -> bool {
        matches!(self, Self::Snapshot | Self::Create | Self::Upsert)
    }
}

/// Who wrote a change, as far as it matters once the row has been taken out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Producer {
    Other,
    Feed,
    Debezium,
    /// The same, in JSON without a schema.
    UntypedDebezium,
}

impl Producer {
    pub(super) fn of_op_column(column: Option<&str>) -> Self {
        match column {
            Some(FLAT_OP | FLAT_DELETED) => Self::Debezium,
            Some(CHANGE_TYPE) => Self::Feed,
            _ => Self::Other,
        }
    }

    pub fn is_debezium(self) -> bool {
        matches!(self, Self::Debezium | Self::UntypedDebezium)
    }

    /// Whether it adds a column of this name to a flat row, which is then not the row's own.
    pub(super) fn adds(self, column: &str) -> bool {
        match self {
            Self::Other => false,
            Self::Feed => [CHANGE_TYPE, COMMIT_VERSION, COMMIT_TIMESTAMP].contains(&column),
            Self::Debezium | Self::UntypedDebezium => column.starts_with("__"),
        }
    }
}

/// All that changes have in common apart from their values. An input has few.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub kind: Kind,
    pub producer: Producer,
    pub columns: Vec<Mention>,
    /// Of a delete: its row shows more than a key and fillers.
    pub has_old_row: bool,
}

/// A column that a change has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mention {
    pub name: String,
    /// Its value is the one that the row had, which the change does not repeat.
    pub is_unchanged: bool,
}

/// Numbers the shapes of one pass over an input.
#[derive(Default)]
pub(super) struct Shapes(Mutex<Numbered>);

#[derive(Default)]
struct Numbered {
    shapes: Vec<Arc<Shape>>,
    numbers: HashMap<Arc<Shape>, i32>,
}

impl Shapes {
    pub fn number(&self, shape: Shape) -> i32 {
        let mut numbered = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Numbered { shapes, numbers } = &mut *numbered;
        *numbers.entry(Arc::new(shape)).or_insert_with_key(|shape| {
            shapes.push(shape.clone());
            shapes.len() as i32 - 1
        })
    }

    /// Extends `known` by the shapes that have been numbered since.
    pub fn catch_up(&self, known: &mut Vec<Arc<Shape>>) {
        let numbered = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend_from_slice(&numbered.shapes[known.len()..]);
    }
}
