//! A scan's options, and what they come to once they are checked against the table's schema.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema as ArrowSchema, SchemaRef};
use deltaic_expr::{Bound, Expr};
use deltaic_format::variant;
use deltaic_protocol::{ColumnPath, Field, Result, Schema, TableConfig};
use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::prune::Skipper;
use crate::sources::{ColumnSources, as_view, change_columns, row_columns};

/// Which columns and rows a scan returns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ScanOptions {
    /// Columns in any letter case, any of the protocol's `columns`, and expressions such as paths.
    /// `None` is the table's columns.
    pub columns: Option<Vec<String>>,
    /// Return only the rows of which this is true.
    pub predicate: Option<Expr>,
    /// Leave out row groups and pages of which this cannot be true, but test no row against it.
    pub skip: Option<Expr>,
    /// Stop each stream after this many rows.
    pub limit: Option<u64>,
    /// Return variants as JSON text.
    pub variant_json: bool,
    /// Return top-level strings as views.
    pub string_views: bool,
    /// Make every column nullable, so that files that break a NOT NULL can be read.
    pub all_nullable: bool,
    /// The tasks are those of the change feed, whose three columns follow the table's.
    pub changes: bool,
}

impl ScanOptions {
    /// The schema of the batches. It fails if the options do not fit the table.
    pub fn schema(&self, config: &TableConfig) -> Result<SchemaRef> {
        Ok(Shape::new(config, self)?.schema)
    }

    /// What the predicate and `skip` say of the table's own columns: only those have statistics.
    pub fn condition_on(&self, config: &TableConfig) -> Option<Expr> {
        let is_own = |path: &&ColumnPath| config.schema().field(&path.parts()[0]).is_some();
        let parts = [&self.predicate, &self.skip].into_iter().flatten().flat_map(Expr::conjuncts);
        let parts: Vec<_> =
            parts.filter(|part| part.columns().iter().all(is_own)).cloned().collect();
        (!parts.is_empty()).then(|| Expr::all(parts))
    }
}

/// The columns that a scan reads and returns, and its tests on rows and statistics.
pub(crate) struct Shape {
    /// The schema of the result: that of `output` or of the `selection`, but for variants as JSON.
    pub schema: SchemaRef,
    /// How the result's columns are computed from the output's, unless they are those.
    pub selection: Option<Selection>,
    pub output: Arc<ColumnSources>,
    /// The output's columns, then those that only the predicate names.
    pub working: Arc<ColumnSources>,
    pub filter: Option<Arc<Filter>>,
    pub skipper: Option<Skipper>,
}

impl Shape {
    pub fn new(config: &TableConfig, options: &ScanOptions) -> Result<Self> {
        let mut available = config.schema().clone();
        if options.changes {
            available.fields.extend(change_columns());
        }
        let mut names = match &options.columns {
            Some(names) => names.clone(),
            None => available.fields.iter().map(|field| field.name.clone()).collect(),
        };
        // The columns of a row's position are offered only to those who name them.
        let tested = options.predicate.iter().flat_map(Expr::columns).map(|path| &path.parts()[0]);
        let named: Vec<&String> = names.iter().chain(tested).collect();
        let asked = row_columns().into_iter().filter(|field| named.contains(&&field.name));
        available.fields.extend(asked.filter(|field| config.schema().field(&field.name).is_none()));

        let selection = Selection::of(&names, &available)?;
        if let Some(selection) = &selection {
            names.clone_from(&selection.inputs);
        }
        let tested = match &options.predicate {
            Some(predicate) => top_level_names(predicate, &available)?,
            None => Vec::new(),
        };
        let sources =
            |names: &[String]| ColumnSources::new(config, &available, names, options.all_nullable);
        let returned = |names: &[String]| -> Result<_> {
            let mut columns = sources(names)?;
            // Expressions take plain strings.
            if options.string_views && selection.is_none() {
                columns = columns.with_views_except(&tested);
            }
            Ok(Arc::new(columns))
        };
        let output = returned(&names)?;
        let mut filter = None;
        if let Some(predicate) = &options.predicate {
            let predicate = predicate.bind_predicate(&available)?;
            filter = Some(Arc::new(Filter { predicate, sources: Arc::new(sources(&tested)?) }));
        }
        let mut skipper = None;
        if let Some(condition) = options.condition_on(config) {
            let sources = sources(&top_level_names(&condition, &available)?)?;
            skipper = Some(Skipper::new(&condition, config, sources)?);
        }
        names.extend(tested.iter().filter(|name| output.schema.index_of(name).is_err()).cloned());
        let working = returned(&names)?;

        let mut schema = selection.as_ref().map_or(&output.schema, |it| &it.schema).clone();
        if options.string_views {
            schema = map_fields(&schema, as_view);
        }
        if options.variant_json {
            schema = map_fields(&schema, variant::json_field);
        }
        Ok(Self { schema, selection, output, working, filter, skipper })
    }
}

fn map_fields(schema: &ArrowSchema, change: fn(&FieldRef) -> FieldRef) -> SchemaRef {
    Arc::new(ArrowSchema::new(Vec::from_iter(schema.fields().iter().map(change))))
}

/// A result whose columns are computed, since some are expressions such as paths.
pub(crate) struct Selection {
    pub values: Vec<Bound>,
    schema: SchemaRef,
    /// The columns that `values` are computed from.
    inputs: Vec<String>,
}

impl Selection {
    /// `None` if each of `names` is the name of a column.
    fn of(names: &[String], schema: &Schema) -> Result<Option<Self>> {
        // Looking at a name's own place first spares a wide table a search for each column.
        let is_column = |(place, name): (usize, &String)| {
            schema.fields.get(place).is_some_and(|field| field.name == *name)
                || schema.field(name).is_some()
        };
        if names.iter().enumerate().all(is_column) {
            return Ok(None);
        }
        let (mut expressions, mut values, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let expression = match (schema.require(name), Expr::parse(name)) {
                (Ok(_), _) => Expr::column(ColumnPath::new([name])),
                // Another dialect's quoted name, or a number, is a mistake and no constant.
                (Err(_), Ok(expression)) if !expression.columns().is_empty() => expression,
                (Err(unknown), _) => return Err(unknown),
            };
            let bound = expression.bind(schema)?;
            let nullable = bound.data_type().to_nullable();
            let bound = bound.cast_to(&nullable)?;
            let name = schema.field(name).map_or(name, |field| &field.name);
            fields.push(Field::new(name, bound.data_type().to_nullable(), true));
            values.push(bound);
            expressions.push(expression);
        }
        let inputs = top_level_names(&Expr::And(expressions), schema)?;
        Ok(Some(Self { values, schema: Schema::new(fields).to_arrow(), inputs }))
    }
}

/// The distinct columns that hold what `expr` names, as the schema spells them.
fn top_level_names(expr: &Expr, schema: &Schema) -> Result<Vec<String>> {
    let places = expr.columns().into_iter().map(|path| schema.require(&path.parts()[0]));
    let mut places = places.collect::<Result<Vec<_>>>()?;
    places.sort_unstable();
    places.dedup();
    Ok(places.into_iter().map(|place| schema.fields[place].name.clone()).collect())
}
