use proptest::prelude::*;

use crate::{DataType, Scalar};

fn parse(text: &str, data_type: &str) -> Scalar {
    Scalar::from_partition_text(Some(text), &DataType::from_name(data_type).unwrap()).unwrap()
}

fn text(value: Scalar) -> String {
    value.to_partition_text().unwrap().unwrap()
}

#[test]
fn the_empty_string_is_null_for_every_type() {
    for data_type in ["string", "binary", "long", "date", "boolean"] {
        assert_eq!(parse("", data_type), Scalar::Null);
    }
    assert_eq!(Scalar::String(String::new()).to_partition_text().unwrap(), None);
}

#[test]
fn the_name_of_the_null_directory_is_null_where_it_cannot_be_a_value() {
    let name = "__HIVE_DEFAULT_PARTITION__";
    assert_eq!(parse(name, "date"), Scalar::Null);
    assert_eq!(parse(name, "string"), Scalar::String(name.into()));
}

#[test]
fn partition_values_are_not_decoded() {
    assert_eq!(parse("%20 ", "string"), Scalar::String("%20 ".into()));
}

#[test]
fn timestamps_are_read_in_both_forms_and_written_in_the_one_for_their_type() {
    let micros = 1_704_103_200_123_456;
    let (iso, plain) = ("2024-01-01T10:00:00.123456Z", "2024-01-01 10:00:00.123456");
    assert_eq!(parse(iso, "timestamp"), Scalar::Timestamp(micros));
    assert_eq!(parse(plain, "timestamp"), Scalar::Timestamp(micros));
    assert_eq!(parse("2024-01-01 10:00:00", "timestamp"), Scalar::Timestamp(micros - 123_456));
    assert_eq!(text(Scalar::Timestamp(micros)), iso);
    assert_eq!(text(Scalar::TimestampNtz(micros)), plain);
}

#[test]
fn a_binary_value_is_logged_as_its_characters() {
    assert_eq!(text(Scalar::Binary(vec![1, b'a'])), "\u{1}a");
    assert!(Scalar::Binary(vec![0xff]).to_partition_text().is_err());
}

#[test]
fn numbers_are_read_and_written_as_spark_spells_them() {
    assert_eq!(text(parse("-Infinity", "double")), "-Infinity");
    assert_eq!(text(parse("NaN", "float")), "NaN");
    assert_eq!(text(parse("1.0E10", "double")), "10000000000.0");
    assert_eq!(text(parse("0E-16", "decimal(20,16)")), "0.0000000000000000");
    assert_eq!(text(parse("-0.05", "decimal(4,3)")), "-0.050");
}

fn scalar() -> impl Strategy<Value = Scalar> {
    let micros = -62_135_596_800_000_000..253_402_300_800_000_000i64;
    let digits = 10i128.pow(38);
    prop_oneof![
        any::<bool>().prop_map(Scalar::Boolean),
        any::<i8>().prop_map(Scalar::Byte),
        any::<i16>().prop_map(Scalar::Short),
        any::<i32>().prop_map(Scalar::Integer),
        any::<i64>().prop_map(Scalar::Long),
        any::<f32>().prop_map(Scalar::Float),
        any::<f64>().prop_map(Scalar::Double),
        (1 - digits..digits, 0..=38u8).prop_map(|(value, scale)| Scalar::Decimal {
            value,
            precision: 38,
            scale
        }),
        ".+".prop_map(Scalar::String),
        (-719_162..2_932_897).prop_map(Scalar::Date),
        micros.clone().prop_map(Scalar::Timestamp),
        micros.prop_map(Scalar::TimestampNtz),
    ]
}

proptest! {
    #[test]
    fn values_round_trip_through_text_arrow_and_json(value in scalar()) {
        let data_type = value.data_type();
        let text = value.to_partition_text().unwrap();
        prop_assert_eq!(&Scalar::from_partition_text(text.as_deref(), &data_type).unwrap(), &value);
        prop_assert_eq!(&Scalar::from_array(&value.to_array(&data_type, 2), 1).unwrap(), &value);
        let json = serde_json::to_string(&value).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Scalar>(&json).unwrap(), &value);
    }
}
