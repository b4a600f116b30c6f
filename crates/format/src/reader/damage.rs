//! The errors of a damaged file.

use std::panic::{AssertUnwindSafe, catch_unwind};

use deltaic_protocol::{Error, Result, err};

/// Runs a decoder. Some still panic on damaged input, and that must only fail the read.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(damaged(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")))
    })
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    err!(Corrupt, "the file is damaged ({cause}); restore it, or read a version without it")
}
