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
    /// The expression, and the rule that holds a supplied value to it.
    Generated(Box<(Bound, Rule)>),
    Identity(Sequence),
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
        let fillers = fields.iter().map(|field| match origin {
            Origin::Table => Ok(Filler::Null),
            _ => filler(field, &config, now_ms).context(|| place(&field.name)),
        });
        let fillers = fillers.collect::<Result<Vec<_>>>()?;
        let (rules, lengths) = match origin {
            Origin::Table => Default::default(),
            _ => (
                Rule::of_table(&config, now_ms)?,
                LengthLimit::all(config.schema(), &ColumnPath::default()),
            ),
        };
        let looks_at_values = !rules.is_empty()
            || !lengths.is_empty()
            || fillers.iter().any(|filler| matches!(filler, Filler::Generated(_)))
            || (origin != Origin::Table && config.supports(Feature::Geospatial))
            || (origin != Origin::Table
                && fields.iter().any(|field| needs_validation(&field.data_type)));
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
        let (table, given) = (self.config.arrow_schema(), batch.schema_ref().fields());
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
                    position(given, field.name())?;
                }
                continue;
            }
            // A user's column that happens to have such a name must not be taken for ours.
            let hidden =
                HIDDEN.iter().find(|(name, _)| name == field.name() && self.origin != Origin::New);
            let (name, data_type) = hidden.ok_or_else(|| unknown_column(field.name()))?;
            let array = cast_lossless(array, data_type).context(|| place(name))?;
            arranged
                .hidden
                .push((Arc::new(ArrowField::new(*name, array.data_type().clone(), true)), array));
        }
        for (index, filler) in self.fillers.iter().enumerate() {
            if let Filler::Identity(sequence) = filler {
                let given = arranged.columns[index]
                    .take()
                    .map(|array| cast_lossless(&array, &DataType::Long));
                let filled = given
                    .transpose()
                    .and_then(|given| sequence.fill(given, arranged.rows, self.origin));
                arranged.columns[index] =
                    Some(filled.context(|| place(table.field(index).name()))?);
            }
        }
        Ok(arranged)
    }

    /// Whether `complete` has nothing to compute for this batch.
    pub(crate) fn is_free(&self, arranged: &Arranged) -> bool {
        let mut columns = arranged.columns.iter().zip(self.config.arrow_schema().fields());
        !self.looks_at_values
            && columns.all(|(array, field)| {
                array.as_ref().is_some_and(|a| a.data_type() == field.data_type())
            })
    }

    /// The second half of `conform`: casts, computes and checks.
    pub(crate) fn complete(&self, arranged: Arranged) -> Result<RecordBatch> {
        let Arranged { columns: given, hidden, kept, rows } = arranged;
        let (table, fields) = (self.config.arrow_schema(), &self.config.schema().fields);
        let mut columns = Vec::with_capacity(given.len() + hidden.len());
        for (index, (field, array)) in fields.iter().zip(&given).enumerate() {
            let arrow = table.field(index).data_type();
            let array = match (array, &self.fillers[index]) {
                (Some(array), _) if self.origin == Origin::Table => {
                    cast_to(array, &field.data_type, arrow)
                }
                (Some(array), _) => cast_to(array, &field.data_type, arrow)
                    .and_then(|array| self.validate(index, &array).map(|()| array)),
                (None, Filler::Default(sql)) => self.default_values(sql, field, rows),
                (None, _) => Ok(new_null_array(arrow, rows)),
            };
            columns.push(
                array.and_then(|array| self.settle(index, array)).context(|| place(&field.name))?,
            );
        }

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
                generated.1.enforce(inputs)?;
            } else {
                let values =
                    generated.0.evaluate(inputs).and_then(|array| self.settle(index, array));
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

    fn validate(&self, index: usize, array: &ArrayRef) -> Result<()> {
        if self.config.supports(Feature::Geospatial) {
            spatial::validate(self.config.physical_schema().field(index), array)?;
        }
        validate(array, &self.config.schema().fields[index].data_type)
    }

    /// A default is bound only when it is needed, so one that we cannot evaluate blocks no other write.
    fn default_values(&self, sql: &str, field: &Field, rows: usize) -> Result<ArrayRef> {
        let evaluate = || {
            let bound = Expr::of_table(sql, &self.config, self.now_ms)?.bind(&Schema::default())?;
            bound.cast_to(&field.data_type)?.evaluate(&batch_of(
                ArrowSchema::empty().into(),
                Vec::new(),
                rows,
            )?)
        };
        evaluate().context(|| format!("DEFAULT {sql}"))
    }

    /// An empty partition value is read back as null, so the rules must see it as null.
    fn settle(&self, index: usize, array: ArrayRef) -> Result<ArrayRef> {
        let is_partition = self.config.partition_indices().contains(&index);
        let offsets = match array.data_type() {
            Arrow::Utf8 if is_partition => array.as_string::<i32>().offsets(),
            Arrow::Binary if is_partition => array.as_binary::<i32>().offsets(),
            _ => return Ok(array),
        };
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
        return Ok(Filler::Generated(Box::new((values, rule))));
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
