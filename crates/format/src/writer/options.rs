//! How a file is encoded, and what a table's properties say of that.

use deltaic_protocol::{Codec, Result, TableConfig, keys};
use parquet::basic::{Compression, CompressionCodec, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;

/// How a file is encoded.
#[derive(Clone, Debug)]
pub struct EncodeOptions {
    /// The codec of every page.
    pub compression: Compression,
    /// Nobody chose the codec, so row groups in either default one may be copied as they are.
    pub is_default_codec: bool,
    /// Write the data pages and encodings of Parquet 2, which not every reader knows.
    pub page_v2: bool,
    /// Give variants their logical type, which not every reader of tables knows.
    pub mark_variants: bool,
    /// The most rows in a row group.
    pub row_group_rows: usize,
}

impl Default for EncodeOptions {
    fn default() -> Self {
        Self {
            compression: Compression::SNAPPY,
            is_default_codec: true,
            page_v2: false,
            mark_variants: false,
            row_group_rows: 1 << 20,
        }
    }
}

impl EncodeOptions {
    /// The options that a table's `delta.parquet.*` properties ask for.
    pub fn for_table(config: &TableConfig) -> Result<Self> {
        let properties = config.properties();
        let compression = match properties.codec()? {
            Codec::Uncompressed => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Lz4 => Compression::LZ4,
            Codec::Lz4Raw => Compression::LZ4_RAW,
            Codec::Zstd => Compression::ZSTD(Default::default()),
        };
        let page_v2 = properties.allows_parquet_v2()?;
        let is_default_codec = properties.get(keys::COMPRESSION_CODEC).is_none();
        Ok(Self { compression, is_default_codec, page_v2, ..Self::default() })
    }

    /// For files that are kept long: unless a codec was chosen, a smaller and slower one.
    pub fn favouring_size(mut self) -> Self {
        if self.is_default_codec {
            self.compression = Compression::ZSTD(Default::default());
        }
        self
    }

    /// Whether a stored chunk has a codec and encodings that these options allow.
    pub(super) fn accepts(&self, chunk: &ColumnChunkMetaData) -> bool {
        let codec = chunk.compression_codec();
        let is_default = matches!(codec, CompressionCodec::SNAPPY | CompressionCodec::ZSTD);
        let is_classic = |encoding| {
            matches!(encoding, Encoding::PLAIN | Encoding::RLE | Encoding::RLE_DICTIONARY)
        };
        (codec == self.compression.into() || self.is_default_codec && is_default)
            && (self.page_v2 || chunk.encodings().all(is_classic))
    }

    /// The end of a file's name, as Spark spells it: `.snappy.parquet`.
    pub fn extension(&self) -> &'static str {
        match self.compression {
            Compression::SNAPPY => ".snappy.parquet",
            Compression::GZIP(_) => ".gz.parquet",
            Compression::BROTLI(_) => ".br.parquet",
            Compression::LZ4 => ".lz4hadoop.parquet",
            Compression::LZ4_RAW => ".lz4raw.parquet",
            Compression::ZSTD(_) => ".zstd.parquet",
            Compression::UNCOMPRESSED | Compression::LZO => ".parquet",
        }
    }
}
