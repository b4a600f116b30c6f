//! A table's protocol and metadata, parsed once, with the one logical-to-physical mapping.

mod editor;
mod mapping;
mod rules;
mod stats_columns;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema as ArrowSchema, SchemaRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::editor::ConfigEditor;
pub use self::stats_columns::StatsColumn;
use crate::calendar::Zone;
use crate::schema::{Naming, to_arrow_field, without_metadata};
use crate::{
    ColumnPath, DataType, Feature, Field, Metadata, PartitionValues, Properties, Protocol, Result,
    ResultExt, Scalar, Schema, bail, keys, same_name,
};

/// How the columns of the schema are found in data files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MappingMode {
    /// By their logical names.
    None,
    /// By their physical names.
    Name,
    /// By their Parquet field ids.
    Id,
}

/// A column of the table, found by its logical name.
#[derive(Clone, Debug)]
pub struct ResolvedColumn<'a> {
    /// The innermost field.
    pub field: &'a Field,
    /// Its name, spelled as the schema has it.
    pub logical: ColumnPath,
    /// Its name in files, statistics and partition values.
    pub physical: ColumnPath,
    /// Whether it is a partition column.
    pub is_partition: bool,
}

/// All that one version's protocol and metadata say about how to read and write the table.
#[derive(Clone, Debug)]
pub struct TableConfig {
    protocol: Protocol,
    metadata: Metadata,
    mapping_mode: MappingMode,
    schema: Schema,
    arrow_schema: SchemaRef,
    physical_schema: SchemaRef,
    partition_indices: Vec<usize>,
    partition_columns: Vec<String>,
}

impl TableConfig {
    /// Parses the actions. A table that deltaic cannot read is refused here.
    pub fn new(protocol: Protocol, metadata: Metadata) -> Result<Self> {
        protocol.check_readable()?;
        let provider = &metadata.format.provider;
        if !provider.eq_ignore_ascii_case("parquet") {
            bail!(Unsupported, "the table's data files are {provider}; deltaic reads only Parquet");
        }
        let mut schema = match metadata.schema_string.as_str() {
            "" => Schema::default(),
            text => Schema::parse(text)?,
        };
        let mapped = protocol.min_reader_version == 2 || protocol.supports(Feature::ColumnMapping);
        let properties = Properties(&metadata.configuration);
        let mapping_mode = if mapped { properties.mapping_mode()? } else { MappingMode::None };
        match mapping_mode {
            MappingMode::None => schema.for_each_field_mut(&mut Field::remove_mapping),
            mode => mapping::check_complete(&schema, mode)?,
        }
        rules::check_type_changes(&schema)?;
        let mut partition_indices = Vec::new();
        let mut partition_columns = Vec::new();
        for name in &metadata.partition_columns {
            let Some(index) = schema.index_of(name) else {
                bail!(Corrupt, "the partition column `{name}` is not in the schema");
            };
            partition_indices.push(index);
            partition_columns.push(schema.fields[index].name.clone());
        }
        let physical = schema.fields.iter().map(|field| to_arrow_field(field, Naming::Physical));
        Ok(Self {
            arrow_schema: schema.to_arrow(),
            physical_schema: Arc::new(ArrowSchema::new(physical.collect::<Fields>())),
            protocol,
            metadata,
            mapping_mode,
            schema,
            partition_indices,
            partition_columns,
        })
    }

    /// The protocol action.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// The metadata action.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The table's properties.
    pub fn properties(&self) -> Properties<'_> {
        Properties(&self.metadata.configuration)
    }

    /// How columns are found in data files.
    pub fn mapping_mode(&self) -> MappingMode {
        self.mapping_mode
    }

    /// The logical schema.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The logical schema in canonical Arrow types.
    pub fn arrow_schema(&self) -> &SchemaRef {
        &self.arrow_schema
    }

    /// [`arrow_schema`](Self::arrow_schema) field for field, with physical names and field ids.
    /// It includes the partition and void columns, which data files leave out.
    pub fn physical_schema(&self) -> &SchemaRef {
        &self.physical_schema
    }

    /// The logical names of the partition columns.
    pub fn partition_columns(&self) -> &[String] {
        &self.partition_columns
    }

    /// The positions of the partition columns in the schema.
    pub fn partition_indices(&self) -> &[usize] {
        &self.partition_indices
    }

    /// The partition columns, in partitioning order.
    pub fn partition_fields(&self) -> Vec<&Field> {
        self.partition_indices.iter().map(|index| &self.schema.fields[*index]).collect()
    }

    /// A file's value of one partition column.
    pub fn partition_value(field: &Field, values: &PartitionValues) -> Result<Scalar> {
        Self::partition_value_in(field, values, Zone::UTC)
    }

    /// A file's value of one partition column, in a table of that [zone](Self::partition_zone).
    pub fn partition_value_in(
        field: &Field,
        values: &PartitionValues,
        zone: Zone,
    ) -> Result<Scalar> {
        let text = Self::partition_text(field.physical_name(), values);
        Scalar::from_partition_text_in(text, &field.data_type, zone)
            .context(|| format!("column `{}`", field.name))
    }

    /// A file's value of the partition column with this physical name, as the log spells it.
    pub fn partition_text<'a>(name: &str, values: &'a PartitionValues) -> Option<&'a str> {
        let any_case = || values.iter().find(|(key, _)| same_name(key, name)).map(|(_, v)| v);
        values.get(name).or_else(any_case)?.as_deref()
    }

    /// The zone of the partition values that name none. Only a table that can have such needs one.
    pub fn partition_zone(&self) -> Result<Zone> {
        let fields = self.partition_fields();
        if fields.iter().any(|field| field.data_type == DataType::Timestamp) {
            return self.properties().time_zone();
        }
        Ok(Zone::UTC)
    }

    /// The version of compatibility with Iceberg that is turned on, if any.
    pub fn iceberg_compatibility(&self) -> Option<u8> {
        let mut versions = (1..).zip(rules::ICEBERG_FEATURES);
        versions.find(|(_, feature)| self.is_active(*feature)).map(|(version, _)| version)
    }

    /// The same table with its columns stored under their logical names.
    pub fn without_mapping(&self) -> Result<Self> {
        let mut metadata = self.metadata.clone();
        metadata.configuration.remove(keys::COLUMN_MAPPING_MODE);
        metadata.configuration.remove(keys::MAX_COLUMN_ID);
        Self::new(self.protocol.clone(), metadata)?.without_field_metadata("delta.columnMapping.")
    }

    /// The same table without the entries of its fields' metadata whose keys begin with `prefix`.
    pub fn without_field_metadata(&self, prefix: &str) -> Result<Self> {
        let schema_string = without_metadata(&self.metadata.schema_string, prefix)?;
        Self::new(self.protocol.clone(), Metadata { schema_string, ..self.metadata.clone() })
    }

    /// Whether data files hold the partition columns too.
    pub fn stores_partition_columns(&self) -> bool {
        self.supports(Feature::MaterializePartitionColumns)
            || self.iceberg_compatibility().is_some()
            || self.properties().is_true(keys::WRITE_PARTITION_COLUMNS)
    }

    /// Finds a column by its logical name, in any letter case.
    pub fn resolve(&self, path: &ColumnPath) -> Result<ResolvedColumn<'_>> {
        let fields = self.schema.walk(path)?;
        Ok(ResolvedColumn {
            field: fields[fields.len() - 1],
            logical: ColumnPath::new(fields.iter().map(|field| field.name.as_str())),
            physical: ColumnPath::new(fields.iter().map(|field| field.physical_name())),
            is_partition: self.partition_columns.contains(&fields[0].name),
        })
    }

    /// Finds a column by its physical name.
    pub fn resolve_physical(&self, path: &ColumnPath) -> Option<ResolvedColumn<'_>> {
        let mut logical = ColumnPath::default();
        let mut schema = Some(&self.schema);
        for name in path.parts() {
            let field = schema?.fields.iter().find(|f| same_name(f.physical_name(), name))?;
            logical = logical.child(&field.name);
            schema = match &field.data_type {
                DataType::Struct(inner) => Some(inner),
                _ => None,
            };
        }
        self.resolve(&logical).ok()
    }

    /// Whether the protocol has the feature.
    pub fn supports(&self, feature: Feature) -> bool {
        self.protocol.supports(feature)
    }

    /// Whether the protocol has the feature and the table has it turned on.
    pub fn is_active(&self, feature: Feature) -> bool {
        self.supports(feature)
            && rules::is_used(feature, &self.schema, self.properties()).unwrap_or(true)
    }

    /// Whether new files get row ids, which is so even before row tracking is turned on.
    pub fn assigns_row_ids(&self) -> bool {
        self.supports(Feature::RowTracking)
            && !self.properties().is_true(keys::ROW_TRACKING_SUSPENDED)
    }

    /// Refuses a table that deltaic would damage by writing or vacuuming it.
    pub fn check_writable(&self) -> Result<()> {
        self.protocol.check_writable()
    }

    /// Refuses a table with a property that deltaic cannot honour. Unlike a feature, that can be
    /// unset, so this judges the table as a commit leaves it.
    pub fn check_properties(&self) -> Result<()> {
        rules::check_properties(self)
    }
}

impl PartialEq for TableConfig {
    fn eq(&self, other: &Self) -> bool {
        self.protocol == other.protocol && self.metadata == other.metadata
    }
}

impl Serialize for TableConfig {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        (&self.protocol, &self.metadata).serialize(output)
    }
}

impl<'de> Deserialize<'de> for TableConfig {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (protocol, metadata) = Deserialize::deserialize(input)?;
        Self::new(protocol, metadata).map_err(de::Error::custom)
    }
}
