//! Table properties: their names, their defaults, and the checks on their values.
//!
//! A value that does not parse is an error when it is asked for, never the default: a retention
//! that silently became a week would let vacuum destroy history.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::calendar::Zone;
use crate::{ColumnPath, Feature, MappingMode, Result, ResultExt, bail, err, parse_interval};

/// What a property's value must be.
#[derive(Clone, Copy)]
enum Kind {
    Flag,
    Interval,
    /// An integer within these bounds.
    Number(i64, i64),
    OneOf(&'static [&'static str]),
    Columns,
    Size,
    ParquetVersion,
    TimeZone,
    Text,
    /// Kept by writers, and not for users to set.
    Internal,
}

macro_rules! properties {
    ($($constant:ident = $key:literal: $kind:expr;)+) => {
        /// The names of the properties that deltaic knows.
        pub mod keys {
            $(#[doc = concat!("`", $key, "`.")] pub const $constant: &str = $key;)+
            /// All of the names above.
            pub const ALL: &[&str] = &[$($key,)+];
            /// Followed by a name, holds a CHECK constraint.
            pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
            /// Followed by a feature's name and set to `supported`, adds it to the protocol.
            pub const FEATURE_PREFIX: &str = "delta.feature.";
        }
        const KNOWN: &[(&str, Kind)] = &[$(($key, $kind),)+];
    };
}

const INT: i64 = i32::MAX as i64;
const CODECS: &[&str] = &["snappy", "zstd", "gzip", "lz4", "lz4_raw", "uncompressed", "none"];
const MAPPING_MODES: &[&str] = &["none", "name", "id"];

/// The size of files in a table that is tuned for rewrites, where each change copies a whole file.
const TUNED_FILE_SIZE: u64 = 64 << 20;

properties! {
    APPEND_ONLY = "delta.appendOnly": Kind::Flag;
    AUTO_COMPACT = "delta.autoOptimize.autoCompact": Kind::OneOf(&["true", "false", "auto", "legacy"]);
    AUTO_OPTIMIZE = "delta.autoOptimize": Kind::Flag;
    OPTIMIZE_WRITE = "delta.autoOptimize.optimizeWrite": Kind::Flag;
    CHECKPOINT_INTERVAL = "delta.checkpointInterval": Kind::Number(1, INT);
    CHECKPOINT_POLICY = "delta.checkpointPolicy": Kind::OneOf(&["classic", "v2"]);
    CHECKPOINT_RETENTION = "delta.checkpointRetentionDuration": Kind::Interval;
    CHECKPOINT_STATS_AS_JSON = "delta.checkpoint.writeStatsAsJson": Kind::Flag;
    CHECKPOINT_STATS_AS_STRUCT = "delta.checkpoint.writeStatsAsStruct": Kind::Flag;
    CHECKPOINT_PROTECTION_VERSION = "delta.requireCheckpointProtectionBeforeVersion": Kind::Internal;
    COLUMN_MAPPING_MODE = "delta.columnMapping.mode": Kind::OneOf(MAPPING_MODES);
    MAX_COLUMN_ID = "delta.columnMapping.maxColumnId": Kind::Internal;
    COMPRESSION_CODEC = "delta.parquet.compression.codec": Kind::OneOf(CODECS);
    PARQUET_FORMAT_VERSION = "delta.parquet.format.version": Kind::ParquetVersion;
    DELETED_FILE_RETENTION = "delta.deletedFileRetentionDuration": Kind::Interval;
    DROP_FEATURE_RETENTION = "delta.dropFeatureTruncateHistory.retentionDuration": Kind::Interval;
    ENABLE_CHANGE_DATA_CAPTURE = "delta.enableChangeDataCapture": Kind::Flag;
    ENABLE_CHANGE_DATA_FEED = "delta.enableChangeDataFeed": Kind::Flag;
    ENABLE_DELETION_VECTORS = "delta.enableDeletionVectors": Kind::Flag;
    ENABLE_EXPIRED_LOG_CLEANUP = "delta.enableExpiredLogCleanup": Kind::Flag;
    ENABLE_FULL_RETENTION_ROLLBACK = "delta.enableFullRetentionRollback": Kind::Flag;
    ENABLE_ICEBERG_COMPAT_V1 = "delta.enableIcebergCompatV1": Kind::Flag;
    ENABLE_ICEBERG_COMPAT_V2 = "delta.enableIcebergCompatV2": Kind::Flag;
    ENABLE_ICEBERG_COMPAT_V3 = "delta.enableIcebergCompatV3": Kind::Flag;
    ENABLE_IN_COMMIT_TIMESTAMPS = "delta.enableInCommitTimestamps": Kind::Flag;
    ENABLE_MATERIALIZE_PARTITION_COLUMNS = "delta.enableMaterializePartitionColumnsFeature": Kind::Flag;
    ENABLE_ROW_TRACKING = "delta.enableRowTracking": Kind::Flag;
    ENABLE_TYPE_WIDENING = "delta.enableTypeWidening": Kind::Flag;
    ENABLE_VARIANT_SHREDDING = "delta.enableVariantShredding": Kind::Flag;
    IN_COMMIT_TIMESTAMP_SINCE_TIME = "delta.inCommitTimestampEnablementTimestamp": Kind::Internal;
    IN_COMMIT_TIMESTAMP_SINCE_VERSION = "delta.inCommitTimestampEnablementVersion": Kind::Internal;
    ISOLATION_LEVEL = "delta.isolationLevel": Kind::OneOf(&["Serializable", "WriteSerializable"]);
    LOG_RETENTION = "delta.logRetentionDuration": Kind::Interval;
    MIN_READER_VERSION = "delta.minReaderVersion": Kind::Number(1, 3);
    MIN_WRITER_VERSION = "delta.minWriterVersion": Kind::Number(1, 7);
    RANDOMIZE_FILE_PREFIXES = "delta.randomizeFilePrefixes": Kind::Flag;
    RANDOM_PREFIX_LENGTH = "delta.randomPrefixLength": Kind::Number(1, 32);
    ROW_COMMIT_VERSION_COLUMN = "delta.rowTracking.materializedRowCommitVersionColumnName": Kind::Internal;
    ROW_ID_COLUMN = "delta.rowTracking.materializedRowIdColumnName": Kind::Internal;
    ROW_TRACKING_SUSPENDED = "delta.rowTrackingSuspended": Kind::Flag;
    SAMPLE_RETENTION = "delta.sampleRetentionDuration": Kind::Interval;
    STATS_COLUMNS = "delta.dataSkippingStatsColumns": Kind::Columns;
    STATS_NUM_COLUMNS = "delta.dataSkippingNumIndexedCols": Kind::Number(-1, INT);
    STATS_STRING_PREFIX_LENGTH = "delta.dataSkippingStringPrefixLength": Kind::Number(0, INT);
    SYMLINK_MANIFEST = "delta.compatibility.symlinkFormatManifest.enabled": Kind::Flag;
    TARGET_FILE_SIZE = "delta.targetFileSize": Kind::Size;
    TIME_ZONE = "deltaic.timeZone": Kind::TimeZone;
    TRANSACTION_RETENTION = "delta.setTransactionRetentionDuration": Kind::Interval;
    TUNE_FILE_SIZES = "delta.tuneFileSizesForRewrites": Kind::Flag;
    UNIVERSAL_FORMATS = "delta.universalFormat.enabledFormats": Kind::Text;
    WRITE_PARTITION_COLUMNS = "delta.writePartitionColumnsToParquet": Kind::Flag;
}

/// How data files are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the Parquet codec of that name")]
pub enum Codec {
    #[default]
    Snappy,
    Zstd,
    Gzip,
    /// Hadoop's framing of LZ4.
    Lz4,
    Lz4Raw,
    Uncompressed,
}

/// A table's properties, read by type.
#[derive(Clone, Copy, Debug)]
pub struct Properties<'a>(pub &'a BTreeMap<String, String>);

impl<'a> Properties<'a> {
    /// The text of a property.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(String::as_str)
    }

    fn parsed<T>(self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        parse(value.trim()).map(Some).map_err(|error| error.context(format_args!("property {key}")))
    }

    /// A boolean property.
    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, |value| Ok(one_of(value, &["false", "true"])? == "true"))
    }

    /// Whether a boolean property is set to true, under its name or else under its former one.
    pub fn is_true(self, key: &str) -> bool {
        let former = || match key {
            keys::ENABLE_CHANGE_DATA_FEED => self.get(keys::ENABLE_CHANGE_DATA_CAPTURE),
            _ => None,
        };
        self.get(key).or_else(former).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// An integer property.
    pub fn number(self, key: &str) -> Result<Option<i64>> {
        let (low, high) = match kind_of(key) {
            Some(Kind::Number(low, high)) => (low, high),
            _ => (i64::MIN, i64::MAX),
        };
        self.parsed(key, |value| number(value, low, high))
    }

    /// An interval property.
    pub fn interval(self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, parse_interval)
    }

    /// The commits between checkpoints; 100 by default.
    pub fn checkpoint_interval(self) -> Result<u64> {
        Ok(self.number(keys::CHECKPOINT_INTERVAL)?.unwrap_or(100) as u64)
    }

    /// How long commits are kept; 30 days by default.
    pub fn log_retention(self) -> Result<Duration> {
        Ok(self.interval(keys::LOG_RETENTION)?.unwrap_or(Duration::from_hours(30 * 24)))
    }

    /// How long removed files are kept; a week by default.
    pub fn deleted_file_retention(self) -> Result<Duration> {
        Ok(self.interval(keys::DELETED_FILE_RETENTION)?.unwrap_or(Duration::from_hours(7 * 24)))
    }

    /// How long a writer's epoch is kept; for ever by default.
    pub fn transaction_retention(self) -> Result<Option<Duration>> {
        self.interval(keys::TRANSACTION_RETENTION)
    }

    /// The size in bytes that data files should have.
    pub fn target_file_size(self) -> Result<Option<u64>> {
        let tuned = self.is_true(keys::TUNE_FILE_SIZES).then_some(TUNED_FILE_SIZE);
        Ok(self.parsed(keys::TARGET_FILE_SIZE, parse_size)?.or(tuned))
    }

    /// Whether writers are to join small files after their commits.
    pub fn auto_compacts(self) -> bool {
        match self.get(keys::AUTO_COMPACT) {
            Some(value) => !value.trim().eq_ignore_ascii_case("false"),
            None => self.is_true(keys::AUTO_OPTIMIZE),
        }
    }

    /// The length of the random name of each new data file's folder, if the table wants such names.
    pub fn random_prefix_length(self) -> Result<Option<usize>> {
        if !self.is_true(keys::RANDOMIZE_FILE_PREFIXES) {
            return Ok(None);
        }
        Ok(Some(self.number(keys::RANDOM_PREFIX_LENGTH)?.unwrap_or(2) as usize))
    }

    /// Whether new files may use the pages and encodings of Parquet 2.
    pub fn allows_parquet_v2(self) -> Result<bool> {
        Ok(self.parsed(keys::PARQUET_FORMAT_VERSION, is_parquet_v2)?.unwrap_or(false))
    }

    /// The zone of the table's own SQL, and of partition values that name none; UTC by default.
    pub fn time_zone(self) -> Result<Zone> {
        Ok(self.parsed(keys::TIME_ZONE, parse_zone)?.unwrap_or(Zone::UTC))
    }

    /// The characters of a string that statistics keep; 32 by default.
    pub fn stats_string_prefix_length(self) -> Result<usize> {
        Ok(self.number(keys::STATS_STRING_PREFIX_LENGTH)?.unwrap_or(32) as usize)
    }

    /// The codec for new data files.
    pub fn codec(self) -> Result<Codec> {
        Ok(match self.parsed(keys::COMPRESSION_CODEC, |value| one_of(value, CODECS))? {
            None | Some("snappy") => Codec::Snappy,
            Some("zstd") => Codec::Zstd,
            Some("gzip") => Codec::Gzip,
            Some("lz4") => Codec::Lz4,
            Some("lz4_raw") => Codec::Lz4Raw,
            Some(_) => Codec::Uncompressed,
        })
    }

    /// The column mapping mode that the properties ask for.
    pub fn mapping_mode(self) -> Result<MappingMode> {
        Ok(match self.parsed(keys::COLUMN_MAPPING_MODE, |value| one_of(value, MAPPING_MODES))? {
            Some("name") => MappingMode::Name,
            Some("id") => MappingMode::Id,
            _ => MappingMode::None,
        })
    }

    /// The CHECK constraints, each a name and its SQL.
    pub fn constraints(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(|(key, sql)| {
            Some((strip_prefix_in_any_case(key, keys::CONSTRAINT_PREFIX)?, sql.as_str()))
        })
    }
}

/// Checks a property that a user sets, and returns its name and value as other engines expect them.
pub(crate) fn normalize(key: &str, value: &str) -> Result<(String, String)> {
    let key = canonical_key(key);
    let value = checked_value(&key, value).context(|| format!("property {key}"))?;
    Ok((key, value.to_owned()))
}

fn checked_value<'a>(key: &str, value: &'a str) -> Result<&'a str> {
    if let Some(name) = key.strip_prefix(keys::FEATURE_PREFIX) {
        Feature::from_name(name)
            .ok_or_else(|| err!(Unsupported, "deltaic does not know the feature {name}"))?;
        return one_of(value, &["supported", "enabled"]);
    }
    match kind_of(key) {
        Some(Kind::Flag) => one_of(value, &["true", "false"]),
        Some(Kind::OneOf(allowed)) => one_of(value, allowed),
        Some(Kind::Interval) => parse_interval(value).map(|_| value),
        Some(Kind::Number(low, high)) => number(value, low, high).map(|_| value),
        Some(Kind::Columns) => ColumnPath::parse_list(value).map(|_| value),
        Some(Kind::Size) => parse_size(value).map(|_| value),
        Some(Kind::ParquetVersion) => is_parquet_v2(value).map(|_| value),
        Some(Kind::TimeZone) => parse_zone(value).map(|_| value),
        Some(Kind::Text) => Ok(value),
        Some(Kind::Internal) => bail!(InvalidInput, "writers keep it, so it cannot be set"),
        None if key.starts_with(keys::CONSTRAINT_PREFIX) => Ok(value),
        None if strip_prefix_in_any_case(key, "delta.").is_none() => Ok(value),
        None => bail!(
            InvalidInput,
            "it is not a Delta property; check the spelling, or choose a name that does not \
             start with `delta.`"
        ),
    }
}

/// The spelling under which a property is stored: Delta's own are found in any letter case.
pub(crate) fn canonical_key(key: &str) -> String {
    if let Some(name) = strip_prefix_in_any_case(key, keys::CONSTRAINT_PREFIX) {
        return format!("{}{}", keys::CONSTRAINT_PREFIX, name.to_lowercase());
    }
    let known = KNOWN.iter().find(|(known, _)| known.eq_ignore_ascii_case(key));
    known.map_or(key, |(known, _)| known).to_owned()
}

/// Whether writers keep this property, so that users may not remove it.
pub(crate) fn is_internal(key: &str) -> bool {
    matches!(kind_of(key), Some(Kind::Internal))
}

fn kind_of(key: &str) -> Option<Kind> {
    KNOWN.iter().find(|(known, _)| *known == key).map(|(_, kind)| *kind)
}

fn strip_prefix_in_any_case<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = key.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn one_of(value: &str, allowed: &[&'static str]) -> Result<&'static str> {
    let found = allowed.iter().find(|allowed| allowed.eq_ignore_ascii_case(value));
    found
        .copied()
        .ok_or_else(|| err!(InvalidInput, "`{value}` is not one of {}", allowed.join(", ")))
}

fn number(value: &str, low: i64, high: i64) -> Result<i64> {
    let number = value.parse().ok().filter(|number| (low..=high).contains(number));
    number.ok_or_else(|| err!(InvalidInput, "`{value}` is not an integer from {low} to {high}"))
}

fn is_parquet_v2(version: &str) -> Result<bool> {
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()) && !part.is_empty();
    match version.split('.').collect::<Vec<_>>()[..] {
        ["1", "0", "0"] => Ok(false),
        ["2", minor, patch] if is_number(minor) && is_number(patch) => Ok(true),
        _ => bail!(InvalidInput, "`{version}` is not a format version; choose 1.0.0 or 2.12.0"),
    }
}

fn parse_zone(name: &str) -> Result<Zone> {
    Zone::parse(name.as_bytes()).ok_or_else(|| {
        err!(InvalidInput, "`{name}` is not a time zone; write it like `Europe/Oslo` or `+05:30`")
    })
}

/// Parses a size in bytes, such as `1048576` or `256MB`, where a kilobyte is 1,024 bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let digits_end = lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len());
    let (digits, unit) = lower.split_at(digits_end);
    let unit = unit.trim_start();
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit);
    let bytes = power.and_then(|power| digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)));
    bytes
        .filter(|bytes| *bytes > 0)
        .ok_or_else(|| err!(InvalidInput, "`{text}` is not a size; write it like `256MB`"))
}
