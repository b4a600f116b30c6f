//! Deletion vectors: the positions of a data file's deleted rows, as a roaring bitmap.
//!
//! A vector is a little-endian magic number and a 64-bit bitmap. It lives in the log, or in a file
//! of a version byte and any number of frames: big-endian size, vector, big-endian CRC-32.

use deltaic_protocol::{DeletionVector, Result, ResultExt, bail, err};
use deltaic_storage::{Context, FileSource, TableStore};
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
        None => (
            decode(&descriptor.inline_bytes()?.unwrap_or_default()),
            "an inline deletion vector".to_owned(),
        ),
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
        let (found, logged) = (rows.len(), descriptor.cardinality);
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
