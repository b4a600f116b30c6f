//! Which features a schema and properties use, and the combinations that the protocol forbids.

use super::{MappingMode, TableConfig};
use crate::{
    ColumnPath, DataType, Feature, Field, Properties, Result, ResultExt, Schema, bail, columns,
    field_keys, keys,
};

/// The versions of compatibility with Iceberg, from the first.
pub(super) const ICEBERG_FEATURES: [Feature; 3] =
    [Feature::IcebergCompatV1, Feature::IcebergCompatV2, Feature::IcebergCompatV3];

/// Whether the schema or the properties call for the feature; `None` if only the protocol can say.
pub(super) fn is_used(feature: Feature, schema: &Schema, properties: Properties) -> Option<bool> {
    let has_key = |key: &str| schema.any_field(&mut |field| field.metadata.contains_key(key));
    Some(match feature {
        Feature::Invariants => {
            schema.any_field(&mut |field| !field.nullable && !field.is_in_user_type())
                || has_key(field_keys::INVARIANTS)
        }
        Feature::CheckConstraints => properties.constraints().next().is_some(),
        Feature::GeneratedColumns => has_key(field_keys::GENERATION_EXPRESSION),
        Feature::IdentityColumns => has_key(field_keys::IDENTITY_START),
        Feature::AllowColumnDefaults => has_key(field_keys::DEFAULT),
        Feature::ColumnMapping => properties.mapping_mode().ok() != Some(MappingMode::None),
        Feature::TimestampNtz => schema.any_type(&|t| *t == DataType::TimestampNtz),
        Feature::VariantType => schema.any_type(&|t| *t == DataType::Variant),
        Feature::Geospatial => schema.any_field(&mut |field| field.has_spatial()),
        Feature::V2Checkpoint => {
            properties.get(keys::CHECKPOINT_POLICY).is_some_and(|p| p.eq_ignore_ascii_case("v2"))
        }
        _ => properties.is_true(feature.info().property?),
    })
}

/// Refuses a table whose files hold a column in a type that does not widen to the present one.
pub(super) fn check_type_changes(schema: &Schema) -> Result<()> {
    check_widenings(schema, "deltaic cannot read", |from, to| {
        // Spark's preview let a byte or a short become the least decimal that holds it.
        let as_decimal = match from {
            DataType::Byte => &DataType::Decimal { precision: 3, scale: 0 },
            DataType::Short => &DataType::Decimal { precision: 5, scale: 0 },
            other => other,
        };
        [from, as_decimal].iter().any(|from| *from == to || from.widens_to(to))
    })
}

fn check_widenings(
    schema: &Schema,
    refusal: &str,
    allowed: fn(&DataType, &DataType) -> bool,
) -> Result<()> {
    for field in schema.all_fields() {
        let name = &field.name;
        for (from, to) in field.type_changes().context(|| format!("column `{name}`"))? {
            if from != DataType::Void && !allowed(&from, &to) {
                bail!(Unsupported, "{refusal} the change of `{name}` from {from} to {to}");
            }
        }
    }
    Ok(())
}

/// Refuses a configuration that deltaic is about to write and should not.
pub(super) fn check(config: &TableConfig, previous: Option<&TableConfig>) -> Result<()> {
    config.check_writable()?;
    check_partitioning(config)?;
    check_iceberg(config, previous)?;
    check_properties(config)?;
    check_anew(check_nested_not_null, config, previous)?;
    let properties = config.properties();
    if config.is_active(Feature::ChangeDataFeed) {
        let reserved = [columns::CHANGE_TYPE, columns::COMMIT_VERSION, columns::COMMIT_TIMESTAMP];
        if let Some(name) = reserved.iter().find(|name| config.schema.field(name).is_some()) {
            bail!(InvalidInput, "the change data feed needs the name `{name}`; rename that column");
        }
    }
    if config.is_active(Feature::RowTracking) && !config.assigns_row_ids() {
        bail!(
            InvalidInput,
            "row tracking cannot be both enabled and suspended; unset one property"
        );
    }
    if config.supports(Feature::CatalogManaged) && !config.is_active(Feature::InCommitTimestamp) {
        bail!(InvalidInput, "a catalog-managed table needs {}", keys::ENABLE_IN_COMMIT_TIMESTAMPS);
    }
    // A list that is being set must be right, whatever the one before it was.
    let listed = properties.get(keys::STATS_COLUMNS);
    let with_same_list = previous.filter(|old| old.properties().get(keys::STATS_COLUMNS) == listed);
    check_anew(check_stats_columns, config, with_same_list)
}

fn check_stats_columns(config: &TableConfig) -> Result<()> {
    let listed = config.properties().get(keys::STATS_COLUMNS).unwrap_or("");
    for path in ColumnPath::parse_list(listed)? {
        let place = || format!("property {}", keys::STATS_COLUMNS);
        if config.resolve(&path).context(place)?.is_partition {
            bail!(InvalidInput, "{}: {path} is a partition column; leave it out", place());
        }
    }
    Ok(())
}

/// Applies a rule unless the table broke it already: what another writer left must not block
/// changes that have nothing to do with it.
fn check_anew(
    rule: fn(&TableConfig) -> Result<()>,
    config: &TableConfig,
    previous: Option<&TableConfig>,
) -> Result<()> {
    if previous.is_some_and(|old| rule(old).is_err()) { Ok(()) } else { rule(config) }
}

/// Refuses properties that promise other readers what a commit of ours would not give them.
pub(super) fn check_properties(config: &TableConfig) -> Result<()> {
    let properties = config.properties();
    if let Some(formats) = properties.get(keys::UNIVERSAL_FORMATS).filter(|f| !f.trim().is_empty())
    {
        bail!(
            Unsupported,
            "the property {} asks for {formats} metadata, which deltaic does not write, so its \
             readers would see old rows or lose their files; use Spark, or unset the property",
            keys::UNIVERSAL_FORMATS
        );
    }
    if properties.is_true(keys::SYMLINK_MANIFEST) {
        for feature in [Feature::DeletionVectors, Feature::ColumnMapping] {
            if config.is_active(feature) {
                bail!(
                    InvalidInput,
                    "{} cannot go with the feature {feature}, which readers of manifests do not \
                     know; turn one of them off",
                    keys::SYMLINK_MANIFEST
                );
            }
        }
    }
    Ok(())
}

/// Spark refuses to alter a table that has NOT NULL inside the elements of an array or a map.
fn check_nested_not_null(config: &TableConfig) -> Result<()> {
    let hides_not_null = |data_type: &DataType| {
        matches!(data_type, DataType::Array { .. } | DataType::Map { .. })
            && data_type.children().into_iter().any(|inner| *inner != inner.to_nullable())
    };
    match config.schema.fields.iter().find(|field| field.data_type.any(&hides_not_null)) {
        Some(field) => bail!(
            InvalidInput,
            "column `{}` has NOT NULL inside an array or a map, which Spark does not allow; leave \
             it out",
            field.name
        ),
        None => Ok(()),
    }
}

fn check_partitioning(config: &TableConfig) -> Result<()> {
    let fields = config.partition_fields();
    for (position, field) in fields.iter().enumerate() {
        let Field { name, data_type, .. } = field;
        if data_type.is_nested() || matches!(data_type, DataType::Variant | DataType::Void) {
            bail!(InvalidInput, "cannot partition by `{name}`, whose type is {data_type}");
        }
        if field.has_spatial() {
            bail!(InvalidInput, "cannot partition by `{name}`, which is a geometry or geography");
        }
        if fields[..position].iter().any(|earlier| earlier.name == *name) {
            bail!(InvalidInput, "the partition column `{name}` is given twice");
        }
    }
    if !fields.is_empty() && fields.len() == config.schema.fields.len() {
        bail!(InvalidInput, "a table needs at least one column that is not a partition column");
    }
    if !fields.is_empty() && config.supports(Feature::Clustering) {
        bail!(InvalidInput, "a table cannot be both partitioned and clustered; choose one");
    }
    Ok(())
}

fn check_iceberg(config: &TableConfig, previous: Option<&TableConfig>) -> Result<()> {
    let mut active = ICEBERG_FEATURES.into_iter().filter(|feature| config.is_active(*feature));
    let Some(feature) = active.next() else { return Ok(()) };
    if let Some(other) = active.next() {
        bail!(InvalidInput, "{feature} and {other} cannot both be enabled");
    }
    let v1 = feature == Feature::IcebergCompatV1;
    let forbid = |broken: bool, what: &str| -> Result<()> {
        if broken {
            bail!(InvalidInput, "{feature} does not allow {what}");
        }
        Ok(())
    };
    let has_type = |test: fn(&DataType) -> bool| config.schema.any_type(&test);
    let vectors = Feature::DeletionVectors;
    forbid(config.mapping_mode == MappingMode::None, "turning column mapping off")?;
    if feature == Feature::IcebergCompatV3 {
        forbid(!config.is_active(Feature::RowTracking), "turning row tracking off")?;
        forbid(has_type(|t| *t == DataType::Void), "void columns")?;
    } else {
        forbid(config.is_active(vectors) || v1 && config.supports(vectors), "deletion vectors")?;
        forbid(
            has_type(|t| matches!(t, DataType::Void | DataType::Variant)),
            "void or variant columns",
        )?;
        forbid(config.is_active(Feature::Geospatial), "spatial columns; use icebergCompatV3")?;
    }
    let collections = has_type(|t| matches!(t, DataType::Array { .. } | DataType::Map { .. }));
    forbid(v1 && collections, "arrays or maps; use icebergCompatV2")?;
    let partitioning = |config: &TableConfig| -> Vec<String> {
        config.partition_fields().iter().map(|field| field.physical_name().to_owned()).collect()
    };
    let repartitioned = previous.is_some_and(|old| {
        !old.partition_columns.is_empty()
            && old.partition_columns != config.partition_columns
            && partitioning(old) != partitioning(config)
    });
    forbid(repartitioned, "a change of the partition columns")?;
    check_widenings(
        &config.schema,
        &format!("{feature} does not allow"),
        DataType::widens_in_iceberg_to,
    )
}
