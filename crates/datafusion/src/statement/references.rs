//! Finds the tables that a statement names, and gives each a plain name.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, Statement, TableAlias,
    TableFactor, TableVersion, VisitMut, VisitorMut,
};
use deltaic::{Error, ErrorKind, Result, Version};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reference {
    /// A name that the caller gave, or a location.
    pub name: String,
    pub view: View,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum View {
    Present,
    Version(Version),
    Time(i64),
    Changes(Version, Option<Version>),
}

/// Replaces each reference in `statement` by a name, and returns the names with what they stand for.
pub(super) fn replace(statement: &mut Statement) -> Result<Vec<(String, Reference)>> {
    let mut finder = Finder::default();
    match statement.visit(&mut finder) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(finder.found),
    }
}

#[derive(Default)]
struct Finder {
    found: Vec<(String, Reference)>,
    /// The names that stand for something else: those of WITH, in lower case, and table functions.
    taken: HashSet<String>,
}

impl Finder {
    fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(&name.to_lowercase()) || self.found.iter().any(|(own, _)| own == name)
    }

    fn name_for(&mut self, reference: Reference) -> ObjectName {
        let known = self.found.iter().position(|(_, other)| *other == reference);
        let index = known.unwrap_or_else(|| {
            let name = format!("{}#{}", stem(&reference.name), self.found.len() + 1);
            self.found.push((name, reference));
            self.found.len() - 1
        });
        Ident::with_quote('"', &self.found[index].0).into()
    }

    fn replace_factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args, version, .. } = factor else { return Ok(()) };
        let written = location(name);
        let reference = match args {
            Some(call) if written.eq_ignore_ascii_case("table_changes") => changes(&call.args)?,
            Some(_) => {
                self.taken.insert(written.to_lowercase());
                return Ok(());
            }
            None if self.is_taken(&written) => return Ok(()),
            None => Reference { name: written, view: view(version.take())? },
        };
        let own_name = Ident::new(stem(&reference.name));
        alias.get_or_insert(TableAlias {
            explicit: true,
            name: own_name,
            columns: Vec::new(),
            at: None,
        });
        *name = self.name_for(reference);
        *args = None;
        Ok(())
    }
}

impl VisitorMut for Finder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.taken.extend(tables.map(|table| table.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.replace_factor(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    /// What is left by now is the target of an INSERT, a TRUNCATE or a DESCRIBE.
    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> ControlFlow<Error> {
        let name = location(relation);
        if !self.is_taken(&name) {
            *relation = self.name_for(Reference { name, view: View::Present });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        match statement {
            Statement::CreateTable(_) | Statement::AlterTable(_) | Statement::Drop { .. } => {
                let message = "SQL queries and changes rows; to make or alter a table, use create, \
                               write or alter";
                ControlFlow::Break(invalid(message))
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

/// `sales.csv` is one name, and Spark's ``delta.`path` `` is the path.
fn location(name: &ObjectName) -> String {
    let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
    match parts[..] {
        [format, path]
            if format.value.eq_ignore_ascii_case("delta") && path.quote_style.is_some() =>
        {
            path.value.clone()
        }
        _ => parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join("."),
    }
}

/// The name by which the statement can qualify the columns of what is at `location`.
fn stem(location: &str) -> &str {
    let path = location.split('?').next().unwrap_or(location).trim_end_matches('/');
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

fn view(version: Option<TableVersion>) -> Result<View> {
    match version {
        None => Ok(View::Present),
        Some(TableVersion::VersionAsOf(number)) => version_of(&number).map(View::Version),
        Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time)) => {
            deltaic::text::parse_timestamp(&text_of(&time)?).map(View::Time)
        }
        Some(other) => Err(invalid(format!("write VERSION AS OF or TIMESTAMP AS OF, not{other}"))),
    }
}

fn changes(arguments: &[FunctionArg]) -> Result<Reference> {
    let values = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    match values.collect::<Option<Vec<_>>>().as_deref() {
        Some([table, first, last @ ..]) if last.len() <= 1 => {
            let last = last.first().map(|last| version_of(last)).transpose()?;
            Ok(Reference { name: text_of(table)?, view: View::Changes(version_of(first)?, last) })
        }
        _ => Err(invalid("write table_changes('table', first version [, last version])")),
    }
}

fn text_of(value: &Expr) -> Result<String> {
    let text = match value {
        Expr::Value(value) => value.value.clone().into_string(),
        Expr::Identifier(name) => Some(name.value.clone()),
        _ => None,
    };
    text.ok_or_else(|| invalid(format!("expected a text in quotes, not {value}")))
}

fn version_of(value: &Expr) -> Result<Version> {
    let version = value.to_string().parse();
    version.map_err(|_| invalid(format!("{value} is not the number of a version")))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message.into())
}
