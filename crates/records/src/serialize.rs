//! Values to JSON text, as `serde_json` writes them, except that NaN and the infinities are kept.
//!
//! `serde_json` writes those as `null`, without telling its formatter what they were. So [`Watch`]
//! stands between the value and the serializer, and leaves the formatter a note.

use std::cell::Cell;
use std::io;

use serde::ser::{self, Serialize, Serializer};

/// What to write in place of the next `null`.
type Note = Cell<Option<&'static str>>;

pub(crate) fn to_json(
    out: &mut Vec<u8>,
    value: &(impl Serialize + ?Sized),
) -> serde_json::Result<()> {
    let note = Note::default();
    Watch(value, &note)
        .serialize(&mut serde_json::Serializer::with_formatter(out, Formatter(&note)))
}

struct Formatter<'a>(&'a Note);

impl serde_json::ser::Formatter for Formatter<'_> {
    fn write_null<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(self.0.take().unwrap_or("null").as_bytes())
    }
}

/// A value or a serializer, all of whose floats pass through here.
struct Watch<'a, T>(T, &'a Note);

impl<T> Watch<'_, T> {
    fn see(&self, value: f64) {
        match value {
            f64::INFINITY => self.1.set(Some("Infinity")),
            f64::NEG_INFINITY => self.1.set(Some("-Infinity")),
            _ if value.is_nan() => self.1.set(Some("NaN")),
            _ => {}
        }
    }
}

impl<T: Serialize + ?Sized> Serialize for Watch<'_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Watch(serializer, self.1))
    }
}

/// Methods of a serializer that are passed on as they are, with a value that is watched, or with
/// a compound serializer that is.
macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
    (with a value $($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Watch(value, self.1))
        }
    )*};
    (compound $($method:ident($($name:ident: $type:ty),*) -> $compound:ident;)*) => {$(
        type $compound = Watch<'a, S::$compound>;

        fn $method(self, $($name: $type),*) -> Result<Self::$compound, S::Error> {
            Ok(Watch(self.0.$method($($name),*)?, self.1))
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Watch<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_f32(self, value: f32) -> Result<S::Ok, S::Error> {
        self.see(value.into());
        self.0.serialize_f32(value)
    }

    fn serialize_f64(self, value: f64) -> Result<S::Ok, S::Error> {
        self.see(value);
        self.0.serialize_f64(value)
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(value)
    }

    pass_on! {
        serialize_bool(value: bool); serialize_char(value: char);
        serialize_i8(value: i8); serialize_i16(value: i16); serialize_i32(value: i32);
        serialize_i64(value: i64); serialize_i128(value: i128);
        serialize_u8(value: u8); serialize_u16(value: u16); serialize_u32(value: u32);
        serialize_u64(value: u64); serialize_u128(value: u128);
        serialize_str(value: &str); serialize_bytes(value: &[u8]);
        serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    pass_on! { with a value
        serialize_some();
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }

    pass_on! { compound
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_struct(name: Name, length: usize) -> SerializeStruct;
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant;
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant;
    }
}

/// Compound serializers, each with the methods that take its values.
macro_rules! watch_values {
    ($($compound:ident { $($method:ident($($key:ident)?))* })*) => {$(
        impl<S: ser::$compound> ser::$compound for Watch<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &Watch(value, self.1))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

watch_values! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
}
