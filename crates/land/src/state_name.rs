//! How a `txn` action names a file of writer state: its version is the file's number.

use deltaic_commit::OWN_DIRECTORY;
use deltaic_protocol::Txn;

const APP_ID_PREFIX: &str = "deltaic#state#";
const FILE_PREFIX: &str = "state-";

pub(crate) fn app_id(state_name: &str) -> String {
    format!("{APP_ID_PREFIX}{state_name}")
}

/// The state's name, if this application id is that of a state rather than of a writer.
pub(crate) fn name_in(app_id: &str) -> Option<&str> {
    app_id.strip_prefix(APP_ID_PREFIX)
}

/// A number for a new file. It is never negative, which not every engine would take in a `txn`.
pub(crate) fn file_number(random: u64) -> i64 {
    (random >> 1).cast_signed()
}

pub(crate) fn file_key(number: i64) -> String {
    format!("{OWN_DIRECTORY}/{FILE_PREFIX}{number:016x}.parquet")
}

/// The key of the newest file of a state, if `txn` names one.
pub(crate) fn state_file_named_by(txn: &Txn) -> Option<String> {
    name_in(&txn.app_id).map(|_| file_key(txn.version))
}

/// Whether `key` is that of a file of writer state, or of an interrupted write of one.
pub fn is_state_file(key: &str) -> bool {
    let name = key.strip_prefix(OWN_DIRECTORY).and_then(|rest| rest.strip_prefix('/'));
    name.is_some_and(|name| name.starts_with(FILE_PREFIX))
}
