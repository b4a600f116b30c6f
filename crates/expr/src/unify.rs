//! Casts the operands of one operation to the type that they meet in.

use deltaic_protocol::{DataType, Result, bail, err};

use crate::Comparison;
use crate::coerce::common_type;
use crate::node::{Node, Op};

impl Node {
    pub(crate) fn compare(self, op: Comparison, right: Self) -> Result<Self> {
        Self::test(Op::Compare(op), unify_ordered(vec![self, right])?.0)
    }

    pub(crate) fn case(conditions: Vec<Self>, results: Vec<Self>) -> Result<Self> {
        let (results, data_type) = unify(results, "choose between")?;
        let mut conditions = conditions.into_iter();
        let mut args = Vec::new();
        for result in results {
            args.extend(conditions.next().map(Self::into_condition).transpose()?);
            args.push(result);
        }
        Self::new(Op::Case, args, data_type)
    }
}

/// Casts the operands of something that would `verb` them to their common type.
pub(crate) fn unify(nodes: Vec<Node>, verb: &str) -> Result<(Vec<Node>, DataType)> {
    let mut common = DataType::Void;
    for next in nodes.iter().map(Node::data_type) {
        common = common_type(&common, next).ok_or_else(|| {
            err!(InvalidInput, "cannot {verb} {} and {}; CAST one of them", common, next)
        })?;
    }
    Ok((widen_all(nodes, &common)?, common))
}

/// [`unify`] for operands that are compared.
pub(crate) fn unify_ordered(nodes: Vec<Node>) -> Result<(Vec<Node>, DataType)> {
    match unify(nodes, "compare")? {
        (nodes, DataType::Void) => Ok((widen_all(nodes, &DataType::Integer)?, DataType::Integer)),
        (_, common) if !is_ordered(&common) => {
            bail!(InvalidInput, "values of {} cannot be compared", common)
        }
        unified => Ok(unified),
    }
}

pub(crate) fn widen_all(nodes: Vec<Node>, to: &DataType) -> Result<Vec<Node>> {
    nodes.into_iter().map(|node| node.widen(to)).collect()
}

fn is_ordered(data_type: &DataType) -> bool {
    !data_type.any(&|inner| matches!(inner, DataType::Map { .. } | DataType::Variant))
}
