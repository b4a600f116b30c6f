//! The groups of flags that several commands share, and how each sets up the library's builders.

pub mod changelog;
pub mod commit;
pub mod input;
pub mod kafka;
pub mod writing;

/// Calls `setter` if its flag was given.
pub fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
