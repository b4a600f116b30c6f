//! Functions that test for null or choose among their arguments.

use arrow::array::{Array, ArrayRef};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, or_kleene};
use deltaic_protocol::{DataType, Result};

use super::definition::{ANY, Definition, Param, conform, custom};
use crate::Comparison;
use crate::arrays::{expand, row_count};
use crate::cells::map_all_rows;
use crate::compare::compare;
use crate::node::{Node, Op};
use crate::unify::{unify, unify_ordered};

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("coalesce", 1..=ANY, |_, args| coalesce(args)),
    custom("nvl ifnull", 2..=2, |_, args| coalesce(args)),
    custom("if", 3..=3, |_, mut args| Node::case(vec![args.remove(0)], args)),
    custom("nvl2", 3..=3, |_, mut args| Node::case(vec![is_not_null(args.remove(0))?], args)),
    custom("nullif", 2..=2, |_, mut args| {
        let value = args.remove(0);
        Node::case(
            vec![value.clone().compare(Comparison::Eq, args.remove(0))?],
            vec![Node::null(DataType::Void), value],
        )
    }),
    custom("isnull", 1..=1, |_, args| Node::test(Op::IsNull, args)),
    custom("isnotnull", 1..=1, |_, mut args| is_not_null(args.remove(0))),
    custom("equal_null", 2..=2, |_, mut args| {
        args.remove(0).compare(Comparison::NullSafeEq, args.remove(0))
    }),
    custom("isnan", 1..=1, is_nan),
    custom("nanvl", 2..=2, |name, args| {
        let are_floats = args.iter().all(|arg| *arg.data_type() == DataType::Float);
        let args = if are_floats { args } else { conform(name, args, &[Param::Double; 2])? };
        Node::case(vec![is_nan(name, args[..1].to_vec())?], args.into_iter().rev().collect())
    }),
    custom("greatest", 2..=ANY, |name, args| extreme(name, args, Comparison::Gt)),
    custom("least", 2..=ANY, |name, args| extreme(name, args, Comparison::Lt)),
];

fn coalesce(args: Vec<Node>) -> Result<Node> {
    let (args, data_type) = unify(args, "choose between")?;
    Node::new(Op::Coalesce, args, data_type)
}

fn is_not_null(arg: Node) -> Result<Node> {
    Node::test(Op::Not, vec![Node::test(Op::IsNull, vec![arg])?])
}

fn is_nan(name: &str, args: Vec<Node>) -> Result<Node> {
    Node::call(name, conform(name, args, &[Param::Double])?, DataType::Boolean, |args| {
        map_all_rows(args, &DataType::Boolean, &|row| {
            Ok((!row.is_null(0) && row.float(0).is_nan()).into())
        })
    })
}

/// The argument that `beats` all others. Nulls are passed over.
fn extreme(name: &str, args: Vec<Node>, beats: Comparison) -> Result<Node> {
    let (args, data_type) = unify_ordered(args)?;
    Node::call(name, args, data_type, move |args: &[ArrayRef]| {
        let rows = row_count(args);
        args[1..].iter().try_fold(expand(args[0].clone(), rows)?, |best, next| {
            let next = expand(next.clone(), best.len())?;
            Ok(zip(&or_kleene(&compare(beats, &next, &best)?, &is_null(&best)?)?, &next, &best)?)
        })
    })
}
