//! Assignments, and the WHEN clauses of MERGE.

use deltaic_protocol::{ColumnPath, Result};
use serde::{Deserialize, Serialize};

use super::lexer::Token;
use super::parser::Parser;
use crate::Expr;

/// `column = value`, in UPDATE or in a clause of MERGE.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// The column or nested field, as written: it may start with the target's qualifier.
    pub column: ColumnPath,
    /// `None` stands for the keyword `DEFAULT`.
    pub value: Option<Expr>,
}

/// The rows that a clause of MERGE is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    /// Target rows that a source row matches.
    Matched,
    /// Source rows that match no target row.
    NotMatched,
    /// Target rows that no source row matches.
    NotMatchedBySource,
}

/// What a clause of MERGE does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum MergeAction {
    /// `DELETE`
    Delete,
    /// `UPDATE SET *`
    UpdateAll,
    /// `UPDATE SET a = x, b = y`
    Update(Vec<Assignment>),
    /// `INSERT *`
    InsertAll,
    /// `INSERT (a, b) VALUES (x, y)`
    Insert(Vec<Assignment>),
}

/// One clause of MERGE, such as `MATCHED AND s.gone THEN DELETE`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MergeClause {
    /// The rows that it is about.
    pub when: When,
    /// What must also hold for a row.
    pub condition: Option<Expr>,
    /// What happens to the row.
    pub action: MergeAction,
}

impl Assignment {
    /// Parses `a = 1, b.c = a + 1`.
    pub fn parse_list(sql: &str) -> Result<Vec<Self>> {
        Parser::whole(sql, |parser| parser.list(Parser::assignment))
    }
}

impl MergeClause {
    /// Parses one clause, with or without the word `WHEN` before it.
    pub fn parse(sql: &str) -> Result<Self> {
        Parser::whole(sql, Parser::merge_clause)
    }
}

impl Parser<'_> {
    fn assignment(&mut self) -> Result<Assignment> {
        let column = self.path()?;
        self.expect("=")?;
        Ok(Assignment { column, value: self.value_or_default()? })
    }

    fn value_or_default(&mut self) -> Result<Option<Expr>> {
        let stands_alone = matches!(self.peek_at(1), Token::End | Token::Symbol("," | ")" | ";"));
        if stands_alone && self.eat("DEFAULT") { Ok(None) } else { self.expression().map(Some) }
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        self.eat("WHEN");
        let when = if self.eat("MATCHED") {
            When::Matched
        } else if self.eat("NOT MATCHED BY SOURCE") {
            When::NotMatchedBySource
        } else if self.eat_any(&["NOT MATCHED BY TARGET", "NOT MATCHED"]) {
            When::NotMatched
        } else {
            return Err(self.expected("MATCHED, NOT MATCHED or NOT MATCHED BY SOURCE"));
        };
        let condition = if self.eat("AND") { Some(self.expression()?) } else { None };
        self.expect("THEN")?;
        let action = match when {
            When::NotMatched => self.insert()?,
            _ if self.eat("DELETE") => MergeAction::Delete,
            When::Matched if self.eat("UPDATE SET *") => MergeAction::UpdateAll,
            _ if self.eat("UPDATE SET") => MergeAction::Update(self.list(Self::assignment)?),
            _ => return Err(self.expected("DELETE or UPDATE SET")),
        };
        Ok(MergeClause { when, condition, action })
    }

    fn insert(&mut self) -> Result<MergeAction> {
        self.expect("INSERT")?;
        if self.eat("*") {
            return Ok(MergeAction::InsertAll);
        }
        let columns = self.parenthesized(Self::path)?;
        self.expect("VALUES")?;
        let first = self.at;
        let values = self.parenthesized(Self::value_or_default)?;
        if columns.len() != values.len() {
            let problem =
                format!("INSERT names {} columns and gives {} values", columns.len(), values.len());
            return Err(self.error_at(first, &problem));
        }
        Ok(MergeAction::Insert(
            columns
                .into_iter()
                .zip(values)
                .map(|(column, value)| Assignment { column, value })
                .collect(),
        ))
    }
}
