//! Spark SQL expressions, parsed and evaluated on Arrow arrays.
//!
//! [`Expr::parse`] reads SQL into a tree, [`Expr::bind`] resolves its names and types against a
//! schema, and the resulting [`Bound`] computes it for record batches. The semantics are those of
//! Spark in ANSI mode, with UTC as the session's zone. SQL that a table holds is in the table's own
//! zone: see [`Expr::of_table`].
//!
//! The same parser reads column definitions ([`parse_schema`]) and the clauses of MERGE and ALTER
//! TABLE ([`MergeClause`], [`AlterClause`]).

mod arrays;
mod bind;
mod cast;
mod cast_cells;
mod cells;
mod coerce;
mod collation;
mod compare;
mod evaluate;
mod functions;
mod node;
mod padding;
mod quotes;
mod sql;
mod tree;
mod unify;
mod validate;
pub mod variant;
pub mod variant_text;
mod zone;

pub use arrays::{rows_equal_to, struct_field};
pub use bind::Bound;
pub use cast::cast;
pub use coerce::common_type;
pub use compare::{ValueSet, compare, normalize, repeated_key};
pub use deltaic_protocol::{calendar, decimal};
pub use functions::function_names;
pub use node::{Function, Node, Op};
pub use sql::{
    AlterClause, Assignment, ColumnChange, MergeAction, MergeClause, NewColumn, Position, When,
    parse_schema, parse_text_limits, parse_type,
};
pub use tree::{Comparison, Expr, MAX_DEPTH};
pub use validate::{validate_changes, validate_table};
pub use zone::{ZonedRule, rules_assuming_utc};
