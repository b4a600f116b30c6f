//! What else in a table's definition names a column: SQL, and the list of statistics columns.

use deltaic_expr::Expr;
use deltaic_protocol::{ColumnPath, ConfigEditor, Result, bail, keys};

/// Refuses to `verb` a column that a constraint, an invariant or a generated column reads.
pub(super) fn check_unused(editor: &ConfigEditor, path: &ColumnPath, verb: &str) -> Result<()> {
    if let Some((name, sql)) = editor.properties().constraints().find(|(_, sql)| reads(sql, path)) {
        bail!(
            InvalidInput,
            "cannot {verb} {path}: the constraint `{name}` ({sql}) reads it; drop that first"
        );
    }
    let mut user = None;
    editor.schema().any_field(&mut |field| {
        let definitions =
            [field.generation_expression().map(str::to_owned), field.invariant().ok().flatten()];
        let reading = definitions.into_iter().flatten().find(|sql| reads(sql, path));
        user = reading.map(|sql| (field.name.clone(), sql));
        user.is_some()
    });
    match user {
        Some((name, sql)) => bail!(
            InvalidInput,
            "cannot {verb} {path}: the definition of `{name}` ({sql}) reads it; drop that column first"
        ),
        None => Ok(()),
    }
}

fn reads(sql: &str, path: &ColumnPath) -> bool {
    let overlaps = |column: &ColumnPath| column.starts_with(path) || path.starts_with(column);
    match Expr::parse(sql) {
        Ok(expr) => expr.columns().into_iter().any(overlaps),
        // SQL that only another engine understands may read whatever it mentions.
        Err(_) => sql.to_lowercase().contains(&path.parts()[0].to_lowercase()),
    }
}

/// Follows a column to its new name in `delta.dataSkippingStatsColumns`, or takes it out.
pub(super) fn edit_stats_columns(
    editor: &mut ConfigEditor,
    path: &ColumnPath,
    new_name: Option<&str>,
) -> Result<()> {
    let listed =
        ColumnPath::parse_list(editor.properties().get(keys::STATS_COLUMNS).unwrap_or(""))?;
    if !listed.iter().any(|column| column.starts_with(path)) {
        return Ok(());
    }
    let edit = |column: &ColumnPath| {
        let mut parts = column.parts().to_vec();
        if column.starts_with(path) {
            parts[path.parts().len() - 1] = new_name?.to_owned();
        }
        Some(ColumnPath::new(parts).to_string())
    };
    let edited: Vec<_> = listed.iter().filter_map(edit).collect();
    editor.set_property(keys::STATS_COLUMNS, &edited.join(","))
}
