//! The filters that mean the same to DataFusion and to a scan.
//!
//! Those are tests of a column against constants of its own type, and their combinations. Floats
//! are left out, as the two order zeros differently, and so are padded and collated strings.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use deltaic::{Comparison, Predicate, Snapshot};

#[derive(Debug)]
pub(crate) struct Pushdown {
    has_plain_strings: bool,
}

/// A column, or a field inside one.
struct Column<'a> {
    path: Vec<&'a str>,
    field: &'a Field,
}

impl Pushdown {
    pub fn of(snapshot: &Snapshot) -> Self {
        let marks = ["__CHAR_VARCHAR_TYPE_STRING", "__COLLATIONS"];
        Self { has_plain_strings: !marks.iter().any(|mark| snapshot.schema_json().contains(mark)) }
    }

    /// The predicate that keeps exactly the rows that `filter` keeps, if there is one.
    pub fn predicate(&self, filter: &Expr, schema: &Schema) -> Option<Predicate> {
        let inner = |filter| self.predicate(filter, schema);
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => Some(inner(left)?.and(inner(right)?)),
                Operator::Or => Some(inner(left)?.or(inner(right)?)),
                _ => self
                    .comparison(left, *op, right, schema)
                    .or_else(|| self.comparison(right, op.swap()?, left, schema)),
            },
            Expr::Not(operand) => Some(!inner(operand)?),
            Expr::IsNull(value) => Some(Predicate::is_null(&column(value, schema)?.path)),
            Expr::IsNotNull(value) => Some(!Predicate::is_null(&column(value, schema)?.path)),
            Expr::InList(test) if !test.list.is_empty() => {
                let column = column(&test.expr, schema)?;
                let values = test.list.iter().map(|value| self.constant(value, &column));
                let is_in =
                    Predicate::is_in(&column.path, &values.collect::<Option<Vec<_>>>()?).ok()?;
                Some(if test.negated { !is_in } else { is_in })
            }
            Expr::Column(_) => {
                self.comparison(filter, Operator::Eq, &datafusion::prelude::lit(true), schema)
            }
            _ => None,
        }
    }

    fn comparison(
        &self,
        left: &Expr,
        op: Operator,
        right: &Expr,
        schema: &Schema,
    ) -> Option<Predicate> {
        let comparison = match op {
            Operator::Eq => Comparison::Eq,
            Operator::NotEq => Comparison::NotEq,
            Operator::Lt => Comparison::Lt,
            Operator::LtEq => Comparison::LtEq,
            Operator::Gt => Comparison::Gt,
            Operator::GtEq => Comparison::GtEq,
            Operator::IsNotDistinctFrom => Comparison::NullSafeEq,
            _ => return None,
        };
        let column = column(left, schema)?;
        Predicate::compare(&column.path, comparison, &self.constant(right, &column)?).ok()
    }

    fn constant(&self, value: &Expr, column: &Column) -> Option<ArrayRef> {
        let Expr::Literal(value, _) = value else { return None };
        let data_type = column.field.data_type();
        let compares_alike = match data_type {
            DataType::Utf8 | DataType::Utf8View => self.has_plain_strings,
            DataType::Boolean | DataType::Binary | DataType::Decimal128(..) => true,
            other => other.is_integer() || other.is_temporal(),
        };
        if compares_alike && value.data_type() == *data_type { value.to_array().ok() } else { None }
    }
}

fn column<'a>(value: &'a Expr, schema: &'a Schema) -> Option<Column<'a>> {
    let column = match value {
        Expr::Column(name) => {
            Column { path: vec![&name.name], field: schema.field_with_name(&name.name).ok()? }
        }
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (parent, names) = call.args.split_first()?;
            names.iter().try_fold(column(parent, schema)?, |mut column, name| {
                let name = name.as_literal()?.try_as_str()??;
                let DataType::Struct(fields) = column.field.data_type() else { return None };
                column.field = fields.find(name)?.1;
                column.path.push(name);
                Some(column)
            })?
        }
        _ => return None,
    };
    // DataFusion sees a variant as JSON text, which the scan would not compare it as.
    let is_variant = column.field.metadata().contains_key("delta.type");
    if is_variant { None } else { Some(column) }
}
