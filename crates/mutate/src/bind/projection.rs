//! The new row that an UPDATE or an INSERT makes.
//!
//! A projection leaves out the columns that the writer fills in: generated ones whose inputs may
//! change, and those that take their default or an identity value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use deltaic_expr::{Assignment, Expr};
use deltaic_protocol::{
    ColumnPath, DataType, Field, Result, ResultExt, Scalar, Schema, bail, same_name,
};

use super::scope::{Rows, Scope, Sees, Term, Uses, flat_column, names};
use crate::columns::batch_of;
use crate::statement::{SOURCE, TARGET};

pub(crate) struct Projection {
    columns: Vec<(String, Value)>,
    pub uses: Uses,
    /// The places in the table of the generated columns that keep their old value.
    pub kept: Vec<usize>,
}

enum Value {
    Term(Term),
    /// A struct of which some fields are assigned.
    Struct(arrow::datatypes::Fields, Vec<Value>),
}

/// An assignment whose value is resolved; none stands for DEFAULT.
struct Assigned<'a> {
    path: &'a [String],
    value: Option<Expr>,
}

impl Projection {
    /// Columns that are not assigned keep their value.
    pub(super) fn update(scope: &Scope, assignments: &[Assignment], sees: Sees) -> Result<Self> {
        Self::updating(scope, &resolve(scope, assignments, sees)?)
    }

    /// `UPDATE SET *`: the source's columns by name. An identity never changes.
    pub(super) fn update_all(scope: &Scope) -> Result<Self> {
        let mut assigned = by_name(scope);
        assigned.retain(|assigned| {
            scope.target.field(&assigned.path[0]).and_then(Field::identity).is_none()
        });
        Self::updating(scope, &assigned)
    }

    pub(super) fn insert(scope: &Scope, assignments: &[Assignment]) -> Result<Self> {
        Self::build(scope, &resolve(scope, assignments, Sees::Source)?, false)
    }

    pub(super) fn insert_all(scope: &Scope) -> Result<Self> {
        Self::build(scope, &by_name(scope), false)
    }

    pub fn evaluate(&self, rows: &Rows) -> Result<RecordBatch> {
        let evaluate = |(name, value): &(String, Value)| {
            Ok((name.clone(), value.evaluate(rows).context(|| format!("cannot set `{name}`"))?))
        };
        batch_of(self.columns.iter().map(evaluate).collect::<Result<Vec<_>>>()?, rows.len())
    }

    fn updating(scope: &Scope, assigned: &[Assigned]) -> Result<Self> {
        let mut fields =
            assigned.iter().filter_map(|assigned| scope.target.field(&assigned.path[0]));
        if let Some(identity) = fields.find(|field| field.identity().is_some()) {
            bail!(
                InvalidInput,
                "`{}` is an identity column and cannot be updated; leave it out of SET",
                identity.name
            );
        }
        Self::build(scope, assigned, true)
    }

    fn build(scope: &Scope, assigned: &[Assigned], keeps_old: bool) -> Result<Self> {
        let (mut columns, mut kept) = (Vec::new(), Vec::new());
        let mut by_column: HashMap<_, Vec<_>> = HashMap::new();
        for assigned in assigned {
            by_column.entry(assigned.path[0].to_lowercase()).or_default().push(assigned);
        }
        for (place, field) in scope.target.fields.iter().enumerate() {
            let own = by_column.remove(&field.name.to_lowercase()).unwrap_or_default();
            let filled_in = match own[..] {
                [] if !keeps_old => true,
                [] => match field.generation_expression() {
                    Some(sql) if reads_assigned(sql, assigned)? => true,
                    Some(_) => {
                        kept.push(place);
                        false
                    }
                    None => false,
                },
                [only] => only.path.len() == 1 && only.value.is_none(),
                _ => false,
            };
            if !filled_in {
                let old = keeps_old.then(|| flat_column(TARGET, &field.name));
                let value = Value::bind(scope, field, old, &own, 1)
                    .context(|| format!("cannot set `{}`", field.name))?;
                columns.push((field.name.clone(), value));
            }
        }
        let mut uses = Vec::new();
        columns.iter().for_each(|(_, value)| value.collect_uses(&mut uses));
        Ok(Self { uses: Uses::all(uses), columns, kept })
    }
}

impl Value {
    /// `assigned` are the assignments to `field`, which lies `depth` names deep, and to its fields.
    fn bind(
        scope: &Scope,
        field: &Field,
        old: Option<ColumnPath>,
        assigned: &[&Assigned],
        depth: usize,
    ) -> Result<Self> {
        let term = |value: &Expr| scope.value(value, Some(&field.data_type)).map(Self::Term);
        match assigned {
            [] => return term(&old.map_or(Expr::literal(Scalar::Null), Expr::column)),
            [Assigned { path, value: Some(value) }] if path.len() == depth => return term(value),
            [only] if only.path.len() == depth => {
                bail!(InvalidInput, "only a top-level column has a DEFAULT")
            }
            _ if assigned.iter().any(|assigned| assigned.path.len() == depth) => {
                bail!(InvalidInput, "`{}` is assigned more than once", field.name)
            }
            _ => {}
        }
        let (DataType::Struct(inner), arrow::datatypes::DataType::Struct(fields)) =
            (&field.data_type, field.data_type.to_arrow())
        else {
            bail!(InvalidInput, "`{}` is not a struct, so it has no field to assign", field.name);
        };
        if let Some(unknown) =
            assigned.iter().find(|assigned| inner.field(&assigned.path[depth]).is_none())
        {
            bail!(
                InvalidInput,
                "`{}` has no field `{}`; it has {}",
                field.name,
                unknown.path[depth],
                names(inner)
            );
        }
        let child = |child: &Field| {
            let old = old.as_ref().map(|old| old.child(&child.name));
            let mut own = assigned.to_vec();
            own.retain(|assigned| same_name(&assigned.path[depth], &child.name));
            Self::bind(scope, child, old, &own, depth + 1)
        };
        Ok(Self::Struct(fields, inner.fields.iter().map(child).collect::<Result<_>>()?))
    }

    fn evaluate(&self, rows: &Rows) -> Result<ArrayRef> {
        match self {
            Self::Term(term) => term.evaluate(rows),
            Self::Struct(fields, values) => {
                let columns =
                    values.iter().map(|value| value.evaluate(rows)).collect::<Result<_>>()?;
                Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
            }
        }
    }

    fn collect_uses<'a>(&'a self, all: &mut Vec<&'a Uses>) {
        match self {
            Self::Term(term) => all.push(&term.uses),
            Self::Struct(_, values) => values.iter().for_each(|value| value.collect_uses(all)),
        }
    }
}

/// Whether a generation expression reads a column or field that is assigned.
fn reads_assigned(sql: &str, assigned: &[Assigned]) -> Result<bool> {
    let overlaps = |input: &&ColumnPath| {
        let is_on_path =
            |other: &Assigned| other.path.iter().zip(input.parts()).all(|(a, b)| same_name(a, b));
        assigned.iter().any(is_on_path)
    };
    Ok(Expr::parse(sql)?.columns().iter().any(overlaps))
}

fn resolve<'a>(
    scope: &Scope,
    assignments: &'a [Assignment],
    sees: Sees,
) -> Result<Vec<Assigned<'a>>> {
    let resolve = |assignment: &'a Assignment| {
        let path = assigned_path(assignment, scope.target);
        if scope.target.field(&path[0]).is_none() {
            bail!(
                InvalidInput,
                "cannot set `{}`: the table has no such column; it has {}",
                path[0],
                names(scope.target)
            );
        }
        let value = assignment.value.as_ref().map(|value| scope.resolve(value, sees));
        Ok(Assigned { path, value: value.transpose()? })
    };
    assignments.iter().map(resolve).collect()
}

/// The column that is assigned, without the `t.` that it may have.
pub(super) fn assigned_path<'a>(assignment: &'a Assignment, target: &Schema) -> &'a [String] {
    match assignment.column.parts() {
        [first, rest @ ..] if !rest.is_empty() && first.eq_ignore_ascii_case(TARGET) => {
            let is_struct_named_t =
                target.field(first).is_some() && target.field(&rest[0]).is_none();
            if is_struct_named_t { assignment.column.parts() } else { rest }
        }
        parts => parts,
    }
}

fn by_name<'a>(scope: &Scope<'a>) -> Vec<Assigned<'a>> {
    let shared =
        scope.source.fields.iter().filter(|field| scope.target.field(&field.name).is_some());
    let assign = |field: &'a Field| Assigned {
        path: std::slice::from_ref(&field.name),
        value: Some(Expr::column(flat_column(SOURCE, &field.name))),
    };
    shared.map(assign).collect()
}
