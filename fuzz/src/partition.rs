//! Partition values and paths. A value survives its text, and a directory its URI.

use deltaic_protocol::DataType::{
    Binary, Boolean, Byte, Date, Decimal, Double, Float, Long, Timestamp, TimestampNtz,
};
use deltaic_protocol::{LogPath, Resolved, Scalar, partition_directory};

use crate::common::accepted;

/// Panics if the property does not hold for this input.
pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let decimal = Decimal { precision: 20, scale: 3 };
    for data_type in
        [Binary, Boolean, Byte, Date, decimal, Double, Float, Long, Timestamp, TimestampNtz]
    {
        let value = accepted(Scalar::from_partition_text(Some(text), &data_type));
        let Some(written) = value.and_then(|value| accepted(value.to_partition_text())) else {
            continue;
        };
        let again = Scalar::from_partition_text(written.as_deref(), &data_type).unwrap();
        assert_eq!(again.to_partition_text().unwrap(), written);
    }

    let key = format!("{}/part.parquet", partition_directory([("p", Some(text))]));
    assert_eq!(key.matches('/').count(), 1);
    let path = LogPath::from_relative(&key);
    assert_eq!(LogPath::canonical(path.as_uri()), key);
    assert_eq!(path.resolve().unwrap(), Resolved::Relative(key));

    accepted(LogPath::from_uri(text).resolve());
}
