use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::ErrorKind;

fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

fn structure(fields: impl IntoIterator<Item = Field>) -> DataType {
    DataType::Struct(Schema::new(fields))
}

#[test]
fn names_that_differ_only_in_case_are_refused_at_any_depth() {
    let twins = [field("é", DataType::Long), field("É", DataType::Long)];
    let schema = Schema::new([field("s", DataType::array(structure(twins)))]);
    let message = schema.validate().unwrap_err().to_string();
    assert!(message.starts_with("column `s`: the column `É` appears twice"), "{message}");
}

#[test]
fn a_quoted_dot_is_not_a_nested_field() {
    let nested = structure([field("b", DataType::Long)]);
    let schema = Schema::new([field("a.b", DataType::String), field("a", nested)]);
    let type_of =
        |name| &schema.walk(&ColumnPath::parse(name).unwrap()).unwrap().pop().unwrap().data_type;
    assert_eq!((type_of("`a.b`"), type_of("A.b")), (&DataType::String, &DataType::Long));
}

#[test]
fn unsigned_types_become_the_next_that_holds_them() {
    let name = |arrow| DataType::from_arrow(&arrow).unwrap().to_string();
    let names = [Arrow::UInt8, Arrow::UInt16, Arrow::UInt32, Arrow::UInt64].map(name);
    assert_eq!(names, ["short", "integer", "long", "decimal(20,0)"]);
}

#[test]
fn a_decimal_past_38_digits_is_refused() {
    let error = DataType::from_arrow(&Arrow::Decimal256(39, 0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn merging_appends_nullable_columns_and_keeps_established_ones() {
    let id = Field::new("id", DataType::Long, false).with_metadata("comment", "key");
    let inner = |names: &[&str]| structure(names.iter().map(|name| field(name, DataType::Long)));
    let table = Schema::new([id.clone(), field("s", inner(&["x"])), field("v", DataType::Void)]);
    let incoming = Schema::new([
        Field::new("new", DataType::Date, false),
        field("ID", DataType::Double),
        field("S", inner(&["y", "X"])),
        field("v", DataType::String),
    ]);
    let merged = table.merge(&incoming);
    assert_eq!(
        merged.to_string(),
        "id long NOT NULL, s struct<x: long, y: long>, v string, new date"
    );
    assert_eq!(merged.fields[0], id);
    let added: Vec<_> = table.new_columns(&incoming).iter().map(ToString::to_string).collect();
    assert_eq!(added, ["new", "S.y", "v"]);
}

/// Searching the table's columns for each incoming one took minutes at this width.
#[test]
fn the_widest_schema_merges_in_any_order_and_letter_case() {
    let column = |prefix: &str, number: usize| field(&format!("{prefix}{number}"), DataType::Long);
    let table = Schema::new((0..MAX_COLUMNS / 2).map(|number| column("é", number)));
    let incoming = Schema::new((0..MAX_COLUMNS).rev().map(|number| column("É", number)));
    let merged = table.merge(&incoming);
    let (kept, added) = merged.fields.split_at(MAX_COLUMNS / 2);
    assert!(kept == table.fields.as_slice());
    assert!(added == &incoming.fields[..MAX_COLUMNS / 2]);
}

#[test]
fn widening_follows_the_protocol() {
    let widens =
        |from, to| DataType::from_name(from).unwrap().widens_to(&DataType::from_name(to).unwrap());
    for (from, to) in [
        ("byte", "long"),
        ("integer", "double"),
        ("short", "decimal(12,2)"),
        ("decimal(5,2)", "decimal(7,4)"),
        ("date", "timestamp_ntz"),
    ] {
        assert!(widens(from, to) && !widens(to, from), "{from} to {to}");
    }
    for (from, to) in [
        ("long", "double"),
        ("long", "decimal(19,0)"),
        ("decimal(5,2)", "decimal(6,4)"),
        ("date", "timestamp"),
    ] {
        assert!(!widens(from, to), "{from} to {to}");
    }
}

#[test]
fn the_deepest_allowed_schema_can_be_read_back() {
    let nested = |depth| {
        Schema::new([field(
            "a",
            (0..depth).fold(DataType::Long, |t, _| structure([field("a", t)])),
        )])
    };
    let deepest = nested(MAX_SCHEMA_DEPTH);
    deepest.validate().unwrap();
    assert_eq!(Schema::parse(&deepest.to_schema_string()).unwrap(), deepest);
    assert_eq!(
        nested(MAX_SCHEMA_DEPTH + 1).validate().unwrap_err().kind(),
        ErrorKind::LimitExceeded
    );
    let error = Schema::parse(&nested(60).to_schema_string()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
}

#[test]
fn only_its_type_makes_a_logged_field_spatial() {
    let is_spatial = |name: &str| {
        let field = format!(r#"{{"name":"g","type":"{name}","metadata":{{"deltaic.spatial":1}}}}"#);
        Schema::parse(&format!(r#"{{"fields":[{field}]}}"#)).unwrap().fields[0].has_spatial()
    };
    assert!(is_spatial("geometry"));
    assert!(!is_spatial("binary"));
}

#[test]
fn geometries_stay_geometries_in_every_kind_of_arrow_list() {
    let geometry = Spatial::new(None, None);
    let element = Arc::new(geometry.mark(ArrowField::new("item", Arrow::Binary, true)));
    for list in [
        Arrow::List(element.clone()),
        Arrow::LargeList(element.clone()),
        Arrow::ListView(element.clone()),
        Arrow::LargeListView(element.clone()),
        Arrow::FixedSizeList(element, 2),
    ] {
        let converted = Field::from_arrow(&ArrowField::new("g", list, true)).unwrap();
        assert_eq!(converted.spatial(".element").as_ref(), Some(&geometry));
    }
}

fn schema() -> impl Strategy<Value = Schema> {
    let fields = |types: BoxedStrategy<DataType>| {
        vec(("\\PC{1,5}", types, any::<bool>()), 1..4).prop_map(|fields| {
            Schema::new(fields.into_iter().map(|(name, t, null)| Field::new(name, t, null)))
        })
    };
    let names = "string|long|integer|short|byte|float|double|boolean|binary|date|timestamp\
                 |timestamp_ntz|variant|decimal\\([12][0-9],[0-9]\\)";
    let leaf = names.prop_map(|name| DataType::from_name(&name).unwrap());
    let any_type = leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            fields(inner.clone()).prop_map(DataType::Struct),
            (inner.clone(), any::<bool>()).prop_map(|(element, contains_null)| DataType::Array {
                element: Box::new(element),
                contains_null
            }),
            (inner.clone(), inner).prop_map(|(key, value)| DataType::map(key, value)),
        ]
    });
    fields(any_type.boxed())
}

proptest! {
    #[test]
    fn schemas_round_trip_through_json_and_arrow(schema in schema()) {
        prop_assert_eq!(&Schema::parse(&schema.to_schema_string()).unwrap(), &schema);
        let relaxed = Schema::from_arrow(&schema.to_arrow()).unwrap();
        prop_assert_eq!(relaxed.to_string(), schema.to_string());
        prop_assert_eq!(&Schema::from_arrow(&relaxed.to_arrow()).unwrap(), &relaxed);
    }

    #[test]
    fn column_paths_round_trip(parts in vec("[a`., 1é]{1,4}", 1..4)) {
        let path = ColumnPath::new(parts);
        prop_assert_eq!(ColumnPath::parse(&path.to_string()).unwrap(), path);
    }
}
