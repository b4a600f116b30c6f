//! Notices a database's changes that land as plain rows. That may be meant, but seldom is.

use arrow::datatypes::{DataType, Fields};
use deltaic_protocol::{remedy, warn_with_remedy};

use super::run::Run;

/// Warns if the table has the columns of Debezium's envelope.
pub(super) fn warn_of_envelopes(run: &Run) {
    if !run.applies_changes() && run.schema().is_some_and(|schema| is_envelope(schema.fields())) {
        warn_with_remedy(concat!(
            "these are Debezium's messages, and they land as they are; to apply them instead, \
             begin a new table with ",
            remedy!(changelog(..))
        ));
    }
}

fn is_envelope(fields: &Fields) -> bool {
    match fields.find("payload").map(|(_, payload)| payload.data_type()) {
        Some(DataType::Struct(payload)) => is_envelope(payload),
        _ => ["op", "after", "source"].iter().all(|name| fields.find(name).is_some()),
    }
}
