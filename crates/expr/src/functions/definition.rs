//! How a function is declared, and how its arguments get the types that it takes.

use std::ops::RangeInclusive;

use deltaic_protocol::{DataType, Error, Result, bail, err};

use crate::cells::{Cell, Row};
use crate::coerce::{is_nested, is_temporal};
use crate::node::Node;

/// No upper limit on the number of arguments.
pub(super) const ANY: usize = usize::MAX;

type RowFunction = for<'a> fn(Row<'a>) -> Result<Cell<'a>>;

/// What a function takes for one argument. Other types are cast to it where Spark does so.
#[derive(Clone, Copy)]
pub(super) enum Param {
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
pub(super) enum Returns {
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

pub(super) const fn rows(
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

pub(super) const fn custom(
    names: &'static str,
    arity: RangeInclusive<usize>,
    body: fn(&str, Vec<Node>) -> Result<Node>,
) -> Definition {
    Definition { names, arity, body: Body::Custom(body) }
}

/// The function of that name among `definitions`.
pub(super) fn find_among(
    definitions: impl IntoIterator<Item = &'static Definition>,
    name: &str,
) -> Result<&'static Definition> {
    let found = definitions.into_iter().find(|it| it.names().any(|known| known == name));
    found.ok_or_else(|| {
        err!(
            Unsupported,
            "deltaic has no function {name}(); docs/expressions.md lists those it has"
        )
    })
}

impl Definition {
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.split(' ')
    }

    /// Lets the last argument be left out.
    pub(super) const fn last_optional(mut self) -> Self {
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
pub(super) fn conform(name: &str, args: Vec<Node>, params: &[Param]) -> Result<Vec<Node>> {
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

/// The argument as a number: strings and NULL become doubles.
pub(super) fn number(name: &str, arg: Node) -> Result<Node> {
    match arg.data_type() {
        DataType::String | DataType::Void => arg.widen(&DataType::Double),
        other if other.is_numeric() => Ok(arg),
        other => Err(wrong_type(name, other)),
    }
}

/// A timestamp's wall-clock time. In UTC that is the same number, so nothing is computed.
fn on_clock(mut time: Node) -> Result<Node> {
    if *time.data_type() == DataType::Timestamp && time.use_zone().is_utc() {
        return Ok(time);
    }
    time.widen(&DataType::TimestampNtz)
}

pub(super) fn wrong_type(name: &str, data_type: &DataType) -> Error {
    err!(InvalidInput, "`{name}` cannot take a value of type {}", data_type)
}

pub(super) fn not_constant(name: &str, what: &str) -> Error {
    err!(InvalidInput, "{name}() needs a constant for its {what}")
}
