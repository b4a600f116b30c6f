//! Picks the wanted values out of statistics without parsing the rest.
//!
//! Planning over a million files is mostly this. An object whose wanted keys have all been seen is
//! skipped by searching for braces, and a document is left once it has given all that is required.

use deltaic_protocol::ColumnPath;
use memchr::memchr3;

use super::sections::key_path;

struct Key {
    name: Box<[u8]>,
    wanted: WantedValue,
}

enum WantedValue {
    Value { slot: usize, required: bool },
    Object(Vec<Key>),
}

#[derive(Default)]
pub(crate) struct Scanner {
    keys: Vec<Key>,
    slots: usize,
    required: usize,
}

impl Scanner {
    /// Asks for the value at `path` in `section`, and returns its slot. One that is not `required`
    /// is found only if it comes before the last of those that are.
    pub(crate) fn want(&mut self, section: &str, path: &ColumnPath, required: bool) -> usize {
        let slot = self.slots;
        self.slots += 1;
        self.required += usize::from(required);
        insert(
            &mut self.keys,
            &key_path(section, path.parts()),
            WantedValue::Value { slot, required },
        );
        slot
    }

    /// For each slot, the JSON text of its value in each document; empty where it has none.
    pub(crate) fn scan<'a>(
        &self,
        documents: &mut dyn Iterator<Item = Option<&'a [u8]>>,
        count: usize,
    ) -> Vec<Vec<&'a [u8]>> {
        let mut values = vec![vec![&[][..]; count]; self.slots];
        for (row, document) in documents.take(count).enumerate() {
            let mut cursor = Cursor {
                rest: document.unwrap_or_default(),
                missing: self.required,
                values: &mut values,
                row,
            };
            if cursor.object(&self.keys).is_none() {
                values.iter_mut().for_each(|slot| slot[row] = &[]);
            }
        }
        values
    }
}

fn insert(keys: &mut Vec<Key>, names: &[&str], wanted: WantedValue) {
    let name = names[0].as_bytes();
    if names.len() == 1 {
        return keys.push(Key { name: name.into(), wanted });
    }
    let place = keys.iter().position(|key| *key.name == *name).unwrap_or(keys.len());
    if place == keys.len() {
        keys.push(Key { name: name.into(), wanted: WantedValue::Object(Vec::new()) });
    }
    if let WantedValue::Object(inner) = &mut keys[place].wanted {
        insert(inner, &names[1..], wanted);
    }
}

/// Reads one document. Its methods return `None` for text that is not JSON.
struct Cursor<'a, 'v> {
    rest: &'a [u8],
    /// How many required values are still to be found.
    missing: usize,
    values: &'v mut [Vec<&'a [u8]>],
    row: usize,
}

impl<'a> Cursor<'a, '_> {
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest {
                [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] => self.rest = rest,
                rest => return rest.first().copied(),
            }
        }
    }

    #[inline]
    fn next(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.rest = &self.rest[1..];
        Some(byte)
    }

    fn object(&mut self, keys: &[Key]) -> Option<()> {
        (self.next()? == b'{').then_some(())?;
        if self.peek()? == b'}' {
            return self.next().map(drop);
        }
        let mut unseen = keys.len();
        let mut expected = 0;
        loop {
            let found = self.key(keys, expected)?;
            (self.next()? == b':').then_some(())?;
            match (found.map(|index| &keys[index].wanted), self.peek()?) {
                (Some(WantedValue::Object(inner)), b'{') => self.object(inner)?,
                (Some(WantedValue::Value { slot, required }), _) => {
                    self.values[*slot][self.row] = self.value()?;
                    self.missing = self.missing.saturating_sub(usize::from(*required));
                }
                _ => drop(self.value()?),
            }
            if let Some(index) = found {
                (unseen, expected) = (unseen - 1, index + 1);
            }
            if self.missing == 0 {
                return Some(());
            }
            if unseen == 0 {
                return self.leave_object();
            }
            match self.next()? {
                b',' => {}
                b'}' => return Some(()),
                _ => return None,
            }
        }
    }

    /// Reads a key and finds it among `keys`, starting where it would be if they came in order.
    #[inline]
    fn key(&mut self, keys: &[Key], expected: usize) -> Option<Option<usize>> {
        (self.peek()? == b'"').then_some(())?;
        let (quoted, escaped) = self.string()?;
        let find = |name: &[u8]| {
            (expected..keys.len()).chain(0..expected).find(|index| same(&keys[*index].name, name))
        };
        if escaped {
            return Some(find(serde_json::from_slice::<String>(quoted).ok()?.as_bytes()));
        }
        Some(find(&quoted[1..quoted.len() - 1]))
    }

    /// A string with its quotes, and whether it has escapes.
    #[inline]
    fn string(&mut self) -> Option<(&'a [u8], bool)> {
        let (mut at, mut escaped) = (1, false);
        loop {
            at += find_either(self.rest.get(at..)?, b'"', b'\\')?;
            if self.rest[at] == b'"' {
                return Some((self.rest.split_off(..=at)?, escaped));
            }
            (at, escaped) = (at + 2, true);
        }
    }

    /// Moves past a value and gives its text, or nothing for an object or an array.
    #[inline]
    fn value(&mut self) -> Option<&'a [u8]> {
        match self.rest.first()? {
            b'"' => Some(self.string()?.0),
            b'{' => self.next().and_then(|_| self.leave_object()).map(|()| &[][..]),
            b'[' => {
                let mut array = serde_json::Deserializer::from_slice(self.rest)
                    .into_iter::<serde::de::IgnoredAny>();
                array.next()?.ok()?;
                self.rest.split_off(..array.byte_offset()).map(|_| &[][..])
            }
            _ => Some(self.rest.split_off(..find_either(self.rest, b',', b'}')?)?.trim_ascii_end()),
        }
    }

    /// Moves past the end of the current object. A brace is inside a string when an odd number of
    /// quotes comes before it.
    fn leave_object(&mut self) -> Option<()> {
        let (mut depth, mut in_string) = (1_usize, false);
        while depth > 0 {
            let at = memchr3(b'{', b'}', b'\\', self.rest)?;
            in_string ^= self.rest[..at].iter().fold(false, |odd, byte| odd ^ (*byte == b'"'));
            let found = self.rest[at];
            self.rest = self.rest.get(at + 1 + usize::from(found == b'\\')..)?;
            match found {
                b'{' if !in_string => depth += 1,
                b'}' if !in_string => depth -= 1,
                _ => {}
            }
        }
        Some(())
    }
}

/// Keys are too short to pay for a call of `memcmp`.
#[inline]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// Searches eight bytes at a time. For runs as short as keys and numbers, `memchr` costs more to start.
#[inline]
fn find_either(text: &[u8], a: u8, b: u8) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let lowest_zero = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let hits =
            lowest_zero(word ^ (ONES * u64::from(a))) | lowest_zero(word ^ (ONES * u64::from(b)));
        if hits != 0 {
            return Some(8 * index + hits.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + tail.iter().position(|byte| *byte == a || *byte == b)?)
}
