//! The typed tree that binding makes: columns are resolved, operands have been cast to the types
//! that their operators take, and constants are folded. Data skipping walks it too.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_null_array};
use deltaic_protocol::{ColumnPath, DataType, Result, bail};

use crate::calendar::Zone;
use crate::cast::{self, Mode};
use crate::cells::{Argument, Cell, Row, map_rows};
use crate::{Comparison, ValueSet, cast_cells};

/// The most operations in a bound expression, where a list of constants counts once.
const MAX_NODES: usize = 250_000;

/// An operation on the values of its arguments.
#[derive(Debug, Clone)]
pub struct Node {
    pub(crate) op: Op,
    pub(crate) args: Vec<Node>,
    pub(crate) data_type: DataType,
    /// Whether some row could make it fail, so that it must not see rows that a condition excludes.
    pub(crate) fallible: bool,
    /// The session's zone. The binder gives it to the leaves, and the other nodes inherit it.
    pub(crate) zone: Zone,
    /// Whether the result could be another in another zone.
    pub(crate) reads_zone: bool,
    /// Whether it was written as a constant, rather than folded into one.
    pub(crate) is_literal: bool,
    size: usize,
}

/// What a [`Node`] does.
#[derive(Debug, Clone)]
pub enum Op {
    /// Reads a column, named as the schema spells it.
    Column(ColumnPath),
    /// The one value of this array.
    Constant(ArrayRef),
    /// All of the arguments.
    And,
    /// Any of the arguments.
    Or,
    /// The negation of the argument.
    Not,
    /// Whether the argument is null.
    IsNull,
    /// Compares two arguments of one type.
    Compare(Comparison),
    /// Whether the argument is one of the constants.
    In(Arc<ValueSet>),
    /// Conditions and results in turn, then the result for all other rows.
    Case,
    /// The first argument that is not null.
    Coalesce,
    /// A function, a cast or an arithmetic operator.
    Call(Function),
}

type Kernel = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync;

/// A function of arrays.
#[derive(Clone)]
pub struct Function {
    name: Arc<str>,
    monotonic: bool,
    kernel: Arc<Kernel>,
}

impl Function {
    /// Its name in SQL.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it takes one argument, is null only for null, and never reverses the order of two
    /// values, so that it maps bounds to bounds.
    pub fn is_monotonic(&self) -> bool {
        self.monotonic
    }

    /// Computes it. An argument of length 1 stands for every row.
    pub fn apply(&self, args: &[ArrayRef]) -> Result<ArrayRef> {
        (self.kernel)(args)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Node {
    /// What it does.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// What it does it to.
    pub fn args(&self) -> &[Node] {
        &self.args
    }

    /// The type of its result.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Its value, in an array of length 1, if that is the same for all rows.
    pub fn constant(&self) -> Option<&ArrayRef> {
        if let Op::Constant(value) = &self.op { Some(value) } else { None }
    }

    /// The distinct columns that it reads.
    pub fn columns(&self) -> Vec<&ColumnPath> {
        let mut columns = Vec::new();
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            match &node.op {
                Op::Column(column) if !columns.contains(&column) => columns.push(column),
                _ => pending.extend(node.args.iter().rev()),
            }
        }
        columns
    }

    pub(crate) fn leaf(op: Op, data_type: DataType) -> Self {
        Self {
            op,
            args: Vec::new(),
            data_type,
            fallible: false,
            zone: Zone::UTC,
            reads_zone: false,
            is_literal: false,
            size: 1,
        }
    }

    pub(crate) fn null(data_type: DataType) -> Self {
        Self::leaf(Op::Constant(new_null_array(&data_type.to_arrow(), 1)), data_type)
    }

    pub(crate) fn new(op: Op, args: Vec<Self>, data_type: DataType) -> Result<Self> {
        let size = 1 + args.iter().map(|arg| arg.size).sum::<usize>();
        if size > MAX_NODES {
            bail!(
                LimitExceeded,
                "the expression has more than {MAX_NODES} operations; use IN for lists of values"
            );
        }
        let fallible = matches!(op, Op::Call(_)) || args.iter().any(|arg| arg.fallible);
        let zone = args.iter().map(|arg| arg.zone).find(|zone| !zone.is_utc()).unwrap_or(Zone::UTC);
        let reads_zone = args.iter().any(|arg| arg.reads_zone);
        let node =
            Self { op, args, data_type, fallible, zone, reads_zone, is_literal: false, size };
        // A constant that fails stays as it is: it may be in a branch that no row takes.
        if node.has_constant_args()
            && let Ok(value) = node.evaluate_constant()
        {
            return Ok(Self {
                zone,
                reads_zone,
                ..Self::leaf(Op::Constant(value), node.data_type)
            });
        }
        Ok(node)
    }

    fn has_constant_args(&self) -> bool {
        self.args.iter().all(|arg| arg.constant().is_some())
    }

    /// Reports a constant that fails outside every branch, before any row is read.
    pub(crate) fn check_constants(&self) -> Result<()> {
        match self.op {
            Op::Case | Op::Coalesce => self.args[0].check_constants(),
            Op::Call(_) if self.has_constant_args() => self.evaluate_constant().map(drop),
            _ => self.args.iter().try_for_each(Self::check_constants),
        }
    }

    pub(crate) fn call(
        name: &str,
        args: Vec<Self>,
        returns: DataType,
        kernel: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(
            Op::Call(Function { name: name.into(), monotonic: false, kernel: Arc::new(kernel) }),
            args,
            returns,
        )
    }

    /// A call that is computed row by row, and is null when an argument is.
    pub(crate) fn by_row(
        name: &str,
        args: Vec<Self>,
        returns: DataType,
        function: impl for<'a> Fn(Row<'a>) -> Result<Cell<'a>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::call(name, args, returns.clone(), move |args| map_rows(args, &returns, &function))
    }

    /// Declares a call [monotonic](Function::is_monotonic).
    pub(crate) fn monotonic(mut self) -> Self {
        if let Op::Call(function) = &mut self.op {
            function.monotonic = true;
        }
        self
    }

    /// The zone in which a call on this value is to be computed. The call then depends on it.
    pub(crate) fn use_zone(&mut self) -> Zone {
        self.reads_zone = true;
        self.zone
    }

    pub(crate) fn cast(mut self, to: &DataType, mode: Mode) -> Result<Self> {
        if self.data_type == *to {
            return Ok(self);
        }
        let (from, target) = (self.data_type.clone(), to.clone());
        cast::check(&from, to, mode)?;
        let zone = if cast_cells::reads_zone(&from, to) { self.use_zone() } else { Zone::UTC };
        // Clocks are put back once a year.
        let monotonic = mode != Mode::Try && zone.is_utc() && cast::keeps_order(&from, to);
        let node = Self::call("cast", vec![self], to.clone(), move |args| {
            cast::convert(&args[0], &from, &target, mode, zone)
        });
        node.map(|node| if monotonic { node.monotonic() } else { node })
    }

    /// Casts to a type that [`common_type`](crate::common_type) or a function's signature chose.
    pub(crate) fn widen(self, to: &DataType) -> Result<Self> {
        self.cast(to, Mode::Explicit)
    }

    pub(crate) fn into_condition(self) -> Result<Self> {
        match self.data_type {
            DataType::Boolean | DataType::Void => self.widen(&DataType::Boolean),
            ref other => bail!(InvalidInput, "a condition must be true or false, not {}", other),
        }
    }

    pub(crate) fn test(op: Op, args: Vec<Self>) -> Result<Self> {
        Self::new(op, args, DataType::Boolean)
    }

    /// The value of a constant that is not null.
    pub(crate) fn constant_cell(&self) -> Option<Cell<'_>> {
        self.constant()
            .filter(|value| value.logical_null_count() == 0)
            .map(|value| Argument::new(value).cell(0))
    }

    pub(crate) fn constant_text(&self) -> Option<String> {
        if let Cell::Text(text) = self.constant_cell()? { Some(text.into_owned()) } else { None }
    }

    pub(crate) fn constant_integer(&self) -> Option<i64> {
        match self.constant_cell()? {
            Cell::Int(value) if self.data_type.is_integer() => Some(value),
            _ => None,
        }
    }
}
