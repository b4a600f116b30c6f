//! The values in Debezium's messages, rewritten as the plain JSON that `records` reads.
//!
//! With a schema, `logical` says what each value is and `declared` rewrites it. Without one,
//! `undeclared` goes by the table's types.

mod decimal;
pub(crate) mod declared;
pub(crate) mod logical;
pub(crate) mod placeholder;
mod time;
pub(crate) mod undeclared;

/// Why a value cannot be read.
pub(crate) type Rewritten = Result<(), String>;

/// Appends text that needs no escapes, as a JSON string.
fn push_quoted(out: &mut String, text: impl std::fmt::Display) {
    use std::fmt::Write;
    write!(out, "\"{text}\"").expect("a string takes any write");
}

/// Appends `items` between the brackets, with commas.
fn push_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    mut push: impl FnMut(T, &mut String) -> Rewritten,
) -> Rewritten {
    out.push(open);
    for (number, item) in items.enumerate() {
        if number > 0 {
            out.push(',');
        }
        push(item, out)?;
    }
    out.push(close);
    Ok(())
}

/// A value as a message shows it.
fn shown(value: deltaic_records::Json<'_>) -> String {
    value.raw().chars().take(60).collect()
}
