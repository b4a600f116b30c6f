//! Compares `CHAR(n)` columns as Spark does: both sides are padded with spaces to one length, so it
//! does not matter whether a value was stored with its padding.

use deltaic_protocol::{DataType, Result, Schema};

use crate::cells::Cell;
use crate::node::{Node, Op};

/// Pads the operands of a comparison, if each is a `CHAR` column or a constant and not all are constants.
pub(crate) fn pad_chars(operands: Vec<Node>, schema: &Schema) -> Result<Vec<Node>> {
    let Some(mut longest) = operands.iter().take(2).find_map(|node| char_length(node, schema))
    else {
        return Ok(operands);
    };
    for node in &operands {
        let length = match (node.constant(), node.data_type()) {
            (Some(_), DataType::String | DataType::Void) => {
                Some(node.constant_text().map_or(0, |text| text.chars().count()))
            }
            _ => char_length(node, schema),
        };
        let Some(length) = length else { return Ok(operands) };
        longest = longest.max(length);
    }
    let pad = |node: Node| {
        let text = node.widen(&DataType::String)?;
        Node::by_row("rpad", vec![text], DataType::String, move |row| {
            let missing = longest.saturating_sub(row.text(0).chars().count());
            Ok(Cell::from(row.text(0).to_owned() + &" ".repeat(missing)))
        })
    };
    operands.into_iter().map(pad).collect()
}

fn char_length(node: &Node, schema: &Schema) -> Option<usize> {
    match (node.op(), node.data_type()) {
        (Op::Column(path), DataType::String) => schema.walk(path).ok()?.pop()?.char_length(),
        _ => None,
    }
}
