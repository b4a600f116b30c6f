//! Decides which side of a merge each name in an expression belongs to.
//!
//! Both sides then share one flat namespace, in which the target's `id` is the column named `t.id`.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use deltaic_expr::{Bound, Comparison, Expr};
use deltaic_protocol::{ColumnPath, DataType, Field, Result, Schema, bail};

use crate::columns::{batch_of, named, take_rows};
use crate::statement::{SOURCE, TARGET};

/// The sides that an expression may name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sees {
    Both,
    Target,
    Source,
    /// The table of a delete or an update, whose columns have no qualifier.
    Table,
}

pub(super) struct Scope<'a> {
    pub target: &'a Schema,
    pub source: &'a Schema,
    /// The columns of both sides, by their flat names.
    flat: HashMap<String, Field>,
    now_ms: i64,
}

impl<'a> Scope<'a> {
    pub fn new(target: &'a Schema, source: &'a Schema, now_ms: i64) -> Self {
        let flatten = |side: &'static str, schema: &'a Schema| {
            schema.fields.iter().map(move |field| Field {
                name: flat_name(side, &field.name),
                nullable: true,
                ..field.clone()
            })
        };
        let fields = flatten(TARGET, target).chain(flatten(SOURCE, source));
        let flat = fields.map(|field| (field.name.clone(), field)).collect();
        Self { target, source, flat, now_ms }
    }

    /// The expression over flat names.
    pub fn resolve(&self, expr: &Expr, sees: Sees) -> Result<Expr> {
        expr.refuse_quoted(|text| {
            let is_column = |schema: &Schema| schema.field(text).is_some();
            is_column(self.target) || is_column(self.source) || self.is_qualified_column(text)
        })?;
        let mut failure = None;
        let resolved = expr.clone().at_time(self.now_ms).map_columns(|path| {
            Expr::column(self.resolve_column(path, sees).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                path.clone()
            }))
        });
        failure.map_or(Ok(resolved), Err)
    }

    /// Binds a resolved expression, to give values of `data_type` or else of its own type.
    pub fn value(&self, resolved: &Expr, data_type: Option<&DataType>) -> Result<Term> {
        let uses = Uses::of(resolved);
        let bound = resolved.bind(&self.columns_of(&uses))?;
        let bound = match data_type {
            Some(data_type) => bound.cast_to(data_type)?,
            None => bound,
        };
        Ok(Term { bound, uses })
    }

    /// Binds a resolved condition.
    pub fn condition(&self, resolved: &Expr) -> Result<Term> {
        let uses = Uses::of(resolved);
        Ok(Term { bound: resolved.bind_predicate(&self.columns_of(&uses))?, uses })
    }

    fn is_qualified_column(&self, text: &str) -> bool {
        let Some((qualifier, name)) = text.split_once('.') else { return false };
        [(TARGET, self.target), (SOURCE, self.source)].iter().any(|(side, schema)| {
            qualifier.eq_ignore_ascii_case(side) && schema.field(name).is_some()
        })
    }

    /// Binding searches its schema, and a wide table has an expression for each column.
    fn columns_of(&self, uses: &Uses) -> Schema {
        Schema::new(uses.0.iter().filter_map(|name| self.flat.get(name)).cloned())
    }

    fn resolve_column(&self, path: &ColumnPath, sees: Sees) -> Result<ColumnPath> {
        let sides = [
            Side {
                alias: TARGET,
                noun: "table",
                schema: self.target,
                is_seen: sees != Sees::Source,
            },
            Side {
                alias: SOURCE,
                noun: "source",
                schema: self.source,
                is_seen: matches!(sees, Sees::Both | Sees::Source),
            },
        ];
        if let [alias, rest @ ..] = path.parts()
            && sees != Sees::Table
            && !rest.is_empty()
            && let Some(side) = sides.iter().find(|side| alias.eq_ignore_ascii_case(side.alias))
        {
            let whose = side.noun;
            return match side.find(rest) {
                Some(found) if side.is_seen => Ok(found),
                Some(_) => bail!(
                    InvalidInput,
                    "`{path}` cannot be used here: this clause is for rows with no match in the {whose}"
                ),
                None => bail!(
                    InvalidInput,
                    "`{path}`: the {whose} has no such column; it has {}",
                    names(side.schema)
                ),
            };
        }
        let mut found =
            sides.iter().filter(|side| side.is_seen).filter_map(|side| side.find(path.parts()));
        match (found.next(), found.next(), sees) {
            (Some(only), None, _) => Ok(only),
            (Some(_), Some(_), _) => bail!(
                InvalidInput,
                "both sides have a column `{path}`; write `t.{path}` or `s.{path}`"
            ),
            (None, _, Sees::Both) => bail!(
                InvalidInput,
                "neither the table (`t`) nor the source (`s`) has a column `{path}`"
            ),
            (None, _, Sees::Source) => bail!(
                InvalidInput,
                "the source has no column `{path}`; it has {}",
                names(self.source)
            ),
            (None, ..) => bail!(
                InvalidInput,
                "the table has no column `{path}`; it has {}",
                names(self.target)
            ),
        }
    }
}

/// The target or the source, as one expression meets it.
struct Side<'a> {
    alias: &'static str,
    /// What messages call it.
    noun: &'static str,
    schema: &'a Schema,
    is_seen: bool,
}

impl Side<'_> {
    /// The flat path of a column or field of this side.
    fn find(&self, parts: &[String]) -> Option<ColumnPath> {
        let (column, fields) = parts.split_first()?;
        let column = flat_name(self.alias, &self.schema.field(column)?.name);
        Some(ColumnPath::new([column].into_iter().chain(fields.iter().cloned())))
    }
}

/// The names of a schema's columns, for a message.
pub(super) fn names(schema: &Schema) -> String {
    if schema.fields.is_empty() {
        return "no columns".to_owned();
    }
    schema.fields.iter().map(|field| format!("`{}`", field.name)).collect::<Vec<_>>().join(", ")
}

/// A top-level column of one side, already resolved.
pub(super) fn flat_column(side: &str, name: &str) -> ColumnPath {
    ColumnPath::new([flat_name(side, name)])
}

/// A resolved expression over the target alone, under the table's own names.
pub(super) fn unqualified(resolved: &Expr) -> Expr {
    resolved.clone().map_columns(|path| {
        let parts = path.parts();
        let own = own_name(TARGET, &parts[0]).unwrap_or(&parts[0]).to_owned();
        Expr::column(ColumnPath::new([own].into_iter().chain(parts[1..].iter().cloned())))
    })
}

/// The comparison, the target's side and the source's, if `resolved` equates the two.
pub(super) fn as_join_equality(resolved: &Expr) -> Option<(Comparison, &Expr, &Expr)> {
    let Expr::Compare { op: op @ (Comparison::Eq | Comparison::NullSafeEq), left, right } =
        resolved
    else {
        return None;
    };
    match (Uses::of(left).only_side()?, Uses::of(right).only_side()?) {
        (TARGET, SOURCE) => Some((*op, left, right)),
        (SOURCE, TARGET) => Some((*op, right, left)),
        _ => None,
    }
}

fn flat_name(side: &str, name: &str) -> String {
    format!("{side}.{name}")
}

fn own_name<'a>(side: &str, flat: &'a str) -> Option<&'a str> {
    flat.strip_prefix(side)?.strip_prefix('.')
}

/// The top-level columns that expressions read.
#[derive(Clone, Default)]
pub(crate) struct Uses(BTreeSet<String>);

impl Uses {
    pub(super) fn of(resolved: &Expr) -> Self {
        Self(resolved.columns().iter().map(|path| path.parts()[0].clone()).collect())
    }

    pub fn all<'a>(terms: impl IntoIterator<Item = &'a Uses>) -> Self {
        Self(terms.into_iter().flat_map(|uses| uses.0.iter().cloned()).collect())
    }

    pub fn target(&self) -> Vec<String> {
        self.of_side(TARGET)
    }

    pub fn source(&self) -> Vec<String> {
        self.of_side(SOURCE)
    }

    pub(super) fn has_source(&self) -> bool {
        self.has(SOURCE)
    }

    /// The side of all its columns, if it has any and they are of one.
    fn only_side(&self) -> Option<&'static str> {
        match (self.has(TARGET), self.has(SOURCE)) {
            (true, false) => Some(TARGET),
            (false, true) => Some(SOURCE),
            _ => None,
        }
    }

    fn has(&self, side: &str) -> bool {
        self.0.iter().any(|flat| own_name(side, flat).is_some())
    }

    fn of_side(&self, side: &str) -> Vec<String> {
        self.0.iter().filter_map(|flat| own_name(side, flat)).map(str::to_owned).collect()
    }
}

/// A bound expression over [`Rows`].
pub(crate) struct Term {
    bound: Bound,
    pub uses: Uses,
}

impl Term {
    pub fn data_type(&self) -> &DataType {
        self.bound.data_type()
    }

    pub fn evaluate(&self, rows: &Rows) -> Result<ArrayRef> {
        self.bound.evaluate(&rows.0)
    }

    /// The rows for which this condition is true, and the others.
    pub fn split(&self, rows: &Rows) -> Result<(UInt32Array, UInt32Array)> {
        let holds = self.bound.matches(&rows.0)?;
        let (yes, no) = (holds.values(), !holds.values());
        Ok((
            UInt32Array::from_iter_values(yes.set_indices_u32()),
            UInt32Array::from_iter_values(no.set_indices_u32()),
        ))
    }
}

/// Target rows, source rows or pairs of both, under flat names.
#[derive(Clone)]
pub(crate) struct Rows(RecordBatch);

impl Rows {
    pub fn of_target(batch: &RecordBatch) -> Result<Self> {
        Self::of_side(TARGET, batch)
    }

    pub fn of_source(batch: &RecordBatch) -> Result<Self> {
        Self::of_side(SOURCE, batch)
    }

    pub fn len(&self) -> usize {
        self.0.num_rows()
    }

    /// The given rows, which are in ascending order and none twice.
    pub fn keep(&self, rows: &UInt32Array) -> Result<Self> {
        if rows.len() == self.len() { Ok(self.clone()) } else { self.take(rows) }
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        take_rows(&self.0, rows).map(Self)
    }

    pub fn beside(&self, other: &Rows) -> Result<Self> {
        batch_of(named(&self.0).chain(named(&other.0)), self.len()).map(Self)
    }

    fn of_side(side: &str, batch: &RecordBatch) -> Result<Self> {
        let columns = named(batch).map(|(name, column)| (flat_name(side, &name), column));
        batch_of(columns, batch.num_rows()).map(Self)
    }
}
