//! Spark SQL as text: expressions, column definitions, and the clauses of MERGE and ALTER TABLE.
//!
//! One recursive-descent [`Parser`](parser::Parser) serves them all; each file adds one part of the grammar.

mod alter;
mod ddl;
mod display;
mod expression;
mod lexer;
mod literal;
mod merge;
mod parser;

pub use alter::{AlterClause, ColumnChange, NewColumn, Position};
pub use ddl::{parse_schema, parse_text_limits, parse_type};
pub use merge::{Assignment, MergeAction, MergeClause, When};
