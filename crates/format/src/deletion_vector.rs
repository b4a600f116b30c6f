//! Deletion vectors: the positions of a data file's deleted rows, as a roaring bitmap.
//!
//! A vector is a little-endian magic number and a 64-bit bitmap. It lives in the log, or in a file
//! of a version byte and any number of frames: big-endian size, vector, big-endian CRC-32.

use deltaic_protocol::{DeletionVector, Result, ResultExt, bail, err};
use deltaic_storage::{Context, FileSource, Resources, TableStore};
use roaring::{RoaringBitmap, RoaringTreemap};
use uuid::Uuid;

const FILE_VERSION: u8 = 1;
const PORTABLE_MAGIC: u32 = 1_681_511_377;

/// The format of the first writers: a count, then each 32-bit bitmap after its size.
const NATIVE_MAGIC: u32 = 1_681_511_376;

/// The size before a vector and the checksum after it.
const FRAME_BYTES: u64 = 8;

/// Reads the positions that `descriptor` deletes, checking size, checksum and cardinality.
pub async fn read(files: &dyn FileSource, descriptor: &DeletionVector) -> Result<RoaringTreemap> {
    let (rows, place) = match descriptor.path()? {
        None => {
            let bytes = descriptor.inline_bytes()?.unwrap_or_default();
            (decode(&bytes), "an inline deletion vector".to_owned())
        }
        Some(path) => {
            let file = files.file(&path, None)?;
            let size = u64::from(descriptor.size_in_bytes);
            let frame = match u64::from(descriptor.offset.unwrap_or(0)) {
                // Byte 0 is the version, so the only vector that this can mean is the first.
                0 => file.get_all().await.map(|all| all.slice(all.len().min(1)..))?,
                offset => file.get_range(offset..offset + size + FRAME_BYTES).await?,
            };
            (unframe(&frame, size).and_then(decode), format!("the deletion vector in {file}"))
        }
    };
    let rows = rows.context(|| &place)?;
    if rows.len() != descriptor.cardinality {
        let found = rows.len();
        let logged = descriptor.cardinality;
        bail!(Corrupt, "{place} holds {found} rows, but the log says {logged}");
    }
    Ok(rows)
}

fn unframe(frame: &[u8], size: u64) -> Result<&[u8]> {
    let cut_short = || err!(Corrupt, "the file is cut short; restore it");
    let (stored_size, rest) = frame.split_first_chunk().ok_or_else(cut_short)?;
    let stored_size = u32::from_be_bytes(*stored_size);
    if u64::from(stored_size) != size {
        bail!(Corrupt, "it has {stored_size} bytes, but the log says {size}");
    }
    let (vector, rest) = rest.split_at_checked(stored_size as usize).ok_or_else(cut_short)?;
    if u32::from_be_bytes(*rest.first_chunk().ok_or_else(cut_short)?) != crc32fast::hash(vector) {
        bail!(Corrupt, "its checksum is wrong; restore the file");
    }
    Ok(vector)
}

fn decode(vector: &[u8]) -> Result<RoaringTreemap> {
    let Some((&magic, bitmap)) = vector.split_first_chunk() else {
        bail!(Corrupt, "it is too short to hold a bitmap");
    };
    let rows = match (u32::from_le_bytes(magic), u32::from_be_bytes(magic)) {
        (PORTABLE_MAGIC, _) => RoaringTreemap::deserialize_from(bitmap).ok(),
        (NATIVE_MAGIC, _) => decode_native(bitmap, u32::from_le_bytes),
        // The protocol's own example of an inline vector is in this form.
        (_, NATIVE_MAGIC) => decode_native(bitmap, u32::from_be_bytes),
        (unknown, _) => bail!(Corrupt, "its magic number {unknown} is not a deletion vector's"),
    };
    rows.ok_or_else(|| err!(Corrupt, "its bitmap is damaged"))
}

fn decode_native(bytes: &[u8], number: fn([u8; 4]) -> u32) -> Option<RoaringTreemap> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    let mut bitmaps = Vec::new();
    for high_bits in 0..number(*count) {
        let (size, after) = rest.split_first_chunk()?;
        let (bitmap, after) = after.split_at_checked(number(*size) as usize)?;
        bitmaps.push((high_bits, RoaringBitmap::deserialize_from(bitmap).ok()?));
        rest = after;
    }
    bitmaps.retain(|(_, bitmap)| !bitmap.is_empty());
    Some(RoaringTreemap::from_bitmaps(bitmaps))
}

/// A file of deletion vectors under a new name, built in memory and stored with one request.
pub struct VectorFile {
    id: Uuid,
    bytes: Vec<u8>,
}

impl VectorFile {
    /// Starts a file with no vectors.
    pub fn new(context: &Context) -> Self {
        Self { id: context.random_uuid(), bytes: vec![FILE_VERSION] }
    }

    /// Adds a vector, and returns what the log says of it once the file is [written](Self::write).
    pub fn push(&mut self, rows: &RoaringTreemap) -> Result<DeletionVector> {
        let mut compact = rows.clone();
        compact.optimize();
        let mut vector = PORTABLE_MAGIC.to_le_bytes().to_vec();
        compact.serialize_into(&mut vector).map_err(|cause| err!(Internal, "{cause}"))?;
        let offset = self.bytes.len();
        if i32::try_from(offset + vector.len() + FRAME_BYTES as usize).is_err() {
            bail!(LimitExceeded, "a file of deletion vectors cannot pass 2 GiB; start another");
        }
        self.bytes.extend((vector.len() as u32).to_be_bytes());
        self.bytes.extend(&vector);
        self.bytes.extend(crc32fast::hash(&vector).to_be_bytes());
        Ok(DeletionVector::relative("", self.id, offset as u32, vector.len() as u32, rows.len()))
    }

    /// The file's size so far.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it holds no vector.
    pub fn is_empty(&self) -> bool {
        self.bytes.len() == 1
    }

    /// The file's key below the table's root.
    pub fn key(&self) -> String {
        DeletionVector::file_key("", self.id)
    }

    /// Stores the file, unless it holds no vector.
    pub async fn write(self, store: &TableStore) -> Result<()> {
        if !self.is_empty() {
            store.put(&self.key(), self.bytes.into()).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use deltaic_protocol::ErrorKind;

    use super::*;

    async fn stored(vectors: &[RoaringTreemap]) -> (TableStore, String, Vec<DeletionVector>) {
        let store = TableStore::in_memory(&Context::simulated(1));
        let mut file = VectorFile::new(store.context());
        let descriptors = vectors.iter().map(|rows| file.push(rows).unwrap()).collect();
        let key = file.key();
        file.write(&store).await.unwrap();
        (store, key, descriptors)
    }

    #[tokio::test]
    async fn several_vectors_share_a_file() {
        let vectors = [[0, 1].into(), (0..100_000).collect(), [7, 1 << 40].into()];
        let (store, _, descriptors) = stored(&vectors).await;
        for (descriptor, rows) in descriptors.iter().zip(&vectors) {
            assert_eq!(read(&store, descriptor).await.unwrap(), *rows);
        }
    }

    #[tokio::test]
    async fn size_and_checksum_are_big_endian_and_the_magic_number_little_endian() {
        let (store, key, _) = stored(&[[3].into()]).await;
        let file = store.get(&key).await.unwrap();
        let (vector, checksum) = file[5..].split_at(file.len() - 9);
        assert_eq!(file[..9], [1, 0, 0, 0, vector.len() as u8, 0xd1, 0xd3, 0x39, 0x64]);
        assert_eq!(checksum, crc32fast::hash(vector).to_be_bytes());
    }

    #[tokio::test]
    async fn a_vector_is_found_under_a_prefix_at_an_absolute_path_and_without_an_offset() {
        let (store, key, mut descriptors) = stored(&[[3, 4].into()]).await;
        let plain = descriptors.remove(0);
        store.put(&format!("ab/{key}"), store.get(&key).await.unwrap()).await.unwrap();
        let prefixed = format!("ab{}", plain.path_or_inline_dv);
        let absolute = format!("{}/ab/{key}", store.url().as_str().trim_end_matches('/'));
        for descriptor in [
            DeletionVector { path_or_inline_dv: prefixed, ..plain.clone() },
            DeletionVector {
                storage_type: "p".into(),
                path_or_inline_dv: absolute,
                ..plain.clone()
            },
            DeletionVector { offset: None, ..plain },
        ] {
            assert_eq!(read(&store, &descriptor).await.unwrap(), [3, 4].into());
        }
    }

    #[tokio::test]
    async fn the_inline_example_of_the_protocol_is_read() {
        let descriptor = DeletionVector {
            storage_type: "i".into(),
            path_or_inline_dv: "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L".into(),
            offset: None,
            size_in_bytes: 40,
            cardinality: 6,
        };
        let store = TableStore::in_memory(&Context::simulated(1));
        assert_eq!(read(&store, &descriptor).await.unwrap(), [3, 4, 7, 11, 18, 29].into());
    }

    #[tokio::test]
    async fn any_damage_is_an_error_that_names_the_file() {
        let (store, key, descriptors) = stored(&[[3, 4].into()]).await;
        let sound = store.get(&key).await.unwrap().to_vec();
        let miscounted = DeletionVector { cardinality: 3, ..descriptors[0].clone() };
        assert_eq!(read(&store, &miscounted).await.unwrap_err().kind(), ErrorKind::Corrupt);
        for place in 1..sound.len() {
            let mut flipped = sound.clone();
            flipped[place] ^= 1;
            for damaged in [flipped, sound[..place].to_vec()] {
                store.put(&key, damaged.into()).await.unwrap();
                let error = read(&store, &descriptors[0]).await.unwrap_err();
                assert!(error.to_string().contains(&key), "{error}");
            }
        }
    }
}
