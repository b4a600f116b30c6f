//! Files as people save them give the same rows as clean ones, or a message that names the cause.

use std::io::Write;

use deltaic_records::{Data, DecimalMark};

use crate::common::*;

const CLEAN: &str =
    "id,Order Date,name,amount\n1,2024-01-31,Zoë,1234.5\n2,2024-02-01,\"a, \"\"b\"\"\",\n";
const CLEAN_JSON: &str = "{\"id\":1,\"name\":\"Zoë [,]\"}\n{\"id\":2,\"name\":\"\\\"}\"}\n";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn encodings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let (first, second) = text.as_bytes().split_at(20);
    vec![
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replacen('\n', "\r", 1).into(),
        format!("{}\n", text.trim_end().replace('\n', "\r")).into(),
        text.replace('\n', "\r").replacen('\r', "\n", 1).into(),
        format!("\n{}\n", text.replace('\n', "\n  \n")).into(),
        text.trim_end().into(),
        [gzip(first), gzip(second)].concat(),
        zstd::encode_all(marked.as_bytes(), 0).unwrap(),
    ]
}

#[test]
fn encodings_line_ends_and_compression_change_nothing() {
    for clean in [CLEAN, CLEAN_JSON] {
        for bytes in encodings(clean) {
            assert_eq!(
                infer(piped(bytes.clone())),
                infer(piped(clean)),
                "{}",
                bytes.escape_ascii()
            );
        }
    }
}

#[test]
fn spreadsheet_habits_change_nothing() {
    let clean = infer(csv(CLEAN));
    assert_eq!(clean.schema, "id long, `Order Date` date, name string, amount double");
    assert_eq!(clean.rows, ["1|2024-01-31|Zoë|1234.5", "2|2024-02-01|a, \"b\"|~"]);
    for text in [
        "id;Order Date;name;amount\n1;31.01.2024;Zoë;1.234,5\n2;01.02.2024;a, \"b\";\n",
        "sep=;\nid;Order Date;name;amount\n1;1/31/2024;Zoë;1\u{a0}234,5\n2;2/1/2024;a, \"b\";NULL\n",
        "id\tOrder Date\tname\tamount\n1\t31 Jan 2024\tZoë\t1,234.5\n2\t1 Feb 2024\ta, \"b\"\t\\N\n",
        "id |Order Date |name| amount\n 1|2024/01/31|Zoë|1.2345E3\n2 |2024/02/01|a, \"b\"| \n",
        "id, Order Date, name, amount\n1, 2024-01-31, Zoë, 1234.5\n2, 2024-02-01, \"a, \"\"b\"\"\", \n",
        "\"id\",\"Order Date\",\"name\",\"amount\"\n\"1\",\"2024-01-31\",\"Zoë\",\"1234.5\"\n\"2\",\"2024-02-01\",\"a, \"\"b\"\"\",\"\"\n",
        &format!("Orders, by day\n\n{CLEAN}"),
        &format!("Orders,,,\n,,,\n{CLEAN},,,\n,,,\n"),
        &format!("Exported by:,finance\nRows:,2\n{CLEAN}"),
        &CLEAN.replace('\n', ",\n"),
    ] {
        assert_eq!(infer(piped(text)), clean, "{text}");
    }
}

#[test]
fn json_may_be_an_array_or_pretty() {
    for text in [
        "[{\"id\":1,\"name\":\"Zoë [,]\"},{\"id\":2,\"name\":\"\\\"}\"}]",
        "[\n {\n  \"id\" : 1,\n  \"name\": \"Zoë [,]\"\n },\n {\"id\":2,\"name\":\"\\\"}\"}\n]\n",
        "{\n  \"id\": 1,\n  \"name\": \"Zoë [,]\"\n}\n{\n\"id\":2,\"name\":\"\\\"}\"}",
        &CLEAN_JSON.replace('\n', ""),
    ] {
        assert_eq!(infer(piped(text)), infer(json(CLEAN_JSON)), "{text}");
    }
    let long = format!("[{}{{\"n\":\"x\"}}]", many("{\"pad\":\"_\",\"n\":1},"));
    assert_has(
        &error(json(long), &table("pad string, n integer")),
        &[&format!("line {}", MANY + 1)],
    );
}

#[test]
fn a_document_of_any_size_may_start_on_the_line_of_its_first_key() {
    for count in [1, MANY * 2] {
        let feature = format!("{{\"pad\":\"{}\"}}", "x".repeat(2000));
        let text = format!("{{\"features\":[\n{}\n]}}\n", vec![feature; count].join(",\n"));
        let read = infer(piped(text));
        assert_eq!((&*read.schema, read.rows.len()), ("features array<struct<pad: string>>", 1));
    }
    for broken in ["{\"a\":", "{\"a\":1,", "{\"a\":["] {
        let data = with(piped(format!("{broken}\n{{\"a\":2}}\n{{\"a\":3}}\n")), |options| {
            options.rejects = Some(if cfg!(windows) { "NUL" } else { "/dev/null" }.into());
        });
        assert_eq!(infer(data).rows, ["2", "3"], "{broken}");
    }
}

#[test]
fn any_line_end_ends_a_record_unless_it_is_within_a_value() {
    assert_eq!(infer(csv("a,b\r1,x\r2,y\n")).rows, ["1|x", "2|y"]);
    assert_eq!(infer(csv("a,b\r1,\"x\ry\"\r\"2\",\"\r\n\"\r")).rows, ["1|x\ry", "2|\r\n"]);
    assert_eq!(infer(json("{\"a\":1}\n{\r\"a\":2\r}\r{\"a\":3}\n")).rows, ["1", "2", "3"]);
    assert_has(&error(csv("a,b\r1,x\r\n\r2,y\nz,z\r"), &table("a long, b string")), &["line 5"]);
    assert_has(&error(csv("a,b\n1,x\ry\n"), &new_table()), &["line 3", "1 field"]);
}

#[test]
fn a_bare_null_is_null_where_all_text_is_quoted() {
    for text in [
        "\"id\",\"name\"\n1,\"Ann\"\n2,NULL\n3,\"NULL\"\n",
        "\"id\",\"name\"\n\"1\",\"Ann\"\n\"2\",\\N\n\"3\",\"NULL\"\n",
        "id,name\n1,\"Ann\"\n2,NA\n3,\"NULL\"\n",
    ] {
        assert_eq!(infer(csv(text)).rows, ["1|Ann", "2|~", "3|NULL"], "{text}");
    }
    for text in
        ["id,code\n1,NA\n2,\"a,b\"\n", "\"id\",\"code\"\n1,NA\n2,NO\n", "id,code\n1,NA\n2,\"\"\n"]
    {
        assert_eq!(infer(csv(text)).rows[0], "1|NA", "{text}");
    }
}

#[test]
fn the_decimal_mark_is_proved_or_asked_for() {
    assert_eq!(infer(csv("a,b\n1.234,x")).rows, ["1.234|x"]);
    assert_eq!(infer(csv("a;b\n1.234;0,5")).rows, ["1234|0.5"]);
    assert_eq!(infer(csv("a,b\n\"1,234\",0.5")).rows, ["1234|0.5"]);
    assert_eq!(infer(csv("a,b\n\"1,10\",x")).rows, ["1,10|x"]);
    for text in ["a;b\n1.234;x", "a;b\n1,234;x", "a;b\n1,234;1.2", "a,b\n\"1,234\",x"] {
        assert_has(&error(csv(text), &new_table()), &["line 2", "234", "decimal_mark("]);
    }
    let saved_in_two_ways = csv("a,b\n1.5,x\n").chain(csv("a;b\n1,234;x\n"));
    assert_has(&error(saved_in_two_ways, &new_table()), &["234", "decimal_mark("]);
    let told = with(csv("a,b\n\"1,234\",1.234"), |options| {
        options.decimal_mark = Some(DecimalMark::Comma)
    });
    assert_eq!(infer(told).rows, ["1.234|1234"]);
}

#[test]
fn other_encodings_are_named_not_guessed() {
    for (encoding, name) in [
        (encoding_rs::WINDOWS_1252, "Zoë"),
        (encoding_rs::WINDOWS_1250, "Łódź"),
        (encoding_rs::WINDOWS_1251, "Привет мир"),
        (encoding_rs::SHIFT_JIS, "東京都"),
    ] {
        let bytes = encoding.encode(&format!("id,name\n1,{name}\n")).0.into_owned();
        assert_has(&error(csv(bytes.clone()), &new_table()), &["line 2", "encoding(..)"]);
        let told = with(csv(bytes), |options| options.encoding = Some(encoding.name().into()));
        assert_eq!(infer(told).rows, [format!("1|{name}")]);
    }
    for clean in [CLEAN, CLEAN_JSON] {
        let unmarked: Vec<u8> = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_has(&error(piped(unmarked.clone()), &new_table()), &["UTF-16", "encoding(..)"]);
        let told = with(piped(unmarked), |options| options.encoding = Some("utf-16le".into()));
        assert_eq!(infer(told), infer(piped(clean)));
    }
    assert_has(&error(csv(*b"name\nJos\xc3"), &new_table()), &["line 2", "encoding(..)"]);
}

#[test]
fn what_a_named_encoding_cannot_decode_costs_only_its_record() {
    let text = [b"name\n", &b"\x93\x8c\n".repeat(40_000)[..], b"\x93\n\x8b\x9e\n"].concat();
    let data = || with(csv(text.clone()), |options| options.encoding = Some("shift_jis".into()));
    assert_has(&error(data(), &new_table()), &["line 40002", "not valid Shift_JIS"]);
}

#[test]
fn damage_is_named() {
    let cut = gzip(many("{\"pad\":\"_\"}").as_bytes());
    let cases: [(&[u8], &[&str]); 9] = [
        (&cut[..cut.len() - 9], &["pipe", "cut short"]),
        (b"[{\"a\":1},\n{\"a\":2}", &["line 2", "never closed"]),
        (b"[{\"a\":1},\n{\"a\":", &["line 2"]),
        (b"{\"a\":1}\n{\"a\":2,}\n", &["line 2", "expected a key"]),
        (b"{\"a\":\"\\ud83d\"}", &["line 1", "escape"]),
        (b"[1,2]", &["expected an object"]),
        (b"a,b\n1,\"open\n2,x\n", &["line 2", "never closed"]),
        (b"a,b\n1,\"x\"y\n", &["line 2", "quote"]),
        (b"PK\x03\x04....", &["save the sheet as CSV"]),
    ];
    for (bytes, parts) in cases {
        assert_has(&error(piped(bytes), &new_table()), parts);
    }
    assert_has(&error(Data::file("no-such.csv".into()), &new_table()), &["no-such.csv"]);
    assert_has(&error(Data::file("src/*.csv".into()), &new_table()), &["has no files"]);
}

#[test]
fn an_input_may_have_no_records() {
    for text in ["", " \n", "[]", "\u{feff}"] {
        assert_eq!(
            (infer(piped(text)).schema, infer(csv(text.replace("[]", ""))).rows.len()),
            (String::new(), 0)
        );
    }
    assert_eq!(infer(csv("a,b\n")).schema, "a string, b string");
}

#[test]
fn a_file_may_not_quote_at_all() {
    let text = "title\tyear\n\"Heat\" again\t1995\n\"open\t1996\n";
    assert_has(&error(csv(text), &new_table()), &["line 2", "quotes(false)"]);
    let read = infer(with(csv(text), |options| options.no_quotes = true));
    assert_eq!(read.rows, ["\"Heat\" again|1995", "\"open|1996"]);
}

#[test]
fn the_header_outweighs_the_extension() {
    let misnamed = Data::bytes("a,b\n1,x\ty\n".into(), deltaic_records::Format::Tsv);
    assert_eq!(infer(misnamed).rows, ["1|x\ty"]);
}

#[test]
fn a_comma_in_a_name_does_not_make_it_the_delimiter() {
    assert_eq!(infer(csv("Name;Preis, EUR\nA;1,5\nB;2,5\n")).rows, ["A|1.5", "B|2.5"]);
    assert_eq!(infer(csv("Name, Vorname;Ort\nKurz, Eva;Ulm\n")).rows, ["Kurz, Eva|Ulm"]);
    assert_has(&error(csv("a,b;c\nx,y;z\n"), &new_table()), &["line 1", "delimiter(..)"]);
    assert_eq!(
        read(csv("a,b;c\nx,y;z\n"), &table("a string, `b;c` string")).unwrap().rows,
        ["x|y;z"]
    );
}

#[test]
fn a_date_as_spreadsheets_shorten_it_is_refused_with_its_cause() {
    for (date, cause) in [
        ("1/31/24", "four digits"),
        ("31-Jan-24", "four digits"),
        ("31.01.24", "four digits"),
        ("45322", "spreadsheet"),
    ] {
        assert_has(&error(csv(format!("day\n{date}\n")), &table("day date")), &[date, cause]);
    }
}
