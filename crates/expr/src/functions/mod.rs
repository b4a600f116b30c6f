//! The functions and operators, as tables of definitions: one file for each family.

mod arithmetic;
mod conditional;
mod definition;
mod hash;
mod java_regex;
mod math;
mod nested;
mod paths;
mod pattern;
mod text;
mod time;
mod time_pattern;
mod time_text;

use deltaic_protocol::Result;

use definition::{Definition, custom, find_among};
pub(crate) use hash::hex;
pub(crate) use time::add_interval;

use crate::cast::Mode;

const FAMILIES: &[&[Definition]] = &[
    CASTS,
    arithmetic::FUNCTIONS,
    conditional::FUNCTIONS,
    hash::FUNCTIONS,
    math::FUNCTIONS,
    nested::FUNCTIONS,
    paths::FUNCTIONS,
    pattern::FUNCTIONS,
    text::FUNCTIONS,
    time::FUNCTIONS,
    time_text::FUNCTIONS,
];

/// The name of a type casts to it.
const CASTS: &[Definition] = &[custom(
    "boolean tinyint smallint int bigint float double decimal string binary date timestamp",
    1..=1,
    |name, mut args| args.remove(0).cast(&crate::parse_type(name)?, Mode::Explicit),
)];

/// The names of all functions and operators.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().copied().flatten().flat_map(Definition::names)
}

pub(crate) fn find(name: &str) -> Result<&'static Definition> {
    find_among(FAMILIES.iter().copied().flatten(), name)
}
