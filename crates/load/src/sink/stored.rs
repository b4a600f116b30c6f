//! A prepared epoch as its owner stores it: in this release's format, or in an earlier one.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::format_1;
use super::prepared::PreparedEpoch;

const FORMAT: u64 = 2;

/// An epoch whose files are stored, and which any process can commit.
#[derive(Clone, Debug, Serialize)]
pub struct Prepared {
    format: u64,
    #[serde(flatten)]
    pub(super) epoch: PreparedEpoch,
}

impl Prepared {
    pub(super) fn new(epoch: PreparedEpoch) -> Self {
        Self { format: FORMAT, epoch }
    }

    /// The epoch that it commits.
    pub fn epoch(&self) -> i64 {
        self.epoch.change.transaction.epochs.first().map_or(0, |epoch| epoch.epoch)
    }
}

impl<'de> Deserialize<'de> for Prepared {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let stored = Value::deserialize(input)?;
        let epoch = match stored["format"].as_u64() {
            Some(1) => format_1::Prepared::deserialize(stored).map(PreparedEpoch::from),
            Some(FORMAT) => PreparedEpoch::deserialize(stored),
            Some(other) => Err(de::Error::custom(format_args!(
                "this was stored in format {other}, and this release reads up to format {FORMAT}; \
                 upgrade deltaic"
            ))),
            None => Err(de::Error::missing_field("format")),
        };
        epoch.map(Self::new).map_err(de::Error::custom)
    }
}
