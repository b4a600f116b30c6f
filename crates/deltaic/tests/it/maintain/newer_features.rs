use deltaic::arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::*;

/// The Parquet schemas of the live files, as text.
async fn stored_schemas(t: &Fixture) -> String {
    use futures::TryStreamExt;
    let files: Vec<_> = t.table.snapshot().await.unwrap().files().try_collect().await.unwrap();
    let mut text = Vec::new();
    for file in files {
        let file =
            SerializedFileReader::new(std::fs::File::open(t.path(&file.path())).unwrap()).unwrap();
        parquet::schema::printer::print_schema(&mut text, file.metadata().file_metadata().schema());
    }
    String::from_utf8(text).unwrap()
}

#[tokio::test]
async fn iceberg_v3_has_vectors_and_icebergs_ids_for_row_lineage() {
    let t =
        Fixture::new("id INT, p STRING", &[("delta.enableIcebergCompatV3", "true"), VECTORS]).await;
    t.append("id,p 1,a 2,a 3,a").await;
    t.table.update(["id = 9"], "id = 1").await.unwrap();
    let schemas = stored_schemas(&t).await;
    assert!(schemas.contains("[2147483540]") && schemas.contains("[2147483539]"), "{schemas}");
    t.refuses("SET TBLPROPERTIES (delta.enableRowTracking = false)", "row tracking").await;
    t.refuses("SET TBLPROPERTIES (delta.enableIcebergCompatV2 = true)", "both").await;
    t.alter("SET TBLPROPERTIES (delta.feature.allowColumnDefaults = 'supported')").await;
    t.refuses("ALTER COLUMN id SET DEFAULT 1 + 1", "literal").await;
    t.assert_sound().await;
}

#[tokio::test]
async fn variants_are_shredded_only_where_the_table_asks_and_paths_read_both() {
    for is_enabled in [false, true] {
        let property = ("delta.enableVariantShredding", if is_enabled { "true" } else { "false" });
        let t = Fixture::new("v VARIANT, text STRING, s STRUCT<a: INT>", &[property]).await;
        let rows_of = r#"{"v": {"n": 1, "list": [{"k": "x"}]}, "text": "{\"a b\": [1, {\"c\": 2}]}", "s": {"a": 5}}
            {"v": {"n": "many"}, "text": "not JSON"}
            {"v": 2.5}"#;
        t.table.write(Data::ndjson(rows_of)).await.unwrap();
        assert_eq!(stored_schemas(&t).await.contains("typed_value"), is_enabled);

        let read = |columns: &[&str]| {
            rows(t.table.scan().variants_as_json(true).columns(columns.to_vec()))
        };
        assert_eq!(read(&["v"]).await.unwrap(), r#"2.5 {"list":[{"k":"x"}],"n":1} {"n":"many"}"#);
        let paths =
            ["s.a", "v:list[0].k::string", "try_variant_get(v, '$.n', 'int')", "text:['a b'][1]"];
        assert_eq!(read(&paths).await.unwrap(), r#",,, ,,, 5,x,1,{"c":2}"#);
        let filtered = t.table.scan().columns(["s.a"]).filter("v:n::string = '1'");
        assert_eq!(rows(filtered).await.unwrap(), "5");
        assert_fails(read(&["v:n::int"]).await, ErrorKind::InvalidData, "many");
        assert_fails(read(&["s.b"]).await, ErrorKind::InvalidInput, "`b`");
        t.assert_sound().await;
    }
}

#[tokio::test]
async fn geometries_keep_their_type_in_the_log_in_files_and_in_arrow() {
    let t = Fixture::new("g GEOMETRY(3857), route ARRAY<GEOGRAPHY(4326)>", &[]).await;
    let point = [&[1, 1, 0, 0, 0][..], &1f64.to_le_bytes(), &2f64.to_le_bytes()].concat();
    let batch = |bytes: &[u8]| {
        RecordBatch::try_from_iter([("g", Arc::new(BinaryArray::from(vec![bytes])) as ArrayRef)])
            .unwrap()
    };
    t.table.write(batch(&point)).await.unwrap();
    assert_fails(t.table.write(batch(&point[..20])).await, ErrorKind::InvalidData, "WKB");
    t.alter("ADD COLUMN n INT").await;
    assert!(stored_schemas(&t).await.contains("GEOMETRY"));

    let copy = Fixture::empty().await;
    copy.table.write(t.table.scan().await.unwrap()).await.unwrap();
    for table in [&t, &copy] {
        let snapshot = table.table.snapshot().await.unwrap();
        let schema = snapshot.schema_json();
        assert!(
            schema.contains(r#""type":"geometry(EPSG:3857)""#) && !schema.contains("deltaic"),
            "{schema}"
        );
        assert!(schema.contains(r#""elementType":"geography(OGC:CRS84, SPHERICAL)""#), "{schema}");
        assert_eq!(table.rows().await, t.rows().await);
        table.assert_sound().await;
    }
}
