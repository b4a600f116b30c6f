//! The text of a block, followed by the columns that its folders give it. Cells can point at both.

use std::borrow::Cow;

use deltaic_protocol::{Result, Schema, same_name};

use super::json::{self, Items};
use super::{Cell, Malformed, RawColumn, Records};
use crate::options::Settings;
use crate::read::{Framing, TextBlock, encoding};

pub(crate) struct Decoded<'a> {
    block: &'a TextBlock,
    pub text: Cow<'a, str>,
    /// How much of `text` is the block's.
    own_length: usize,
    /// The name and the value of each folder.
    folders: Vec<(Cell, Cell)>,
}

impl<'a> Decoded<'a> {
    /// Also gives the records that are not text. `settled` are the columns of known types.
    pub fn new(block: &'a TextBlock, settled: &Schema) -> (Self, Vec<Malformed>) {
        let (mut text, not_text) = encoding::decode(block);
        let own_length = text.len();
        let mut append = |json: String| {
            let start = text.len();
            text.to_mut().push_str(&json);
            let cell = json::whole_value(&text, start).unwrap_or(Cell::NULL);
            text.to_mut().push(' ');
            cell
        };
        let folders = block.folders.iter().map(|folder| {
            let name = serde_json::Value::from(folder.name.as_str());
            (append(name.to_string()), append(folder.json(settled)))
        });
        let folders = folders.collect();
        (Self { block, text, own_length, folders }, not_text)
    }

    pub fn own_text(&self) -> &str {
        &self.text[..self.own_length]
    }

    /// The records. A folder's value stands in where they have none of their own.
    pub fn records(&self, settings: &Settings) -> Result<Records<'_>> {
        let mut records = Records::split(self.block, self.own_text(), settings)?;
        let has_header = matches!(self.block.origin.framing, Framing::Delimited(_));
        for &(name, value) in &self.folders {
            let name = name.text(&self.text);
            match records.columns.iter_mut().find(|column| same_name(&column.name, &name)) {
                Some(_) if has_header => {}
                Some(column) => {
                    let missing = column.cells.iter_mut().filter(|cell| cell.is_null());
                    missing.for_each(|cell| *cell = value);
                }
                None => {
                    let cells = vec![value; records.spans.len()];
                    records.columns.push(RawColumn { name, cells });
                }
            }
        }
        Ok(records)
    }

    /// Adds the folders that it lacks to the fields of one record.
    pub fn complete(&self, record: &mut Items) {
        for &(name, value) in &self.folders {
            let is_it = |key: &Cell| same_name(&key.text(&self.text), &name.text(&self.text));
            if !record.keys.iter().any(is_it) {
                record.keys.push(name);
                record.values.push(value);
            }
        }
    }
}
