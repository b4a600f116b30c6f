//! Parquet or Arrow files that were joined into one, as by `cat`.
//!
//! A reader would apply the last file's footer to the first file's bytes. Where those happen to fit,
//! it gives the first file's rows and no error.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use arrow::ipc::root_as_footer;
use deltaic_format::reader::ParquetFile;
use deltaic_protocol::{Result, bail};
use memchr::memmem;

use super::bytes::io_error;

const BLOCK_BYTES: u64 = 1 << 20;

/// In both formats a file ends with its footer's length, in this many bytes, and the magic number.
const LENGTH_BYTES: usize = 4;

/// No footer that names a column is shorter.
const MIN_FOOTER_BYTES: u64 = 32;

const PARQUET_MAGIC: &[u8] = b"PAR1";
const ARROW_MAGIC: &[u8] = b"ARROW1";

/// Fails if the Parquet file at `path` is several.
pub(super) fn check_one_parquet_file(path: &Path, parquet: &ParquetFile) -> Result<()> {
    let chunks = parquet.metadata().row_groups().iter().flat_map(|group| group.columns());
    let data_bytes = chunks.fold(0, |sum: i64, chunk| sum.saturating_add(chunk.compressed_size()));
    check_one_file(&mut File::open(path).map_err(io_error)?, data_bytes, PARQUET_MAGIC)
}

/// Fails if the Arrow file at `path` is several. Other damage is left for its reader to name.
pub(super) fn check_one_arrow_file(path: &Path) -> Result<()> {
    let mut file = File::open(path).map_err(io_error)?;
    match arrow_data_bytes(&mut file) {
        Some(data_bytes) => check_one_file(&mut file, data_bytes, ARROW_MAGIC),
        None => Ok(()),
    }
}

/// The size of the batches that the footer lists.
fn arrow_data_bytes(file: &mut File) -> Option<i64> {
    let trailer_bytes = (LENGTH_BYTES + ARROW_MAGIC.len()) as i64;
    let trailer_start = file.seek(SeekFrom::End(-trailer_bytes)).ok()?;
    let mut length = [0; LENGTH_BYTES];
    file.read_exact(&mut length).ok()?;
    let length = u64::from(u32::from_le_bytes(length));
    file.seek(SeekFrom::Start(trailer_start.checked_sub(length)?)).ok()?;
    let mut footer = Vec::new();
    file.take(length).read_to_end(&mut footer).ok()?;
    let batches = root_as_footer(&footer).ok()?.recordBatches()?;
    Some(batches.iter().fold(0, |sum: i64, batch| sum.saturating_add(batch.bodyLength())))
}

/// Looks for the end of one file right before the start of another. Any earlier files fit into the
/// room that the last footer's `data_bytes` leave, so little of a sound file is searched.
fn check_one_file(file: &mut File, data_bytes: i64, magic: &[u8]) -> Result<()> {
    let size = file.metadata().map_err(io_error)?.len();
    let room = size.saturating_sub(data_bytes.max(0) as u64);
    let seam = magic.repeat(2);
    let overlap = (LENGTH_BYTES + seam.len()) as u64;
    let mut block = Vec::new();
    for start in (0..room).step_by(BLOCK_BYTES as usize) {
        block.clear();
        file.seek(SeekFrom::Start(start)).map_err(io_error)?;
        let wanted = BLOCK_BYTES.min(room - start) + overlap;
        file.take(wanted).read_to_end(&mut block).map_err(io_error)?;
        for place in memmem::find_iter(&block, &seam) {
            let Some(length) = block[..place].last_chunk::<LENGTH_BYTES>() else { continue };
            let footer_bytes = u64::from(u32::from_le_bytes(*length));
            let position = start + place as u64;
            // In a value that spells the same, those bytes are text, or the value's own length.
            if (MIN_FOOTER_BYTES..position).contains(&footer_bytes) {
                bail!(
                    InvalidData,
                    "another file begins at byte {}: Parquet and Arrow files cannot be joined end \
                     to end, so give each as an input of its own",
                    position + magic.len() as u64
                );
            }
        }
    }
    Ok(())
}
