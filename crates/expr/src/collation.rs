//! Keeps text that has a collation away from whatever would compare it by its bytes.

use deltaic_protocol::{DataType, Result, Schema, bail};

use crate::node::{Node, Op};

/// The functions that give the same under every collation.
const UNAFFECTED: &str = "cast struct named_struct array size cardinality array_size concat \
    concat_ws || substring substr left right repeat reverse lpad rpad length len char_length \
    character_length octet_length ascii hex md5 sha2 crc32";

/// Refuses an expression whose result depends on a collation.
pub(crate) fn check(root: &Node, schema: &Schema) -> Result<()> {
    collated(root, schema).map(drop)
}

/// The column from which the node's text has a collation, and that collation.
fn collated<'a>(node: &Node, schema: &'a Schema) -> Result<Option<(&'a str, &'a str)>> {
    let mut found = None;
    for arg in node.args() {
        found = collated(arg, schema)?.or(found);
    }
    let compares = match node.op() {
        Op::Column(path) => {
            let field = schema.walk(path)?.pop();
            return Ok(field.and_then(|field| Some((field.name.as_str(), field.collation()?))));
        }
        Op::Compare(_) | Op::In(_) => true,
        Op::Call(function) => !UNAFFECTED.split(' ').any(|name| name == function.name()),
        _ => false,
    };
    match found {
        Some((column, collation)) if compares => bail!(
            Unsupported,
            "`{column}` has the collation {collation}, which deltaic cannot compare by; use Spark, \
             or CAST it AS BINARY to compare its bytes"
        ),
        Some(_) if node.data_type().any(&|inner| *inner == DataType::String) => Ok(found),
        _ => Ok(None),
    }
}
