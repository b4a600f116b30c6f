//! The source columns that the table lacks: added to it, or else passed over.

use std::sync::Arc;

use deltaic_expr::{MergeAction, When};
use deltaic_protocol::{
    ConfigEditor, Field, Result, Schema, TableConfig, bail, remedy, same_name, warn_with_remedy,
};
use deltaic_storage::{Context, Resources};

use super::projection::assigned_path;
use super::scope::{Scope, Sees};
use crate::columns::is_computed;
use crate::statement::Merge;

/// The table as the merge leaves it: `config` itself unless the merge evolves it.
pub(crate) fn evolve(
    config: &Arc<TableConfig>,
    merge: &Merge,
    source: &Schema,
    ctx: &Context,
) -> Result<Arc<TableConfig>> {
    let mut schema = config.schema().clone();
    let copies_all = merge
        .clauses
        .iter()
        .any(|clause| matches!(clause.action, MergeAction::UpdateAll | MergeAction::InsertAll));
    if !merge.evolve || source.fields.is_empty() {
        if copies_all {
            check_ignored(&schema, merge, source)?;
        }
        return Ok(config.clone());
    }
    if copies_all {
        schema = schema.merge(source);
    }
    for clause in &merge.clauses {
        let (MergeAction::Update(assignments) | MergeAction::Insert(assignments)) = &clause.action
        else {
            continue;
        };
        let sees = match clause.when {
            When::Matched => Sees::Both,
            When::NotMatched => Sees::Source,
            When::NotMatchedBySource => continue,
        };
        for assignment in assignments {
            let ([name], Some(value)) = (assigned_path(assignment, &schema), &assignment.value)
            else {
                continue;
            };
            let scope = Scope::new(config.schema(), source, ctx.now_ms());
            let data_type = match (schema.field(name), source.field(name)) {
                (_, Some(field)) => field.data_type.clone(),
                (Some(_), None) => continue,
                (None, None) => {
                    scope.value(&scope.resolve(value, sees)?, None)?.data_type().clone()
                }
            };
            schema = schema.merge(&Schema::new([Field::new(name, data_type, true)]));
        }
    }
    if schema == *config.schema() {
        return Ok(config.clone());
    }
    let mut editor = ConfigEditor::edit(config);
    *editor.schema_mut() = schema;
    Ok(Arc::new(editor.finish(&mut || ctx.random_uuid())?))
}

/// `*` passes over columns that only one side has. When both sides have such columns, one is
/// probably misspelt, and its values would be lost.
fn check_ignored(target: &Schema, merge: &Merge, source: &Schema) -> Result<()> {
    let named = merge.source_columns();
    let is_ignored = |field: &&Field| {
        target.field(&field.name).is_none()
            && !named.iter().any(|name| same_name(name, &field.name))
    };
    let Some(ignored) = source.fields.iter().find(is_ignored) else { return Ok(()) };
    let is_missing = |field: &&Field| source.field(&field.name).is_none() && !is_computed(field);
    match target.fields.iter().find(is_missing) {
        Some(missing) => bail!(
            InvalidInput,
            "the source has a column `{}` that the table lacks, and lacks the table's `{}`; \
             rename or drop the column, pass {}, or name the columns to set",
            ignored.name,
            missing.name,
            remedy!(evolve(true))
        ),
        None => warn_with_remedy(format!(
            "the table has no column `{}`, so it is ignored; pass {} to add it",
            ignored.name,
            remedy!(evolve(true))
        )),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use deltaic_expr::{Comparison, parse_schema};

    use super::*;

    #[test]
    fn the_alias_of_the_target_does_not_hide_a_misspelt_column_of_that_name() {
        let on = Merge::equal_keys(&["id".to_owned()], Comparison::Eq);
        let merge = Merge { on, clauses: Merge::upsert(), evolve: false };
        let target = parse_schema("id BIGINT, ts TIMESTAMP").unwrap();
        let source = parse_schema("id BIGINT, t TIMESTAMP").unwrap();
        let error = check_ignored(&target, &merge, &source).unwrap_err();
        assert!(error.to_string().contains("a column `t` that the table lacks"), "{error}");
    }
}
