//! Making the configuration of a new table, or the next one of an existing table.

use uuid::Uuid;

use super::{MappingMode, TableConfig, mapping, rules};
use crate::feature::WRITER_LISTS;
use crate::properties::{canonical_key, is_internal, normalize};
use crate::{Feature, Field, Metadata, Properties, Protocol, Result, Schema, bail, keys};

/// Collects changes to a table's schema, partitioning and properties.
///
/// [`finish`](Self::finish) does what follows from them: it maps new columns, raises the protocol
/// by the least that serves, and refuses what the protocol forbids. It knows nothing of the rows,
/// nor of SQL: checking those is the caller's part.
#[derive(Clone, Debug)]
pub struct ConfigEditor<'a> {
    previous: Option<&'a TableConfig>,
    metadata: Metadata,
    schema: Schema,
    /// Whether the schema is an edit of the previous one, and not a new one.
    keeps_columns: bool,
    features: Vec<Feature>,
}

impl<'a> ConfigEditor<'a> {
    /// Starts a table that does not exist yet.
    pub fn new_table(id: Uuid, now_ms: i64, schema: Schema) -> Self {
        let metadata =
            Metadata { id: id.to_string(), created_time: Some(now_ms), ..Metadata::default() };
        let mut editor = Self {
            previous: None,
            metadata,
            schema: Schema::default(),
            keeps_columns: false,
            features: Vec::new(),
        };
        editor.replace_schema(schema);
        editor
    }

    /// Starts from a table's present configuration.
    pub fn edit(config: &'a TableConfig) -> Self {
        let mut metadata = config.metadata.clone();
        metadata.partition_columns.clone_from(&config.partition_columns);
        Self {
            previous: Some(config),
            metadata,
            schema: config.schema.clone(),
            keeps_columns: true,
            features: Vec::new(),
        }
    }

    /// The schema so far.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The schema, to change. A field keeps its data by keeping its metadata; one without is new.
    pub fn schema_mut(&mut self) -> &mut Schema {
        &mut self.schema
    }

    /// Replaces the schema with one whose columns are all new, when all the data is replaced too.
    pub fn replace_schema(&mut self, mut schema: Schema) {
        schema.for_each_field_mut(&mut Field::remove_mapping);
        self.schema = schema;
        self.keeps_columns = false;
    }

    /// The partition columns so far.
    pub fn partition_columns(&self) -> &[String] {
        &self.metadata.partition_columns
    }

    /// Sets the partition columns, by logical name in any letter case.
    pub fn set_partition_columns(&mut self, columns: Vec<String>) {
        self.metadata.partition_columns = columns;
    }

    /// Sets the table's name.
    pub fn set_name(&mut self, name: Option<String>) {
        self.metadata.name = name;
    }

    /// Sets the table's comment.
    pub fn set_description(&mut self, description: Option<String>) {
        self.metadata.description = description;
    }

    /// The properties so far.
    pub fn properties(&self) -> Properties<'_> {
        Properties(&self.metadata.configuration)
    }

    /// Sets a user's property. An unknown `delta.` one, or a value that does not parse, is an error.
    pub fn set_property(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, value) = normalize(key, value)?;
        match key.strip_prefix(keys::FEATURE_PREFIX).and_then(Feature::from_name) {
            Some(feature) => self.add_feature(feature),
            None => drop(self.metadata.configuration.insert(key, value)),
        }
        Ok(())
    }

    /// Removes a user's property, and says whether it was set.
    pub fn unset_property(&mut self, key: &str) -> Result<bool> {
        let canonical = canonical_key(key);
        if is_internal(&canonical) {
            bail!(InvalidInput, "property {key}: writers keep it, so it cannot be unset");
        }
        let properties = &mut self.metadata.configuration;
        Ok(properties.remove(key).or_else(|| properties.remove(&canonical)).is_some())
    }

    /// Adds a feature to the protocol even if nothing in the schema or properties uses it.
    pub fn add_feature(&mut self, feature: Feature) {
        self.features.push(feature);
    }

    /// The new configuration. `random` gives the ids in the names of new physical columns.
    pub fn finish(mut self, random: &mut dyn FnMut() -> Uuid) -> Result<TableConfig> {
        self.schema.validate()?;
        for name in &mut self.metadata.partition_columns {
            let index = self.schema.require(name).map_err(|e| e.context("cannot partition"))?;
            name.clone_from(&self.schema.fields[index].name);
        }
        self.map_columns(random)?;
        let protocol = self.protocol()?;
        if protocol.supports(Feature::RowTracking) {
            for (key, column) in [
                (keys::ROW_ID_COLUMN, "_row-id-col-"),
                (keys::ROW_COMMIT_VERSION_COLUMN, "_row-commit-version-col-"),
            ] {
                let entry = self.metadata.configuration.entry(key.into());
                entry.or_insert_with(|| format!("{column}{}", random()));
            }
        }
        match self.previous {
            Some(previous) if previous.schema == self.schema => {}
            Some(TableConfig { schema, metadata, .. }) if self.keeps_columns => {
                self.metadata.schema_string =
                    self.schema.revised_string(schema, &metadata.schema_string)?;
            }
            _ => self.metadata.schema_string = self.schema.to_schema_string(),
        }
        let config = TableConfig::new(protocol, self.metadata)?;
        rules::check(&config, self.previous)?;
        Ok(config)
    }

    fn map_columns(&mut self, random: &mut dyn FnMut() -> Uuid) -> Result<()> {
        let iceberg_v3 = self.properties().is_true(keys::ENABLE_ICEBERG_COMPAT_V3);
        if iceberg_v3 {
            let tracking = self.metadata.configuration.entry(keys::ENABLE_ROW_TRACKING.into());
            tracking.or_insert_with(|| "true".into());
        }
        let numbers_elements =
            iceberg_v3 || self.properties().is_true(keys::ENABLE_ICEBERG_COMPAT_V2);
        if numbers_elements || self.properties().is_true(keys::ENABLE_ICEBERG_COMPAT_V1) {
            let mode = self.metadata.configuration.entry(keys::COLUMN_MAPPING_MODE.into());
            mode.or_insert_with(|| "name".into());
        }
        let before = self.previous.map(TableConfig::mapping_mode);
        // Files written before mapping was turned on hold the columns under their logical names.
        let keep_names = match (before, self.properties().mapping_mode()?) {
            (None | Some(MappingMode::None), MappingMode::None) => return Ok(()),
            (Some(MappingMode::None), MappingMode::Name) => true,
            (Some(before), mode) if before != mode => bail!(
                InvalidInput,
                "an existing table's column mapping can only change from `none` to `name`; write \
                 the rows to a new table instead"
            ),
            _ => false,
        };
        let recorded = self.properties().number(keys::MAX_COLUMN_ID)?.unwrap_or(0);
        let highest = mapping::highest_id(&self.schema);
        let mut last_id = recorded.max(highest);
        mapping::assign(&mut self.schema, &mut last_id, &mut |field| {
            if keep_names { field.name.clone() } else { format!("col-{}", random()) }
        });
        if numbers_elements {
            mapping::assign_nested(&mut self.schema, &mut last_id);
        }
        if last_id > i32::MAX.into() && mapping::highest_id(&self.schema) > highest {
            bail!(
                LimitExceeded,
                "a new column would get an id that Parquet cannot hold, since {} is {recorded}; \
                 write the rows to a new table instead",
                keys::MAX_COLUMN_ID
            );
        }
        self.metadata.configuration.insert(keys::MAX_COLUMN_ID.into(), last_id.to_string());
        Ok(())
    }

    /// The properties that name a version are requests, which Spark does not store either.
    fn take_requested_version(&mut self, key: &str) -> Result<i32> {
        let version = self.properties().number(key)?;
        self.metadata.configuration.remove(key);
        Ok(version.unwrap_or(1) as i32)
    }

    fn protocol(&mut self) -> Result<Protocol> {
        let reader = self.take_requested_version(keys::MIN_READER_VERSION)?;
        let writer = self.take_requested_version(keys::MIN_WRITER_VERSION)?;

        let used = |feature: &Feature| {
            rules::is_used(*feature, &self.schema, self.properties()) == Some(true)
        };
        let mut needed: Vec<_> =
            Feature::TABLE.iter().map(|info| info.feature).filter(used).collect();
        needed.extend(&self.features);

        let mut protocol = self.previous.map(|config| config.protocol.clone()).unwrap_or_default();
        // Where features must be listed anyway, a legacy one is named alone: raising the version
        // for it would bring in others that the table never asked for.
        if needed.iter().any(|f| f.info().legacy_writer.is_none() && !protocol.supports(*f)) {
            protocol.raise_to(1, WRITER_LISTS);
        }
        protocol.raise_to(reader, writer);
        needed.into_iter().for_each(|feature| protocol.add_feature(feature));
        Ok(protocol)
    }
}
