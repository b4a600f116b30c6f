//! Binds a statement to a table and a source, once, into the [`Program`] that every step runs.
//!
//! A delete or an update is a merge with no source and one NOT MATCHED BY SOURCE clause.

mod empty_keys;
mod evolve;
mod projection;
mod scope;

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use deltaic_expr::{Comparison, Expr, MergeAction, MergeClause, When, ZonedRule, common_type};
use deltaic_protocol::columns::{ROW_COMMIT_VERSION, ROW_ID};
use deltaic_protocol::{Feature, Result, ResultExt, Schema, TableConfig, bail, err};
use deltaic_write::{Conformer, IdentityMarks, Origin};

pub(crate) use self::evolve::evolve;
use self::projection::Projection;
pub(crate) use self::scope::{Rows, Term, Uses};
use self::scope::{Scope, Sees, as_join_equality, unqualified};
use crate::statement::{Merge, Statement};

/// A statement whose names are resolved and whose expressions are typed.
pub(crate) struct Program {
    pub config: Arc<TableConfig>,
    /// The predicate of a delete or an update. A merge has none.
    pub predicate: Option<Expr>,
    pub on: Term,
    /// The equalities in ON that have the target on one side and the source on the other.
    pub keys: Vec<Key>,
    /// The parts of ON that name only the target, under the table's own names.
    pub on_target: Vec<Expr>,
    pub matched: Vec<Clause>,
    /// The clauses for target rows that no source row matches.
    pub unmatched: Vec<Clause>,
    pub inserts: Vec<Clause>,
    /// The columns that decide what happens to a row.
    pub search_uses: Uses,
    pub update_uses: Uses,
    pub insert_uses: Uses,
    /// Whether the table has its change feed on.
    pub feeds: bool,
    pub tracks_rows: bool,
    updated: Option<Conformer>,
    inserted: Option<Conformer>,
}

/// An equality by which the source is indexed. Both sides are cast to one type.
pub(crate) struct Key {
    pub target: Term,
    pub source: Term,
    pub null_safe: bool,
    /// The target's column, if the key is one and statistics order it as the key is ordered.
    pub column: Option<Expr>,
}

/// A WHEN clause, or the whole of a delete or an update.
pub(crate) struct Clause {
    condition: Option<Term>,
    /// Of a clause that sees only the target, the condition under the table's own names.
    pub on_target: Option<Expr>,
    /// None deletes.
    pub projection: Option<Projection>,
}

impl Program {
    pub fn bind(
        config: Arc<TableConfig>,
        statement: &Statement,
        source: &Schema,
        now_ms: i64,
    ) -> Result<Self> {
        let scope = Scope::new(config.schema(), source, now_ms);
        let mut program = Self {
            predicate: None,
            on: scope.condition(&Expr::all([]))?,
            keys: Vec::new(),
            on_target: Vec::new(),
            matched: Vec::new(),
            unmatched: Vec::new(),
            inserts: Vec::new(),
            search_uses: Uses::default(),
            update_uses: Uses::default(),
            insert_uses: Uses::default(),
            feeds: config.is_active(Feature::ChangeDataFeed),
            tracks_rows: config.is_active(Feature::RowTracking),
            updated: None,
            inserted: None,
            config: config.clone(),
        };
        match statement {
            Statement::Merge(merge) => program.bind_merge(&scope, merge)?,
            Statement::Delete(predicate) => program.bind_where(&scope, predicate, None)?,
            Statement::Update(_, assignments) if assignments.is_empty() => {
                bail!(
                    InvalidInput,
                    "an update needs at least one assignment, such as `price = price * 2`"
                )
            }
            Statement::Update(predicate, assignments) => {
                let projection = Projection::update(&scope, assignments, Sees::Table)?;
                program.bind_where(&scope, predicate, Some(projection))?;
            }
        }
        let deciding = program.changes().filter_map(Clause::condition_uses);
        program.search_uses = Uses::all(deciding.chain([&program.on.uses]));
        program.update_uses = Uses::all(program.changes().filter_map(Clause::projection_uses));
        let conditions = program.inserts.iter().filter_map(Clause::condition_uses);
        let values = program.inserts.iter().filter_map(Clause::projection_uses);
        program.insert_uses = Uses::all(conditions.chain(values));
        // Only where needed: a delete must work on a table whose constraints use a function that we lack.
        if program.changes().any(|clause| clause.projection.is_some()) {
            program.updated = Some(Conformer::new(config.clone(), Origin::Updated, now_ms)?);
        }
        if !program.inserts.is_empty() {
            program.inserted = Some(Conformer::new(config.clone(), Origin::New, now_ms)?);
        }
        Ok(program)
    }

    /// Fills in what an update's projection leaves out, and checks the table's constraints.
    pub fn complete_updated(&self, rows: &RecordBatch, kept: &[usize]) -> Result<RecordBatch> {
        complete(self.updated.as_ref(), rows, kept)
    }

    /// The same for an insert's.
    pub fn complete_inserted(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        complete(self.inserted.as_ref(), rows, &[])
    }

    /// Whether it may compute the rule for some row.
    pub fn computes(&self, rule: &ZonedRule) -> bool {
        let mut clauses = self.changes().chain(&self.inserts);
        clauses.any(|clause| match (&clause.projection, rule.generated) {
            (Some(projection), Some(column)) => !projection.kept.contains(&column),
            (Some(_), None) => true,
            (None, _) => false,
        })
    }

    /// The last identity values that inserts have taken.
    pub fn identity_marks(&self) -> IdentityMarks {
        self.inserted.as_ref().map(Conformer::identity_marks).unwrap_or_default()
    }

    /// The clauses that update or delete, as a file's changes are numbered.
    pub fn changes(&self) -> impl Iterator<Item = &Clause> {
        self.matched.iter().chain(&self.unmatched)
    }

    /// Whether it makes no difference which of several source rows matched a target row.
    pub fn allows_several_matches(&self) -> bool {
        matches!(self.matched[..], [] | [Clause { condition: None, projection: None, .. }])
    }

    pub fn table_columns(&self) -> Vec<String> {
        self.config.schema().fields.iter().map(|field| field.name.clone()).collect()
    }

    /// The columns of a data file: the table's, and those of row tracking.
    pub fn stored_columns(&self) -> Vec<String> {
        let mut columns = self.table_columns();
        if self.tracks_rows {
            columns.extend([ROW_ID, ROW_COMMIT_VERSION].map(str::to_owned));
        }
        columns
    }

    fn bind_where(
        &mut self,
        scope: &Scope,
        predicate: &Expr,
        projection: Option<Projection>,
    ) -> Result<()> {
        let clause = Clause::new(scope, Some(predicate), Sees::Table, projection)?;
        self.predicate = clause.on_target.clone();
        self.unmatched.push(clause);
        Ok(())
    }

    fn bind_merge(&mut self, scope: &Scope, merge: &Merge) -> Result<()> {
        // An empty input may have no columns. What names them then cannot be bound, and is never run.
        let has_source = !scope.source.fields.is_empty();
        if has_source {
            self.bind_on(scope, &merge.on).context(|| "in the ON condition")?;
        }
        if merge.clauses.is_empty() {
            bail!(InvalidInput, "a merge needs at least one WHEN clause");
        }
        for (number, clause) in (1..).zip(&merge.clauses) {
            if has_source || clause.when == When::NotMatchedBySource {
                self.bind_clause(scope, clause).context(|| format!("in WHEN clause {number}"))?;
            }
        }
        Ok(())
    }

    fn bind_on(&mut self, scope: &Scope, on: &Expr) -> Result<()> {
        let on = empty_keys::as_stored(scope, &self.config, &scope.resolve(on, Sees::Both)?)?;
        self.on = scope.condition(&on)?;
        for conjunct in on.conjuncts() {
            let null_safe = as_null_safe_equality(conjunct);
            let conjunct = null_safe.as_ref().unwrap_or(conjunct);
            if !Uses::of(conjunct).has_source() {
                self.on_target.push(unqualified(conjunct));
            } else if let Some((op, target, source)) = as_join_equality(conjunct) {
                self.keys.extend(Key::bind(scope, target, source, op == Comparison::NullSafeEq)?);
            }
        }
        Ok(())
    }

    fn bind_clause(&mut self, scope: &Scope, clause: &MergeClause) -> Result<()> {
        let (sees, of_kind) = match clause.when {
            When::Matched => (Sees::Both, &mut self.matched),
            When::NotMatched => (Sees::Source, &mut self.inserts),
            When::NotMatchedBySource => (Sees::Target, &mut self.unmatched),
        };
        if of_kind.last().is_some_and(|earlier| earlier.condition.is_none()) {
            bail!(
                InvalidInput,
                "it is never reached, as an earlier clause of its kind has no condition; put that one last"
            );
        }
        let projection = match (&clause.action, sees) {
            (MergeAction::Delete, Sees::Both | Sees::Target) => None,
            (MergeAction::Update(set), Sees::Both | Sees::Target) => {
                Some(Projection::update(scope, set, sees)?)
            }
            (MergeAction::UpdateAll, Sees::Both) => Some(Projection::update_all(scope)?),
            (MergeAction::Insert(values), Sees::Source) => Some(Projection::insert(scope, values)?),
            (MergeAction::InsertAll, Sees::Source) => Some(Projection::insert_all(scope)?),
            _ => {
                bail!(InvalidInput, "its action needs a row that this kind of clause does not have")
            }
        };
        of_kind.push(Clause::new(scope, clause.condition.as_ref(), sees, projection)?);
        Ok(())
    }
}

impl Key {
    fn bind(scope: &Scope, target: &Expr, source: &Expr, null_safe: bool) -> Result<Option<Self>> {
        let own_type = scope.value(target, None)?.data_type().clone();
        let Some(common) = common_type(&own_type, scope.value(source, None)?.data_type()) else {
            return Ok(None);
        };
        let ordered_alike = own_type == common || (own_type.is_integer() && common.is_integer());
        let side = |expr: &Expr| scope.value(&expr.clone().cast(common.clone()), None);
        Ok(Some(Self {
            target: side(target)?,
            source: side(source)?,
            null_safe,
            column: (ordered_alike && matches!(target, Expr::Column(_)))
                .then(|| unqualified(target)),
        }))
    }
}

impl Clause {
    fn new(
        scope: &Scope,
        condition: Option<&Expr>,
        sees: Sees,
        projection: Option<Projection>,
    ) -> Result<Self> {
        let resolved = condition.map(|condition| scope.resolve(condition, sees)).transpose()?;
        let on_target = match sees {
            Sees::Target | Sees::Table => resolved.as_ref().map(unqualified),
            Sees::Both | Sees::Source => None,
        };
        let condition = resolved.map(|condition| scope.condition(&condition)).transpose()?;
        Ok(Self { condition, on_target, projection })
    }

    /// Whether the new row is made from a source row.
    pub fn reads_source(&self) -> bool {
        self.projection_uses().is_some_and(Uses::has_source)
    }

    fn condition_uses(&self) -> Option<&Uses> {
        self.condition.as_ref().map(|condition| &condition.uses)
    }

    fn projection_uses(&self) -> Option<&Uses> {
        self.projection.as_ref().map(|projection| &projection.uses)
    }
}

fn complete(
    conformer: Option<&Conformer>,
    rows: &RecordBatch,
    kept: &[usize],
) -> Result<RecordBatch> {
    conformer
        .ok_or_else(|| err!(Internal, "a statement with no such clause made a row"))?
        .conform_keeping(rows, kept)
}

/// For each clause, the rows for which it is the first whose condition holds.
///
/// A condition is not evaluated on rows that an earlier clause took, where it might fail.
pub(crate) fn first_that_holds(clauses: &[Clause], rows: &Rows) -> Result<Vec<UInt32Array>> {
    let mut left = UInt32Array::from_iter_values(0..rows.len() as u32);
    let mut chosen = Vec::with_capacity(clauses.len());
    for clause in clauses {
        let (taken, rest) = match &clause.condition {
            Some(condition) if !left.is_empty() => {
                let (yes, no) = condition.split(&rows.keep(&left)?)?;
                let in_rows = |row: u32| left.value(row as usize);
                (yes.unary(in_rows), no.unary(in_rows))
            }
            _ => (left.clone(), left.slice(0, 0)),
        };
        chosen.push(taken);
        left = rest;
    }
    Ok(chosen)
}

/// `a <=> b`, if `condition` is `a = b OR (a IS NULL AND b IS NULL)`, which is true of the same rows.
fn as_null_safe_equality(condition: &Expr) -> Option<Expr> {
    let Expr::Or(alternatives) = condition else { return None };
    let ([Expr::Compare { op: Comparison::Eq, left, right }, Expr::And(nulls)]
    | [Expr::And(nulls), Expr::Compare { op: Comparison::Eq, left, right }]) = &alternatives[..]
    else {
        return None;
    };
    let tests = |value: &Expr| nulls.contains(&value.clone().is_null());
    let is_equivalent = nulls.len() == 2 && tests(left) && tests(right);
    is_equivalent.then(|| Expr::clone(left).compare(Comparison::NullSafeEq, Expr::clone(right)))
}
