//! Structs, arrays, maps and variants, from JSON values or from CSV fields that hold JSON.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType as Arrow, FieldRef};
use deltaic_protocol::{DataType, Result, bail};
use hashbrown::HashSet;

use super::Builder;
use super::json_column::JsonColumn;
use super::rescue::{Fault, Rescued, Step};
use crate::infer::plan::UNKNOWN_COLUMN;
use crate::infer::walk::Node;
use crate::split::json::{self, Items};
use crate::split::{Cell, Kind, RawColumn, by_name, folded};

impl Builder<'_> {
    /// The arrays of `fields`, from the columns of the same names. Other columns must be empty.
    pub(super) fn fields(
        &mut self,
        columns: &[RawColumn<'_>],
        rows: usize,
        fields: &[FieldRef],
        nodes: &[Node],
    ) -> Result<Vec<ArrayRef>> {
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; fields.len()];
        let positions = LazyCell::new(|| by_name(fields.iter().map(|field| field.name().as_str())));
        for (position, column) in columns.iter().enumerate() {
            let index = if fields.get(position).is_some_and(|field| *field.name() == column.name) {
                Some(position)
            } else {
                positions.get(&*folded(&column.name)).copied()
            };
            let mark = self.mark();
            match index {
                Some(index) => {
                    let arrow = fields[index].data_type();
                    arrays[index] = Some(self.array(&column.cells, arrow, &nodes[index])?);
                }
                None => {
                    self.refuse_values(&column.cells);
                    if self.settings.options.rescue.is_some() {
                        self.rescue_faults(mark.faults, &column.cells);
                    }
                }
            }
            self.name_since(mark, &column.name);
        }
        let filled = arrays.into_iter().zip(fields);
        Ok(filled
            .map(|(array, field)| array.unwrap_or_else(|| new_null_array(field.data_type(), rows)))
            .collect())
    }

    /// Faults every value of a column that has no place in the table.
    pub(super) fn refuse_values(&mut self, cells: &[Cell]) {
        self.irregular = true;
        for (row, cell) in cells.iter().enumerate() {
            if holds_value(self.text, *cell) {
                self.fault(row, format!("the column {UNKNOWN_COLUMN}"));
            }
        }
    }

    /// Faults the nulls of an array, in the rows that count.
    pub(super) fn refuse_nulls(&mut self, array: &dyn Array, counts: impl Fn(usize) -> bool) {
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else { return };
        for row in (0..array.len()).filter(|&row| nulls.is_null(row) && counts(row)) {
            self.fault(row, "the value is null or missing, but the column is NOT NULL".into());
        }
    }

    /// The array of some cells. If there is a rescue column, those that do not fit go there.
    pub(super) fn array(&mut self, cells: &[Cell], arrow: &Arrow, node: &Node) -> Result<ArrayRef> {
        let mark = self.mark();
        let array = self.convert(cells, arrow, node)?;
        if self.faults.len() == mark.faults || self.settings.options.rescue.is_none() {
            return Ok(array);
        }
        self.rescued.truncate(mark.rescued);
        let mut fitting = cells.to_vec();
        for row in self.rescue_faults(mark.faults, cells) {
            fitting[row] = Cell::NULL;
        }
        self.convert(&fitting, arrow, node)
    }

    /// Rescues the cells that have the faults from `first` on. Returns their rows, in order.
    fn rescue_faults(&mut self, first: usize, cells: &[Cell]) -> Vec<usize> {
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

    fn convert(&mut self, cells: &[Cell], arrow: &Arrow, node: &Node) -> Result<ArrayRef> {
        if let Node::Leaf(leaf) = node
            && leaf.data_type != DataType::Variant
        {
            return self.leaf(cells, arrow, leaf);
        }
        if cells.iter().any(|cell| cell.kind.is_field()) {
            return self.json_in_fields(cells, arrow, node);
        }
        let first = self.faults.len();
        let array: Option<ArrayRef> = match (node, arrow) {
            (Node::Leaf(_), _) => Some(self.variants(cells)?),
            (Node::Struct(nodes), Arrow::Struct(fields)) => {
                let nulls = self.validity(cells, Kind::Object, "an object");
                let objects = json::objects(self.text, cells)?;
                objects.repeated.into_iter().for_each(|(row, reason)| self.fault(row, reason));
                let arrays = self.fields(&objects.columns, cells.len(), fields, nodes)?;
                let children = fields.iter().zip(&arrays);
                for (field, array) in children.filter(|(field, _)| !field.is_nullable()) {
                    let mark = self.mark();
                    self.refuse_nulls(array, |row| cells[row].kind == Kind::Object);
                    self.name_since(mark, field.name());
                }
                let build =
                    || StructArray::try_new_with_length(fields.clone(), arrays, nulls, cells.len());
                self.unless_faults(first, build)?
            }
            (Node::Array(node), Arrow::List(field)) => {
                let nulls = self.validity(cells, Kind::Array, "an array");
                let items = json::items(self.text, cells, Kind::Array);
                let values = self.items(&items.values, &items, field, node)?;
                let offsets = OffsetBuffer::new(items.offsets.into());
                self.unless_faults(first, || {
                    ListArray::try_new(field.clone(), offsets, values, nulls)
                })?
            }
            (Node::Map(nodes), Arrow::Map(entries, _))
                if let Arrow::Struct(pair) = entries.data_type() =>
            {
                let nulls = self.validity(cells, Kind::Object, "an object");
                let items = json::items(self.text, cells, Kind::Object);
                self.refuse_repeated_keys(&items);
                let keys = self.items(&items.keys, &items, &pair[0], &nodes[0])?;
                let values = self.items(&items.values, &items, &pair[1], &nodes[1])?;
                let offsets = OffsetBuffer::new(items.offsets.into());
                self.unless_faults(first, || {
                    let pairs = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
                    MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)
                })?
            }
            _ => bail!(Internal, "the plan for a column does not match its type {arrow}"),
        };
        Ok(array.unwrap_or_else(|| new_null_array(arrow, cells.len())))
    }

    /// An array with faults will be built again without them, and Arrow might refuse it as it is.
    fn unless_faults<A: Array + 'static>(
        &self,
        first: usize,
        build: impl FnOnce() -> arrow::error::Result<A>,
    ) -> Result<Option<ArrayRef>> {
        Ok(if self.faults.len() == first { Some(Arc::new(build()?)) } else { None })
    }

    /// Which cells are of `kind`. The others must be null.
    fn validity(&mut self, cells: &[Cell], kind: Kind, wanted: &str) -> Option<NullBuffer> {
        for (row, cell) in cells.iter().enumerate() {
            if cell.kind != kind && !cell.is_null() && !cell.is_nan(self.text) {
                self.fault(row, format!("{} is not {wanted}", self.shown(*cell)));
            }
        }
        let nulls: NullBuffer = cells.iter().map(|cell| cell.kind == kind).collect();
        (nulls.null_count() > 0).then_some(nulls)
    }

    /// The array of the items of many rows. A fault in an item is a fault of its row.
    fn items(
        &mut self,
        cells: &[Cell],
        items: &Items,
        field: &FieldRef,
        node: &Node,
    ) -> Result<ArrayRef> {
        let mark = self.mark();
        let array = self.array(cells, field.data_type(), node)?;
        if !field.is_nullable() && self.faults.len() == mark.faults {
            self.refuse_nulls(&array, |_| true);
        }
        let row_of = |item| items.offsets.partition_point(|&offset| offset as usize <= item) - 1;
        for fault in &mut self.faults[mark.faults..] {
            fault.row = row_of(fault.row);
        }
        for rescued in &mut self.rescued[mark.rescued..] {
            let item = rescued.row;
            rescued.row = row_of(item);
            rescued.steps.push(match items.keys.get(item) {
                Some(key) => Step::Name(key.text(self.text).into_owned()),
                None => Step::Index(item - items.offsets[rescued.row] as usize),
            });
        }
        Ok(array)
    }

    fn refuse_repeated_keys(&mut self, items: &Items) {
        let mut seen = HashSet::new();
        for (row, ends) in items.offsets.windows(2).enumerate() {
            seen.clear();
            let keys = &items.keys[ends[0] as usize..ends[1] as usize];
            let mut keys = keys.iter().map(|key| key.text(self.text));
            if let Some(key) = keys.find(|key| !seen.insert(key.clone())) {
                self.fault(row, json::repeated_key(&key));
            }
        }
    }

    fn variants(&mut self, cells: &[Cell]) -> Result<ArrayRef> {
        let mut column = JsonColumn::new(&DataType::Variant);
        for (row, cell) in cells.iter().enumerate() {
            if cell.is_null() {
                column.push_null();
            } else if let Err(reason) = column.push(cell.json(self.text)) {
                self.fault(row, reason);
                column.push_null();
            }
        }
        column.finish()
    }

    /// Reads CSV fields as JSON. One that is not JSON is taken as a JSON string.
    fn json_in_fields(&mut self, cells: &[Cell], arrow: &Arrow, node: &Node) -> Result<ArrayRef> {
        let mut text = String::new();
        let mut reread = |cell: &Cell| {
            let field = cell.text(self.text);
            let start = text.len();
            if field.trim().is_empty() {
                return Cell::NULL;
            }
            text.push_str(&field);
            json::whole_value(&text, start).unwrap_or_else(|| {
                text.truncate(start);
                text.push_str(&serde_json::Value::from(field).to_string());
                Cell::new(Kind::EscapedString, start + 1, text.len() - 1)
            })
        };
        let cells: Vec<Cell> = cells.iter().map(&mut reread).collect();
        let mut builder = Builder::new(&text, self.settings);
        let array = builder.array(&cells, arrow, node)?;
        self.faults.append(&mut builder.faults);
        self.rescued.append(&mut builder.rescued);
        Ok(array)
    }
}

/// Whether there is any scalar but null in a cell: `[]` and `{"a": null}` hold nothing.
fn holds_value(text: &str, cell: Cell) -> bool {
    match cell.kind {
        Kind::Null => false,
        Kind::Object | Kind::Array => {
            json::items(text, &[cell], cell.kind).values.iter().any(|item| holds_value(text, *item))
        }
        kind => !kind.is_field() || !cell.text(text).trim().is_empty(),
    }
}
