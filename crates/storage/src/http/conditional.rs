//! Retries of a write that its server makes only under a condition, such as a commit.
//!
//! After most failures the caller must look for the write before it is sent again. A 503 is the
//! exception, since that is how many servers throttle. It does not prove that nothing was written,
//! so no refusal that follows it is final.

use std::sync::atomic::{AtomicBool, Ordering};

use deltaic_protocol::{Error, ErrorKind};

use super::retry::Failure;

/// What the attempts at one conditional write have shown so far.
#[derive(Debug, Default)]
pub struct ConditionalWrite {
    may_have_landed: AtomicBool,
}

impl ConditionalWrite {
    /// The failure of one attempt, made final unless the server was busy.
    pub fn judge(&self, failure: Failure) -> Failure {
        if failure.error.status() == Some(503) && !failure.had_no_effect {
            self.may_have_landed.store(true, Ordering::Relaxed);
            return failure;
        }
        failure.at_most_once()
    }

    /// Whether an attempt that was repeated may have had its effect.
    pub fn may_have_landed(&self) -> bool {
        self.may_have_landed.load(Ordering::Relaxed)
    }

    /// The last error, of a kind that leaves the outcome open if an earlier attempt did.
    pub fn conclude(&self, error: Error) -> Error {
        if self.may_have_landed() { error.with_kind(ErrorKind::Storage) } else { error }
    }
}
