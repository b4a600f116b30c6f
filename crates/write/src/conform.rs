//! Gives a batch exactly the table's columns, and holds it to the table's rules.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array,
};
use arrow::compute::nullif;
use arrow::datatypes::{
    DataType as Arrow, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef,
};
use deltaic_expr::{Bound, Comparison, Expr};
use deltaic_protocol::{
    ColumnPath, DataType, Feature, Field, Result, ResultExt, Schema, TableConfig, bail, columns,
};

use crate::cast::{cast_lossless, cast_to, position, require_values, unknown_column};
use crate::identity::{IdentityMarks, Sequence};
use crate::lengths::LengthLimit;
use crate::rules::Rule;
use crate::validate::{needs_validation, validate};
use crate::{Origin, spatial};

/// The columns that travel with a row but are not the table's.
const HIDDEN: [(&str, DataType); 3] = [
    (columns::ROW_ID, DataType::Long),
    (columns::ROW_COMMIT_VERSION, DataType::Long),
    (columns::CHANGE_TYPE, DataType::String),
];

/// Where a column's values come from when the batch has none.
enum Filler {
    Null,
    Default(String),
    Generated(Box<Generated>),
    Identity(Sequence),
}

struct Generated {
    expression: Bound,
    /// Holds a value that the batch supplies to the expression.
    rule: Rule,
}

/// Completes and checks rows for one commit. It can be shared between threads.
pub struct Conformer {
    config: Arc<TableConfig>,
    origin: Origin,
    now_ms: i64,
    fillers: Vec<Filler>,
    rules: Vec<Rule>,
    lengths: Vec<LengthLimit>,
    looks_at_values: bool,
}

impl Conformer {
    /// A conformer for rows from `origin`. `now_ms` is what `current_timestamp()` gives in defaults.
    ///
    /// Fails, naming the function, if the table has a rule that cannot be evaluated.
    pub fn new(config: Arc<TableConfig>, origin: Origin, now_ms: i64) -> Result<Self> {
        let fields = &config.schema().fields;
        let mut fillers: Vec<_> = fields.iter().map(|_| Filler::Null).collect();
        let (mut rules, mut lengths) = (Vec::new(), Vec::new());
        let mut looks_at_values = false;
        if origin != Origin::Table {
            for (slot, field) in fillers.iter_mut().zip(fields) {
                *slot = filler(field, &config, now_ms).context(|| place(&field.name))?;
            }
            rules = Rule::of_table(&config, now_ms)?;
            lengths = LengthLimit::all(config.schema(), &ColumnPath::default());
            looks_at_values = !rules.is_empty()
                || !lengths.is_empty()
                || fillers.iter().any(|filler| matches!(filler, Filler::Generated(_)))
                || config.supports(Feature::Geospatial)
                || fields.iter().any(|field| needs_validation(&field.data_type));
        }
        Ok(Self { config, origin, now_ms, fillers, rules, lengths, looks_at_values })
    }

    /// Makes this the `lane`th of `lanes` conformers of one commit, each with its own identity values.
    pub fn with_identity_lane(mut self, lane: u32, lanes: u32) -> Result<Self> {
        if lane >= lanes {
            bail!(InvalidInput, "task {lane} is not one of {lanes} tasks, counted from 0");
        }
        for filler in &mut self.fillers {
            if let Filler::Identity(sequence) = filler {
                sequence.narrow(lane, lanes);
            }
        }
        Ok(self)
    }

    /// The batch with all of the table's columns, in its order and canonical types, followed by
    /// whichever of `ROW_ID`, `ROW_COMMIT_VERSION` and `CHANGE_TYPE` it had.
    pub fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.complete(self.arrange(batch)?)
    }

    /// [`conform`](Self::conform) for updated rows whose generated columns at the places `kept` have
    /// their old values, which are not computed again.
    pub fn conform_keeping(&self, batch: &RecordBatch, kept: &[usize]) -> Result<RecordBatch> {
        self.complete(Arranged { kept: kept.to_vec(), ..self.arrange(batch)? })
    }

    /// The last identity values generated so far, which the commit must record.
    pub fn identity_marks(&self) -> IdentityMarks {
        let mut marks = IdentityMarks::default();
        for (field, filler) in self.config.schema().fields.iter().zip(&self.fillers) {
            if let Filler::Identity(sequence) = filler {
                sequence.record(&field.name, &mut marks);
            }
        }
        marks
    }

    /// The cheap first half of `conform`: finds the columns, and takes identity values in order.
    pub(crate) fn arrange(&self, batch: &RecordBatch) -> Result<Arranged> {
        let table = self.config.arrow_schema();
        let given = batch.schema_ref().fields();
        let mut arranged = Arranged {
            columns: vec![None; table.fields().len()],
            hidden: Vec::new(),
            kept: Vec::new(),
            rows: batch.num_rows(),
        };
        for (at, (field, array)) in given.iter().zip(batch.columns()).enumerate() {
            let index = match table.fields().get(at) {
                Some(same) if same.name() == field.name() => Some(at),
                _ => position(table.fields(), field.name())?,
            };
            if let Some(index) = index {
                if arranged.columns[index].replace(array.clone()).is_some() {
                    // Two fields are one column: this fails, and names both.
                    position(given, field.name())?;
                }
                continue;
            }
            // A user's column that happens to have such a name must not be taken for ours.
            let hidden =
                HIDDEN.iter().find(|(name, _)| name == field.name() && self.origin != Origin::New);
            let (name, data_type) = hidden.ok_or_else(|| unknown_column(field.name()))?;
            let array = cast_lossless(array, data_type).context(|| place(name))?;
            let field = ArrowField::new(*name, array.data_type().clone(), true);
            arranged.hidden.push((Arc::new(field), array));
        }
        for (index, filler) in self.fillers.iter().enumerate() {
            let Filler::Identity(sequence) = filler else { continue };
            let filled = sequence.fill(arranged.columns[index].take(), arranged.rows, self.origin);
            arranged.columns[index] = Some(filled.context(|| place(table.field(index).name()))?);
        }
        Ok(arranged)
    }

    /// Whether `complete` has nothing to compute for this batch.
    pub(crate) fn is_free(&self, arranged: &Arranged) -> bool {
        let mut columns = arranged.columns.iter().zip(self.config.arrow_schema().fields());
        !self.looks_at_values
            && columns.all(|(array, field)| {
                array.as_ref().is_some_and(|array| array.data_type() == field.data_type())
            })
    }

    /// The second half of `conform`: casts, computes and checks.
    pub(crate) fn complete(&self, arranged: Arranged) -> Result<RecordBatch> {
        let Arranged { columns: given, hidden, kept, rows } = arranged;
        let table = self.config.arrow_schema();
        let fields = &self.config.schema().fields;
        let mut columns = Vec::with_capacity(given.len() + hidden.len());
        for (index, (field, array)) in fields.iter().zip(&given).enumerate() {
            columns.push(self.column(index, array.as_ref(), rows).context(|| place(&field.name))?);
        }

        // What generated columns are computed from. NOT NULL does not hold in it yet.
        let mut unchecked = None;
        for (index, filler) in self.fillers.iter().enumerate() {
            let Filler::Generated(generated) = filler else { continue };
            if kept.contains(&index) {
                continue;
            }
            let inputs = match &mut unchecked {
                Some(batch) => batch,
                none => none.insert(batch_of(all_nullable(table), columns.clone(), rows)?),
            };
            if given[index].is_some() {
                generated.rule.enforce(inputs)?;
            } else {
                let values = generated.expression.evaluate(inputs);
                let values = values.and_then(|array| self.null_if_empty_partition(index, array));
                columns[index] = values.context(|| place(&fields[index].name))?;
            }
        }

        for (field, array) in fields.iter().zip(&columns).filter(|(field, _)| !field.nullable) {
            require_values(array, None).context(|| place(&field.name))?;
        }
        let mut schema = table.clone();
        if !hidden.is_empty() {
            let fields = table.fields().iter().chain(hidden.iter().map(|(field, _)| field));
            schema = Arc::new(ArrowSchema::new(fields.cloned().collect::<Vec<_>>()));
            columns.extend(hidden.into_iter().map(|(_, array)| array));
        }
        let batch = batch_of(schema, columns, rows)?;
        self.rules.iter().try_for_each(|rule| rule.enforce(&batch))?;
        self.lengths.iter().try_for_each(|limit| limit.enforce(&batch))?;
        Ok(batch)
    }

    /// The table's column at `index`: the `given` values cast and validated, or else its default.
    fn column(&self, index: usize, given: Option<&ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let field = &self.config.schema().fields[index];
        let arrow = self.config.arrow_schema().field(index).data_type();
        let array = match (given, &self.fillers[index]) {
            (Some(array), _) => cast_to(array, &field.data_type, arrow)?,
            (None, Filler::Default(sql)) => {
                self.default_values(sql, field, rows).context(|| format!("DEFAULT {sql}"))?
            }
            (None, _) => new_null_array(arrow, rows),
        };
        if given.is_some() && self.origin != Origin::Table {
            if self.config.supports(Feature::Geospatial) {
                spatial::validate(self.config.physical_schema().field(index), &array)?;
            }
            validate(&array, &field.data_type)?;
        }
        self.null_if_empty_partition(index, array)
    }

    /// A default is bound only when it is needed, so one that we cannot evaluate blocks no other write.
    fn default_values(&self, sql: &str, field: &Field, rows: usize) -> Result<ArrayRef> {
        let bound = Expr::of_table(sql, &self.config, self.now_ms)?.bind(&Schema::default())?;
        let no_columns = batch_of(ArrowSchema::empty().into(), Vec::new(), rows)?;
        bound.cast_to(&field.data_type)?.evaluate(&no_columns)
    }

    /// An empty partition value is read back as null, so the rules must see it as null.
    fn null_if_empty_partition(&self, index: usize, array: ArrayRef) -> Result<ArrayRef> {
        let is_partition = self.config.partition_indices().contains(&index);
        let offsets = match array.data_type() {
            Arrow::Utf8 if is_partition => array.as_string::<i32>().offsets(),
            Arrow::Binary if is_partition => array.as_binary::<i32>().offsets(),
            _ => return Ok(array),
        };
        // Unlike `any`, this has no branch, so it is vectorised.
        if !offsets.lengths().fold(false, |any, length| any | (length == 0)) {
            return Ok(array);
        }
        let empty =
            BooleanArray::from(offsets.lengths().map(|length| length == 0).collect::<Vec<_>>());
        Ok(nullif(&array, &empty)?)
    }
}

/// A batch's columns in the table's order, not yet cast.
pub(crate) struct Arranged {
    columns: Vec<Option<ArrayRef>>,
    hidden: Vec<(FieldRef, ArrayRef)>,
    kept: Vec<usize>,
    rows: usize,
}

fn filler(field: &Field, config: &TableConfig, now_ms: i64) -> Result<Filler> {
    let schema = config.schema();
    if let Some(identity) = field.identity() {
        return Ok(Filler::Identity(Sequence::new(&identity)?));
    }
    if let Some(sql) = field.generation_expression() {
        let name = format!("`{}` GENERATED ALWAYS AS ({sql})", field.name);
        let expression = Expr::of_table(sql, config, now_ms).context(|| &name)?;
        let values = expression
            .bind(schema)
            .and_then(|bound| bound.cast_to(&field.data_type))
            .context(|| &name)?;
        let column = Expr::column(ColumnPath::new([field.name.clone()]));
        let rule = Rule::new(name, &column.compare(Comparison::NullSafeEq, expression), schema)?;
        return Ok(Filler::Generated(Box::new(Generated { expression: values, rule })));
    }
    Ok(field.default_expression().map_or(Filler::Null, |sql| Filler::Default(sql.to_owned())))
}

fn place(column: &str) -> String {
    format!("column `{column}`")
}

fn all_nullable(schema: &ArrowSchema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>()))
}

pub(crate) fn batch_of(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}
