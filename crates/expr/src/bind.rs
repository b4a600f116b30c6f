//! Resolves an expression's names against a schema and checks its types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::concat;
use deltaic_protocol::{
    ColumnPath, DataType, ErrorKind, Result, ResultExt, Scalar, Schema, bail, err,
};

use crate::arrays::rows_equal_to;
use crate::calendar::Zone;
use crate::cast::Mode;
use crate::node::{Node, Op};
use crate::padding::pad_chars;
use crate::unify::unify_ordered;
use crate::zone::IN_TIME_ZONE;
use crate::{Comparison, Expr, MAX_DEPTH, ValueSet, coerce, collation, functions};

/// An expression that is ready to run. It finds its columns by name, so a batch may hold any
/// selection of the schema's columns that includes them. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Bound {
    root: Arc<Node>,
    /// The start of the SQL, for errors.
    label: Arc<str>,
}

impl Expr {
    /// [`Expr::bind`] for an expression that must be true or false.
    pub fn bind_predicate(&self, schema: &Schema) -> Result<Bound> {
        self.bind(schema)?.into_predicate()
    }

    /// Resolves names in `schema`, in any letter case, and checks types.
    pub fn bind(&self, schema: &Schema) -> Result<Bound> {
        if self.depth() > MAX_DEPTH {
            bail!(LimitExceeded, "an expression has more than {MAX_DEPTH} levels of nesting");
        }
        self.refuse_quoted_names(schema)?;
        let label: Arc<str> = format!("in {}", self.abbreviated()).into();
        let root = Binder { schema, zone: Zone::UTC }.bind(self).context(|| &label)?;
        collation::check(&root, schema).context(|| &label)?;
        Bound::new(root, label)
    }
}

impl Bound {
    fn new(root: Node, label: Arc<str>) -> Result<Self> {
        root.check_constants()
            .map_err(|error| error.with_kind(ErrorKind::InvalidInput).context(&label))?;
        Ok(Self { root: Arc::new(root), label })
    }

    fn map(self, change: impl FnOnce(Node) -> Result<Node>) -> Result<Self> {
        Self::new(change(Arc::unwrap_or_clone(self.root)).context(|| &self.label)?, self.label)
    }

    /// The type of its result.
    pub fn data_type(&self) -> &DataType {
        self.root.data_type()
    }

    /// The typed tree.
    pub fn root(&self) -> &Node {
        &self.root
    }

    /// The distinct columns that it reads.
    pub fn columns(&self) -> Vec<&ColumnPath> {
        self.root.columns()
    }

    /// Casts the result for a column of that type, as [`cast`](crate::cast()) does.
    pub fn cast_to(self, to: &DataType) -> Result<Self> {
        self.map(|root| root.cast(to, Mode::Store))
    }

    /// Refuses an expression that is not true or false.
    fn into_predicate(self) -> Result<Self> {
        self.map(Node::into_condition)
    }

    /// Computes a value for each row.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.root.evaluate(batch).context(|| &self.label)
    }

    /// Computes the one value of an expression that reads no column.
    pub fn evaluate_constant(&self) -> Result<ArrayRef> {
        self.root.evaluate_constant().context(|| &self.label)
    }

    /// The rows for which it is true. The result has no nulls: null counts as false.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        if *self.data_type() != DataType::Boolean {
            return self.clone().into_predicate()?.matches(batch);
        }
        Ok(rows_equal_to(self.evaluate(batch)?.as_boolean(), true).into())
    }
}

struct Binder<'a> {
    schema: &'a Schema,
    zone: Zone,
}

impl Binder<'_> {
    // Each arm is a call of its own, so that deep trees need little stack.
    fn bind(&self, expr: &Expr) -> Result<Node> {
        match expr {
            Expr::Column(path) => self.column(path),
            Expr::Literal(value) => Ok(self.literal(value)),
            Expr::DoubleQuoted(text) => Ok(self.literal(&Scalar::String(text.clone()))),
            Expr::Interval { .. } => Err(err!(
                InvalidInput,
                "an interval can only be added to, or taken from, a date or a timestamp"
            )),
            Expr::And(operands) => self.logic(Op::And, operands),
            Expr::Or(operands) => self.logic(Op::Or, operands),
            Expr::Not(operand) => self.logic(Op::Not, std::slice::from_ref(operand)),
            Expr::IsNull(operand) => self.then(&[operand], &|args| Node::test(Op::IsNull, args)),
            Expr::Compare { op, left, right } => self.then(&[left, right], &|mut args| {
                self.compare(args.remove(0), *op, args.remove(0))
            }),
            Expr::Between { value, low, high } => {
                self.then(&[value, low, high], &|args| self.between(args))
            }
            Expr::In { value, list } => self
                .then(&[&**value].into_iter().chain(list).collect::<Vec<_>>(), &|args| {
                    is_in(pad_chars(args, self.schema)?)
                }),
            Expr::Cast { value, to, or_null } => self.then(&[value], &|mut args| {
                args.remove(0).cast(to, if *or_null { Mode::Try } else { Mode::Explicit })
            }),
            Expr::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref())
            }
            Expr::Call { name, args } => self.call(expr, name, args),
        }
    }

    fn then(&self, operands: &[&Expr], build: &dyn Fn(Vec<Node>) -> Result<Node>) -> Result<Node> {
        let mut args = Vec::with_capacity(operands.len());
        for operand in operands {
            args.push(self.bind(operand)?);
        }
        for (arg, operand) in args.iter_mut().zip(operands) {
            arg.is_literal = matches!(operand, Expr::Literal(_));
        }
        build(args)
    }

    fn logic(&self, op: Op, operands: &[Expr]) -> Result<Node> {
        self.then(&operands.iter().collect::<Vec<_>>(), &|args| {
            Node::test(
                op.clone(),
                args.into_iter().map(Node::into_condition).collect::<Result<_>>()?,
            )
        })
    }

    fn compare(&self, left: Node, op: Comparison, right: Node) -> Result<Node> {
        let (operands, _) = unify_ordered(pad_chars(vec![left, right], self.schema)?)?;
        Node::test(Op::Compare(op), operands)
    }

    fn between(&self, mut args: Vec<Node>) -> Result<Node> {
        let (value, low, high) = (args.remove(0), args.remove(0), args.remove(0));
        let from_low = self.compare(value.clone(), Comparison::GtEq, low)?;
        let up_to_high = self.compare(value, Comparison::LtEq, high)?;
        Node::test(Op::And, vec![from_low, up_to_high])
    }

    fn case(
        &self,
        operand: Option<&Expr>,
        branches: &[(Expr, Expr)],
        otherwise: Option<&Expr>,
    ) -> Result<Node> {
        let pairs = branches.iter().flat_map(|(when, then)| [when, then]);
        self.then(&operand.into_iter().chain(pairs).chain(otherwise).collect::<Vec<_>>(), &|args| {
            let mut args = args.into_iter();
            let operand = if operand.is_some() { args.next() } else { None };
            let (mut conditions, mut results) = (Vec::new(), Vec::new());
            while conditions.len() < branches.len()
                && let (Some(when), Some(then)) = (args.next(), args.next())
            {
                conditions.push(match &operand {
                    Some(operand) => self.compare(operand.clone(), Comparison::Eq, when)?,
                    None => when,
                });
                results.push(then);
            }
            results.push(args.next().unwrap_or_else(|| Node::null(DataType::Void)));
            Node::case(conditions, results)
        })
    }

    fn call(&self, call: &Expr, name: &str, args: &[Expr]) -> Result<Node> {
        match (name, args) {
            _ if call.clock_type().is_some() => {
                Err(err!(InvalidInput, "{name}() cannot be used here: it changes with time"))
            }
            ("+" | "-", [value, Expr::Interval { months, micros, has_time }])
            | ("+", [Expr::Interval { months, micros, has_time }, value]) => {
                self.then(&[value], &|mut args| {
                    functions::add_interval(
                        args.remove(0),
                        name == "-",
                        *months,
                        *micros,
                        *has_time,
                    )
                })
            }
            (IN_TIME_ZONE, [value, Expr::Literal(Scalar::String(zone))]) => {
                let zone = Zone::parse(zone.as_bytes())
                    .ok_or_else(|| err!(InvalidInput, "'{zone}' is not a time zone"))?;
                Binder { zone, ..*self }.bind(value)
            }
            _ => {
                let function = functions::find(name)?;
                self.then(&args.iter().collect::<Vec<_>>(), &|args| function.bind(name, args))
            }
        }
    }

    fn column(&self, path: &ColumnPath) -> Result<Node> {
        let Some((name, mut rest)) = path.parts().split_first() else {
            bail!(InvalidInput, "a column name is empty")
        };
        if self.schema.fields.is_empty() {
            bail!(
                InvalidInput,
                "only constants can be used here, not the column {path}; put text in 'quotes'"
            );
        }
        let mut field = &self.schema.fields[self.schema.require(name)?];
        let mut resolved = vec![field.name.clone()];
        while let (DataType::Struct(schema), [name, deeper @ ..]) = (&field.data_type, rest)
            && let Some(child) = schema.field(name)
        {
            resolved.push(child.name.clone());
            (field, rest) = (child, deeper);
        }
        let column = ColumnPath::new(resolved);
        // What is left names keys of a map, or is an error that the subscript explains.
        rest.iter().try_fold(
            self.leaf(Op::Column(column), field.data_type.clone()),
            |node, name| {
                functions::find("[]")?
                    .bind("[]", vec![node, self.literal(&Scalar::String(name.clone()))])
            },
        )
    }

    fn literal(&self, value: &Scalar) -> Node {
        let data_type = value.data_type();
        self.leaf(Op::Constant(value.to_array(&data_type, 1)), data_type)
    }

    fn leaf(&self, op: Op, data_type: DataType) -> Node {
        let mut leaf = Node::leaf(op, data_type);
        leaf.zone = self.zone;
        leaf
    }
}

/// The first argument is the value, and the rest are the list.
fn is_in(args: Vec<Node>) -> Result<Node> {
    let (mut list, data_type) = unify_ordered(args)?;
    let value = list.remove(0);
    let (constants, others): (Vec<_>, Vec<_>) = list
        .into_iter()
        .partition(|item| item.constant().is_some() && !coerce::is_nested(&data_type));
    let mut tests = Vec::new();
    if !constants.is_empty() {
        let arrays: Vec<&dyn Array> =
            constants.iter().filter_map(Node::constant).map(AsRef::as_ref).collect();
        tests.push(Node::test(
            Op::In(Arc::new(ValueSet::new(&concat(&arrays)?)?)),
            vec![value.clone()],
        )?);
    }
    for item in others {
        tests.push(value.clone().compare(Comparison::Eq, item)?);
    }
    if tests.len() == 1 { Ok(tests.remove(0)) } else { Node::test(Op::Or, tests) }
}
