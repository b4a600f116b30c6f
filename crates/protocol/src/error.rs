//! The one error type of deltaic.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;

use crate::remedy::{Remedy, remedies_in, word_remedies};

/// The result of any fallible deltaic call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, by what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such table, version or file. Check the location, or create the table.
    NotFound,
    /// The table exists already. Open it, or choose another location.
    AlreadyExists,
    /// An argument, option or expression is wrong. Correct the call.
    InvalidInput,
    /// Rows do not fit the table's types or constraints. Correct or reject them.
    InvalidData,
    /// The table or the store needs something that deltaic does not do. Use another engine.
    Unsupported,
    /// Stored files break the protocol. Repair the table, or read an earlier version.
    Corrupt,
    /// The input is past a stated limit on size or nesting. Split or flatten it.
    LimitExceeded,
    /// Another writer's commit invalidated this one, and nothing was committed. Run it again.
    Conflict,
    /// The commit may have landed. Replay it with the same writer id and epoch, or read the history.
    CommitUnknown,
    /// The credentials are missing or not allowed to do this. Grant the permission.
    PermissionDenied,
    /// The store failed, and nothing was committed. Trying again is safe.
    Storage,
    /// A Sharing server or catalog could not be reached, or its reply was cut. Try again.
    Transport,
    /// A Sharing server or catalog refused the request: see [`Error::status`] and [`Error::body`].
    Request,
    /// A bug in deltaic. Please report it.
    Internal,
}

/// An error with a [kind](Error::kind) and a message that names the place, cause and way out.
///
/// The message is complete: printing the chain of sources adds only low-level detail.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    reply: Option<(u16, String)>,
}

impl Error {
    /// Makes an error, for instance to fail a stream of batches that deltaic is writing.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner { kind, message: message.into(), source: None, reply: None }))
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The settings that the message names as ways out.
    pub fn remedies(&self) -> impl Iterator<Item = Remedy<'_>> {
        remedies_in(&self.0.message)
    }

    /// The message with each remedy in the caller's own terms, such as the flags of a command.
    pub fn worded(&self, word: impl FnMut(Remedy<'_>) -> String) -> String {
        word_remedies(&self.0.message, word)
    }

    /// The HTTP status of the reply that caused the error, if one did.
    pub fn status(&self) -> Option<u16> {
        self.0.reply.as_ref().map(|(status, _)| *status)
    }

    /// The body of the HTTP reply that caused the error, if one did.
    pub fn body(&self) -> Option<&str> {
        self.0.reply.as_ref().map(|(_, body)| body.as_str())
    }

    /// Puts `place` (a file, a version, a step) before the message.
    pub fn context(self, place: impl fmt::Display) -> Self {
        self.edit(|inner| inner.message = format!("{place}: {}", inner.message))
    }

    /// Attaches the underlying error, leaving the message as it is.
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.edit(|inner| inner.source = Some(Arc::new(source)))
    }

    /// Changes the kind, where the caller knows better whose fault it is.
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        self.edit(|inner| inner.kind = kind)
    }

    /// Attaches the HTTP reply that caused the error.
    pub fn with_reply(self, status: u16, body: impl Into<String>) -> Self {
        self.edit(|inner| inner.reply = Some((status, body.into())))
    }

    fn edit(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(|remedy| remedy.to_string()))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        // One of ours that travelled through an Arrow reader comes back as it was.
        if let ArrowError::ExternalError(inner) = &error
            && let Some(ours) = inner.downcast_ref::<Error>()
        {
            return ours.clone();
        }
        Self::new(ErrorKind::InvalidData, error.to_string()).with_source(error)
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        ArrowError::ExternalError(Box::new(error))
    }
}

/// An error's message with its remedies not yet worded, to become part of another.
pub fn unworded(error: &Error) -> &str {
    &error.0.message
}

/// Logs a warning that names remedies. The event's message is an [`Error`], for a front to word.
pub fn warn_with_remedy(text: impl Into<String>) {
    let warning = Error::new(ErrorKind::InvalidData, text);
    tracing::warn!(message = &warning as &dyn std::error::Error);
}

/// Adds the place of a failure to a result.
pub trait ResultExt<T> {
    /// Puts `place()` before the error's message.
    fn context<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| error.into().context(place()))
    }
}

/// Makes an [`Error`] from the name of a kind and a format string.
#[macro_export]
macro_rules! err {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns early with [`err!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::err!($($error)+))
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_one_pointer() {
        assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
    }

    #[test]
    fn kind_and_message_survive_a_trip_through_arrow() {
        let error = err!(Corrupt, "bad {}", 1).context("a.json");
        let back = Error::from(ArrowError::from(error));
        assert_eq!((back.kind(), back.to_string()), (ErrorKind::Corrupt, "a.json: bad 1".into()));
    }
}
