//! Compresses the bodies of pages.

use parquet::basic::Compression;
use parquet::errors::Result;

use super::longs;

/// Both ways to Snappy are tried on this many bytes of a page's integers.
const TRIAL_BYTES: usize = 2048;

/// The fast way may take this many bytes more in the trial, which is about a fiftieth.
const TRIAL_ALLOWANCE: usize = 32;

pub(super) struct Codec {
    algorithm: Algorithm,
    compressed: Vec<u8>,
}

enum Algorithm {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Codec {
    /// `None` for a codec that is so slow that a faster encoder would gain nothing.
    pub fn new(compression: Compression) -> Result<Option<Self>> {
        let algorithm = match compression {
            Compression::UNCOMPRESSED => Algorithm::None,
            Compression::SNAPPY => Algorithm::Snappy(Box::new(snap::raw::Encoder::new())),
            Compression::ZSTD(level) => {
                Algorithm::Zstd(zstd::bulk::Compressor::new(level.compression_level())?)
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { algorithm, compressed: Vec::new() }))
    }

    pub fn compress<'a>(&'a mut self, body: &'a [u8]) -> Result<&'a [u8]> {
        let compressed = &mut self.compressed;
        let mut make_room = |bytes: usize| compressed.resize(bytes.max(compressed.len()), 0);
        let length = match &mut self.algorithm {
            Algorithm::None => return Ok(body),
            Algorithm::Snappy(encoder) => {
                make_room(snap::raw::max_compress_len(body.len()));
                encoder.compress(body, compressed)?
            }
            Algorithm::Zstd(compressor) => {
                make_room(zstd::zstd_safe::compress_bound(body.len()));
                compressor.compress_to_buffer(body, compressed.as_mut_slice())?
            }
        };
        Ok(&compressed[..length])
    }

    /// [`compress`](Self::compress) for a body that has 64-bit integers from `values_from` on.
    pub fn compress_longs<'a>(
        &'a mut self,
        body: &'a [u8],
        values_from: usize,
    ) -> Result<&'a [u8]> {
        if !self.gains_nothing_by_searching(&body[values_from..])? {
            return self.compress(body);
        }
        longs::compress(body, values_from, &mut self.compressed);
        Ok(&self.compressed)
    }

    fn gains_nothing_by_searching(&mut self, values: &[u8]) -> Result<bool> {
        if !matches!(self.algorithm, Algorithm::Snappy(_)) || values.len() < 4 * TRIAL_BYTES {
            return Ok(false);
        }
        let middle = (values.len() / 2).next_multiple_of(size_of::<i64>());
        let sample = &values[middle..middle + TRIAL_BYTES];
        let searched = self.compress(sample)?.len();
        longs::compress(sample, 0, &mut self.compressed);
        Ok(self.compressed.len() <= searched + TRIAL_ALLOWANCE)
    }
}
