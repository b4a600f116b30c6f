//! What every row of a table must satisfy: invariants and CHECK constraints.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use deltaic_expr::{Bound, Expr};
use deltaic_protocol::{ColumnPath, DataType, Result, ResultExt, Schema, TableConfig, bail};

/// How much of a value an error shows.
const SHOWN_CHARACTERS: usize = 80;

/// A condition that must be true of each row. Null is a violation, unlike in SQL.
pub(crate) struct Rule {
    name: String,
    condition: Bound,
    columns: Vec<ColumnPath>,
}

impl Rule {
    pub fn new(name: String, condition: &Expr, schema: &Schema) -> Result<Self> {
        let columns = condition.columns().into_iter().cloned().collect();
        Ok(Self { condition: condition.bind_predicate(schema).context(|| &name)?, name, columns })
    }

    /// The table's invariants and CHECK constraints, and the NOT NULL that a null struct breaks.
    pub fn of_table(config: &TableConfig, now_ms: i64) -> Result<Vec<Self>> {
        let mut texts = Vec::new();
        invariants(config.schema(), &ColumnPath::default(), &mut texts)?;
        for (name, sql) in config.properties().constraints() {
            texts.push((format!("CHECK constraint `{name}` ({sql})"), sql.to_owned()));
        }
        let rules = texts.into_iter().map(|(name, sql)| {
            let condition = Expr::of_table(&sql, config, now_ms).context(|| &name)?;
            Self::new(name, &condition, config.schema())
        });
        let mut required = Vec::new();
        required_under_null(config.schema(), &ColumnPath::default(), false, &mut required);
        let not_null = required.into_iter().map(|path| {
            let name = format!("NOT NULL on {path}");
            Self::new(name, &!Expr::column(path).is_null(), config.schema())
        });
        rules.chain(not_null).collect()
    }

    pub fn enforce(&self, batch: &RecordBatch) -> Result<()> {
        let holds = self.condition.matches(batch).context(|| &self.name)?;
        if holds.true_count() == holds.len() {
            return Ok(());
        }
        let row = holds.iter().position(|holds| holds != Some(true)).unwrap_or_default();
        let mut values: Vec<_> =
            self.columns.iter().filter_map(|path| show(batch, path, row)).collect();
        values.dedup();
        bail!(InvalidData, "{} is violated by the row with {}", self.name, values.join(", "))
    }
}

/// The NOT NULL fields of structs that may be null. To Spark, such a field of a null struct is null.
fn required_under_null(
    schema: &Schema,
    parent: &ColumnPath,
    parent_may_be_null: bool,
    found: &mut Vec<ColumnPath>,
) {
    for field in schema.fields.iter().filter(|field| !field.is_in_user_type()) {
        if parent_may_be_null && !field.nullable {
            found.push(parent.child(&field.name));
        }
        if let DataType::Struct(inner) = &field.data_type {
            required_under_null(inner, &parent.child(&field.name), field.nullable, found);
        }
    }
}

/// The name and SQL of each invariant.
fn invariants(
    schema: &Schema,
    parent: &ColumnPath,
    found: &mut Vec<(String, String)>,
) -> Result<()> {
    for field in &schema.fields {
        let path = parent.child(&field.name);
        if let Some(sql) = field.invariant()? {
            found.push((format!("the invariant of {path} ({sql})"), sql));
        }
        if let DataType::Struct(inner) = &field.data_type {
            invariants(inner, &path, found)?;
        }
    }
    Ok(())
}

fn show(batch: &RecordBatch, path: &ColumnPath, row: usize) -> Option<String> {
    let find = |fields, name| crate::cast::position(fields, name).ok().flatten();
    let (first, rest) = path.parts().split_first()?;
    let mut array: &ArrayRef = batch.column(find(batch.schema_ref().fields(), first)?);
    for name in rest {
        let parent = array.as_struct_opt()?;
        array = parent.column(find(parent.fields(), name)?);
    }
    let options = FormatOptions::new().with_null("NULL");
    let value = ArrayFormatter::try_new(array, &options).ok()?.value(row).to_string();
    Some(format!("{path} = {}", abridged(&value)))
}

/// As much of a value as an error shows.
pub(crate) fn abridged(value: &str) -> String {
    value.chars().take(SHOWN_CHARACTERS).collect()
}
