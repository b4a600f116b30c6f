//! Messages as they came, copied out of the client.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rdkafka::message::{BorrowedMessage, Headers, Message as _};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Partition {
    /// Its topic's place among those of the address.
    pub topic: usize,
    pub number: i32,
}

/// Consecutive messages of one partition.
#[derive(Default)]
pub(crate) struct Fetched {
    /// The key and the value of each.
    bytes: Vec<u8>,
    items: Vec<Item>,
}

struct Item {
    offset: i64,
    time_ms: Option<i64>,
    key_length: Option<u32>,
    value_length: Option<u32>,
    headers: Option<Box<str>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub offset: i64,
    pub time_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// As a JSON object.
    pub headers: Option<&'a str>,
}

impl Fetched {
    /// Returns the memory that the message takes.
    pub fn push(&mut self, message: &BorrowedMessage<'_>, keeps_headers: bool) -> usize {
        let before = self.bytes.len();
        let mut copy = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            // Kafka's own lengths have 32 bits.
            bytes.len() as u32
        };
        let key_length = message.key().map(&mut copy);
        let value_length = message.payload().map(&mut copy);
        let headers = if keeps_headers { message.headers().map(as_json) } else { None };
        let size = self.bytes.len() - before + headers.as_ref().map_or(0, |text| text.len());
        let offset = message.offset();
        let time_ms = message.timestamp().to_millis();
        self.items.push(Item { offset, time_ms, key_length, value_length, headers });
        size + size_of::<Item>()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        let mut rest = &self.bytes[..];
        let mut take = move |length: Option<u32>| rest.split_off(..length? as usize);
        self.items.iter().map(move |item| Message {
            offset: item.offset,
            time_ms: item.time_ms,
            key: take(item.key_length),
            value: take(item.value_length),
            headers: item.headers.as_deref(),
        })
    }
}

/// A name that is repeated has a list of values.
fn as_json(headers: &impl Headers) -> Box<str> {
    let mut object = Map::new();
    for header in headers.iter() {
        let value = Value::from(header.value.map(as_text));
        match object.get_mut(header.key) {
            None => _ = object.insert(header.key.to_owned(), value),
            Some(Value::Array(values)) => values.push(value),
            Some(first) => *first = Value::Array(vec![first.take(), value]),
        }
    }
    Value::Object(object).to_string().into()
}

/// Bytes that are not text are marked as Base64.
pub(crate) fn as_text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => format!("base64:{}", STANDARD.encode(bytes)),
    }
}
