//! Delta's columns are found in any letter case. DataFusion lowers a bare name, and then finds only
//! a column that is spelled so.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{DataType, Fields, SchemaRef};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectNamePart, Statement, VisitMut, VisitorMut,
};

/// Spells each bare name in `statement` as the columns of that name are spelled.
pub(super) fn match_columns(statement: &mut Statement, schemas: &[SchemaRef]) {
    let mut spellings = Spellings::default();
    schemas.iter().for_each(|schema| spellings.add(schema.fields()));
    let ControlFlow::Continue(()) = statement.visit(&mut spellings);
}

/// By a name in lower case, its spellings among the columns.
#[derive(Default)]
struct Spellings(HashMap<String, Vec<String>>);

impl Spellings {
    fn add(&mut self, fields: &Fields) {
        for field in fields {
            let known = self.0.entry(field.name().to_lowercase()).or_default();
            if !known.contains(field.name()) {
                known.push(field.name().clone());
            }
            if let DataType::Struct(inner) = field.data_type() {
                self.add(inner);
            }
        }
    }
}

impl VisitorMut for Spellings {
    type Break = Infallible;

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<Infallible> {
        let spelling = match self.0.get(&name.value.to_lowercase()).map(Vec::as_slice) {
            Some([only]) => Some(only),
            // Where tables differ, a name means the column that is spelled as it is.
            Some(several) => several.iter().find(|spelling| **spelling == name.value),
            None => None,
        };
        if let Some(spelling) = spelling
            && name.quote_style.is_none()
        {
            name.value.clone_from(spelling);
            name.quote_style = Some('"');
        }
        ControlFlow::Continue(())
    }

    /// A column named `Count` does not rename the function.
    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Function(call) = expression
            && let [ObjectNamePart::Identifier(name)] = &mut call.name.0[..]
        {
            name.quote_style = None;
        }
        ControlFlow::Continue(())
    }
}
