//! One data page: which of its rows are null, and which of its values are wanted.

use arrow::array::NullBufferBuilder;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;
use deltaic_protocol::Result;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::hybrid::Hybrid;
use super::values::{NULL, Values};
use crate::reader::damaged;

/// So many rows are worked on at once, which keeps their keys in the processor's cache.
const STEP_ROWS: usize = 4096;

pub(super) struct DataPage {
    pub rows_left: usize,
    /// `None` where no row may be null.
    levels: Option<Hybrid>,
    body: Body,
    keys: Vec<u32>,
    /// For each wanted row, the place of its value among those of one step, or [`NULL`].
    picks: Vec<u32>,
}

enum Body {
    /// What is left of the values.
    Plain(Bytes),
    Keys(Hybrid),
}

impl DataPage {
    pub fn new(page: Page, is_optional: bool) -> Result<Self> {
        let cut = || damaged("a page ends within its levels");
        let mut bytes = page.buffer().clone();
        let levels = match &page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                let start = *rep_levels_byte_len as usize;
                start..start + *def_levels_byte_len as usize
            }
            _ if !is_optional => 0..0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                4..4 + u32::from_le_bytes(*bytes.first_chunk().ok_or_else(cut)?) as usize
            }
            _ => return Err(damaged("a page has levels that its column does not declare")),
        };
        if levels.end > bytes.len() {
            return Err(cut());
        }
        let levels = bytes.split_to(levels.end).split_off(levels.start);
        let body = match page.encoding() {
            Encoding::PLAIN => Body::Plain(bytes),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                // A page of only nulls may lack even the width.
                let width = bytes.first().copied().unwrap_or(0);
                Body::Keys(Hybrid::new(bytes.slice(bytes.len().min(1)..), width)?)
            }
            other => return Err(damaged(format_args!("a page is {other}, and its column is not"))),
        };
        Ok(Self {
            rows_left: page.num_values() as usize,
            levels: is_optional.then(|| Hybrid::new(levels, 1)).transpose()?,
            body,
            keys: Vec::new(),
            picks: Vec::new(),
        })
    }

    /// Moves past `rows` rows, and adds those that are `selected` to `values` and `nulls`.
    pub fn read(
        &mut self,
        rows: usize,
        selected: Option<BooleanBuffer>,
        values: &mut dyn Values,
        nulls: &mut NullBufferBuilder,
    ) -> Result<()> {
        for start in (0..rows).step_by(STEP_ROWS) {
            let rows = STEP_ROWS.min(rows - start);
            let selected = selected.as_ref().map(|selected| selected.slice(start, rows));
            let selected = selected.filter(|selected| selected.count_set_bits() < rows);
            self.step(rows, selected, values, nulls)?;
        }
        self.rows_left -= rows;
        Ok(())
    }

    fn step(
        &mut self,
        rows: usize,
        selected: Option<BooleanBuffer>,
        values: &mut dyn Values,
        nulls: &mut NullBufferBuilder,
    ) -> Result<()> {
        let valid =
            self.levels.as_mut().map(|levels| levels.read_bits(rows)).transpose()?.flatten();
        let stored = valid.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        let takes_all = valid.is_none() && selected.is_none();
        if !takes_all {
            pick(rows, valid.as_ref(), selected.as_ref(), &mut self.picks);
        }
        match (valid, selected) {
            (None, None) => nulls.append_n_non_nulls(rows),
            (None, Some(_)) => nulls.append_n_non_nulls(self.picks.len()),
            (Some(valid), None) => nulls.append_buffer(&NullBuffer::new(valid)),
            (Some(_), Some(_)) => self.picks.iter().for_each(|pick| nulls.append(*pick != NULL)),
        }

        let keys = match &mut self.body {
            Body::Keys(keys) => keys,
            Body::Plain(bytes) => {
                return values.add_plain(bytes, stored, (!takes_all).then_some(&self.picks));
            }
        };
        self.keys.resize(stored, 0);
        keys.read(&mut self.keys)?;
        let null_key = values.dictionary_size() as u32;
        if self.keys.iter().fold(false, |is_beyond, key| is_beyond | (*key >= null_key)) {
            return Err(damaged("a key is beyond its dictionary"));
        }
        if takes_all {
            return values.add_keys(&self.keys);
        }
        for pick in &mut self.picks {
            *pick = self.keys.get(*pick as usize).copied().unwrap_or(null_key);
        }
        values.add_keys(&self.picks)
    }
}

/// Fills `picks`: for each selected row, the place of its value among the stored ones, or [`NULL`].
fn pick(
    rows: usize,
    valid: Option<&BooleanBuffer>,
    selected: Option<&BooleanBuffer>,
    picks: &mut Vec<u32>,
) {
    picks.clear();
    let Some(valid) = valid else {
        return picks.extend(selected.into_iter().flat_map(BooleanBuffer::set_indices_u32));
    };
    picks.resize(rows, NULL);
    for (row, place) in valid.set_indices().zip(0..) {
        picks[row] = place;
    }
    if let Some(selected) = selected {
        for (kept, row) in selected.set_indices().enumerate() {
            picks[kept] = picks[row];
        }
        picks.truncate(selected.count_set_bits());
    }
}
