use proptest::prelude::*;

use super::digits::{Digits, spells_double};
use super::number::{Number, plain_double, plain_integer, plain_scaled, to_float};
use super::time::{MICROS_PER_DAY, Moment, plain_date, plain_timestamp};
use crate::{DateOrder, DecimalMark};

fn general(text: &str) -> Option<Number> {
    Number::parse(text, DecimalMark::Point)
}

/// Whatever a plain reader takes, the general one takes too, and as the same value.
fn assert_readers_agree(text: &str, scale: u8) {
    let scaled = |scale: u8| general(text)?.scaled(scale.into());
    if let Some(value) = plain_integer(text.as_bytes()) {
        assert_eq!(scaled(0), Some(value.into()), "{text}");
    }
    if let Some(value) = plain_double(text.as_bytes()) {
        assert_eq!(Ok(value), text.parse(), "{text}");
        assert_eq!(general(text).and_then(|number| number.to_double()), Some(value), "{text}");
    }
    let short = |value: &i128| value.abs() < 10i128.pow(38);
    if let Some(value) = plain_scaled(text.as_bytes(), scale).filter(short) {
        assert_eq!(scaled(scale), Some(value), "{text}");
    }
}

#[test]
fn the_readers_of_numbers_agree_on_every_short_text() {
    let mut texts = vec![String::new()];
    for _ in 0..6 {
        let longer = |text| "-+.019eE".chars().map(move |next| format!("{text}{next}"));
        texts = texts.iter().flat_map(longer).collect();
        texts.iter().for_each(|text| assert_readers_agree(text, 2));
    }
}

#[test]
fn no_other_byte_passes_for_a_digit_or_a_separator_of_a_timestamp() {
    let text = *b"2024-01-31T10:30:00.123456";
    for (place, byte) in (0..text.len()).flat_map(|place| (0..=u8::MAX).map(move |b| (place, b))) {
        let mut changed = text;
        changed[place] = byte;
        let is_alike = byte == text[place] || byte.is_ascii_digit() && text[place].is_ascii_digit();
        // A space may stand for the `T`, and a zone may begin after the milliseconds.
        let is_other_spelling = matches!((place, byte), (10, b' ') | (23, b'+' | b'-'));
        assert!(
            is_alike || is_other_spelling || plain_timestamp(&changed).is_none(),
            "{changed:?}"
        );
    }
}

#[test]
fn a_point_without_a_digit_after_it_is_no_number() {
    for text in ["1.", "1.E0", "-12.e3", "1234567890123456789.e-2"] {
        assert_eq!((plain_double(text.as_bytes()), general(text)), (None, None), "{text}");
    }
}

proptest! {
    #[test]
    fn integers_read_back(value: i64) {
        prop_assert_eq!(plain_integer(value.to_string().as_bytes()), Some(value));
        prop_assert_eq!(general(&value.to_string()).unwrap().scaled(0), Some(value.into()));
    }

    #[test]
    fn doubles_read_back(value: f64) {
        let text = format!("{value:?}");
        let read = plain_double(text.as_bytes()).or_else(|| general(&text)?.to_double());
        prop_assert_eq!(read.map(f64::to_bits), Some(value.to_bits()));
    }

    #[test]
    fn a_double_is_spelled_by_any_rounding_of_it(value: f64, ordinary in -1e9..1e9f64, digits in 0usize..30) {
        for value in [value, ordinary] {
            for text in [format!("{value:?}"), format!("{value:.digits$e}"), format!("{value:.digits$}")] {
                let nearest: f64 = text.parse().unwrap();
                prop_assert!(!nearest.is_normal() || spells_double(text.as_bytes(), b'.', nearest), "{text}");
            }
        }
    }

    #[test]
    fn other_digits_do_not_spell_it(whole in "[1-9][0-9]{0,12}", fraction in "[0-9]{0,20}[1-9]") {
        let text = format!("{whole}.{fraction}");
        let (nearest, places): (f64, _) = (text.parse().unwrap(), fraction.len());
        let is_tie = format!("{nearest:.99}").trim_end_matches('0').len() == text.len() + 1;
        let expected = format!("{nearest:.places$}") == text || format!("{nearest}") == text;
        prop_assert!(is_tie || spells_double(text.as_bytes(), b'.', nearest) == expected, "{text}");
        let digits = Digits { whole: whole.len() as u32, scale: places as u32 };
        prop_assert_eq!(Digits::of(text.as_bytes(), b'.'), digits);
    }

    #[test]
    fn the_plain_readers_of_numbers_agree_with_the_general_one(
        text in "-?[0-9]{0,20}(\\.[0-9]{0,18})?([eE][-+]?[0-9]{0,3})?|[-+./:0-9e]{0,10}",
        scale in 0u8..20,
    ) {
        assert_readers_agree(&text, scale);
    }

    #[test]
    fn timestamps_agree_with_chrono(
        text in "[12][0-9]{3}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-5][0-9]:[0-5][0-9](\\.[0-9]{1,6})?(Z|[-+][01][0-7]:[0-5][0-9])",
    ) {
        let expected = chrono::DateTime::parse_from_rfc3339(&text).ok().map(|at| at.timestamp_micros());
        let read = Moment::parse(&text).map(|moment| {
            i64::from(moment.days(None).unwrap()) * MICROS_PER_DAY + moment.time.unwrap() - moment.offset.unwrap()
        });
        prop_assert_eq!(read, expected);
        if let Some((clock, offset)) = plain_timestamp(text.as_bytes()) {
            prop_assert_eq!(Some(clock - offset.unwrap()), expected);
        }
    }

    #[test]
    fn short_numbers_are_read_the_plain_way(text in "-?[1-9][0-9]{0,8}(\\.[0-9]{1,9})?") {
        prop_assert_eq!(plain_double(text.as_bytes()), text.parse().ok());
    }

    #[test]
    fn dates_agree_with_chrono(year in 1..10_000, month in 0u32..14, day in prop_oneof![0u32..33, 28u32..31]) {
        let expected = chrono::NaiveDate::from_ymd_opt(year, month, day).map(|date| date.to_epoch_days());
        prop_assert_eq!(plain_date(format!("{year:04}-{month:02}-{day:02}").as_bytes()), expected);
    }

    #[test]
    fn no_text_makes_a_reader_panic(text in "[-+.,:/ 0-9TZeéJanPM\u{a0}]{0,30}") {
        let _ = (Moment::parse(&text), Moment::parse_far(&text), plain_timestamp(text.as_bytes()), plain_scaled(text.as_bytes(), 38));
        for number in [general(&text), Number::parse(&text, DecimalMark::Comma)].into_iter().flatten() {
            prop_assert!(number.scaled(38).is_none_or(|value| value.abs() < 10i128.pow(38)));
            prop_assert!(number.to_double().is_none_or(f64::is_finite));
        }
    }
}

#[test]
fn a_double_never_rounds_an_integer() {
    assert_eq!(general("9007199254740992").unwrap().to_double(), Some(9007199254740992.0));
    assert_eq!(general("9007199254740993").unwrap().to_double(), None);
    assert_eq!(plain_double(b"9007199254740993"), None);
    assert_eq!(general("1e999").unwrap().to_double(), None);
    assert_eq!(general("1e-999").unwrap().to_double(), None);
}

#[test]
fn a_float_takes_only_what_it_can_give_back() {
    let float = |text: &str| to_float(text.parse().unwrap(), text.as_bytes());
    assert_eq!(float("0.1"), Some(0.1));
    assert_eq!(float("0.10000000149011612"), Some(0.1));
    assert_eq!(float("3.4028235e38"), Some(f32::MAX));
    assert_eq!(float("-8.372625E7"), Some(-83_726_248.0));
    for lossy in ["16777217", "16777217.0", "83726250", "0.123456789012", "1e300"] {
        assert_eq!(float(lossy), None, "{lossy}");
    }
}

#[test]
fn dates_have_many_spellings() {
    let expected = plain_date(b"2024-01-31");
    let spellings = [
        "2024/01/31",
        "2024-1-31",
        "2024-01-31Z",
        "31.01.2024",
        "1/31/2024",
        "31 Jan 2024",
        "31-JAN-2024",
        "January 31, 2024",
    ];
    for text in spellings {
        assert_eq!(Moment::parse(text).unwrap().days(None), expected, "{text}");
    }
    for text in ["2023-02-29", "13/13/2024", "1/2/24", "2024.1.5", "0000-00-00", "31 Jab 2024"] {
        assert_eq!(Moment::parse(text), None, "{text}");
    }
    let either = Moment::parse("01/02/2024 1:05 PM").unwrap();
    assert_eq!(either.days(None), None);
    assert_eq!(either.days(Some(DateOrder::DayFirst)), plain_date(b"2024-02-01"));
    assert_eq!(either.time, Some((13 * 60 + 5) * 60_000_000));
}
