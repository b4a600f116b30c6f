//! Dates and timestamps to and from text.

use deltaic_protocol::{DataType, Result, err};

use super::definition::Param::{Int, Text, Time};
use super::definition::{Definition, conform, custom, not_constant};
use super::time::{out_of_range, zone_of};
use super::time_pattern::Pattern;
use crate::calendar::SECOND;
use crate::cells::Cell;
use crate::coerce::is_temporal;
use crate::node::Node;

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("to_date", 1..=2, |name, args| parse(name, args, DataType::Date)),
    custom("to_timestamp", 1..=2, |name, args| parse(name, args, DataType::Timestamp)),
    custom("to_timestamp_ntz", 1..=2, |name, args| parse(name, args, DataType::TimestampNtz)),
    custom("date_format", 2..=2, |name, mut args| format(name, args.remove(0), args.first())),
    custom("from_unixtime", 1..=2, |name, mut args| {
        let seconds = conform(name, vec![args.remove(0)], &[Int])?.remove(0);
        format(name, seconds.widen(&DataType::Timestamp)?, args.first())
    }),
    custom("unix_timestamp to_unix_timestamp", 1..=2, |name, mut args| {
        let time = parse_by_pattern(name, args.remove(0), args.first(), DataType::Timestamp)?;
        Node::by_row(name, vec![time], DataType::Long, |row| Ok(Cell::Int(row.int(0) / SECOND)))
    }),
];

fn pattern(name: &str, arg: Option<&Node>) -> Result<Pattern> {
    let text = arg.map_or(Some(DEFAULT_PATTERN.to_owned()), Node::constant_text);
    Pattern::new(&text.ok_or_else(|| not_constant(name, "pattern"))?)
}

fn format(name: &str, value: Node, pattern_arg: Option<&Node>) -> Result<Node> {
    let pattern = pattern(name, pattern_arg)?;
    // A day prints as its own midnight whatever the zone, unless the zone is printed too.
    let text = pattern_arg.and_then(Node::constant_text).unwrap_or_default();
    let is_date = *value.data_type() == DataType::Date && !text.contains(['X', 'x', 'Z']);
    let value = if is_date { value.widen(&DataType::TimestampNtz)? } else { value };
    let mut value = conform(name, vec![value], &[Time])?.remove(0);
    let zone = zone_of(&mut value);
    Node::by_row(name, vec![value], DataType::String, move |row| {
        let offset = zone.offset_at(row.int(0)).ok_or_else(out_of_range)?;
        Ok(pattern.format(row.int(0).saturating_add(offset), offset).into())
    })
}

fn parse(name: &str, mut args: Vec<Node>, returns: DataType) -> Result<Node> {
    let value = args.remove(0);
    if args.is_empty() {
        value.widen(&returns)
    } else {
        parse_by_pattern(name, value, args.first(), returns)
    }
}

fn parse_by_pattern(
    name: &str,
    value: Node,
    pattern_arg: Option<&Node>,
    returns: DataType,
) -> Result<Node> {
    if is_temporal(value.data_type()) {
        return value.widen(&returns);
    }
    let pattern = pattern(name, pattern_arg)?;
    let mut text = conform(name, vec![value], &[Text])?.remove(0);
    let (parses_to, zone) = match returns {
        DataType::TimestampNtz => (DataType::TimestampNtz, None),
        DataType::Date if !pattern.has_offset() => (DataType::TimestampNtz, None),
        _ => (DataType::Timestamp, Some(text.use_zone())),
    };
    let parsed = Node::by_row(name, vec![text], parses_to, move |row| {
        let text = row.text(0);
        let micros = pattern.parse(text, zone);
        micros
            .map(Cell::Int)
            .ok_or_else(|| err!(InvalidData, "'{text}' is not a time of the pattern '{pattern}'"))
    });
    parsed?.widen(&returns)
}
