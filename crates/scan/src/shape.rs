//! A scan's options, checked against the table's schema.

use std::sync::Arc;

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use deltaic_expr::Expr;
use deltaic_format::variant;
use deltaic_protocol::{Result, Schema, TableConfig};
use deltaic_stats::Pruner;

use crate::ScanOptions;
use crate::filter::Filter;
use crate::layout::{Layout, change_columns, row_columns};
use crate::prune::Skipper;

/// The columns that a scan reads and returns, and its tests on rows and statistics.
pub(crate) struct Shape {
    /// The schema of the result: that of `output`, but for variants as JSON.
    pub schema: SchemaRef,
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

        let layout =
            |names: &[String]| Layout::new(config, &available, names, options.all_nullable);
        let output = Arc::new(layout(&names)?);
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
        let mut schema = output.schema.clone();
        if options.variant_json {
            let fields: Vec<_> = schema.fields().iter().map(variant::json_field).collect();
            schema = Arc::new(ArrowSchema::new(fields));
        }
        Ok(Self { schema, output, working: Arc::new(layout(&names)?), filter, skipper })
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
