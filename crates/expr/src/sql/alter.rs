//! The clauses of Spark's ALTER TABLE.

use deltaic_protocol::{ColumnPath, DataType, Field, Result};

use super::lexer::Token;
use super::parser::Parser;

/// One change to a table's definition.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum AlterClause {
    /// `ADD COLUMNS (a INT, s.b STRING AFTER c)`
    AddColumns(Vec<NewColumn>),
    /// `DROP COLUMNS [IF EXISTS] (a, s.b)`
    DropColumns { columns: Vec<ColumnPath>, if_exists: bool },
    /// `RENAME COLUMN column TO name`
    RenameColumn { column: ColumnPath, name: String },
    /// `ALTER COLUMN column change`
    AlterColumn { column: ColumnPath, change: ColumnChange },
    /// `ADD CONSTRAINT name CHECK (sql)`
    AddConstraint { name: String, sql: String },
    /// `DROP CONSTRAINT [IF EXISTS] name`
    DropConstraint { name: String, if_exists: bool },
    /// `SET TBLPROPERTIES ('key' = 'value')`
    SetProperties(Vec<(String, String)>),
    /// `UNSET TBLPROPERTIES [IF EXISTS] ('key')`
    UnsetProperties { keys: Vec<String>, if_exists: bool },
    /// `CLUSTER BY (a, b)`; `CLUSTER BY NONE` has no columns.
    ClusterBy(Vec<ColumnPath>),
    /// `COMMENT 'text'` or `COMMENT NULL`, on the table itself.
    Comment(Option<String>),
    /// `ALTER COLUMN column SYNC IDENTITY`
    SyncIdentity(ColumnPath),
    /// `DROP FEATURE name [TRUNCATE HISTORY]`
    DropFeature { name: String, truncate_history: bool },
}

/// A column or nested field to add.
#[derive(Debug, Clone, PartialEq)]
pub struct NewColumn {
    /// The names of the struct that it goes into; none for a column of the table.
    pub parent: Vec<String>,
    /// Its definition.
    pub field: Field,
    /// Its place among its siblings; last when `None`.
    pub position: Option<Position>,
}

/// A place among the fields of a struct.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Position {
    /// `FIRST`
    First,
    /// `AFTER name`
    After(String),
}

/// What `ALTER COLUMN` does.
#[derive(Debug, Clone, PartialEq)]
pub enum ColumnChange {
    /// `TYPE BIGINT`
    Type {
        /// The new type.
        data_type: DataType,
        /// `varchar(9)` or `char(9)`, for a string with a limit.
        declared: Option<String>,
    },
    /// `COMMENT 'text'`
    Comment(String),
    /// `DROP NOT NULL` is true and `SET NOT NULL` is false.
    Nullable(bool),
    /// `SET DEFAULT sql` or `DROP DEFAULT`
    Default(Option<String>),
    /// `FIRST` or `AFTER name`
    Move(Position),
}

impl AlterClause {
    /// Parses what follows `ALTER TABLE name` in Spark.
    pub fn parse(sql: &str) -> Result<Self> {
        Parser::whole(sql, Parser::alter_clause)
    }
}

impl Parser<'_> {
    fn alter_clause(&mut self) -> Result<AlterClause> {
        if self.sees("ALTER TABLE") {
            return Err(self.error("leave out ALTER TABLE and the table's name"));
        }
        Ok(if self.eat_any(&["ADD COLUMNS", "ADD COLUMN"]) {
            AlterClause::AddColumns(self.maybe_parenthesized(Self::new_column)?)
        } else if self.eat_any(&["DROP COLUMNS", "DROP COLUMN"]) {
            let if_exists = self.eat("IF EXISTS");
            AlterClause::DropColumns { if_exists, columns: self.maybe_parenthesized(Self::path)? }
        } else if self.eat("RENAME COLUMN") {
            let column = self.path()?;
            self.expect("TO")?;
            AlterClause::RenameColumn { column, name: self.name()? }
        } else if self.eat_any(&["ALTER COLUMN", "CHANGE COLUMN", "ALTER", "CHANGE"]) {
            let column = self.path()?;
            if self.eat("SYNC IDENTITY") {
                AlterClause::SyncIdentity(column)
            } else {
                AlterClause::AlterColumn { column, change: self.column_change()? }
            }
        } else if self.eat("DROP FEATURE") {
            let name = self.property_key()?;
            AlterClause::DropFeature { name, truncate_history: self.eat("TRUNCATE HISTORY") }
        } else if self.eat("ADD CONSTRAINT") {
            let name = self.name()?;
            self.expect("CHECK (")?;
            let sql = self.expression_text()?;
            self.expect(")")?;
            AlterClause::AddConstraint { name, sql }
        } else if self.eat("DROP CONSTRAINT") {
            AlterClause::DropConstraint { if_exists: self.eat("IF EXISTS"), name: self.name()? }
        } else if self.eat("SET TBLPROPERTIES") {
            AlterClause::SetProperties(self.parenthesized(Self::property)?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            let if_exists = self.eat("IF EXISTS");
            AlterClause::UnsetProperties {
                if_exists,
                keys: self.parenthesized(Self::property_key)?,
            }
        } else if self.eat("CLUSTER BY") {
            AlterClause::ClusterBy(if self.eat("NONE") {
                Vec::new()
            } else {
                self.parenthesized(Self::path)?
            })
        } else if self.eat("COMMENT") {
            AlterClause::Comment(if self.eat("NULL") { None } else { Some(self.text()?) })
        } else {
            return Err(self.expected(
                "ADD, DROP, RENAME or ALTER COLUMN, ADD or DROP CONSTRAINT, SET or UNSET TBLPROPERTIES, \
                 CLUSTER BY, COMMENT or DROP FEATURE",
            ));
        })
    }

    fn new_column(&mut self) -> Result<NewColumn> {
        let mut parent = self.dotted_names()?;
        let field = self.column_definition(parent.pop().unwrap_or_default())?;
        Ok(NewColumn { parent, field, position: self.column_position()? })
    }

    fn column_position(&mut self) -> Result<Option<Position>> {
        if self.eat("AFTER") {
            return Ok(Some(Position::After(self.name()?)));
        }
        Ok(self.eat("FIRST").then_some(Position::First))
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        Ok(if self.eat_any(&["TYPE", "SET DATA TYPE"]) {
            ColumnChange::Type { declared: self.declared_length(), data_type: self.data_type()? }
        } else if self.eat("COMMENT") {
            ColumnChange::Comment(self.text()?)
        } else if self.eat("SET NOT NULL") {
            ColumnChange::Nullable(false)
        } else if self.eat("DROP NOT NULL") {
            ColumnChange::Nullable(true)
        } else if self.eat("SET DEFAULT") {
            ColumnChange::Default(Some(self.expression_text()?))
        } else if self.eat("DROP DEFAULT") {
            ColumnChange::Default(None)
        } else if let Some(position) = self.column_position()? {
            ColumnChange::Move(position)
        } else {
            return Err(self.expected(
                "TYPE, COMMENT, SET or DROP NOT NULL, SET or DROP DEFAULT, SYNC IDENTITY, FIRST or AFTER",
            ));
        })
    }

    fn property_key(&mut self) -> Result<String> {
        if matches!(self.peek(), Token::Text(_)) {
            self.text()
        } else {
            Ok(self.dotted_names()?.join("."))
        }
    }

    fn property(&mut self) -> Result<(String, String)> {
        let key = self.property_key()?;
        self.eat("=");
        let first = self.at;
        if self.eat_any(&["TRUE", "FALSE"]) {
            return Ok((key, self.source_since(first).to_lowercase()));
        }
        if matches!(self.peek_at(usize::from(self.sees("-"))), Token::Number(_, "")) {
            self.eat("-");
            self.at += 1;
            return Ok((key, self.source_since(first).to_owned()));
        }
        Ok((key, self.text()?))
    }
}
