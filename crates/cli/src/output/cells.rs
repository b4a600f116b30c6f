//! The text of one value, plain or as JSON.
//!
//! arrow-json writes it, except where that would lose something: NaN and the infinities are spelled
//! out, binary is base64, every date has a spelling, and any type can be a map's key.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, MapArray, RecordBatch};
use arrow::datatypes::{DataType, Date32Type, FieldRef, TimestampMicrosecondType};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use deltaic::text::{display_date, display_timestamp};

type Result<T> = std::result::Result<T, ArrowError>;

/// Appends the value of a row. Writing to memory cannot fail.
type Push<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) + 'a>;

static JSON: LazyLock<EncoderOptions> = LazyLock::new(|| {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Lossless))
});

/// The columns of a batch, each writing its values without quotes. Nested values are JSON.
pub fn of_batch(batch: &RecordBatch) -> Result<Vec<NullableEncoder<'_>>> {
    let fields = batch.schema_ref().fields().iter();
    fields.zip(batch.columns()).map(|(field, column)| plain(field, column)).collect()
}

fn plain<'a>(field: &'a FieldRef, array: &'a dyn Array) -> Result<NullableEncoder<'a>> {
    match spelling(array)? {
        Some(push) => Ok(encoder(array, push)),
        None => make_encoder(field, array, &JSON),
    }
}

/// The plain text of the types whose JSON is a string, at least for some values.
fn spelling(array: &dyn Array) -> Result<Option<Push<'_>>> {
    Ok(Some(match array.data_type() {
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            Box::new(move |row, out| out.extend_from_slice(texts.value(row).as_bytes()))
        }
        DataType::Binary => {
            let bytes = array.as_binary::<i32>();
            Box::new(move |row, out| {
                _ = write!(out, "{}", Base64Display::new(bytes.value(row), &STANDARD));
            })
        }
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>();
            Box::new(move |row, out| _ = write!(out, "{}", display_date(days.value(row))))
        }
        DataType::Timestamp(_, zone) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            let zone = if zone.is_some() { "Z" } else { "" };
            Box::new(move |row, out| {
                _ = write!(out, "{}{zone}", display_timestamp(micros.value(row)));
            })
        }
        DataType::Float32 | DataType::Float64 => {
            let numbers = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            Box::new(move |row, out| {
                _ = write!(out, "{}", numbers.value(row));
                if out.ends_with(b"inf") {
                    out.truncate(out.len() - "inf".len());
                    out.extend_from_slice(b"Infinity");
                }
            })
        }
        _ => return Ok(None),
    }))
}

/// The encoders that take the place of arrow-json's own.
#[derive(Debug)]
pub struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>> {
        let is_variant = field.metadata().get("delta.type").is_some_and(|name| name == "variant");
        match array.data_type() {
            DataType::Utf8 if is_variant => plain(field, array).map(Some),
            DataType::Utf8 => Ok(None),
            // arrow-json shows the elements' encoder the list's field, which has no variant's mark.
            DataType::List(element) if !Arc::ptr_eq(field, element) => {
                make_encoder(element, array, options).map(Some)
            }
            DataType::Map(..) => Ok(Some(encoder(array, object(array.as_map())?))),
            other => {
                let push = spelling(array)?.map(|push| quoted(push, other.is_floating()));
                Ok(push.map(|push| encoder(array, push)))
            }
        }
    }
}

/// Puts quotes around texts that need no escapes. Of numbers, only those that are words get them.
fn quoted(mut push: Push<'_>, is_number: bool) -> Push<'_> {
    Box::new(move |row, out| {
        let start = out.len();
        push(row, out);
        if !is_number || out.last().is_some_and(u8::is_ascii_alphabetic) {
            out.insert(start, b'"');
            out.push(b'"');
        }
    })
}

fn object(map: &MapArray) -> Result<Push<'_>> {
    let (key_field, value_field) = match map.entries().fields().as_ref() {
        [key, value] => (key, value),
        _ => return Err(ArrowError::JsonError("a map's entries are not pairs".into())),
    };
    let mut keys = plain(key_field, map.keys())?;
    let mut values = make_encoder(value_field, map.values(), &JSON)?;
    let offsets = map.value_offsets();
    let mut key = Vec::new();
    Ok(Box::new(move |row, out| {
        let places = offsets[row] as usize..offsets[row + 1] as usize;
        out.push(b'{');
        for place in places.clone() {
            if place > places.start {
                out.push(b',');
            }
            key.clear();
            keys.encode(place, &mut key);
            _ = serde_json::to_writer(&mut *out, &String::from_utf8_lossy(&key));
            out.push(b':');
            if values.is_null(place) {
                out.extend_from_slice(b"null");
            } else {
                values.encode(place, out);
            }
        }
        out.push(b'}');
    }))
}

fn encoder<'a>(array: &dyn Array, push: Push<'a>) -> NullableEncoder<'a> {
    struct Pushing<'a>(Push<'a>);

    impl Encoder for Pushing<'_> {
        fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
            (self.0)(row, out);
        }
    }

    NullableEncoder::new(Box::new(Pushing(push)), array.logical_nulls())
}
