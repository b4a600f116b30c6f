//! Text in double quotes, which Spark takes for a string and standard SQL for a name.
//!
//! Where there is a column of that name, a guess could delete every row, so it is refused. What a
//! table has stored was accepted by Spark, and means a string.

use deltaic_protocol::{Result, Scalar, Schema, bail};

use crate::Expr;

impl Expr {
    /// [`Expr::parse`] for SQL that a table has stored.
    pub(crate) fn parse_stored(sql: &str) -> Result<Self> {
        let mut expr = Self::parse(sql)?;
        expr.rewrite(&mut |expr| match expr {
            Self::DoubleQuoted(text) => Some(Self::Literal(Scalar::String(text.clone()))),
            _ => None,
        });
        Ok(expr)
    }

    /// Refuses text in double quotes that is the name of one of these columns. Binding does so too.
    pub(crate) fn refuse_quoted_names(&self, schema: &Schema) -> Result<()> {
        self.refuse_quoted(|text| schema.field(text).is_some())
    }

    /// Refuses text in double quotes that `is_column` takes for a name.
    pub fn refuse_quoted(&self, is_column: impl Fn(&str) -> bool) -> Result<()> {
        let mut found = None;
        self.visit(&mut |expr| match expr {
            Self::DoubleQuoted(text) if is_column(text) => found = Some(text),
            _ => {}
        });
        let Some(name) = found else { return Ok(()) };
        bail!(
            InvalidInput,
            "\"{name}\" in double quotes could be the column or a text: write `{}` in backticks for \
             the column, or {} for the text",
            name.replace('`', "``"),
            Self::Literal(Scalar::String(name.clone()))
        )
    }
}
