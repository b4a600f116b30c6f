//! Avro, decoded straight to Arrow.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, SchemaStore};
use deltaic::Result;
use deltaic_protocol::err;
use serde_json::{Value, json};

/// Debezium's types that Avro has under other names.
const LOGICAL_TYPES: [(&str, &str); 6] = [
    ("io.debezium.time.Date", "date"),
    ("io.debezium.time.Time", "time-millis"),
    ("io.debezium.time.MicroTime", "time-micros"),
    ("io.debezium.time.Timestamp", "local-timestamp-millis"),
    ("io.debezium.time.MicroTimestamp", "local-timestamp-micros"),
    ("io.debezium.time.NanoTimestamp", "local-timestamp-nanos"),
];

pub(super) struct Avro(AvroSchema);

impl Avro {
    /// `references` are the schemas of the named types that it uses and does not define.
    pub fn new(text: &str, references: &BTreeMap<String, String>) -> Result<Self> {
        let invalid =
            |cause: &dyn std::fmt::Display| err!(InvalidInput, "it is not an Avro schema: {cause}");
        let parse =
            |text: &str| serde_json::from_str::<Value>(text).map_err(|cause| invalid(&cause));
        let mut undefined = BTreeMap::new();
        for (name, text) in references {
            undefined.insert(name.clone(), parse(text)?);
        }
        let mut schema = parse(text)?;
        complete(&mut schema, "", &mut undefined);
        // A key is often a bare string or number.
        if schema["type"] != "record" {
            schema = json!({"type": "record", "name": "Bare", "fields": [{"name": "value", "type": schema}]});
        }
        let avro = Self(AvroSchema::new(schema.to_string()));
        avro.decoder(1).map_err(|cause| invalid(&cause))?;
        Ok(avro)
    }

    pub fn decode(&self, bodies: &[&[u8]]) -> Result<RecordBatch, String> {
        let mismatch = |cause: &dyn std::fmt::Display| {
            format!("the message does not fit its Avro schema: {cause}")
        };
        let mut decoder = self.decoder(bodies.len()).map_err(|cause| mismatch(&cause))?;
        for body in bodies {
            if decoder.decode(body).map_err(|cause| mismatch(&cause))? != body.len() {
                return Err(mismatch(&"bytes are left over"));
            }
        }
        decoder.flush().map_err(|cause| mismatch(&cause))?.ok_or_else(|| mismatch(&"it is empty"))
    }

    fn decoder(&self, rows: usize) -> Result<Decoder, arrow::error::ArrowError> {
        let mut store = SchemaStore::new();
        let fingerprint = store.register(self.0.clone())?;
        ReaderBuilder::new()
            .with_decoder_mode(DecoderMode::UnframedDatum)
            .with_batch_size(rows)
            .with_writer_schema_store(store)
            .with_active_fingerprint(fingerprint)
            .build_decoder()
    }
}

/// Defines each referenced type where it is first used, and names logical types as Avro does.
fn complete(schema: &mut Value, namespace: &str, undefined: &mut BTreeMap<String, Value>) {
    match schema {
        Value::String(name) => {
            let found =
                undefined.remove(name).or_else(|| undefined.remove(&format!("{namespace}.{name}")));
            if let Some(definition) = found {
                *schema = definition;
                complete(schema, namespace, undefined);
            }
        }
        Value::Array(members) => {
            members.iter_mut().for_each(|own| complete(own, namespace, undefined))
        }
        Value::Object(object) => {
            if let Some(connect_name) = object.get("connect.name")
                && let Some((_, logical)) =
                    LOGICAL_TYPES.iter().find(|(name, _)| connect_name == name)
            {
                object.insert("logicalType".to_owned(), json!(logical));
            }
            // It lands as the text that it is.
            if object.get("logicalType").is_some_and(|logical| logical == "uuid") {
                object.remove("logicalType");
            }
            let namespace =
                object.get("namespace").and_then(Value::as_str).unwrap_or(namespace).to_owned();
            for part in ["type", "fields", "items", "values"] {
                if let Some(inner) = object.get_mut(part) {
                    complete(inner, &namespace, undefined);
                }
            }
        }
        _ => {}
    }
}
