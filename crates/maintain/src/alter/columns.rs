//! The clauses that change the schema.
//!
//! As in Spark, a path goes into an array by `element`, and into a map by `key` or `value`.

use deltaic_expr::{ColumnChange, NewColumn, Position};
use deltaic_protocol::{
    ColumnPath, ConfigEditor, DataType, Feature, Field, MappingMode, Result, ResultExt, Schema,
    TableConfig, bail, field_keys, keys, remedy, same_name,
};

use super::dependents;

/// A field among its siblings, and the steps from it into its arrays and maps.
struct FoundField<'a> {
    siblings: &'a mut Schema,
    index: usize,
    steps: Vec<&'static str>,
}

fn step_into(data_type: &DataType, name: &str) -> Option<&'static str> {
    let steps: &[&str] = match data_type {
        DataType::Array { .. } => &["element"],
        DataType::Map { .. } => &["key", "value"],
        _ => &[],
    };
    steps.iter().copied().find(|step| step.eq_ignore_ascii_case(name))
}

fn follow<'a>(mut data_type: &'a mut DataType, steps: &[&str]) -> &'a mut DataType {
    for step in steps {
        data_type = match (data_type, *step) {
            (DataType::Array { element, .. }, _) => element,
            (DataType::Map { key, .. }, "key") => key,
            (DataType::Map { value, .. }, _) => value,
            (other, _) => other,
        };
    }
    data_type
}

fn locate<'a>(schema: &'a mut Schema, names: &[String]) -> Result<FoundField<'a>> {
    let Some((name, mut rest)) = names.split_first() else {
        bail!(InvalidInput, "a column name is empty")
    };
    let index = schema.require(name)?;
    let mut steps = Vec::new();
    while let [next, deeper @ ..] = rest
        && let Some(step) = step_into(follow(&mut schema.fields[index].data_type, &steps), next)
    {
        steps.push(step);
        rest = deeper;
    }
    if rest.is_empty() {
        return Ok(FoundField { siblings: schema, index, steps });
    }
    locate(FoundField { siblings: schema, index, steps }.into_struct()?, rest)
        .context(|| format!("in `{name}`"))
}

impl<'a> FoundField<'a> {
    fn into_struct(self) -> Result<&'a mut Schema> {
        let Field { name, data_type, .. } = &mut self.siblings.fields[self.index];
        match follow(data_type, &self.steps) {
            DataType::Struct(schema) => Ok(schema),
            other => bail!(
                InvalidInput,
                "`{name}` has no fields: it is {other} (arrays have an `element`, maps a `key` and a `value`)"
            ),
        }
    }

    /// Refuses the element of an array or a map, which has no name, comment or place of its own.
    fn field(&mut self) -> Result<&mut Field> {
        if let Some(step) = self.steps.last() {
            bail!(
                InvalidInput,
                "only the type of the `{step}` of an array or a map can be changed"
            );
        }
        Ok(&mut self.siblings.fields[self.index])
    }
}

fn insert(siblings: &mut Schema, field: Field, position: Option<&Position>) -> Result<()> {
    let index = match position {
        None => siblings.fields.len(),
        Some(Position::First) => 0,
        Some(Position::After(name)) => siblings.require(name)? + 1,
    };
    siblings.fields.insert(index, field);
    Ok(())
}

/// Spark records the whole type of a column that has a CHAR or VARCHAR inside, and goes by that
/// record. After a change inside the column, the limits would apply to other fields.
fn check_reshapable(config: &TableConfig, path: &ColumnPath) -> Result<()> {
    if let [column, _, ..] = path.parts()
        && let Some(field) = config.schema().field(column)
        && let Some(declared) = field.metadata.get(field_keys::CHAR_VARCHAR)
    {
        bail!(Unsupported, "Spark declared `{column}` as {declared}; alter {path} with Spark");
    }
    Ok(())
}

pub(super) fn add(
    editor: &mut ConfigEditor,
    config: &TableConfig,
    column: &NewColumn,
) -> Result<()> {
    let NewColumn { parent, field, position } = column;
    let path = ColumnPath::new(parent).child(&field.name);
    // A field at the end displaces none.
    if position.is_some() {
        check_reshapable(config, &path)?;
    }
    if !field.nullable {
        bail!(
            InvalidInput,
            "the new column {path} is null in existing rows; add it, fill it, then SET NOT NULL"
        );
    }
    if field.default_expression().is_some() {
        bail!(
            InvalidInput,
            "a default does not reach existing rows; add {path} without one, then ALTER COLUMN {path} SET DEFAULT"
        );
    }
    if field.generation_expression().is_some() || field.identity().is_some() {
        bail!(
            InvalidInput,
            "{path} cannot be added: generated and identity columns must be there when the table is created"
        );
    }
    let schema = editor.schema_mut();
    let siblings =
        if parent.is_empty() { schema } else { locate(schema, parent)?.into_struct()? };
    if siblings.field(&field.name).is_some() {
        bail!(InvalidInput, "the column {path} exists already");
    }
    insert(siblings, field.clone(), position.as_ref())
}

fn require_mapping(config: &TableConfig, doing: &str) -> Result<()> {
    if config.mapping_mode() == MappingMode::None {
        bail!(
            InvalidInput,
            "{doing} a column needs column mapping, which older readers lack; to turn it on, first \
             SET TBLPROPERTIES ('{}' = 'name')",
            keys::COLUMN_MAPPING_MODE
        );
    }
    Ok(())
}

pub(super) fn remove(
    editor: &mut ConfigEditor,
    config: &TableConfig,
    clustered: &[ColumnPath],
    path: &ColumnPath,
    if_exists: bool,
) -> Result<()> {
    let mut place = match locate(editor.schema_mut(), path.parts()) {
        Err(_) if if_exists => return Ok(()),
        place => place?,
    };
    place.field()?;
    require_mapping(config, "dropping")?;
    check_reshapable(config, path)?;
    if let Ok(column) = config.resolve(path) {
        if column.is_partition {
            bail!(
                InvalidInput,
                "cannot drop the partition column {path}; write the table anew with {}",
                remedy!(mode(WriteMode::OverwriteSchema))
            );
        }
        if clustered.iter().any(|clustering| clustering.starts_with(&column.physical)) {
            bail!(
                InvalidInput,
                "cannot drop {path} while the table is clustered by it; change CLUSTER BY first"
            );
        }
    }
    if place.siblings.fields.len() == 1 {
        bail!(InvalidInput, "cannot drop {path}: it is the only field of its struct or table");
    }
    place.siblings.fields.remove(place.index);
    dependents::check_unused(editor, path, "drop")?;
    dependents::edit_stats_columns(editor, path, None)
}

pub(super) fn rename(
    editor: &mut ConfigEditor,
    config: &TableConfig,
    path: &ColumnPath,
    name: &str,
) -> Result<()> {
    let mut place = locate(editor.schema_mut(), path.parts())?;
    if place.siblings.index_of(name).is_some_and(|other| other != place.index) {
        bail!(InvalidInput, "cannot rename {path}: the column `{name}` exists already");
    }
    let old = std::mem::replace(&mut place.field()?.name, name.to_owned());
    require_mapping(config, "renaming")?;
    check_reshapable(config, path)?;
    dependents::check_unused(editor, path, "rename")?;
    if path.parts().len() == 1 {
        let renamed = |column: &String| {
            if same_name(column, &old) { name.to_owned() } else { column.clone() }
        };
        editor.set_partition_columns(editor.partition_columns().iter().map(renamed).collect());
    }
    dependents::edit_stats_columns(editor, path, Some(name))
}

pub(super) fn change(
    editor: &mut ConfigEditor,
    config: &TableConfig,
    path: &ColumnPath,
    change: &ColumnChange,
) -> Result<()> {
    let mut place = locate(editor.schema_mut(), path.parts())?;
    match change {
        ColumnChange::Type { data_type, declared } => {
            check_reshapable(config, path)?;
            let is_changed = retype(place, config, data_type, declared.as_deref());
            if is_changed.context(|| format!("cannot change the type of {path}"))? {
                dependents::check_unused(editor, path, "change the type of")?;
            }
        }
        ColumnChange::Comment(text) => {
            place.field()?.metadata.insert(field_keys::COMMENT.into(), text.as_str().into());
        }
        ColumnChange::Nullable(false) if config.resolve(path).is_err() => {
            bail!(InvalidInput, "NOT NULL cannot be set inside an array or a map, as {path} is");
        }
        ColumnChange::Nullable(nullable) => place.field()?.nullable = *nullable,
        ColumnChange::Default(Some(_)) if path.parts().len() > 1 => {
            bail!(
                InvalidInput,
                "only a column of the table can have a default, not the field {path}"
            );
        }
        ColumnChange::Default(Some(sql)) => {
            place.field()?.metadata.insert(field_keys::DEFAULT.into(), sql.as_str().into());
        }
        ColumnChange::Default(None) => drop(place.field()?.metadata.remove(field_keys::DEFAULT)),
        ColumnChange::Move(position) => {
            check_reshapable(config, path)?;
            let name = place.field()?.name.clone();
            if !matches!(position, Position::After(other) if same_name(other, &name)) {
                let field = place.siblings.fields.remove(place.index);
                insert(place.siblings, field, Some(position))?;
            }
        }
    }
    Ok(())
}

/// Says whether the stored type changed.
fn retype(
    place: FoundField,
    config: &TableConfig,
    to: &DataType,
    declared: Option<&str>,
) -> Result<bool> {
    let field = &mut place.siblings.fields[place.index];
    let from = std::mem::replace(follow(&mut field.data_type, &place.steps), to.clone());
    if place.steps.is_empty() && *to == DataType::String {
        change_length(field, declared, from == DataType::Void)?;
    }
    if from == *to {
        return Ok(false);
    }
    if field.generation_expression().is_some() || field.identity().is_some() {
        bail!(InvalidInput, "it is a generated or identity column");
    }
    // No file has a void column, so it can take any type, but its fields are null in existing rows.
    if from == DataType::Void {
        *follow(&mut field.data_type, &place.steps) = to.to_nullable();
        return Ok(true);
    }
    if from.is_nested() {
        bail!(
            InvalidInput,
            "it is {from}; name the field, `element`, `key` or `value` inside it that should change"
        );
    }
    if !from.widens_to(to) {
        let way_out = if from == DataType::Long && to.is_numeric() {
            ", only to a decimal with 20 digits or more before its point, such as DECIMAL(38,9)"
        } else {
            concat!(
                "; add a new column, or write the table anew with ",
                remedy!(mode(WriteMode::OverwriteSchema))
            )
        };
        bail!(InvalidInput, "{from} does not widen to {to}{way_out}");
    }
    if !config.is_active(Feature::TypeWidening) {
        bail!(
            InvalidInput,
            "it needs type widening, which older readers lack; to turn it on, first SET TBLPROPERTIES ('{}' = 'true')",
            keys::ENABLE_TYPE_WIDENING
        );
    }
    field.record_type_change(&from, to, &place.steps);
    Ok(true)
}

/// The limit of a CHAR or VARCHAR may grow or go.
fn change_length(field: &mut Field, declared: Option<&str>, has_no_values: bool) -> Result<()> {
    let length = |declared: &str| declared.split(['(', ')']).nth(1)?.parse::<u64>().ok();
    let old = field.metadata.remove(field_keys::CHAR_VARCHAR).and_then(|old| length(old.as_str()?));
    if let Some(declared) = declared {
        if !has_no_values && old.is_none_or(|old| Some(old) > length(declared)) {
            bail!(
                InvalidInput,
                "existing values may not fit {declared}; add a CHECK constraint on their length instead"
            );
        }
        field.metadata.insert(field_keys::CHAR_VARCHAR.into(), declared.into());
    }
    Ok(())
}
