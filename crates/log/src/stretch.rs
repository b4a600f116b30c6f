//! Reads a large commit a few megabytes at a time.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use deltaic_protocol::{Error, MAX_LINE_BYTES, Result, err};
use deltaic_storage::{FileMeta, TableStore};
use memchr::memchr;

/// A commit of up to this size is read whole.
const WHOLE_BYTES: u64 = 8 << 20;
const STRETCH_BYTES: u64 = 2 << 20;

/// This much is fetched past a stretch, in the hope that its last line ends there.
const OVERHANG_BYTES: u64 = 64 << 10;

/// The lines of a file that begin within a range of its bytes.
#[derive(Clone, Debug)]
pub(crate) struct Stretch {
    pub file: FileMeta,
    range: Range<u64>,
}

impl Stretch {
    /// The stretches of a file, unless it is small enough to be read whole.
    pub fn all_of(file: &FileMeta) -> Option<Vec<Self>> {
        if file.size <= WHOLE_BYTES {
            return None;
        }
        let stretch =
            |start| Self { file: file.clone(), range: start..file.size.min(start + STRETCH_BYTES) };
        Some((0..file.size).step_by(STRETCH_BYTES as usize).map(stretch).collect())
    }

    pub fn is_first(&self) -> bool {
        self.range.start == 0
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Its lines. One that is over the limit may be cut, but is then still over it.
    pub async fn read(&self, store: &TableStore) -> Result<Bytes> {
        let lines = self.fetch(store).await;
        // Each stretch is a request of its own, and a reset may have given the name to another file.
        let is_same = |found: &FileMeta| {
            found.size == self.file.size
                && (self.file.tag.is_none() || self.file.is_same_object(found))
        };
        match store.head(&self.file.key).await? {
            Some(found) if !is_same(&found) => Err(changed(&self.file.key)),
            _ => lines,
        }
    }

    async fn fetch(&self, store: &TableStore) -> Result<Bytes> {
        let file = store.file_at(&self.file.key, Some(self.file.size))?;
        let Range { start, end } = self.range;
        // The byte before the stretch tells whether a line begins right at its start.
        let from = start.saturating_sub(1);
        let bytes = file.get_range(from..self.file.size.min(end + OVERHANG_BYTES)).await?;
        let last = (end - 1 - from) as usize;
        let first = match memchr(b'\n', &bytes[..last]) {
            _ if start == 0 => 0,
            Some(line_end) => line_end + 1,
            None => return Ok(Bytes::new()),
        };
        if let Some(overhang) = memchr(b'\n', &bytes[last..]) {
            return Ok(bytes.slice(first..=last + overhang));
        }

        let mut lines = bytes[first..].to_vec();
        let mut next = from + bytes.len() as u64;
        while next < self.file.size && next - end <= MAX_LINE_BYTES as u64 {
            let more = file.get_range(next..self.file.size.min(next + WHOLE_BYTES)).await?;
            let line_end = memchr(b'\n', &more);
            lines.extend_from_slice(&more[..line_end.map_or(more.len(), |end| end + 1)]);
            if line_end.is_some() {
                break;
            }
            next += more.len() as u64;
        }
        Ok(lines.into())
    }
}

/// The place from which the lines in an error are counted.
impl fmt::Display for Stretch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.range.start {
            0 => f.write_str(&self.file.key),
            start => write!(f, "{} from byte {start} on", self.file.key),
        }
    }
}

pub(crate) fn changed(key: &str) -> Error {
    err!(
        Conflict,
        "{key} changed after it was listed, as when a table is reset; open the table again"
    )
}

#[cfg(test)]
mod tests {
    use deltaic_storage::Context;

    use super::*;

    #[tokio::test]
    async fn every_line_is_in_exactly_one_stretch() {
        const STRETCH: usize = STRETCH_BYTES as usize;
        let store = TableStore::in_memory(&Context::default());
        let line_lengths = [
            vec![STRETCH; 5],
            vec![STRETCH - 1, 1, 1, STRETCH - 2, 2, 7 * STRETCH, 9],
            vec![1, 11 * STRETCH],
            vec![100_003; 90],
        ];
        for (lengths, is_ended) in line_lengths.iter().flat_map(|own| [(own, true), (own, false)]) {
            let mut text = Vec::new();
            for (length, letter) in lengths.iter().zip(b'a'..=u8::MAX) {
                text.extend(vec![letter; length - 1]);
                text.push(b'\n');
            }
            text.truncate(text.len() - usize::from(!is_ended));
            store.put("commit", text.clone().into()).await.unwrap();

            let mut pieces = Vec::new();
            for stretch in Stretch::all_of(&store.head("commit").await.unwrap().unwrap()).unwrap() {
                pieces.push(stretch.read(&store).await.unwrap());
            }
            pieces.retain(|piece| !piece.is_empty());
            assert!(pieces.concat() == text);
            assert!(pieces[..pieces.len() - 1].iter().all(|piece| piece.ends_with(b"\n")));
        }
    }
}
