//! The JSON of a commit. Each action that is read is written so that it reads the same.

use deltaic_log::Commit;
use deltaic_protocol::Action;

use crate::common::accepted;

/// Panics if the property does not hold for this input.
pub fn check(bytes: &[u8]) {
    let Some(commit) = accepted(Commit::parse(0, bytes)) else { return };
    for action in commit.actions {
        let (mut line, mut again) = (Vec::new(), Vec::new());
        action.write_line(&mut line);
        Action::parse_line(&line).unwrap().unwrap().write_line(&mut again);
        assert_eq!(line.escape_ascii().to_string(), again.escape_ascii().to_string());
    }
}
