//! Names the format of an input from its first bytes and its extension.

use deltaic_protocol::{Result, bail, remedy};

use super::bytes::Opened;
use crate::Format;

pub(super) const ARROW_FILE: &[u8] = b"ARROW1\0\0";
const ARROW_STREAM: &[u8] = &[0xff; 4];
const PARQUET: &[u8] = b"PAR1\x15";

/// Files that people take for tables, and what to tell them.
const FOREIGN: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a ZIP archive or a spreadsheet: unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an old Excel workbook: save the sheet as CSV"),
    (b"\xfd7zXZ\0", "compressed with xz: unpack it, or use gzip or zstd"),
    (b"BZh91AY&SY", "compressed with bzip2: unpack it, or use gzip or zstd"),
    (b"Obj\x01", "an Avro file: convert it to Parquet or NDJSON"),
    (b"version https://git-lfs", "a Git LFS pointer: fetch the file with `git lfs pull`"),
];

/// The format, or `None` for text whose content must decide between JSON and CSV.
pub(super) fn format(opened: &mut Opened, given: Option<Format>) -> Result<Option<Format>> {
    for (magic, what) in FOREIGN {
        if opened.starts_with(magic)? {
            bail!(InvalidInput, "this is {what}");
        }
    }
    // It has no mark at its start.
    if given.is_none() && [".tar", ".tar.gz", ".tgz"].iter().any(|end| opened.name.ends_with(end)) {
        bail!(InvalidInput, "this is a tar archive: unpack it, and name the folder");
    }
    let by_content = if opened.starts_with(PARQUET)? {
        Some(Format::Parquet)
    } else if opened.starts_with(ARROW_FILE)? || opened.starts_with(ARROW_STREAM)? {
        Some(Format::Arrow)
    } else {
        None
    };
    if let (Some(given), Some(found)) = (given, by_content)
        && given != found
    {
        bail!(
            InvalidInput,
            "it holds {found:?} data, not {given:?}: leave out {}",
            remedy!(format(..))
        );
    }
    let format = given.or(by_content).or_else(|| by_extension(&opened.name));
    let plausible = match format {
        Some(Format::Parquet) => opened.starts_with(&PARQUET[..4])?,
        Some(Format::Arrow) => by_content.is_some(),
        _ => true,
    };
    if !plausible && let Some(format) = format {
        let what = if opened.peek(1)?.is_empty() { "is empty" } else { "does not start like one" };
        bail!(InvalidData, "expected a file of {format:?} data, but it {what}");
    }
    Ok(format)
}

fn by_extension(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    let mut extensions = name.rsplit('.').skip_while(|last| ["gz", "zst", "zstd"].contains(last));
    match extensions.next()? {
        "json" | "ndjson" | "jsonl" => Some(Format::Json),
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "parquet" | "pq" => Some(Format::Parquet),
        "arrow" | "arrows" | "feather" | "ipc" => Some(Format::Arrow),
        _ => None,
    }
}
