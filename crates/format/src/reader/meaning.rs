//! What the columns of a Parquet file mean when no table says so.
//!
//! The decoder's Arrow types tell how values are stored. The rest is in the logical types, and in the
//! schema that Arrow or Spark left in the footer. It is handed on as Arrow's extension types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use deltaic_protocol::{Extension, Result, Spatial, bail};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type};

use super::{MatchBy, ParquetFile, Projection};

const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

impl ParquetFile {
    /// Every column, marked with what it means. Variants are put together, and the dates of an old
    /// calendar converted.
    pub fn project_meanings(&self) -> Result<Projection> {
        let footer = self.metadata().file_metadata();
        let mut leaves = footer.schema_descr().columns().iter();
        // The decoder drops an interval's months.
        if let Some(leaf) = leaves.find(|leaf| leaf.converted_type() == ConvertedType::INTERVAL) {
            bail!(
                InvalidInput,
                "{self}, column `{}`: Delta has no type for Parquet's INTERVAL; export it as text",
                leaf.path().string()
            );
        }
        let mut walk = StoredFieldWalk { footer, groups: Vec::new(), leaf: 0 };
        marked_groups(footer.schema(), &mut 0, &mut walk.groups);
        let writers_fields = self.writers_fields();
        // Polars stores its 128-bit integers as bare bytes, and notes a type that Arrow lacks.
        let is_bare = |leaf: &&ColumnDescPtr| {
            leaf.physical_type() == PhysicalType::FIXED_LEN_BYTE_ARRAY
                && leaf.converted_type() == ConvertedType::NONE
                && leaf.logical_type_ref().is_none()
        };
        if writers_fields.is_none()
            && self.footer_value(ARROW_SCHEMA_META_KEY).is_some()
            && let Some(leaf) = footer.schema_descr().columns().iter().find(is_bare)
        {
            bail!(
                InvalidInput,
                "{self}, column `{}`: its writer gave it a type that Arrow lacks, such as an \
                 integer of 128 bits; export it as a decimal or as text",
                leaf.path().string()
            );
        }
        let fields = walk.fields(self.schema().fields(), writers_fields.as_ref());
        self.project(Arc::new(Schema::new(fields)), MatchBy::Name)
    }

    /// The value of a key in the footer.
    pub fn footer_value(&self, key: &str) -> Option<&str> {
        let pairs = self.metadata().file_metadata().key_value_metadata()?;
        pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    pub(super) fn is_from_spark(&self) -> bool {
        self.footer_value(SPARK_SCHEMA_KEY).is_some()
    }

    /// The columns as the writer saw them, if it says so in a way that we understand.
    fn writers_fields(&self) -> Option<Fields> {
        let footer = self.metadata().file_metadata();
        let schema = match self.footer_value(SPARK_SCHEMA_KEY) {
            Some(json) => deltaic_protocol::Schema::parse(json).ok()?.to_arrow(),
            None => {
                let pairs = footer.key_value_metadata();
                let decode = || Ok(parquet_to_arrow_schema(footer.schema_descr(), pairs));
                super::guarded(decode).ok()?.ok()?.into()
            }
        };
        Some(schema.fields().clone())
    }
}

/// A group whose logical type is more than a list or a map.
struct MarkedGroup<'a> {
    first_leaf: usize,
    name: &'a str,
    extension: Extension<'static>,
}

fn marked_groups<'a>(node: &'a Type, leaf: &mut usize, found: &mut Vec<MarkedGroup<'a>>) {
    if node.is_primitive() {
        *leaf += 1;
        return;
    }
    let extension = match node.get_basic_info().logical_type_ref() {
        None | Some(LogicalType::List | LogicalType::Map) => None,
        Some(LogicalType::Variant(_)) => Some(Extension::Variant),
        Some(other) => Some(foreign(other)),
    };
    if let Some(extension) = extension {
        found.push(MarkedGroup { first_leaf: *leaf, name: node.name(), extension });
    }
    node.get_fields().iter().for_each(|child| marked_groups(child, leaf, found));
}

fn foreign(logical: &LogicalType) -> Extension<'static> {
    Extension::Foreign(match logical {
        LogicalType::File => "Parquet's FILE",
        _ => "a Parquet type that is newer than deltaic",
    })
}

fn leaf_extension(column: &ColumnDescriptor) -> Option<Extension<'static>> {
    if column.converted_type() == ConvertedType::BSON {
        return Some(Extension::Foreign("Parquet's BSON"));
    }
    match column.logical_type_ref()? {
        LogicalType::Uuid => Some(Extension::Uuid),
        other @ LogicalType::_Unknown { .. } => Some(foreign(other)),
        _ => None,
    }
}

fn spatial(column: &ColumnDescriptor) -> Option<Spatial> {
    match column.logical_type_ref()? {
        LogicalType::Geometry(geometry) => Some(Spatial::new(geometry.crs.as_deref(), None)),
        LogicalType::Geography(geography) => {
            let edges = geography.algorithm.unwrap_or_default().to_string();
            Some(Spatial::new(geography.crs.as_deref(), Some(&edges)))
        }
        _ => None,
    }
}

/// A walk over the stored fields, with the writer's beside them.
struct StoredFieldWalk<'a> {
    footer: &'a FileMetaData,
    groups: Vec<MarkedGroup<'a>>,
    /// The next Parquet leaf.
    leaf: usize,
}

impl StoredFieldWalk<'_> {
    fn fields(&mut self, stored: &Fields, written: Option<&Fields>) -> Fields {
        let written = written.filter(|written| written.len() == stored.len());
        let field = |(place, stored): (usize, &FieldRef)| {
            self.field(stored, written.map(|written| written[place].as_ref()))
        };
        stored.iter().enumerate().map(field).collect()
    }

    fn field(&mut self, stored: &Field, written: Option<&Field>) -> FieldRef {
        let first_leaf = self.leaf;
        let inside = written.and_then(|written| children(written.data_type()));
        let only_child = inside.as_ref().and_then(|fields| fields.first()).map(AsRef::as_ref);
        let (data_type, logical) = match stored.data_type() {
            DataType::Struct(fields) => {
                let data_type = DataType::Struct(self.fields(fields, inside.as_ref()));
                (data_type, self.group(first_leaf, stored.name(), fields))
            }
            DataType::List(element) => (DataType::List(self.field(element, only_child)), None),
            DataType::Map(entries, sorted) => {
                (DataType::Map(self.field(entries, only_child), *sorted), None)
            }
            other => {
                let column = self.footer.schema_descr().column(first_leaf);
                self.leaf += 1;
                if let Some(spatial) = spatial(&column).or_else(|| Spatial::of(written?)) {
                    return Arc::new(spatial.mark(stored.clone()));
                }
                let is_text = column.converted_type() == ConvertedType::ENUM;
                (if is_text { DataType::Utf8 } else { other.clone() }, leaf_extension(&column))
            }
        };
        let field = stored.clone().with_data_type(data_type);
        Arc::new(match logical.or_else(|| written_extension(written?)) {
            Some(Extension::Variant) => {
                let whole = deltaic_protocol::DataType::Variant.to_arrow();
                Extension::Variant.mark(field.with_data_type(whole))
            }
            Some(extension) => extension.mark(field),
            None => field,
        })
    }

    /// A struct shares its first leaf with its first field, and perhaps its name too.
    fn group(&self, first_leaf: usize, name: &str, fields: &Fields) -> Option<Extension<'static>> {
        if fields.first().is_some_and(|first| first.name() == name && first.data_type().is_nested())
        {
            return None;
        }
        let is_it = |group: &&MarkedGroup| group.first_leaf == first_leaf && group.name == name;
        self.groups.iter().find(is_it).map(|group| group.extension)
    }
}

fn children(data_type: &DataType) -> Option<Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields.clone()),
        DataType::List(child)
        | DataType::LargeList(child)
        | DataType::FixedSizeList(child, _)
        | DataType::Map(child, _) => Some([child.clone()].into()),
        _ => None,
    }
}

fn written_extension(written: &Field) -> Option<Extension<'_>> {
    match written.data_type() {
        // Parquet has only the count, without its unit.
        DataType::Duration(_) => Some(Extension::Foreign("Arrow's Duration")),
        _ => Extension::of(written),
    }
}
