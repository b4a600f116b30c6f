//! Matches the columns that a reader wants with those that a file has.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use deltaic_protocol::calendar::Zone;
use deltaic_protocol::{Result, ResultExt, bail, is_variant};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::FileMetaData;

use super::convert::{Conversion, MatchedColumn, is_readable_as, key_and_value};
use super::file::with_leaf_types;
use super::{ParquetFile, julian};

/// How a wanted column is found in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchBy {
    /// By name: exactly if possible, else in any letter case, as Spark does.
    Name,
    /// By Parquet field id. A wanted column without an id is found by name.
    FieldId,
}

/// What to read of one file, and how to shape it. Cloning is cheap.
#[derive(Clone)]
pub struct Projection {
    pub(super) schema: SchemaRef,
    /// The wanted columns that the file has, in the file's order.
    pub(super) columns: Arc<[MatchedColumn]>,
    /// The footer, with the types that the decoder is asked for.
    pub(super) footer: ArrowReaderMetadata,
}

/// A primitive column of a file, from [`Projection::leaf`].
#[derive(Clone, Debug)]
pub struct Leaf {
    pub(super) index: usize,
    pub(super) stored: DataType,
    pub(super) wanted: DataType,
    pub(super) hybrid_calendar: Option<Zone>,
}

impl ParquetFile {
    /// Every column, as the file has it.
    pub fn project_all(&self) -> Projection {
        let mut next_leaf = 0;
        let column = |(target, field): (usize, &FieldRef)| {
            let first = next_leaf;
            next_leaf += leaf_count(field.data_type());
            MatchedColumn {
                target,
                leaves: (first..next_leaf).collect(),
                conversion: Conversion::None,
            }
        };
        let columns = self.schema().fields().iter().enumerate().map(column).collect();
        let schema = arrow::datatypes::Schema::new(self.schema().fields().clone());
        Projection { schema: Arc::new(schema), columns, footer: self.footer().clone() }
    }

    /// The columns of `schema`, nested ones too: absent ones are null and narrow ones widened.
    ///
    /// A string may be asked for as a view or a dictionary, and is then decoded as one.
    pub fn project(&self, schema: SchemaRef, match_by: MatchBy) -> Result<Projection> {
        let stored = self.schema().fields();
        let has_ids = |fields: &Fields| fields.iter().any(|field| field_id(field).is_some());
        if match_by == MatchBy::FieldId && has_ids(schema.fields()) && !has_ids(stored) {
            bail!(
                Corrupt,
                "{self}: the table maps columns by id, but the file has no field ids; write it \
                 again"
            );
        }
        let footer = self.metadata().file_metadata();
        let mut matcher = Matcher { footer, match_by, decode_as: BTreeMap::new() };
        let columns = matcher.fields(stored, 0, schema.fields()).context(|| self)?.into();
        let footer = with_leaf_types(self.footer(), &matcher.decode_as).context(|| self)?;
        Ok(Projection { schema, columns, footer })
    }
}

impl Projection {
    /// Gives the batches `schema`, which differs from the present one only in names and metadata.
    pub fn renamed(self, schema: SchemaRef) -> Self {
        Self { schema, ..self }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().flat_map(|column| column.leaves.iter().copied())
    }

    /// The Parquet leaf behind a primitive column that is nested in structs only, if the file has
    /// it. `path` holds names of the projection's schema.
    pub fn leaf(&self, path: &[String]) -> Option<Leaf> {
        let mut fields = self.schema.fields();
        let mut columns = &*self.columns;
        for (depth, name) in path.iter().enumerate() {
            let (target, field) = fields.find(name)?;
            let column = columns.iter().find(|column| column.target == target)?;
            match (&column.conversion, field.data_type(), depth + 1 == path.len()) {
                (Conversion::Struct(children), DataType::Struct(child_fields), false) => {
                    (fields, columns) = (child_fields, children);
                }
                (Conversion::Primitive { stored, hybrid_calendar }, wanted, true) => {
                    return Some(Leaf {
                        index: *column.leaves.first()?,
                        stored: stored.clone(),
                        wanted: wanted.clone(),
                        hybrid_calendar: *hybrid_calendar,
                    });
                }
                _ => return None,
            }
        }
        None
    }
}

struct Matcher<'a> {
    footer: &'a FileMetaData,
    match_by: MatchBy,
    /// Leaves that the decoder can give in the wanted type itself.
    decode_as: BTreeMap<usize, DataType>,
}

impl Matcher<'_> {
    /// Matches the children of a struct whose first leaf is `leaf`.
    fn fields(
        &mut self,
        stored: &Fields,
        mut leaf: usize,
        wanted: &Fields,
    ) -> Result<Vec<MatchedColumn>> {
        let mut targets = vec![None; stored.len()];
        for (target, field) in wanted.iter().enumerate() {
            if let Some(found) = self.find(stored, field, target)? {
                targets[found].get_or_insert(target);
            }
        }
        let mut columns = Vec::new();
        for (field, target) in stored.iter().zip(targets) {
            if let Some(target) = target
                && !wanted[target].data_type().is_null()
            {
                let (leaves, conversion) = self.field(field, leaf, &wanted[target])?;
                columns.push(MatchedColumn { target, leaves, conversion });
            }
            leaf += leaf_count(field.data_type());
        }
        Ok(columns)
    }

    /// Looks at the `likely` place first, so that wide tables do not take quadratic time.
    fn find(&self, stored: &Fields, wanted: &Field, likely: usize) -> Result<Option<usize>> {
        let mut places = (likely..stored.len()).chain(0..likely.min(stored.len()));
        if let (MatchBy::FieldId, Some(id)) = (self.match_by, field_id(wanted)) {
            return Ok(places.find(|place| field_id(&stored[*place]) == Some(id)));
        }
        if let Some(exact) = places.clone().find(|place| stored[*place].name() == wanted.name()) {
            return Ok(Some(exact));
        }
        let lowered = |name| str::chars(name).flat_map(char::to_lowercase);
        let mut alike = places.filter(|at| lowered(stored[*at].name()).eq(lowered(wanted.name())));
        match (alike.next(), alike.next()) {
            (Some(first), Some(second)) => bail!(
                Corrupt,
                "both `{}` and `{}` of the file could be the column `{}`",
                stored[first].name(),
                stored[second].name(),
                wanted.name()
            ),
            (found, _) => Ok(found),
        }
    }

    /// The leaves to decode of a field whose first leaf is `leaf`, and what to do with them.
    fn field(
        &mut self,
        stored: &Field,
        leaf: usize,
        wanted: &Field,
    ) -> Result<(Vec<usize>, Conversion)> {
        let all_leaves = || (leaf..leaf + leaf_count(stored.data_type())).collect::<Vec<_>>();
        let inside = |error: deltaic_protocol::Error| error.context(format!("`{}`", wanted.name()));
        Ok(match (stored.data_type(), wanted.data_type()) {
            (DataType::Null, _) | (_, DataType::Null) => (all_leaves(), Conversion::Nulls),
            (DataType::Struct(_), DataType::Struct(_)) if is_variant(wanted) => {
                (all_leaves(), Conversion::Variant)
            }
            (DataType::Struct(stored), DataType::Struct(wanted)) => {
                let children = self.fields(stored, leaf, wanted).map_err(inside)?;
                let mut leaves: Vec<_> =
                    children.iter().flat_map(|child| child.leaves.clone()).collect();
                if leaves.is_empty() {
                    // Only a child's levels tell a null struct from a struct of nulls.
                    let first = stored.first().map_or(0, |first| leaf_count(first.data_type()));
                    leaves.extend(leaf..leaf + first);
                }
                (leaves, Conversion::Struct(children))
            }
            (DataType::List(stored), DataType::List(wanted)) => {
                let (leaves, element) = self.field(stored, leaf, wanted).map_err(inside)?;
                (leaves, Conversion::List(Box::new(element)))
            }
            (DataType::Map(stored, _), DataType::Map(wanted, _)) => {
                let (Some(stored), Some(wanted)) = (key_and_value(stored), key_and_value(wanted))
                else {
                    bail!(Corrupt, "the map `{}` does not have a key and a value", stored.name());
                };
                let (mut leaves, key) = self.field(stored.0, leaf, wanted.0).map_err(inside)?;
                let value_leaf = leaf + leaf_count(stored.0.data_type());
                let (more, value) = self.field(stored.1, value_leaf, wanted.1).map_err(inside)?;
                leaves.extend(more);
                (leaves, Conversion::Map(Box::new([key, value])))
            }
            (
                DataType::Utf8 | DataType::Binary,
                to @ (DataType::Utf8View | DataType::Dictionary(..)),
            ) => {
                self.decode_as.insert(leaf, to.clone());
                (vec![leaf], Conversion::None)
            }
            (from, to) if is_readable_as(from, to) => {
                // Spark never rebases a timestamp without a zone.
                let hybrid_calendar = match from {
                    DataType::Date32 | DataType::Timestamp(_, Some(_)) => {
                        let physical = self.footer.schema_descr().column(leaf).physical_type();
                        julian::hybrid_zone(self.footer, physical)
                    }
                    _ => None,
                };
                (vec![leaf], Conversion::Primitive { stored: from.clone(), hybrid_calendar })
            }
            (from, to) => bail!(
                Corrupt,
                "the column `{}` is stored as {from}, which cannot be read as {to}",
                wanted.name()
            ),
        })
    }
}

fn field_id(field: &Field) -> Option<&str> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY).map(|id| id.as_str())
}

/// How many Parquet leaves a decoded type has.
fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => leaf_count(inner.data_type()),
        _ => 1,
    }
}
