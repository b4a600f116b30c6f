//! Types and column definitions, as in Spark's CREATE TABLE.

use deltaic_protocol::{
    DataType, ErrorKind, Field, Identity, MAX_SCHEMA_DEPTH, Result, Schema, Spatial, field_keys,
};

use super::lexer::Token;
use super::parser::Parser;

/// Parses column definitions such as `id BIGINT NOT NULL, day DATE GENERATED ALWAYS AS (date(ts))`.
/// The expressions in them are checked by [`validate_table`](crate::validate_table).
pub fn parse_schema(ddl: &str) -> Result<Schema> {
    let mut schema = Schema {
        fields: Parser::whole(ddl, |parser| parser.maybe_parenthesized(Parser::named_column))?,
    };
    schema.validate()?;
    for index in 0..schema.fields.len() {
        if let Some(sql) = widened_generation(&schema.fields[index], &schema) {
            schema.fields[index]
                .metadata
                .insert(field_keys::GENERATION_EXPRESSION.into(), sql.into());
        }
    }
    Ok(schema)
}

/// A generated column's SQL with the cast that Spark insists on, if its value only needs widening.
fn widened_generation(field: &Field, schema: &Schema) -> Option<String> {
    let sql = field.generation_expression()?;
    let bound = crate::Expr::parse(sql).ok()?.bind(schema).ok()?;
    let found = bound.data_type();
    let widens = found.widens_to(&field.data_type) || *found == DataType::Void;
    widens.then(|| format!("CAST({sql} AS {})", field.data_type))
}

/// Parses a type such as `DECIMAL(9, 2)` or `ARRAY<STRUCT<a: INT>>`.
pub fn parse_type(ddl: &str) -> Result<DataType> {
    Parser::whole(ddl, Parser::data_type)
}

/// The way to each CHAR or VARCHAR inside a type, and its length. A step is the name of a field,
/// `element`, `key` or `value`.
pub fn parse_text_limits(ddl: &str) -> Result<Vec<(Vec<String>, u64)>> {
    Parser::whole(ddl, |parser| parser.data_type().map(|_| std::mem::take(&mut parser.text_limits)))
}

impl Parser<'_> {
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        self.type_at(&[])
    }

    fn type_at(&mut self, place: &[&str]) -> Result<DataType> {
        if place.len() > MAX_SCHEMA_DEPTH {
            let problem = format!("a type nests over {MAX_SCHEMA_DEPTH} levels deep");
            return Err(self.error(&problem).with_kind(ErrorKind::LimitExceeded));
        }
        let Token::Word(word) = *self.peek() else { return Err(self.expected("a type")) };
        let first = self.at;
        self.at += 1;
        Ok(match word.to_ascii_lowercase().as_str() {
            "tinyint" => DataType::Byte,
            "smallint" => DataType::Short,
            "int" => DataType::Integer,
            "bigint" => DataType::Long,
            "real" => DataType::Float,
            "timestamp_ltz" => DataType::Timestamp,
            "timestamp" if self.eat("WITHOUT TIME ZONE") => DataType::TimestampNtz,
            "decimal" | "dec" | "numeric" => {
                let digits =
                    if self.sees("(") { self.parenthesized(Self::length)? } else { vec![10] };
                match digits[..] {
                    [precision] => DataType::decimal(precision, 0)?,
                    [precision, scale] => DataType::decimal(precision, scale)?,
                    _ => return Err(self.error_at(first, "a decimal has a precision and a scale")),
                }
            }
            "varchar" | "char" | "character" => {
                let length = self.expect("(").and_then(|()| self.length())?;
                self.expect(")")?;
                self.text_limits
                    .push((place.iter().map(|step| step.to_string()).collect(), length));
                DataType::String
            }
            kind @ ("geometry" | "geography") => {
                let srid = self.expect("(").and_then(|()| self.length())?;
                self.expect(")")?;
                let place = place.iter().map(|step| format!(".{step}")).collect();
                self.spatial_types.push((place, Spatial::of_srid(srid, kind == "geography")));
                DataType::Binary
            }
            "struct" if self.eat("<>") => DataType::Struct(Schema::default()),
            nested @ ("array" | "map" | "struct") => {
                self.expect("<")?;
                let data_type = self.type_arguments(nested, place)?;
                self.expect(">")?;
                data_type
            }
            other => DataType::from_name(other)
                .map_err(|_| self.error_at(first, &format!("`{word}` is not a type")))?,
        })
    }

    fn length(&mut self) -> Result<u64> {
        let first = self.at;
        self.integer()?
            .try_into()
            .map_err(|_| self.error_at(first, "expected a number that is not negative"))
    }

    fn type_arguments(&mut self, kind: &str, outer: &[&str]) -> Result<DataType> {
        if kind == "struct" {
            let mut fields = Vec::new();
            while fields.is_empty() || self.eat(",") {
                let name = self.name()?;
                let mut field = self.typed_field(&name, &[outer, &[&name]].concat())?;
                while self.plain_option(&mut field)? {}
                fields.push(field);
            }
            return Ok(DataType::Struct(Schema { fields }));
        }
        let inner = |step| [outer, &[step]].concat();
        if kind == "array" {
            return Ok(DataType::array(self.type_at(&inner("element"))?));
        }
        let key = self.type_at(&inner("key"))?;
        self.expect(",")?;
        Ok(DataType::map(key, self.type_at(&inner("value"))?))
    }

    fn typed_field(&mut self, name: &str, place: &[&str]) -> Result<Field> {
        self.eat(":");
        let declared = self.declared_length();
        let outer_types = self.spatial_types.len();
        let mut field = Field::new(name, self.type_at(place)?, true);
        let own_place: String = place.iter().map(|step| format!(".{step}")).collect();
        for (place, spatial) in self.spatial_types.drain(outer_types..) {
            field.set_spatial(&place[own_place.len()..], &spatial);
        }
        field.metadata.extend(declared.map(|text| (field_keys::CHAR_VARCHAR.into(), text.into())));
        Ok(field)
    }

    /// Spark's record of the type that comes next, if that is a string with a limit.
    pub(super) fn declared_length(&self) -> Option<String> {
        let Token::Number(length, _) = self.peek_at(2) else { return None };
        let kinds = [("VARCHAR (", "varchar"), ("CHAR (", "char"), ("CHARACTER (", "char")];
        let (_, kind) = kinds.iter().find(|(start, _)| self.sees(start))?;
        Some(format!("{kind}({length})"))
    }

    fn named_column(&mut self) -> Result<Field> {
        let name = self.name()?;
        self.column_definition(name)
    }

    /// What follows the name of a column.
    pub(super) fn column_definition(&mut self, name: String) -> Result<Field> {
        let mut field = self.typed_field(&name, &[])?;
        loop {
            if self.eat("DEFAULT") {
                field = field.with_metadata(field_keys::DEFAULT, self.expression_text()?);
            } else if self.eat("GENERATED ALWAYS AS IDENTITY") {
                field.set_identity(self.identity(false)?);
            } else if self.eat("GENERATED BY DEFAULT AS IDENTITY") {
                field.set_identity(self.identity(true)?);
            } else if self.sees("GENERATED") {
                self.expect("GENERATED ALWAYS AS (")?;
                field =
                    field.with_metadata(field_keys::GENERATION_EXPRESSION, self.expression_text()?);
                self.expect(")")?;
            } else if !self.plain_option(&mut field)? {
                return Ok(field);
            }
        }
    }

    /// Reads `NOT NULL` or a comment, which nested fields may have too.
    fn plain_option(&mut self, field: &mut Field) -> Result<bool> {
        if self.eat("NOT NULL") {
            field.nullable = false;
        } else if self.eat("COMMENT") {
            field.metadata.insert(field_keys::COMMENT.into(), self.text()?.into());
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn identity(&mut self, allow_explicit_insert: bool) -> Result<Identity> {
        let mut identity =
            Identity { start: 1, step: 1, high_water_mark: None, allow_explicit_insert };
        if self.eat("(") {
            while !self.eat(")") {
                if self.eat("START WITH") {
                    identity.start = self.integer()?;
                } else if self.eat("INCREMENT BY") {
                    identity.step = self.integer()?;
                } else {
                    return Err(self.expected("START WITH, INCREMENT BY or `)`"));
                }
            }
        }
        Ok(identity)
    }
}
