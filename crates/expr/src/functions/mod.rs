//! The functions and operators, as tables of definitions: one file for each family.

mod arithmetic;
mod conditional;
mod hash;
mod java_regex;
mod math;
mod nested;
mod paths;
mod pattern;
mod text;
mod time;
mod time_pattern;

use std::ops::RangeInclusive;

use deltaic_protocol::{DataType, Error, Result, bail, err};

pub(crate) use hash::hex;
pub(crate) use time::add_interval;

use crate::cast::Mode;
use crate::cells::{Cell, Row};
use crate::coerce::{is_nested, is_temporal};
use crate::node::Node;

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
];

/// The name of a type casts to it.
const CASTS: &[Definition] = &[custom(
    "boolean tinyint smallint int bigint float double decimal string binary date timestamp",
    1..=1,
    |name, mut args| args.remove(0).cast(&crate::parse_type(name)?, Mode::Explicit),
)];

/// No upper limit on the number of arguments.
const ANY: usize = usize::MAX;

type RowFunction = for<'a> fn(Row<'a>) -> Result<Cell<'a>>;

/// What a function takes for one argument. Other types are cast to it where Spark does so.
#[derive(Clone, Copy)]
enum Param {
    Text,
    Int,
    Double,
    Date,
    /// A timestamp with or without a zone, which is left as it is.
    Time,
    /// A timestamp as the session's clock shows it.
    Clock,
    /// Binary data, or the bytes of a string.
    Bytes,
}

/// The type of a function's result.
#[derive(Clone, Copy)]
enum Returns {
    Boolean,
    Integer,
    Long,
    Double,
    Text,
    Date,
    Timestamp,
}

enum Body {
    /// Fixed types; computed row by row, and null when an argument is.
    Rows(&'static [Param], Returns, RowFunction),
    /// Looks at its arguments, and builds a node.
    Custom(fn(&str, Vec<Node>) -> Result<Node>),
}

pub(crate) struct Definition {
    /// Synonyms, with spaces between.
    names: &'static str,
    arity: RangeInclusive<usize>,
    body: Body,
}

const fn rows(
    names: &'static str,
    params: &'static [Param],
    returns: Returns,
    body: RowFunction,
) -> Definition {
    Definition {
        names,
        arity: params.len()..=params.len(),
        body: Body::Rows(params, returns, body),
    }
}

const fn custom(
    names: &'static str,
    arity: RangeInclusive<usize>,
    body: fn(&str, Vec<Node>) -> Result<Node>,
) -> Definition {
    Definition { names, arity, body: Body::Custom(body) }
}

/// The names of all functions and operators.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().copied().flatten().flat_map(|definition| definition.names.split(' '))
}

pub(crate) fn find(name: &str) -> Result<&'static Definition> {
    let mut definitions = FAMILIES.iter().copied().flatten();
    definitions
        .find(|definition| definition.names.split(' ').any(|known| known == name))
        .ok_or_else(|| {
            err!(
                Unsupported,
                "deltaic has no function {name}(); docs/expressions.md lists those it has"
            )
        })
}

impl Definition {
    /// Lets the last argument be left out.
    const fn last_optional(mut self) -> Self {
        self.arity = *self.arity.start() - 1..=*self.arity.end();
        self
    }

    pub(crate) fn bind(&self, name: &str, args: Vec<Node>) -> Result<Node> {
        if !self.arity.contains(&args.len()) {
            let expected = match (*self.arity.start(), *self.arity.end()) {
                (least, most) if least == most => least.to_string(),
                (least, ANY) => format!("at least {least}"),
                (least, most) => format!("{least} to {most}"),
            };
            bail!(InvalidInput, "{name}() takes {expected} arguments, not {}", args.len());
        }
        match self.body {
            Body::Custom(build) => build(name, args),
            Body::Rows(params, returns, body) => {
                Node::by_row(name, conform(name, args, params)?, returns.into(), body)
            }
        }
    }
}

impl From<Returns> for DataType {
    fn from(returns: Returns) -> Self {
        match returns {
            Returns::Boolean => Self::Boolean,
            Returns::Integer => Self::Integer,
            Returns::Long => Self::Long,
            Returns::Double => Self::Double,
            Returns::Text => Self::String,
            Returns::Date => Self::Date,
            Returns::Timestamp => Self::Timestamp,
        }
    }
}

/// Casts each argument for its parameter; the last parameter repeats.
fn conform(name: &str, args: Vec<Node>, params: &[Param]) -> Result<Vec<Node>> {
    let conform_one = |(index, arg): (usize, Node)| {
        let from = arg.data_type();
        let converts = matches!(from, DataType::Void | DataType::String);
        let (accepted, to) = match params[index.min(params.len() - 1)] {
            Param::Text => (!is_nested(from), DataType::String),
            Param::Int if from.is_integer() => return Ok(arg),
            Param::Int => (from.is_numeric(), DataType::Long),
            Param::Double => (from.is_numeric(), DataType::Double),
            Param::Date => (is_temporal(from), DataType::Date),
            Param::Time if *from == DataType::TimestampNtz => return Ok(arg),
            Param::Time => (is_temporal(from), DataType::Timestamp),
            Param::Clock if matches!(from, DataType::Timestamp | DataType::TimestampNtz) => {
                return on_clock(arg);
            }
            Param::Clock => return on_clock(conform(name, vec![arg], &[Param::Time])?.remove(0)),
            Param::Bytes => (*from == DataType::Binary, DataType::Binary),
        };
        if accepted || converts { arg.widen(&to) } else { Err(wrong_type(name, from)) }
    };
    args.into_iter().enumerate().map(conform_one).collect()
}

/// A timestamp's wall-clock time. In UTC that is the same number, so nothing is computed.
fn on_clock(mut time: Node) -> Result<Node> {
    if *time.data_type() == DataType::Timestamp && time.use_zone().is_utc() {
        return Ok(time);
    }
    time.widen(&DataType::TimestampNtz)
}

fn wrong_type(name: &str, data_type: &DataType) -> Error {
    err!(InvalidInput, "`{name}` cannot take a value of type {}", data_type)
}

fn not_constant(name: &str, what: &str) -> Error {
    err!(InvalidInput, "{name}() needs a constant for its {what}")
}
