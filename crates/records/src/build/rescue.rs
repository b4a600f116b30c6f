//! Values that do not fit: faults of their rows, or entries of the rescue column. That has for each
//! row a JSON object of such values, by their paths.

use std::fmt::Write;

use arrow::array::ArrayRef;
use deltaic_protocol::{ColumnPath, Result, same_name};

use super::arrow_json::{object, quoted};
use super::json_column::JsonColumn;
use crate::infer::catch_all::Rescue;

/// A value that does not fit its column, and costs its row.
#[derive(Debug)]
pub(super) struct Fault {
    pub row: usize,
    /// The names from the column down to the value, joined by dots.
    pub column: String,
    pub reason: String,
}

/// A step from a value down to one within it.
#[derive(Debug)]
pub(super) enum Step {
    Name(String),
    Index(usize),
}

/// A value that does not fit, and is null in its column.
#[derive(Debug)]
pub(super) struct Rescued {
    pub row: usize,
    /// From the value up to its column.
    pub steps: Vec<Step>,
    pub json: String,
    pub reason: String,
}

impl Rescued {
    /// As in SQL: `order.lines[2].price`.
    fn path(&self) -> String {
        let mut path = String::new();
        for step in self.steps.iter().rev() {
            let dot = if path.is_empty() { "" } else { "." };
            _ = match step {
                Step::Name(name) => write!(path, "{dot}{}", ColumnPath::new([name])),
                Step::Index(index) => write!(path, "[{index}]"),
            };
        }
        path
    }

    /// Whether the row makes no sense without the value.
    fn is_vital(&self, rescue: &Rescue) -> bool {
        let Some(Step::Name(column)) = self.steps.last() else { return false };
        let among = |names: &[String]| names.iter().any(|name| same_name(name, column));
        among(&rescue.read) || (self.steps.len() == 1 && among(&rescue.required))
    }
}

/// The rescue column of `rows` rows, and the faults of the rows that cannot be saved.
pub(super) fn column(
    mut rescued: Vec<Rescued>,
    rows: usize,
    rescue: &Rescue,
) -> Result<(ArrayRef, Vec<Fault>)> {
    let mut column = JsonColumn::new(&rescue.field.data_type);
    let mut faults = Vec::new();
    rescued.sort_by_key(|value| value.row);
    let mut by_row = rescued.chunk_by(|one, other| one.row == other.row).peekable();
    for row in 0..rows {
        let Some(values) = by_row.next_if(|values| values[0].row == row) else {
            column.push_null();
            continue;
        };
        if let Some(vital) = values.iter().find(|value| value.is_vital(rescue)) {
            faults.push(Fault { row, column: vital.path(), reason: vital.reason.clone() });
        }
        let entries = values.iter().map(|value| (quoted(&value.path()), &value.json));
        if let Err(reason) = column.push(&object(entries)) {
            faults.push(Fault { row, column: rescue.field.name.clone(), reason });
            column.push_null();
        }
    }
    Ok((column.finish()?, faults))
}
