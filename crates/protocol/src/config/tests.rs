use uuid::Uuid;

use crate::*;

fn finish(editor: ConfigEditor) -> Result<TableConfig> {
    let mut count = 0;
    editor.finish(&mut || {
        count += 1;
        Uuid::from_u128(count)
    })
}

fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

fn create(fields: &[Field], properties: &[(&str, &str)]) -> Result<TableConfig> {
    let mut editor = ConfigEditor::new_table(Uuid::nil(), 0, Schema::new(fields.to_vec()));
    for (key, value) in properties {
        editor.set_property(key, value)?;
    }
    finish(editor)
}

fn plain(properties: &[(&str, &str)]) -> Result<TableConfig> {
    create(&[field("a", DataType::Long), field("b", DataType::array(DataType::Long))], properties)
}

fn summary(config: &TableConfig) -> String {
    let Protocol { min_reader_version: reader, min_writer_version: writer, .. } = config.protocol();
    let list = |names: &Option<Vec<String>>| names.as_ref().map_or("-".into(), |n| n.join(" "));
    let (readers, writers) =
        (&config.protocol().reader_features, &config.protocol().writer_features);
    format!("{reader},{writer} [{}] [{}]", list(readers), list(writers))
}

#[test]
fn a_new_table_gets_the_least_protocol_that_serves() {
    for (properties, expected) in [
        (&[][..], "1,2 [-] [-]"),
        (&[("delta.enablechangedatafeed", "TRUE")], "1,4 [-] [-]"),
        (&[(keys::COLUMN_MAPPING_MODE, "id")], "2,5 [-] [-]"),
        (&[(keys::ENABLE_DELETION_VECTORS, "false")], "1,2 [-] [-]"),
        (
            &[(keys::ENABLE_ROW_TRACKING, "true")],
            "1,7 [-] [appendOnly invariants domainMetadata rowTracking]",
        ),
        (
            &[(keys::COLUMN_MAPPING_MODE, "name"), (keys::ENABLE_DELETION_VECTORS, "true")],
            "3,7 [columnMapping deletionVectors] [appendOnly invariants columnMapping deletionVectors]",
        ),
    ] {
        assert_eq!(summary(&plain(properties).unwrap()), expected);
    }
}

#[test]
fn a_zoneless_timestamp_raises_the_protocol_and_keeps_the_features_it_had() {
    let old = plain(&[(keys::ENABLE_CHANGE_DATA_FEED, "true")]).unwrap();
    let mut editor = ConfigEditor::edit(&old);
    editor.schema_mut().fields.push(field("t", DataType::array(DataType::TimestampNtz)));
    let new = finish(editor).unwrap();
    let writers =
        "appendOnly changeDataFeed checkConstraints generatedColumns invariants timestampNtz";
    assert_eq!(summary(&new), format!("3,7 [timestampNtz] [{writers}]"));
    assert_eq!(new.metadata().id, old.metadata().id);
}

#[test]
fn not_null_needs_invariants_at_writer_version_7() {
    let protocol =
        Protocol { min_writer_version: 7, writer_features: Some(vec![]), ..Protocol::default() };
    let old = TableConfig::new(protocol, plain(&[]).unwrap().metadata().clone()).unwrap();
    let mut editor = ConfigEditor::edit(&old);
    editor.schema_mut().fields[0].nullable = false;
    assert_eq!(summary(&finish(editor).unwrap()), "1,7 [-] [invariants]");
}

#[test]
fn an_edit_that_changes_nothing_gives_the_same_configuration() {
    let old =
        plain(&[(keys::ENABLE_ICEBERG_COMPAT_V2, "true"), (keys::ENABLE_ROW_TRACKING, "true")])
            .unwrap();
    assert_eq!(finish(ConfigEditor::edit(&old)).unwrap(), old);
}

#[test]
fn an_array_in_a_user_defined_type_uses_up_no_ids() {
    let values = Schema::new([field("values", DataType::array(DataType::Double))]);
    let vector = serde_json::json!({"name": "v", "type": {"type": "udt", "sqlType": values}});
    let schema_string = serde_json::json!({"type": "struct", "fields": [vector]}).to_string();
    let metadata = Metadata { schema_string, ..Metadata::default() };
    let logged = TableConfig::new(Protocol::default(), metadata).unwrap();
    let mut editor = ConfigEditor::edit(&logged);
    editor.set_property(keys::ENABLE_ICEBERG_COMPAT_V2, "true").unwrap();
    let mapped = finish(editor).unwrap();
    assert_eq!(mapped.properties().get(keys::MAX_COLUMN_ID), Some("1"));
    assert_eq!(finish(ConfigEditor::edit(&mapped)).unwrap(), mapped);
}

#[test]
fn unknown_features_are_refused_by_name() {
    let listed = Some(vec!["timeMachine".to_owned()]);
    let mut protocol =
        Protocol { min_writer_version: 7, writer_features: listed.clone(), ..Protocol::default() };
    protocol.check_readable().unwrap();
    assert!(protocol.check_writable().unwrap_err().to_string().contains("timeMachine"));
    (protocol.min_reader_version, protocol.reader_features) = (3, listed);
    assert!(protocol.check_readable().unwrap_err().to_string().contains("timeMachine"));
}

#[test]
fn a_column_dropped_and_added_again_is_another_column() {
    let old = plain(&[(keys::COLUMN_MAPPING_MODE, "name")]).unwrap();
    let mut editor = ConfigEditor::edit(&old);
    editor.schema_mut().fields[1] = field("b", DataType::Long);
    let new = editor.finish(&mut || Uuid::max()).unwrap();
    let (before, after) = (&old.schema().fields[1], &new.schema().fields[1]);
    assert_ne!(before.physical_name(), after.physical_name());
    assert_eq!(
        (after.column_id(), new.properties().get(keys::MAX_COLUMN_ID)),
        (Some(3), Some("3"))
    );
}

#[test]
fn a_table_that_has_run_out_of_ids_refuses_only_new_columns() {
    let sound = plain(&[(keys::COLUMN_MAPPING_MODE, "name")]).unwrap();
    for last_id in [i64::from(i32::MAX), i64::MAX] {
        let mut metadata = sound.metadata().clone();
        metadata.configuration.insert(keys::MAX_COLUMN_ID.into(), last_id.to_string());
        let old = TableConfig::new(sound.protocol().clone(), metadata).unwrap();
        let mut editor = ConfigEditor::edit(&old);
        finish(editor.clone()).unwrap();
        editor.schema_mut().fields.push(field("c", DataType::Long));
        assert_eq!(finish(editor).unwrap_err().kind(), ErrorKind::LimitExceeded);
    }
}

#[test]
fn turning_mapping_on_keeps_the_names_in_existing_files() {
    let old = plain(&[]).unwrap();
    let with_mode = |mode| {
        let mut editor = ConfigEditor::edit(&old);
        editor.set_property(keys::COLUMN_MAPPING_MODE, mode).unwrap();
        finish(editor)
    };
    assert_eq!(with_mode("name").unwrap().physical_schema().field(0).name(), "a");
    assert_eq!(with_mode("id").unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn iceberg_v2_numbers_array_elements() {
    let config = plain(&[(keys::ENABLE_ICEBERG_COMPAT_V2, "true")]).unwrap();
    let arrow::datatypes::DataType::List(element) = config.physical_schema().field(1).data_type()
    else {
        panic!("not a list");
    };
    assert_eq!(element.metadata().get(FIELD_ID_KEY).map(|id| id.as_str()), Some("3"));
}

#[test]
fn bad_properties_and_combinations_are_refused_with_the_cause() {
    for (properties, cause) in [
        (&[("delta.apendOnly", "true")][..], "not a Delta property"),
        (&[(keys::APPEND_ONLY, "yes")], "not one of true, false"),
        (&[(keys::LOG_RETENTION, "30")], "not an interval"),
        (&[(keys::CHECKPOINT_INTERVAL, "0")], "not an integer from 1"),
        (&[(keys::MAX_COLUMN_ID, "9")], "cannot be set"),
        (&[(keys::STATS_COLUMNS, "a,z")], "no column `z`"),
        (&[(keys::UNIVERSAL_FORMATS, "iceberg")], "iceberg metadata, which deltaic does not write"),
        (&[(keys::PARQUET_FORMAT_VERSION, "2")], "choose 1.0.0 or 2.12.0"),
        (&[(keys::COMPRESSION_CODEC, "brotli")], "`brotli` is not one of"),
        (&[(keys::TIME_ZONE, "Pacific")], "not a time zone"),
        (&[("delta.feature.collations", "supported")], "cannot write"),
        (&[(keys::ENABLE_ICEBERG_COMPAT_V1, "true")], "arrays or maps"),
        (
            &[(keys::ENABLE_ICEBERG_COMPAT_V2, "true"), (keys::ENABLE_DELETION_VECTORS, "true")],
            "deletion vectors",
        ),
    ] {
        let message = plain(properties).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_stale_list_of_statistics_columns_blocks_no_other_change() {
    let sound = plain(&[]).unwrap();
    let mut metadata = sound.metadata().clone();
    metadata.configuration.insert(keys::STATS_COLUMNS.into(), "a,gone".into());
    let old = TableConfig::new(sound.protocol().clone(), metadata).unwrap();
    let mut editor = ConfigEditor::edit(&old);
    editor.schema_mut().fields.push(field("c", DataType::Long));
    finish(editor.clone()).unwrap();
    editor.set_property(keys::STATS_COLUMNS, "z").unwrap();
    assert!(finish(editor).is_err());
}

#[test]
fn a_change_type_column_blocks_the_feed() {
    let fields = [field("_change_type", DataType::String)];
    let error = create(&fields, &[(keys::ENABLE_CHANGE_DATA_FEED, "true")]).unwrap_err();
    assert!(error.to_string().contains("`_change_type`"), "{error}");
}

#[test]
fn statistics_cover_the_first_32_leaves_or_the_named_columns() {
    let wide = Schema::new((0..40).map(|i| field(&format!("f{i}"), DataType::Long)));
    let fields =
        [field("list", DataType::array(DataType::Long)), field("s", DataType::Struct(wide))];
    let names = |properties| {
        let columns = create(&fields, properties).unwrap().stats_columns().unwrap();
        columns.iter().map(|column| column.logical.to_string()).collect::<Vec<_>>()
    };
    let first = names(&[]);
    assert_eq!((first.len(), &*first[0], &*first[31]), (32, "list", "s.f30"));
    assert_eq!(names(&[(keys::STATS_COLUMNS, "S.f39, `list`")]), ["list", "s.f39"]);
    assert_eq!(names(&[(keys::STATS_NUM_COLUMNS, "-1")]).len(), 41);
}

#[test]
fn a_map_counts_as_one_leaf_whatever_it_holds() {
    let pair = Schema::new(["x", "y"].map(|name| field(name, DataType::Long)));
    let map = DataType::map(DataType::String, DataType::Struct(pair));
    let fields = [field("m", map), field("a", DataType::Long), field("b", DataType::Long)];
    let config = create(&fields, &[(keys::STATS_NUM_COLUMNS, "2")]).unwrap();
    let columns = config.stats_columns().unwrap();
    assert_eq!(Vec::from_iter(columns.iter().map(|column| column.logical.to_string())), ["m", "a"]);
}
