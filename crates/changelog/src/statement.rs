//! The merge that carries out what was resolved.

use deltaic_expr::{Assignment, Comparison, Expr, MergeAction, MergeClause, When};
use deltaic_mutate::Merge;
use deltaic_protocol::{ColumnPath, DataType, Field, Result, Scalar};

use crate::columns::{self, ACTION, END_AT, START_AT};
use crate::layout::Layout;
use crate::resolve::{Action, Hold, Usage, Wipe};

/// `usage` is that of each of the layout's columns. `starts_flag` says that the column for soft
/// deletes is new, so that the rows have no value in it.
pub(crate) fn merge(
    layout: &Layout,
    usage: &[Usage],
    wipes: &[Wipe],
    starts_flag: bool,
    now_ms: i64,
) -> Result<Merge> {
    let mut keys: Vec<_> = layout.keys.iter().map(|key| key.name.clone()).collect();
    if layout.bound.is_some() {
        keys.push(START_AT.to_owned());
    }
    // A table without keys has no columns yet, and so no flag and no rows.
    let has_columns = !keys.is_empty();
    let flag = if has_columns { layout.changelog.soft_delete.as_deref() } else { None };
    let is = |action: Action| equals(source(ACTION), Scalar::Byte(action as i8));
    let mut clauses = Vec::new();
    let mut add = |when, condition, action| clauses.push(MergeClause { when, condition, action });

    let delete = flag.map_or(MergeAction::Delete, |flag| set_flag(flag, true));
    let is_live = flag.map(|flag| !equals(target(flag), Scalar::Boolean(true)));
    let is_deleted = Expr::all([is(Action::Delete)].into_iter().chain(is_live.clone()));
    add(When::Matched, Some(is_deleted), delete.clone());

    if usage.iter().any(|usage| usage.is_given) {
        let (mut updates, mut inserts) = (Vec::new(), Vec::new());
        for (number, (field, usage)) in layout.columns.iter().zip(usage).enumerate() {
            let cell = Cell::new(layout, number, field, *usage, now_ms)?;
            updates.extend(cell.updated().map(|value| assign([&field.name], value)));
            inserts.extend(cell.inserted().map(|value| assign([&field.name], value)));
        }
        for name in flag.into_iter().chain(layout.bound.iter().flat_map(|_| [START_AT, END_AT])) {
            updates.push(assign([name], source(name)));
            inserts.push(assign([name], source(name)));
        }
        if !updates.is_empty() {
            add(When::Matched, Some(is(Action::Upsert)), MergeAction::Update(updates));
        }
        add(When::NotMatched, Some(is(Action::Upsert)), MergeAction::Insert(inserts));
    }

    if starts_flag && let Some(flag) = flag {
        add(When::Matched, None, set_flag(flag, false));
    }

    if let Some(bound) = &layout.bound {
        for wipe in wipes {
            let (condition, action) = end_versions(bound, wipe);
            add(When::NotMatchedBySource, Some(condition), action);
        }
    } else if has_columns && !wipes.is_empty() {
        add(When::NotMatchedBySource, is_live, delete);
    } else if starts_flag && let Some(flag) = flag {
        add(When::NotMatchedBySource, None, set_flag(flag, false));
    }
    Ok(Merge { on: Merge::equal_keys(&keys, Comparison::NullSafeEq), clauses, evolve: false })
}

/// The values that one column can take.
struct Cell<'a> {
    field: &'a Field,
    usage: Usage,
    hold: Expr,
    default: Option<Expr>,
}

impl<'a> Cell<'a> {
    fn new(
        layout: &Layout,
        number: usize,
        field: &'a Field,
        usage: Usage,
        now_ms: i64,
    ) -> Result<Self> {
        let default =
            field.default_expression().map(|sql| Expr::of_table(sql, &layout.config, now_ms));
        let default = default.transpose()?.map(|value| value.cast(field.data_type.clone()));
        Ok(Self { field, usage, hold: source(&columns::hold(number)), default })
    }

    /// A generated column that some changes lack is computed for all.
    fn is_computed(&self) -> bool {
        self.field.generation_expression().is_some() && (self.usage.is_kept || self.usage.is_blank)
    }

    fn updated(&self) -> Option<Expr> {
        let is_changed = self.usage.is_given || self.usage.is_blank;
        if !is_changed || self.is_computed() || self.field.identity().is_some() {
            return None;
        }
        Some(self.choice(Some(target(&self.field.name))))
    }

    fn inserted(&self) -> Option<Expr> {
        if !self.usage.is_given || self.is_computed() {
            return None;
        }
        Some(self.choice(self.default.clone()))
    }

    /// The source's value, unless the cell is `kept` or takes its default. Without either it is null.
    fn choice(&self, kept: Option<Expr>) -> Expr {
        let is = |hold: Hold| equals(self.hold.clone(), Scalar::Byte(hold as i8));
        let mut branches = Vec::new();
        if self.usage.is_kept {
            branches.extend(kept.map(|kept| (is(Hold::Kept), kept)));
        }
        if self.usage.is_blank {
            branches.extend(self.default.clone().map(|default| (is(Hold::Blank), default)));
        }
        let given = source(&self.field.name);
        if branches.is_empty() {
            return given;
        }
        Expr::Case { operand: None, branches, otherwise: Some(Box::new(given)) }
    }
}

/// The clause for the versions that no change of their own touches, and that a truncate ends.
fn end_versions(bound: &DataType, wipe: &Wipe) -> (Expr, MergeAction) {
    let paths = match bound {
        DataType::Struct(parts) => {
            parts.fields.iter().map(|part| vec![END_AT, &part.name]).collect()
        }
        _ => vec![vec![END_AT]],
    };
    let condition = match &wipe.next {
        Some(next) => Expr::all(paths.iter().zip(next).map(|(path, value)| {
            equals(Expr::column(ColumnPath::new(["t"].iter().chain(path).copied())), value.clone())
        })),
        None => target(END_AT).is_null(),
    };
    let ends = |(path, value): (Vec<&str>, &Scalar)| assign(path, Expr::literal(value.clone()));
    (condition, MergeAction::Update(paths.into_iter().zip(&wipe.at).map(ends).collect()))
}

fn set_flag(flag: &str, is_deleted: bool) -> MergeAction {
    MergeAction::Update(vec![assign([flag], Expr::literal(Scalar::Boolean(is_deleted)))])
}

fn assign(path: impl IntoIterator<Item: Into<String>>, value: Expr) -> Assignment {
    Assignment { column: ColumnPath::new(path), value: Some(value) }
}

fn equals(value: Expr, constant: Scalar) -> Expr {
    value.compare(Comparison::NullSafeEq, Expr::literal(constant))
}

fn source(column: &str) -> Expr {
    Expr::column(ColumnPath::new(["s", column]))
}

fn target(column: &str) -> Expr {
    Expr::column(ColumnPath::new(["t", column]))
}
