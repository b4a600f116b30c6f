//! DataFusion's expressions as the SQL that a table's own operations take.
//!
//! Only what has the same value in both is written, and the rest is refused by name. Where
//! DataFusion would wrap around, the table's operation fails.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::dml::{MergeIntoAction, MergeIntoClause, MergeIntoClauseKind};
use datafusion::logical_expr::expr::{Case, Like, ScalarFunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use deltaic::text::{sql_literal, sql_name, sql_type};

use crate::errors::into_engine;

/// DataFusion's name of a function, the number of its arguments if that matters, and Spark's name.
const FUNCTIONS: &[(&str, Option<usize>, &str)] = &[
    ("abs", None, "abs"),
    ("btrim", Some(1), "trim"),
    ("character_length", None, "length"),
    ("coalesce", None, "coalesce"),
    ("contains", None, "contains"),
    ("ends_with", None, "endswith"),
    ("greatest", None, "greatest"),
    ("least", None, "least"),
    ("lower", None, "lower"),
    ("ltrim", Some(1), "ltrim"),
    ("nullif", None, "nullif"),
    ("nvl", None, "nvl"),
    ("replace", None, "replace"),
    ("reverse", None, "reverse"),
    ("round", None, "round"),
    ("rtrim", Some(1), "rtrim"),
    ("starts_with", None, "startswith"),
    ("upper", None, "upper"),
];

/// The name under which a merge gets a column of its source, whose own names may repeat.
pub(crate) fn source_column(index: usize) -> String {
    format!("source column {index}")
}

pub(crate) struct SparkSql<'a> {
    columns: &'a DFSchema,
    /// In a merge, how many of the columns are the target's. The source's follow.
    target_columns: Option<usize>,
}

impl<'a> SparkSql<'a> {
    pub fn of_table(columns: &'a DFSchema) -> Self {
        Self { columns, target_columns: None }
    }

    pub fn of_merge(columns: &'a DFSchema, target_columns: usize) -> Self {
        Self { columns, target_columns: Some(target_columns) }
    }

    pub fn condition(&self, filters: &[Expr]) -> Result<String> {
        if filters.is_empty() { Ok("true".to_owned()) } else { self.list(filters, " AND ") }
    }

    pub fn assignments(&self, assignments: &[(String, Expr)]) -> Result<String> {
        let assignment = |(column, value): &(String, Expr)| {
            Ok(format!("{} = {}", sql_name(column), self.expression(value)?))
        };
        Ok(assignments.iter().map(assignment).collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub fn clause(&self, clause: &MergeIntoClause) -> Result<String> {
        let rows = match clause.kind {
            MergeIntoClauseKind::Matched => "MATCHED",
            MergeIntoClauseKind::NotMatched | MergeIntoClauseKind::NotMatchedByTarget => {
                "NOT MATCHED"
            }
            MergeIntoClauseKind::NotMatchedBySource => "NOT MATCHED BY SOURCE",
        };
        let condition = match &clause.predicate {
            Some(condition) => format!(" AND {}", self.expression(condition)?),
            None => String::new(),
        };
        let action = match &clause.action {
            MergeIntoAction::Delete => "DELETE".to_owned(),
            MergeIntoAction::Update(assignments) => {
                format!("UPDATE SET {}", self.assignments(assignments)?)
            }
            MergeIntoAction::Insert { columns, values } => {
                let all = self.columns.fields().iter().take(values.len()).map(|field| field.name());
                let names: Vec<_> = if columns.is_empty() {
                    all.map(|name| sql_name(name)).collect()
                } else {
                    columns.iter().map(|name| sql_name(name)).collect()
                };
                format!("INSERT ({}) VALUES ({})", names.join(", "), self.list(values, ", ")?)
            }
        };
        Ok(format!("{rows}{condition} THEN {action}"))
    }

    pub fn expression(&self, expression: &Expr) -> Result<String> {
        let sql = |inner: &Expr| self.expression(inner);
        let not = |is_negated: bool| if is_negated { "NOT " } else { "" };
        Ok(match expression {
            Expr::Alias(alias) => sql(&alias.expr)?,
            Expr::Column(column) => self.column(column)?,
            Expr::Literal(value, _) => sql_literal(&value.to_array()?).map_err(into_engine)?,
            Expr::BinaryExpr(operation) => self.operation(operation, expression)?,
            Expr::Not(operand) => format!("(NOT {})", sql(operand)?),
            Expr::Negative(operand) => format!("(- {})", sql(operand)?),
            Expr::IsNull(value) | Expr::IsUnknown(value) => format!("({} IS NULL)", sql(value)?),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => {
                format!("({} IS NOT NULL)", sql(value)?)
            }
            Expr::IsTrue(value) => format!("({} IS TRUE)", sql(value)?),
            Expr::IsFalse(value) => format!("({} IS FALSE)", sql(value)?),
            Expr::IsNotTrue(value) => format!("({} IS NOT TRUE)", sql(value)?),
            Expr::IsNotFalse(value) => format!("({} IS NOT FALSE)", sql(value)?),
            Expr::Between(test) => {
                let (value, low, high) = (sql(&test.expr)?, sql(&test.low)?, sql(&test.high)?);
                format!("({value} {}BETWEEN {low} AND {high})", not(test.negated))
            }
            Expr::InList(test) => {
                let value = sql(&test.expr)?;
                let list = self.list(&test.list, ", ")?;
                format!("({value} {}IN ({list}))", not(test.negated))
            }
            Expr::Like(Like {
                negated,
                expr,
                pattern,
                escape_char: None | Some('\\'),
                case_insensitive,
            }) => {
                let like = if *case_insensitive { "ILIKE" } else { "LIKE" };
                format!("({} {}{like} {})", sql(expr)?, not(*negated), sql(pattern)?)
            }
            Expr::Case(case) => self.case(case)?,
            Expr::Cast(cast) => self.cast("CAST", &cast.expr, expression)?,
            Expr::TryCast(cast) => self.cast("TRY_CAST", &cast.expr, expression)?,
            Expr::ScalarFunction(call) => self.call(call, expression)?,
            other => return refuse(other),
        })
    }

    fn list(&self, expressions: &[Expr], separator: &str) -> Result<String> {
        let texts = expressions.iter().map(|expression| self.expression(expression));
        Ok(texts.collect::<Result<Vec<_>>>()?.join(separator))
    }

    fn column(&self, column: &Column) -> Result<String> {
        let Some(target_columns) = self.target_columns else { return Ok(sql_name(&column.name)) };
        Ok(match self.columns.index_of_column(column)?.checked_sub(target_columns) {
            Some(index) => format!("s.{}", sql_name(&source_column(index))),
            None => format!("t.{}", sql_name(&column.name)),
        })
    }

    fn operation(
        &self,
        BinaryExpr { left, op, right }: &BinaryExpr,
        whole: &Expr,
    ) -> Result<String> {
        use Operator::*;
        let result = whole.get_type(self.columns)?;
        let (left_sql, right_sql) = (self.expression(left)?, self.expression(right)?);
        let symbol = match op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | IsDistinctFrom | IsNotDistinctFrom
            | StringConcat => op.to_string(),
            Divide if result.is_integer() => "DIV".to_owned(),
            // Not for decimals, of whose quotient the two keep different numbers of digits.
            Divide if result.is_floating() => op.to_string(),
            Plus | Minus | Multiply | Modulo if left.get_type(self.columns)?.is_numeric() => {
                op.to_string()
            }
            _ => return refuse(whole),
        };
        Ok(format!("({left_sql} {symbol} {right_sql})"))
    }

    fn case(&self, case: &Case) -> Result<String> {
        let mut sql = "CASE".to_owned();
        if let Some(operand) = &case.expr {
            sql += &format!(" {}", self.expression(operand)?);
        }
        for (when, then) in &case.when_then_expr {
            sql += &format!(" WHEN {} THEN {}", self.expression(when)?, self.expression(then)?);
        }
        if let Some(otherwise) = &case.else_expr {
            sql += &format!(" ELSE {}", self.expression(otherwise)?);
        }
        Ok(sql + " END")
    }

    fn cast(&self, verb: &str, value: &Expr, whole: &Expr) -> Result<String> {
        let (from, to) = (value.get_type(self.columns)?, whole.get_type(self.columns)?);
        let is_timestamp = |data_type: &DataType| matches!(data_type, DataType::Timestamp(..));
        // The two spell floats and times differently, and count a time in other units.
        let differs = (to.is_string() && (from.is_floating() || is_timestamp(&from)))
            || (is_timestamp(&from) && to.is_numeric())
            || (from.is_numeric() && is_timestamp(&to));
        if differs || to.is_nested() {
            return refuse(whole);
        }
        let value = self.expression(value)?;
        Ok(format!("{verb}({value} AS {})", sql_type(&to).map_err(into_engine)?))
    }

    fn call(&self, call: &ScalarFunction, whole: &Expr) -> Result<String> {
        match (call.name(), &call.args[..]) {
            // DataFusion's `concat` passes over nulls, and Spark's does not.
            ("concat", parts) => Ok(format!("concat_ws('', {})", self.list(parts, ", ")?)),
            ("get_field", [parent, names @ ..]) => {
                Ok(format!("{}[{}]", self.expression(parent)?, self.list(names, "][")?))
            }
            (name, arguments) => {
                let is_it = |(own, count, _): &&(&str, Option<usize>, &str)| {
                    *own == name && count.is_none_or(|count| count == arguments.len())
                };
                match FUNCTIONS.iter().find(is_it) {
                    Some((.., spark)) => Ok(format!("{spark}({})", self.list(arguments, ", ")?)),
                    None => refuse(whole),
                }
            }
        }
    }
}

fn refuse(expression: &Expr) -> Result<String> {
    not_impl_err!(
        "UPDATE, DELETE and MERGE cannot compute {expression}; compute it in the query after a \
         MERGE's USING, where all of SQL is allowed"
    )
}
