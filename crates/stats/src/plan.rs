//! Reduces a predicate to the parts that bounds can decide.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanArray};
use deltaic_expr::{Comparison, Function, Node, Op, ValueSet};
use deltaic_protocol::calendar::Zone;
use deltaic_protocol::{ColumnPath, DataType, ResolvedColumn, Result, StatsColumn, TableConfig};

/// A byte that no UTF-8 text has: a prefix and then this is above every string with that prefix.
pub(crate) const ABOVE_TEXT: u8 = 0xFF;

/// A condition.
#[derive(Debug)]
pub(crate) enum Test {
    /// Bounds say nothing of it.
    Unknown,
    /// It reads only partition columns, so it is the same for all rows of a container.
    Exact(Node),
    And(Vec<Test>),
    Or(Vec<Test>),
    Not(Box<Test>),
    IsNull(Term),
    Compare(Comparison, Term, Term),
    In(Term, Arc<ValueSet>),
}

/// A value whose bounds follow from those of the columns.
#[derive(Debug, Clone)]
pub(crate) enum Term {
    Constant(ArrayRef),
    Exact(Node),
    /// An index into [`Skipping::columns`].
    Column(usize),
    Monotonic(Function, Box<Term>),
}

/// The statistics of a column that are worth parsing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Needs {
    pub min: bool,
    pub max: bool,
    pub nulls: bool,
}

impl Needs {
    const MIN: Self = Self { min: true, max: false, nulls: false };
    const MAX: Self = Self { min: false, max: true, nulls: false };
    const BOUNDS: Self = Self { min: true, max: true, nulls: false };
    const NULLS: Self = Self { min: false, max: false, nulls: true };
    const ALL: Self = Self { min: true, max: true, nulls: true };

    pub(crate) fn any(self) -> bool {
        self.min || self.max || self.nulls
    }
}

/// What the pruner asks of one column.
#[derive(Debug)]
pub(crate) struct Usage {
    pub is_partition: bool,
    pub needs: Needs,
    /// It was widened from float, so old files log a decimal form that is not the exact double.
    pub was_float: bool,
}

/// A predicate as a test of bounds, with the columns that the test reads.
#[derive(Debug)]
pub(crate) struct Skipping {
    pub test: Test,
    pub columns: Vec<StatsColumn>,
    /// One for each column.
    pub usages: Vec<Usage>,
    /// The zone of partition values that name none.
    pub zone: Zone,
}

impl Skipping {
    pub(crate) fn new(predicate: &Node, config: &TableConfig) -> Result<Self> {
        let zone = config.partition_zone()?;
        let mut plan = Self { test: Test::Unknown, columns: Vec::new(), usages: Vec::new(), zone };
        for column in predicate.columns() {
            let resolved = config.resolve(column)?;
            let data_type = resolved.field.data_type.clone();
            // Writers disagree on what the null count of a nested column means.
            if data_type.is_nested() || matches!(data_type, DataType::Variant | DataType::Void) {
                continue;
            }
            let ResolvedColumn { field, logical, physical, is_partition } = resolved;
            let was_float = field.type_changes()?.iter().any(|(from, _)| *from == DataType::Float);
            plan.usages.push(Usage { is_partition, was_float, needs: Needs::default() });
            plan.columns.push(StatsColumn { logical, physical, data_type });
        }
        plan.test = plan.test(predicate, false);
        Ok(plan)
    }

    pub(crate) fn index_of(&self, column: &ColumnPath) -> Option<usize> {
        self.columns.iter().position(|known| known.logical == *column)
    }

    fn is_exact(&self, node: &Node) -> bool {
        match node.op() {
            Op::Column(column) => {
                self.index_of(column).is_some_and(|index| self.usages[index].is_partition)
            }
            _ => node.args().iter().all(|arg| self.is_exact(arg)),
        }
    }

    /// Only whether the whole predicate may be true is asked in the end, so a part of it that is not
    /// `negated` need not say whether it may be false, and the other way round.
    fn test(&mut self, node: &Node, negated: bool) -> Test {
        match node.op() {
            _ if self.is_exact(node) => Test::Exact(node.clone()),
            Op::And => Test::And(node.args().iter().map(|arg| self.test(arg, negated)).collect()),
            Op::Or => Test::Or(node.args().iter().map(|arg| self.test(arg, negated)).collect()),
            Op::Not => Test::Not(Box::new(self.test(&node.args()[0], !negated))),
            _ => self.leaf(node, negated).unwrap_or(Test::Unknown),
        }
    }

    fn leaf(&mut self, node: &Node, negated: bool) -> Option<Test> {
        Some(match (node.op(), node.args()) {
            (Op::IsNull, [value]) => self.is_null(value),
            (Op::Compare(op), [left, right]) => {
                // Whether `a < b` may be true depends on the least `a` and the greatest `b`.
                let (lesser, greater) =
                    if negated { (Needs::MAX, Needs::MIN) } else { (Needs::MIN, Needs::MAX) };
                let (of_left, of_right) = match op {
                    Comparison::Lt | Comparison::LtEq => (lesser, greater),
                    Comparison::Gt | Comparison::GtEq => (greater, lesser),
                    Comparison::Eq | Comparison::NotEq => (Needs::BOUNDS, Needs::BOUNDS),
                    Comparison::NullSafeEq => (Needs::ALL, Needs::ALL),
                };
                Test::Compare(*op, self.term(left, of_left)?, self.term(right, of_right)?)
            }
            (Op::In(set), [value]) => Test::In(self.term(value, Needs::BOUNDS)?, set.clone()),
            (Op::Column(_), _) => {
                let truth = Term::Constant(Arc::new(BooleanArray::from(vec![true])));
                Test::Compare(Comparison::Eq, self.term(node, Needs::BOUNDS)?, truth)
            }
            (Op::Call(function), [text, prefix]) if function.name() == "startswith" => {
                let prefix = prefix.constant()?.as_string::<i32>().iter().next()??.as_bytes();
                let bytes = |bytes: &[u8]| Term::Constant(Arc::new(BinaryArray::from(vec![bytes])));
                let text = self.term(text, Needs::BOUNDS)?;
                Test::And(vec![
                    Test::Compare(Comparison::GtEq, text.clone(), bytes(prefix)),
                    Test::Compare(Comparison::LtEq, text, bytes(&[prefix, &[ABOVE_TEXT]].concat())),
                ])
            }
            _ => return None,
        })
    }

    fn is_null(&mut self, node: &Node) -> Test {
        if let Some(term) = self.term(node, Needs::NULLS) {
            return Test::IsNull(term);
        }
        match node.op() {
            Op::In(set) if set.has_null() => Test::Unknown,
            // These are null only where an operand is, though not everywhere that one is.
            Op::And | Op::Or | Op::Not | Op::IsNull | Op::Compare(_) | Op::In(_) => {
                let operands = node.args().iter().map(|arg| self.is_null(arg)).collect();
                Test::And(vec![Test::Or(operands), Test::Unknown])
            }
            _ => Test::Unknown,
        }
    }

    fn term(&mut self, node: &Node, needs: Needs) -> Option<Term> {
        Some(match node.op() {
            Op::Constant(value) => Term::Constant(value.clone()),
            _ if self.is_exact(node) => Term::Exact(node.clone()),
            Op::Column(column) => {
                let index = self.index_of(column)?;
                let known = &mut self.usages[index].needs;
                known.min |= needs.min;
                known.max |= needs.max;
                known.nulls |= needs.nulls;
                Term::Column(index)
            }
            Op::Call(function) if function.is_monotonic() => {
                Term::Monotonic(function.clone(), Box::new(self.term(&node.args()[0], needs)?))
            }
            _ => return None,
        })
    }
}
