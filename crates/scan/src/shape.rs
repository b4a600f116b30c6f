//! A scan's options, checked against the table's schema.

use std::sync::Arc;

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use deltaic_expr::{Bound, Expr};
use deltaic_format::variant;
use deltaic_protocol::{ColumnPath, Field, Result, Schema, TableConfig};
use deltaic_stats::Pruner;

use crate::ScanOptions;
use crate::filter::Filter;
use crate::layout::{Layout, as_view, change_columns, row_columns};
use crate::prune::Skipper;

/// The columns that a scan reads and returns, and its tests on rows and statistics.
pub(crate) struct Shape {
    /// The schema of the result: that of `output` or of the `selection`, but for variants as JSON.
    pub schema: SchemaRef,
    /// How the result's columns are computed from the output's, unless they are those.
    pub selection: Option<Vec<Bound>>,
    pub output: Arc<Layout>,
    /// The output's columns, then those that only the predicate names.
    pub working: Arc<Layout>,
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

        let selected = selection(&names, &available)?;
        let mut result_schema = None;
        if let Some(selected) = &selected {
            let fields = names.iter().zip(selected).map(|(name, (_, values))| {
                let name = available.field(name).map_or(name, |field| &field.name);
                Field::new(name, values.data_type().to_nullable(), true)
            });
            result_schema = Some(Schema::new(fields).to_arrow());
            names = top_level_names(
                &Expr::And(selected.iter().map(|(e, _)| e.clone()).collect()),
                &available,
            )?;
        }

        let layout =
            |names: &[String]| Layout::new(config, &available, names, options.all_nullable);
        // Expressions take plain strings.
        let computed_from = match &options.predicate {
            Some(predicate) => top_level_names(predicate, &available)?,
            None => Vec::new(),
        };
        let returned = |names: &[String]| match options.string_views && selected.is_none() {
            true => Result::<_>::Ok(layout(names)?.with_views_except(&computed_from)),
            false => layout(names),
        };
        let output = Arc::new(returned(&names)?);
        let mut filter = None;
        if let Some(predicate) = &options.predicate {
            let bound = predicate.bind_predicate(&available)?;
            let tested = top_level_names(predicate, &available)?;
            filter =
                Some(Arc::new(Filter { predicate: bound, layout: Arc::new(layout(&tested)?) }));
            names.extend(tested.into_iter().filter(|name| output.schema.index_of(name).is_err()));
        }
        let mut skipper = None;
        if let Some(condition) = options.condition_on(config) {
            let layout = layout(&top_level_names(&condition, &available)?)?;
            skipper = Some(Skipper { pruner: Pruner::new(&condition, config)?, layout });
        }
        let mut schema = result_schema.unwrap_or_else(|| output.schema.clone());
        if options.string_views {
            schema =
                Arc::new(ArrowSchema::new(schema.fields().iter().map(as_view).collect::<Vec<_>>()));
        }
        if options.variant_json {
            let fields: Vec<_> = schema.fields().iter().map(variant::json_field).collect();
            schema = Arc::new(ArrowSchema::new(fields));
        }
        let working = Arc::new(returned(&names)?);
        let selection = selected.map(|all| all.into_iter().map(|(_, values)| values).collect());
        Ok(Self { schema, selection, output, working, filter, skipper })
    }
}

/// What each of `names` stands for, if any is not the name of a column.
fn selection(names: &[String], schema: &Schema) -> Result<Option<Vec<(Expr, Bound)>>> {
    let is_in_place = |(place, name): (usize, &String)| {
        schema.fields.get(place).is_some_and(|field| field.name == *name)
            || schema.field(name).is_some()
    };
    if names.iter().enumerate().all(is_in_place) {
        return Ok(None);
    }
    let select = |name: &String| {
        let expression = match (schema.require(name), Expr::parse(name)) {
            (Ok(_), _) => Expr::column(ColumnPath::new([name])),
            // Another dialect's quoted name, or a number, is a mistake and no constant.
            (Err(_), Ok(expression)) if !expression.columns().is_empty() => expression,
            (Err(unknown), _) => return Err(unknown),
        };
        let values = expression.bind(schema)?;
        let nullable = values.data_type().to_nullable();
        Ok((expression, values.cast_to(&nullable)?))
    };
    names.iter().map(select).collect::<Result<_>>().map(Some)
}

/// The distinct columns that hold what `expr` names, as the schema spells them.
fn top_level_names(expr: &Expr, schema: &Schema) -> Result<Vec<String>> {
    let places = expr.columns().into_iter().map(|path| schema.require(&path.parts()[0]));
    let mut places = places.collect::<Result<Vec<_>>>()?;
    places.sort_unstable();
    places.dedup();
    Ok(places.into_iter().map(|place| schema.fields[place].name.clone()).collect())
}
