//! The rescue column: for each row, a JSON object of the values that have no place, by their paths.

use std::fmt::Write;

use arrow::array::ArrayRef;
use deltaic_protocol::{ColumnPath, Result, same_name};

use super::json_column::JsonColumn;
use super::{Builder, Fault};
use crate::infer::catch_all::Rescue;
use crate::split::Cell;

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

impl Builder<'_> {
    /// Rescues the cells that have the faults from `first` on. Returns their rows, in order.
    pub(super) fn rescue_faults(&mut self, first: usize, cells: &[Cell]) -> Vec<usize> {
        let mut faults = self.faults.split_off(first);
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        let rows = faults.iter().map(|fault| fault.row).collect();
        self.rescued.extend(faults.into_iter().map(|Fault { row, reason, .. }| Rescued {
            row,
            steps: Vec::new(),
            json: cells[row].to_json(self.text),
            reason,
        }));
        rows
    }
}

/// The rescue column of `rows` rows, and the faults of the rows that cannot be saved.
pub(super) fn column(
    mut rescued: Vec<Rescued>,
    rows: usize,
    rescue: &Rescue,
) -> Result<(ArrayRef, Vec<Fault>)> {
    let (mut column, mut faults) = (JsonColumn::new(&rescue.field.data_type), Vec::new());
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
        let entry =
            |value: &Rescued| format!("{}:{}", serde_json::Value::from(value.path()), value.json);
        let entries: Vec<String> = values.iter().map(entry).collect();
        if let Err(reason) = column.push(&format!("{{{}}}", entries.join(","))) {
            faults.push(Fault { row, column: rescue.field.name.clone(), reason });
            column.push_null();
        }
    }
    Ok((column.finish()?, faults))
}
