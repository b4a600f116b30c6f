//! The version of the plans, tasks and results that the processes of one release exchange.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const CURRENT: u32 = 2;

/// Serialises as the current format's number, and refuses any other.
#[derive(Clone, Copy, Debug)]
pub struct FormatVersion;

impl Serialize for FormatVersion {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_u32(CURRENT)
    }
}

impl<'de> Deserialize<'de> for FormatVersion {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match u32::deserialize(input)? {
            CURRENT => Ok(Self),
            other => Err(de::Error::custom(format_args!(
                "this was stored in format {other}, and this release reads format {CURRENT}; \
                 upgrade deltaic, and run one version of deltaic everywhere"
            ))),
        }
    }
}
