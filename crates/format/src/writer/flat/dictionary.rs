//! Numbers the distinct values of a column chunk.

use hashbrown::HashMap;

use super::value::Value;

/// Once a dictionary is this large, the rest of the chunk is written without it.
const MAX_BYTES: usize = 1 << 20;

/// Codes, dates and flags are mostly found in a slot, which costs less than the map.
const SLOTS: usize = 4096;
const EMPTY: u32 = u32::MAX;

pub(super) struct Dictionary<V: Value> {
    /// In the order of their numbers.
    pub values: Vec<V>,
    numbers: HashMap<V::Key, u32>,
    /// By [`Value::slot`], the value that had it last, and its number.
    recent: Vec<(V::Key, u32)>,
    /// For each value, whether the page has it: only those can change a page's bounds.
    is_in_page: Vec<bool>,
    bytes: usize,
}

impl<V: Value> Dictionary<V> {
    pub fn new() -> Self {
        Self {
            values: Vec::new(),
            numbers: HashMap::new(),
            recent: Vec::new(),
            is_in_page: Vec::new(),
            bytes: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.bytes < MAX_BYTES
    }

    /// Puts the number of each of a page's values in `numbers`, and returns their range.
    pub fn number_page(&mut self, page: &[V], numbers: &mut Vec<u32>) -> Option<(V, V)> {
        numbers.clear();
        let first = page.first()?.key();
        // Slots are not worth making for a few rows, or looking at for many values.
        if page.len() < SLOTS || self.values.len() > SLOTS {
            numbers.extend(page.iter().map(|value| self.number_of(*value)));
        } else {
            let mut recent = std::mem::take(&mut self.recent);
            recent.resize(SLOTS, (first, EMPTY));
            numbers.extend(page.iter().map(|value| {
                let key = value.key();
                let slot = &mut recent[V::slot(&key) % SLOTS];
                if slot.1 == EMPTY || slot.0 != key {
                    *slot = (key, self.number_of(*value));
                }
                slot.1
            }));
            self.recent = recent;
        }
        if self.values.len() > page.len() / 4 {
            return V::range(page);
        }
        self.is_in_page.clear();
        self.is_in_page.resize(self.values.len(), false);
        numbers.iter().for_each(|number| self.is_in_page[*number as usize] = true);
        let in_page = self.values.iter().zip(&self.is_in_page).filter(|(_, is_there)| **is_there);
        V::range(&in_page.map(|(value, _)| *value).collect::<Vec<_>>())
    }

    fn number_of(&mut self, value: V) -> u32 {
        *self.numbers.entry(value.key()).or_insert_with(|| {
            self.values.push(value);
            self.bytes += value.plain_size();
            self.values.len() as u32 - 1
        })
    }
}
