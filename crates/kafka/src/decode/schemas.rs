//! Which schema a message has.
//!
//! Confluent's framing is a zero, the schema's id in four bytes, and for Protobuf the way to the
//! message's type within the schema.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic::Result;
use deltaic_protocol::{ResultExt, bail, err, remedy};
use prost_reflect::MessageDescriptor;

use super::avro::Avro;
use super::protobuf::{self, Protobuf};
use crate::registry::Registered;

/// The type of a message, unless it is JSON, and its body.
type Unframed<'a> = (Option<Typed>, &'a [u8]);

const FRAME_BYTES: usize = 5;

#[derive(Clone)]
pub(super) enum Schema {
    Json,
    Avro(Arc<Avro>),
    Protobuf(Protobuf),
}

/// How the body of one message is read.
#[derive(Clone)]
pub(super) enum Typed {
    Avro(Arc<Avro>),
    Protobuf(MessageDescriptor),
}

#[derive(Clone)]
pub(super) struct Schemas {
    of_file: Option<Schema>,
    /// `None` without a registry. An id that it lacks has no schema.
    by_id: Option<HashMap<u32, Option<Schema>>>,
}

pub(super) fn schema_id(message: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*message.strip_prefix(&[0])?.first_chunk()?))
}

impl Schema {
    pub fn registered(Registered { kind, text, references }: Registered) -> Result<Self> {
        Ok(match kind.as_str() {
            "JSON" => Self::Json,
            "AVRO" => Self::Avro(Arc::new(Avro::new(&text, &references)?)),
            "PROTOBUF" => Self::Protobuf(Protobuf::of_text(text, references)?),
            other => bail!(Unsupported, "it is of the unknown type `{other}`"),
        })
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let named = path.to_str().and_then(|text| text.rsplit_once(".proto#"));
        let schema = if let Some((stem, message)) = named {
            Protobuf::of_file(Path::new(&format!("{stem}.proto")), Some(message))
                .map(Self::Protobuf)
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            Protobuf::of_file(path, None).map(Self::Protobuf)
        } else {
            let text = std::fs::read_to_string(path).map_err(|cause| err!(InvalidInput, "{cause}"));
            text.and_then(|text| Avro::new(&text, &Default::default()))
                .map(Arc::new)
                .map(Self::Avro)
        };
        schema.context(|| path.display())
    }
}

impl Schemas {
    pub fn new(of_file: Option<Schema>, has_registry: bool) -> Self {
        Self { of_file, by_id: has_registry.then(HashMap::new) }
    }

    /// Whether the registry need not be asked for this id.
    pub fn has(&self, id: u32) -> bool {
        self.by_id.as_ref().is_none_or(|known| known.contains_key(&id))
    }

    pub fn add(&mut self, id: u32, schema: Option<Schema>) {
        self.by_id.get_or_insert_default().insert(id, schema);
    }

    /// How a message's value is read, or why it cannot be.
    pub fn of_value<'a>(&self, value: &'a [u8]) -> Result<Unframed<'a>, String> {
        match (schema_id(value), &self.by_id, &self.of_file) {
            (Some(id), Some(_), _) => {
                self.of_framed(value).ok_or_else(|| format!("the registry has no schema {id}"))?
            }
            (_, _, Some(Schema::Avro(avro))) => Ok((Some(Typed::Avro(avro.clone())), value)),
            // No field of Protobuf begins with a zero, so this is a frame.
            (Some(_), _, Some(Schema::Protobuf(file))) => {
                let (_, body) = protobuf::split_path(&value[FRAME_BYTES..])?;
                Ok((Some(Typed::Protobuf(file.main.clone())), body))
            }
            (_, _, Some(Schema::Protobuf(file))) => {
                Ok((Some(Typed::Protobuf(file.main.clone())), value))
            }
            (Some(id), None, _) => Err(format!(
                "the message is not JSON, and seems to name the schema {id} of a registry: pass {}",
                remedy!(registry(..))
            )),
            _ => Ok((None, value)),
        }
    }

    /// `None` unless it names a schema that the registry has.
    pub fn of_framed<'a>(&self, message: &'a [u8]) -> Option<Result<Unframed<'a>, String>> {
        let schema = self.by_id.as_ref()?.get(&schema_id(message)?)?.as_ref()?;
        let body = &message[FRAME_BYTES..];
        Some(match schema {
            Schema::Json => Ok((None, body)),
            Schema::Avro(avro) => Ok((Some(Typed::Avro(avro.clone())), body)),
            Schema::Protobuf(file) => protobuf::split_path(body).and_then(|(path, body)| {
                Ok((Some(Typed::Protobuf(file.message_at(&path)?)), body))
            }),
        })
    }
}

impl Typed {
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Avro(one), Self::Avro(other)) => Arc::ptr_eq(one, other),
            (Self::Protobuf(one), Self::Protobuf(other)) => one == other,
            _ => false,
        }
    }

    /// A row for each body, or why one of them has none.
    pub fn decode(&self, bodies: &[&[u8]]) -> Result<RecordBatch, String> {
        match self {
            Self::Avro(avro) => avro.decode(bodies),
            Self::Protobuf(message) => protobuf::decode(message, bodies),
        }
    }
}
